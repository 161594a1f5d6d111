"""Quality-diversity problems, whose fitness is maximized and is at most 100.

References:
    Fontaine and Nikolaidis (2023), "Covariance Matrix Adaptation MAP-Annealing".
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LIMIT = 5.12
"""A linear projection distorts the genes whose magnitude exceeds this."""
OPTIMUM = 0.4 * LIMIT

BatchFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """A problem, and the configuration of pyribs for it.

    Attributes:
        compute_fitness: Maps (n, gene_count) genomes to (n,) values.
        compute_descriptors: Maps them to (n, len(axes)) values.
        gene_count: The number of genes.
        bounds: The bounds of each gene. pyribs starts at their center, and is not bounded.
        axes: The low, high and bin count of each descriptor.
        peer_sigma: The initial step size of pyribs.
        peer_evaluations: The budget of pyribs.
        is_held_out: Whether the problem had no part in tuning.
    """

    compute_fitness: BatchFunction
    compute_descriptors: BatchFunction
    gene_count: int
    bounds: tuple[float, float]
    axes: tuple[tuple[float, float, int], ...]
    peer_sigma: float
    peer_evaluations: int
    is_held_out: bool = False

    def compute_qd_score(self, genomes: np.ndarray) -> float:
        """Return the mean over all cells of the best fitness, or of 0 if that is higher."""
        lows, highs, bin_counts = np.array(self.axes).T
        positions = (self.compute_descriptors(genomes) - lows) / (highs - lows)
        bins = np.clip(positions * bin_counts, 0, bin_counts - 1).astype(int)
        best = np.zeros(bin_counts.astype(int))
        np.maximum.at(best, tuple(bins.T), self.compute_fitness(genomes))
        return float(best.mean())


def project_genes(genomes: np.ndarray, group_count: int = 2) -> np.ndarray:
    """Sum consecutive groups of genes, in which a gene beyond `LIMIT` counts as `LIMIT / gene`."""
    clipped = np.divide(LIMIT, genomes, out=genomes.copy(), where=np.abs(genomes) > LIMIT)
    return clipped.reshape(len(genomes), group_count, -1).sum(axis=2)


def compute_sphere(genomes: np.ndarray) -> np.ndarray:
    return 100 * (1 - np.square(genomes - OPTIMUM).mean(axis=1) / (LIMIT + OPTIMUM) ** 2)


def compute_rastrigin(genomes: np.ndarray) -> np.ndarray:
    worst = _compute_rastrigin_terms(np.array(LIMIT + OPTIMUM))
    return 100 * (1 - _compute_rastrigin_terms(genomes - OPTIMUM).mean(axis=1) / worst)


def _compute_rastrigin_terms(offsets: np.ndarray) -> np.ndarray:
    return 10 + offsets**2 - 10 * np.cos(2 * np.pi * offsets)


def compute_smoothness(angles: np.ndarray) -> np.ndarray:
    return 100 * (1 - angles.var(axis=1))


def locate_end_effector(angles: np.ndarray) -> np.ndarray:
    """Return the end of a planar arm whose links have length 1."""
    directions = angles.cumsum(axis=1)
    return np.column_stack([np.cos(directions).sum(axis=1), np.sin(directions).sum(axis=1)])


@functools.cache
def _create_rotation(size: int, seed: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]


def project_randomly(genomes: np.ndarray) -> np.ndarray:
    return genomes @ _create_rotation(genomes.shape[1], seed=1)[:, :2]


def compute_rotated_ellipsoid(genomes: np.ndarray, condition: float) -> np.ndarray:
    weights = np.geomspace(1, condition, genomes.shape[1])
    offsets = (genomes - OPTIMUM / 2) @ _create_rotation(genomes.shape[1], seed=0)
    return 100 / (1 + offsets**2 @ weights / (10 * len(weights)))


def compute_rosenbrock(genomes: np.ndarray) -> np.ndarray:
    terms = 100 * (genomes[:, 1:] - genomes[:, :-1] ** 2) ** 2 + (genomes[:, :-1] - 1) ** 2
    return 100 / (1 + terms.mean(axis=1) / 20)


def compute_rotated_ackley(genomes: np.ndarray) -> np.ndarray:
    offsets = (genomes - OPTIMUM) @ _create_rotation(genomes.shape[1], seed=0)
    funnel = 20 * np.exp(-0.2 * np.sqrt(np.square(offsets).mean(axis=1)))
    return 100 * (funnel + np.exp(np.cos(2 * np.pi * offsets).mean(axis=1))) / (20 + math.e)


def _create_axes(extent: float, bin_count: int, count: int = 2) -> tuple:
    return ((-extent, extent, bin_count),) * count


_WIDE_BOUNDS = (-2 * LIMIT, 2 * LIMIT)
"""These leave the distortion of `project_genes` in effect."""
_ANGLE_BOUNDS = (-math.pi, math.pi)

PROBLEMS = {
    "sphere": Problem(
        compute_sphere, project_genes, 100, _WIDE_BOUNDS, _create_axes(256, 100), 0.5, 5_400_000
    ),
    "Rastrigin": Problem(
        compute_rastrigin, project_genes, 100, _WIDE_BOUNDS, _create_axes(256, 100), 0.5, 5_400_000
    ),
    "arm": Problem(
        compute_smoothness,
        locate_end_effector,
        100,
        _ANGLE_BOUNDS,
        _create_axes(100, 100),
        peer_sigma=0.1,
        peer_evaluations=5_400_000,
    ),
    "ellipsoid, 16 genes": Problem(
        functools.partial(compute_rotated_ellipsoid, condition=1000),
        project_randomly,
        16,
        _WIDE_BOUNDS,
        _create_axes(8, 32),
        peer_sigma=0.5,
        peer_evaluations=540_000,
    ),
    "ellipsoid, 40 genes": Problem(
        functools.partial(compute_rotated_ellipsoid, condition=100),
        project_genes,
        40,
        _WIDE_BOUNDS,
        _create_axes(100, 50),
        peer_sigma=0.5,
        peer_evaluations=540_000,
        is_held_out=True,
    ),
    "Rosenbrock": Problem(
        compute_rosenbrock,
        lambda genomes: genomes[:, [3, 8]],
        12,
        (-3, 3),
        _create_axes(2, 64),
        peer_sigma=0.2,
        peer_evaluations=540_000,
        is_held_out=True,
    ),
    "Ackley, 3 descriptors": Problem(
        compute_rotated_ackley,
        functools.partial(project_genes, group_count=3),
        30,
        _WIDE_BOUNDS,
        _create_axes(51.2, 20, count=3),
        peer_sigma=0.5,
        peer_evaluations=540_000,
        is_held_out=True,
    ),
    "arm, 20 off-center joints": Problem(
        compute_smoothness,
        locate_end_effector,
        20,
        (-2, 4),
        _create_axes(20, 50),
        peer_sigma=0.2,
        peer_evaluations=540_000,
        is_held_out=True,
    ),
}
