"""One run of CMA-ES, without restarts: the sampling and the update of its search distribution.

The update is active CMA-ES, with negative weights for the worse half of the offspring, and the
symbols are those of the tutorial. skerry deviates from it as follows:

- A genome is `mean + sigma * scale * step`, clipped to the bounds. The update uses the unclipped
  steps, so the coordinator samples them, except in `cmaes_lazy.py`.
- `scale` limits each gene's standard deviation to a third of its range, and keeps that of an
  integer gene large enough to change it.
- `c_sigma` has 3 in its denominator in place of 5, and sigma grows by at most a factor of e.
- A migrant that is better than every genome so far becomes the mean.

References:
    Hansen (2016), "The CMA evolution strategy: a tutorial".
    Ros and Hansen (2008), "A simple modification in CMA-ES achieving linear time and space
    complexity".
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skerry.coordinator.algorithms.cmaes_kernels import (
    add_covariance_terms,
    apply_steps,
    move_distribution,
    scale_eigenvectors,
    update_paths,
)
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    AS_GIVEN,
    Proposal,
    State,
    StoredMemory,
)
from skerry.shared.lazy_genomes import are_equal, compare_rows
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.wide_bounds import narrow_space

PLATEAU_SIGMA_FACTOR = 1.3
"""Increases sigma if the best three quarters of a generation have equal scores."""

MAX_CONDITION_NUMBER = 1e14
MIN_SIGMA = 1e-40
RELATIVE_VALUE_TOLERANCE = 1e-13
LOCAL_OPTIMUM_TOLERANCE = 1e-3
"""A stage ends if its recent values vary by less than this fraction of their gap to the best."""
HISTORY_WINDOW_COUNT = 4
"""The length of `CMAESMemory.value_history`, in convergence windows."""


@dataclass(slots=True)
class CMAESMemory:
    """The search distribution. Vectors are (n,) and matrices (n, n), or (n,) if diagonal."""

    mean: Array
    scale: Array
    sigma: float
    update_count: int
    covariance: Array
    sqrt_covariance: Array
    inverse_sqrt_covariance: Array
    condition_number: float
    paths: Array
    """(2, n) the evolution paths p_c and p_sigma."""
    best_score: ranking.Score
    """The best score so far, including that of earlier stages."""
    best_genome: Array
    """(1, n) the genome of `best_score`, or (0, n) if there is none."""
    value_history: Array
    """The violation, or else the objective, of the best offspring of each recent generation."""

    @property
    def reported_mean(self) -> Array:
        return self.mean

    def copy(self) -> "CMAESMemory":
        """Return a shallow copy, several times faster than `dataclasses.replace`."""
        return CMAESMemory(
            mean=self.mean,
            scale=self.scale,
            sigma=self.sigma,
            update_count=self.update_count,
            covariance=self.covariance,
            sqrt_covariance=self.sqrt_covariance,
            inverse_sqrt_covariance=self.inverse_sqrt_covariance,
            condition_number=self.condition_number,
            paths=self.paths,
            best_score=self.best_score,
            best_genome=self.best_genome,
            value_history=self.value_history,
        )

    def to_stored(self) -> StoredMemory:
        return {
            "mean": self.mean,
            "scale": self.scale,
            "sigma": self.sigma,
            "age": self.update_count,
            "covariance": self.covariance,
            "root": self.sqrt_covariance,
            "inverse": self.inverse_sqrt_covariance,
            "condition": self.condition_number,
            "paths": self.paths,
            "record": np.array(self.best_score),
            "champion": self.best_genome,
            "levels": self.value_history,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "CMAESMemory":
        return cls(
            mean=stored["mean"],
            scale=stored["scale"],
            sigma=stored["sigma"],
            update_count=stored["age"],
            covariance=stored["covariance"],
            sqrt_covariance=stored["root"],
            inverse_sqrt_covariance=stored["inverse"],
            condition_number=stored["condition"],
            paths=stored["paths"],
            best_score=tuple(stored["record"].tolist()),
            best_genome=stored["champion"],
            value_history=stored["levels"],
        )


class CMAESParameters(NamedTuple):
    weights: Array
    """(lambda,) the recombination weights, of which the first `mu` are positive."""
    mu: int
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float


@functools.lru_cache(maxsize=64)
def _compute_parameters(n: int, size: int, is_diagonal: bool) -> CMAESParameters:
    """Return the default parameters for `n` genes and `size` offspring."""
    mu = size // 2
    raw_weights = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
    positive, negative = raw_weights[:mu], raw_weights[mu:]
    mu_eff = positive.sum() ** 2 / (positive @ positive)
    mu_eff_minus = negative.sum() ** 2 / (negative @ negative)
    learning_rate_factor = (n + 2) / 3 if is_diagonal else 1.0  # Ros and Hansen
    c_1 = min(0.5, learning_rate_factor * 2 / ((n + 1.3) ** 2 + mu_eff))
    c_mu = learning_rate_factor * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff)
    c_mu = min(1 - c_1, c_mu)
    alpha_mu = 1 + c_1 / c_mu
    alpha_mu_eff = 1 + 2 * mu_eff_minus / (mu_eff + 2)
    alpha_posdef = (1 - c_1 - c_mu) / (n * c_mu)
    alpha = min(alpha_mu, alpha_mu_eff, alpha_posdef)
    c_sigma = (mu_eff + 2) / (n + mu_eff + 3)
    return CMAESParameters(
        weights=np.append(positive / positive.sum(), negative * alpha / -negative.sum()),
        mu=mu,
        mu_eff=mu_eff,
        c_sigma=c_sigma,
        d_sigma=1 + c_sigma + 2 * max(0.0, math.sqrt((mu_eff - 1) / (n + 1)) - 1),
        c_c=(4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n),
        c_1=c_1,
        c_mu=c_mu,
    )


@dataclass(frozen=True)
class CMAESStrategy:
    """One run of CMA-ES. Its population is the latest generation."""

    size: int
    space: NumericSpace
    initial_mean: Array
    initial_scale: Array
    """(n,) the initial standard deviation of each gene."""
    is_diagonal: bool
    is_deterministic: bool = True
    """Whether scores of different generations are comparable."""
    evaluates_initial_mean: bool = False
    narrows_bounds: bool = False
    """Whether genes with wide bounds start at the best genome, with a step of its magnitude."""

    variation = AS_GIVEN

    def start(self, empty: Population) -> State[CMAESMemory]:
        return self.start_with_incumbent(empty, empty)

    def start_with_incumbent(self, empty: Population, incumbent: Population) -> State[CMAESMemory]:
        n = self.space.size
        identity = np.ones(n) if self.is_diagonal else np.eye(n)
        memory = CMAESMemory(
            mean=self.initial_mean,
            scale=self.initial_scale,
            sigma=1.0,
            update_count=0,
            covariance=identity,
            sqrt_covariance=identity,
            inverse_sqrt_covariance=identity,
            condition_number=1.0,
            paths=np.zeros((2, n)),
            best_score=ranking.find_best_score(incumbent.scores),
            best_genome=incumbent.genomes,
            value_history=np.empty(0),
        )
        return State(empty, memory)

    def restore_memory(self, stored: StoredMemory) -> CMAESMemory:
        return CMAESMemory.from_stored(stored)

    def propose(self, state: State[CMAESMemory], stream: Stream) -> Proposal:
        memory = self.adopt_best_migrant(state.memory, state.population)
        genomes, steps = self.sample_offspring(memory, stream)
        return Proposal.given(genomes, self.size, (memory, genomes, steps))

    def accept(
        self, state: State[CMAESMemory], proposal: Proposal, offspring: Population
    ) -> State[CMAESMemory]:
        memory, sampled, steps = proposal.local_state
        if are_equal(offspring.genomes, sampled):
            memory = _record_best(memory, offspring)
            return State(offspring, self.update_distribution(memory, steps, offspring.scores))
        # The budget is exhausted, or initial genomes replaced some samples.
        is_partial = len(offspring) < self.size
        population = Population.join([state.population, offspring]) if is_partial else offspring
        return State(population, self.update_best(memory, offspring, sampled))

    def has_converged(self, state: State[CMAESMemory]) -> bool:
        memory = state.memory
        if memory.condition_number > MAX_CONDITION_NUMBER or memory.sigma < MIN_SIGMA:
            return True
        history, window = memory.value_history, self._convergence_window
        if len(history) < window:
            return False
        recent = history[-window:].tolist()
        lowest = min(recent)
        value_range = max(recent) - lowest
        if value_range <= max(RELATIVE_VALUE_TOLERANCE * abs(lowest), 1e-100):
            return True
        gap = 0.0 if memory.best_score[VIOLATION] else lowest - memory.best_score[OBJECTIVE]
        if value_range < LOCAL_OPTIMUM_TOLERANCE * gap:
            return True
        # Stagnation: the median has not improved over the history. Medians are slow to compute.
        history_length = HISTORY_WINDOW_COUNT * window
        is_check_due = memory.update_count % 8 == 0 and memory.update_count >= history_length + 100
        if len(history) < history_length or not is_check_due:
            return False
        return bool(np.median(history[-window:]) >= np.median(history[:window]))

    @functools.cached_property
    def _convergence_window(self) -> int:
        """The number of generations whose values `has_converged` compares."""
        return 10 + min(30 * self.space.size // self.size, 300)

    def adopt_best_migrant(self, memory: CMAESMemory, population: Population) -> CMAESMemory:
        """Move the mean to the best row of `population`, if it is better than `best_score`."""
        if self.is_deterministic:
            updated = _record_best(memory, population)
            if updated is not memory:
                memory = updated
                memory.mean, memory.value_history = memory.best_genome[0], np.empty(0)
        if self.narrows_bounds and memory.update_count == 0:
            return self._narrow_distribution(memory, population)
        return memory

    def _narrow_distribution(self, memory: CMAESMemory, population: Population) -> CMAESMemory:
        """Center genes with wide bounds on the best of `population`, or else on `start`."""
        if len(population):
            center = population.genomes[ranking.find_best_row(population.scores)]
        elif self.evaluates_initial_mean:
            center = self.initial_mean
        else:
            return memory
        narrowed_space = narrow_space(self.space, center)
        widths = self.space.high - self.space.low
        narrowed_widths = narrowed_space.high - narrowed_space.low
        is_wide = narrowed_widths < widths
        relative_scale = self.initial_scale / np.where(is_wide, widths, 1)
        memory = memory.copy()
        memory.mean = np.where(is_wide, center, memory.mean)
        memory.scale = relative_scale * np.where(is_wide, narrowed_widths, 1)
        return memory

    def sample_offspring(self, memory: CMAESMemory, stream: Stream) -> tuple[Array, Any]:
        """Return (size, n) genomes, and the steps from N(0, C) that led to them."""
        space = self.space
        z = stream.generator(MUTATE).standard_normal((self.size, space.size))
        steps = z * memory.sqrt_covariance if self.is_diagonal else z.dot(memory.sqrt_covariance)
        if self._starts_with_mean(memory):
            steps[0] = 0
        genomes = np.empty_like(steps)
        scale = memory.sigma * memory.scale
        apply_steps(steps, memory.mean, scale, space.low, space.high, space.is_integer, genomes)
        return genomes, steps

    def _starts_with_mean(self, memory: CMAESMemory) -> bool:
        return self.evaluates_initial_mean and not (memory.update_count or len(memory.best_genome))

    def whiten_steps(self, memory: CMAESMemory, steps: Array) -> Array:
        """Return `steps` multiplied by C^(-1/2)."""
        inverse = memory.inverse_sqrt_covariance
        whitened: Array = steps * inverse if self.is_diagonal else steps.dot(inverse)
        return whitened

    @staticmethod
    def update_best(memory: CMAESMemory, offspring: Population, sampled: Array) -> CMAESMemory:
        """Record the best sampled offspring. Initial genomes are left to `adopt_best_migrant`."""
        sampled_rows = compare_rows(offspring.genomes, sampled).nonzero()[0]
        return _record_best(memory, offspring.take(sampled_rows))

    def update_distribution(self, memory: CMAESMemory, steps: Array, scores: Array) -> CMAESMemory:
        """Return the memory after a generation of (size, n) `steps` with these `scores`."""
        space = self.space
        sort_order = ranking.best(scores, self.size)
        best_score = scores[sort_order[0]].tolist()
        updated = memory.copy()
        if best_score[STATUS] != OK and memory.best_score[STATUS] == OK:
            # Every evaluation failed: return to a valid genome, with smaller steps.
            updated.mean = memory.best_genome[0]
            updated.sigma = memory.sigma / 2
            return updated

        parameters = _compute_parameters(space.size, self.size, self.is_diagonal)
        updated.update_count += 1
        updated.paths = memory.paths.copy()
        sigma_factor, mean_step, variances = self._adapt_to_steps(
            updated, parameters, steps, sort_order
        )

        sigma = memory.sigma * sigma_factor
        if best_score == scores[sort_order[3 * self.size // 4]].tolist():
            sigma *= PLATEAU_SIGMA_FACTOR
        updated.sigma = min(max(sigma, 1e-150), 1e150)
        updated.mean, updated.scale = memory.mean.copy(), memory.scale.copy()
        move_distribution(
            space.low,
            space.high,
            space.is_integer,
            memory.sigma,
            sigma,
            variances,
            mean_step,
            updated.mean,
            updated.scale,
        )

        value = min(best_score[VIOLATION] or best_score[OBJECTIVE], 1e300)
        history_length = HISTORY_WINDOW_COUNT * self._convergence_window
        earlier_values = memory.value_history[1 - history_length :]
        updated.value_history = np.concatenate([earlier_values, [value]])
        return updated

    def _adapt_to_steps(
        self, memory: CMAESMemory, parameters: CMAESParameters, steps: Any, sort_order: Array
    ) -> tuple[float, Array, Array]:
        """Update the paths and the covariance in `memory`.

        Returns:
            The factor of sigma, the (n,) weighted mean step, and the (n,) variances.
        """
        steps = steps.take(sort_order, axis=0)
        weights = parameters.weights.copy()
        mean_step = np.zeros(self.space.size)
        sigma_factor, decay = update_paths(
            steps,
            self.whiten_steps(memory, steps),
            *parameters[1:],
            memory.update_count,
            weights,
            memory.paths,
            mean_step,
        )
        variances = self._update_covariance(memory, parameters, steps, weights, decay)
        return sigma_factor, mean_step, variances

    def _update_covariance(
        self,
        memory: CMAESMemory,
        parameters: CMAESParameters,
        steps: Array,
        weights: Array,
        decay: float,
    ) -> Array:
        """Apply the rank-mu and rank-one updates to `memory`, and return the (n,) variances."""
        p_c, c_1 = memory.paths[0], parameters.c_1
        if self.is_diagonal:
            increment = weights @ steps**2 + c_1 * p_c**2
            return set_diagonal_covariance(memory, decay * memory.covariance + increment)
        covariance, variances = (steps.T * weights).dot(steps), np.empty(len(p_c))
        add_covariance_terms(memory.covariance, decay, p_c, c_1, covariance, variances)
        memory.covariance = covariance
        decomposition_interval = max(1, int(0.5 / len(p_c) / (c_1 + parameters.c_mu)))
        if memory.update_count % decomposition_interval == 0:
            _decompose_covariance(memory)
        return variances


def _record_best(memory: CMAESMemory, population: Population) -> CMAESMemory:
    """Return a copy with the best row of `population` if it beats `best_score`, else `memory`."""
    score = ranking.find_best_score(population.scores)
    if score >= memory.best_score:
        return memory
    memory = memory.copy()
    memory.best_score = score
    memory.best_genome = population.genomes[ranking.find_best_row(population.scores)][None].copy()
    return memory


def set_diagonal_covariance(memory: CMAESMemory, variances: Array) -> Array:
    """Store the (n,) `variances` and their roots in `memory`, and return them made positive."""
    memory.covariance = np.maximum(variances, 1e-300)
    memory.sqrt_covariance = np.sqrt(memory.covariance)
    memory.inverse_sqrt_covariance = 1 / memory.sqrt_covariance
    return memory.covariance


def _decompose_covariance(memory: CMAESMemory) -> None:
    """Recompute the square roots in `memory`. Symmetric roots keep p_sigma in one basis."""
    eigenvalues, eigenvectors = np.linalg.eigh(memory.covariance)
    scaled = np.empty((2, *eigenvectors.shape))
    memory.condition_number = scale_eigenvectors(eigenvalues, eigenvectors, scaled) ** 2
    memory.sqrt_covariance = scaled[0].dot(eigenvectors.T)
    memory.inverse_sqrt_covariance = scaled[1].dot(eigenvectors.T)
