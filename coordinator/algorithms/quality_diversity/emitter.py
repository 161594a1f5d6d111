"""An emitter of CMA-MAE: a CMA-ES whose samples are ranked by their improvement of the archive.

Its objective changes with every sample, so it has no convergence criteria, and restarts from an
elite once it stops improving the archive. It collects its samples in any order and number.

References:
    Hansen (2016), "The CMA Evolution Strategy: A Tutorial".
    Ros and Hansen (2008), "A Simple Modification in CMA-ES Achieving Linear Time and Space
    Complexity".
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.shared.population import Array

MAX_FULL_COVARIANCE_GENES = 48
"""With more genes, an emitter restarts before it has learned more than a diagonal."""
MAX_STALLED_UPDATES = 30
_MIN_SIGMA, _MAX_SIGMA = 1e-12, 1e3
"""Relative to the step size at the emitter's start."""
_MAX_STEP_LENGTH = 10.0
"""Limits each coordinate of a step, which a repair or a restart may have made much longer."""
_REGULARIZATION = 1e-12


@dataclass(frozen=True, slots=True)
class Emitter:
    """The distribution `mean + units * sigma * N(0, covariance)`, and its unprocessed samples.

    Attributes:
        mean: (gene_count,)
        units: (gene_count,) the positive step sizes at the start.
        covariance: (gene_count, gene_count), or (1, gene_count) for a diagonal.
        factor: The Cholesky factor of `covariance`, of the same shape.
        paths: (2, gene_count) the evolution paths of the step size and of the covariance.
        samples: (n, gene_count) evaluated genomes.
        sort_keys: (n, 2) the negated margin and the violation of each sample.
        stall_count: The updates since a sample improved the archive.
    """

    mean: Array
    units: Array
    covariance: Array
    factor: Array
    paths: Array
    samples: Array
    sort_keys: Array
    sigma: float = 1.0
    stall_count: int = 0

    @classmethod
    def create(cls, mean: Array, units: Array) -> "Emitter":
        size = len(mean)
        identity = np.eye(size) if size <= MAX_FULL_COVARIANCE_GENES else np.ones((1, size))
        paths, samples = np.zeros((2, size)), np.empty((0, size))
        return cls(mean, units, identity, identity, paths, samples, np.empty((0, 2)))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], prefix: str) -> "Emitter":
        """Invert `to_stored`."""
        return cls(
            mean=stored[f"{prefix}mean"],
            units=stored[f"{prefix}units"],
            covariance=stored[f"{prefix}covariance"],
            factor=stored[f"{prefix}factor"],
            paths=stored[f"{prefix}paths"],
            samples=stored[f"{prefix}samples"],
            sort_keys=stored[f"{prefix}sort_keys"],
            sigma=stored[f"{prefix}sigma"],
            stall_count=stored[f"{prefix}stall_count"],
        )

    def to_stored(self, prefix: str) -> dict[str, object]:
        return {
            f"{prefix}mean": self.mean,
            f"{prefix}units": self.units,
            f"{prefix}covariance": self.covariance,
            f"{prefix}factor": self.factor,
            f"{prefix}paths": self.paths,
            f"{prefix}samples": self.samples,
            f"{prefix}sort_keys": self.sort_keys,
            f"{prefix}sigma": self.sigma,
            f"{prefix}stall_count": self.stall_count,
        }

    @property
    def needs_restart(self) -> bool:
        return self.stall_count > MAX_STALLED_UPDATES or not _MIN_SIGMA < self.sigma < _MAX_SIGMA

    def compute_transform(self) -> Array:
        """Return the matrix, or the one row of a diagonal, that scales standard normal vectors."""
        scales = self.sigma * self.units
        transform: Array = self.factor * (scales[:, None] if len(self.factor) > 1 else scales)
        return transform


@dataclass(frozen=True)
class EmitterUpdate:
    """CMA-ES's update for `sample_count` samples, with its default learning rates."""

    sample_count: int
    weights: Array
    mu_eff: float
    path_rates: Array
    """(2, 1) c_sigma and c_c."""
    c_1: float
    c_mu: float
    sigma_rate: float
    """c_sigma / d_sigma."""

    @classmethod
    def create(cls, gene_count: int, sample_count: int) -> "EmitterUpdate":
        n, mu = gene_count, sample_count // 2
        weights = math.log(mu + 0.5) - np.log(np.arange(1, mu + 1))
        weights /= weights.sum()
        mu_eff = 1 / float(weights @ weights)
        c_sigma, c_c = (mu_eff + 2) / (n + mu_eff + 5), (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
        d_sigma = 1 + c_sigma + 2 * max(math.sqrt((mu_eff - 1) / (n + 1)) - 1, 0)
        speedup = (n + 2) / 3 if n > MAX_FULL_COVARIANCE_GENES else 1
        c_1 = speedup * 2 / ((n + 1.3) ** 2 + mu_eff)
        c_mu = min(speedup * 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff), 0.9 - c_1)
        path_rates = np.array([[c_sigma], [c_c]])
        return cls(sample_count, weights, mu_eff, path_rates, c_1, c_mu, c_sigma / d_sigma)

    def add_samples(
        self, emitter: Emitter, genomes: Array, sort_keys: Array, has_gain: bool
    ) -> Emitter:
        """Return `emitter` with more samples, or after its update if it then has enough."""
        emitter = replace(
            emitter,
            samples=np.concatenate([emitter.samples, genomes]),
            sort_keys=np.concatenate([emitter.sort_keys, sort_keys]),
            stall_count=0 if has_gain else emitter.stall_count,
        )
        return emitter if len(emitter.samples) < self.sample_count else self._update(emitter)

    def _update(self, emitter: Emitter) -> Emitter:
        weights, rates, size = self.weights, self.path_rates, len(emitter.mean)
        selected = emitter.samples[np.lexsort(emitter.sort_keys.T)[: len(weights)]]
        scales = emitter.sigma * emitter.units
        is_full = len(emitter.covariance) > 1
        variances = emitter.covariance.diagonal() if is_full else emitter.covariance[0]
        limits = _MAX_STEP_LENGTH * np.sqrt(variances)
        with np.errstate(over="ignore"):
            steps = ((selected - emitter.mean) / scales).clip(-limits, limits)
        step = weights @ steps
        whitened = np.linalg.solve(emitter.factor, step) if is_full else step / emitter.factor[0]
        normalizers = np.sqrt(rates * (2 - rates) * self.mu_eff)
        paths = (1 - rates) * emitter.paths + normalizers * np.array([whitened, step])
        covariance = (1 - self.c_1 - self.c_mu) * emitter.covariance
        if is_full:
            covariance += self.c_1 * np.outer(paths[1], paths[1])
            covariance += self.c_mu * (steps.T * weights) @ steps
            covariance.flat[:: size + 1] += _REGULARIZATION * (1 + covariance.trace())
            factor = np.linalg.cholesky(covariance)
        else:
            covariance += self.c_1 * paths[1] ** 2 + self.c_mu * weights @ steps**2
            factor = np.sqrt(covariance + _REGULARIZATION)
        expected_norm = math.sqrt(size) * (1 - 1 / (4 * size))
        log_change = self.sigma_rate * (math.sqrt(paths[0] @ paths[0]) / expected_norm - 1)
        return Emitter(
            mean=emitter.mean + scales * step,
            units=emitter.units,
            covariance=covariance,
            factor=factor,
            paths=paths,
            samples=emitter.samples[:0],
            sort_keys=emitter.sort_keys[:0],
            sigma=emitter.sigma * math.exp(min(log_change, 1)),
            stall_count=emitter.stall_count + 1,
        )
