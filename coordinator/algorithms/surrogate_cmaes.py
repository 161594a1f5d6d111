"""CMA-ES with a local surrogate model that selects the offspring to evaluate.

Few offspring are evaluated while the model ranks well, and all while it does not. Predictions
replace the missing values in the distribution update only, and never enter the population.

The scheme resembles lq-CMA-ES, but the model is a Gaussian process, and its rank correlation in one
generation sets the evaluation count of the next, so that a generation is a single batch.

References:
    Hansen (2019), "A global surrogate assisted CMA-ES".
"""

import math
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.cmaes_strategy import CMAESMemory, CMAESStrategy
from skerry.coordinator.selection.ranking import are_feasible
from skerry.coordinator.surrogates.local_quadratic import KERNEL_MIXTURES, LocalQuadraticModel
from skerry.shared.algorithm import AS_GIVEN, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import round_to_concurrency
from skerry.shared.population import OBJECTIVE, Array, Population, allocate_scores
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.wide_bounds import narrow_space

LOW_CORRELATION, HIGH_CORRELATION = 0.2, 0.7
"""The rank correlations of model and fitness at which the most and the fewest are evaluated."""
REVIEW_INTERVAL = 6
"""Generations between selections of the kernel mixture, and between fits of an unhelpful model."""
WARM_UP_GENERATIONS = 12
"""Generations in which the model is always fitted, and the kernel mixture always selected."""
MAX_INITIAL_DISTANCE = 10
"""The largest distance of an archived genome from the initial mean, in standard deviations."""


@dataclass(frozen=True)
class _WhiteningTransform:
    """An affine map to coordinates in which the search distribution is isotropic."""

    center: Array
    matrix: Array
    inverse_matrix: Array

    @classmethod
    def from_distribution(cls, memory: CMAESMemory, genomes: Array) -> "_WhiteningTransform":
        """Return the transform that gives `genomes` a mean of 0 and a mean squared norm of 1."""
        center = genomes.mean(axis=0)
        scale = memory.sigma * memory.scale
        matrix = memory.inverse_sqrt_covariance / scale[:, None]
        inverse_matrix = memory.sqrt_covariance * scale
        radius = np.linalg.norm((genomes - center) @ matrix) / len(genomes) ** 0.5 + 1e-100
        return cls(center=center, matrix=matrix / radius, inverse_matrix=inverse_matrix * radius)

    def to_points(self, genomes: Array) -> Array:
        points: Array = (genomes - self.center) @ self.matrix
        return points

    def to_genomes(self, points: Array) -> Array:
        genomes: Array = points @ self.inverse_matrix + self.center
        return genomes


@dataclass(slots=True)
class SurrogateCMAESMemory:
    cmaes: CMAESMemory
    archive_genomes: Array
    """(m, n) the latest evaluated genomes, to which the model is fitted."""
    archive_values: Array
    model_weights: Array
    """(m,), or empty if the last generation fitted no model."""
    mixture_index: int
    rank_correlation: float
    transform: _WhiteningTransform | None
    """That of the latest model, or None before the first."""

    @classmethod
    def from_distribution(cls, cmaes: CMAESMemory) -> "SurrogateCMAESMemory":
        """Return a memory with an empty archive, and no model."""
        return cls(
            cmaes=cmaes,
            archive_genomes=cmaes.best_genome[:0],
            archive_values=np.empty(0),
            model_weights=np.empty(0),
            mixture_index=0,
            rank_correlation=0.0,
            transform=None,
        )

    @property
    def reported_mean(self) -> Array:
        return self.cmaes.mean

    def copy_with(self, cmaes: CMAESMemory) -> "SurrogateCMAESMemory":
        return SurrogateCMAESMemory(
            cmaes=cmaes,
            archive_genomes=self.archive_genomes,
            archive_values=self.archive_values,
            model_weights=self.model_weights,
            mixture_index=self.mixture_index,
            rank_correlation=self.rank_correlation,
            transform=self.transform,
        )

    def to_stored(self) -> StoredMemory:
        stored = {
            **self.cmaes.to_stored(),
            "points": self.archive_genomes,
            "values": self.archive_values,
            "weights": self.model_weights,
            "mixture": self.mixture_index,
            "trust": self.rank_correlation,
        }
        if self.transform is not None:
            stored["centre"] = self.transform.center
            stored["axes"] = self.transform.matrix
            stored["back"] = self.transform.inverse_matrix
        return stored

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "SurrogateCMAESMemory":
        if "points" not in stored:  # at a higher concurrency, the stage had no surrogate
            return cls.from_distribution(CMAESMemory.from_stored(stored))
        transform = None
        if "centre" in stored:
            transform = _WhiteningTransform(
                center=stored["centre"], matrix=stored["axes"], inverse_matrix=stored["back"]
            )
        return cls(
            cmaes=CMAESMemory.from_stored(stored),
            archive_genomes=stored["points"],
            archive_values=stored["values"],
            model_weights=stored["weights"],
            mixture_index=stored["mixture"],
            rank_correlation=stored["trust"],
            transform=transform,
        )


@dataclass(frozen=True)
class SurrogateCMAESStrategy:
    """Wraps one run of CMA-ES. Its population is the latest `size` evaluated genomes."""

    cmaes: CMAESStrategy
    min_evaluation_count: int
    """Per generation."""
    concurrency: int = 1
    """The evaluation count is rounded to a multiple of it."""

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.cmaes.size

    @property
    def _archive_capacity(self) -> int:
        """More points than a quadratic has coefficients, as long as fitting stays fast."""
        n = self.cmaes.space.size
        return max(min(round(0.8 * (n + 1) * (n + 2)), 160), 2 * self.size, 20)

    def start(self, empty: Population) -> State[SurrogateCMAESMemory]:
        return self.start_with_incumbent(empty, empty)

    def start_with_incumbent(
        self, empty: Population, incumbent: Population
    ) -> State[SurrogateCMAESMemory]:
        cmaes = self.cmaes.start_with_incumbent(empty, incumbent).memory
        return State(empty, SurrogateCMAESMemory.from_distribution(cmaes))

    def restore_memory(self, stored: StoredMemory) -> SurrogateCMAESMemory:
        return SurrogateCMAESMemory.from_stored(stored)

    def propose(self, state: State[SurrogateCMAESMemory], stream: Stream) -> Proposal:
        distribution = self.cmaes.adopt_best_migrant(state.memory.cmaes, state.population)
        memory = state.memory.copy_with(distribution)
        if distribution.update_count == 0 and (distribution.scale < self.cmaes.initial_scale).any():
            # The bounds were narrowed, and distant initial genomes would distort the model.
            distances = np.abs(memory.archive_genomes - distribution.mean)
            is_near = (distances / MAX_INITIAL_DISTANCE <= distribution.scale).all(axis=1)
            memory.archive_genomes = memory.archive_genomes[is_near]
            memory.archive_values = memory.archive_values[is_near]
        genomes, steps = self.cmaes.sample_offspring(distribution, stream)
        count = self.size
        if len(memory.model_weights):
            genomes, steps = self._sort_by_prediction(memory, genomes, steps)
            count = self._compute_evaluation_count(memory.rank_correlation)
        return Proposal.given(genomes, count, (memory, genomes, steps))

    def accept(
        self, state: State[SurrogateCMAESMemory], proposal: Proposal, offspring: Population
    ) -> State[SurrogateCMAESMemory]:
        memory, sampled, steps = proposal.local_state
        memory = memory.copy_with(self.cmaes.update_best(memory.cmaes, offspring, sampled))
        population = Population.join([offspring, state.population])[: self.size]
        count, values = len(offspring), offspring.scores[:, OBJECTIVE]
        is_usable = np.isfinite(offspring.scores).all(axis=1) & are_feasible(offspring.scores)
        self._extend_archive(memory, offspring.genomes[is_usable], values[is_usable])
        if (offspring.genomes != sampled[:count]).any():  # initial genomes replaced some samples
            return State(population, memory)
        scores = allocate_scores(self.size, 1)
        if is_usable.all() and _is_fit_due(memory):
            scores[:, OBJECTIVE] = self._fit_and_predict(memory, sampled, values)
        if count < self.size and not len(memory.model_weights):
            return State(population, memory)  # the next generation is evaluated completely
        scores[:count] = offspring.scores
        memory.cmaes = self.cmaes.update_distribution(memory.cmaes, steps, scores)
        return State(population, memory)

    def has_converged(self, state: State[SurrogateCMAESMemory]) -> bool:
        return self.cmaes.has_converged(State(state.population, state.memory.cmaes))

    def _compute_evaluation_count(self, rank_correlation: float) -> int:
        fraction = (HIGH_CORRELATION - rank_correlation) / (HIGH_CORRELATION - LOW_CORRELATION)
        count = max(self.min_evaluation_count, math.ceil(fraction * self.size))
        return min(round_to_concurrency(count, self.concurrency), self.size)

    def _extend_archive(self, memory: SurrogateCMAESMemory, genomes: Array, values: Array) -> None:
        """Append to the archive in `memory`, which invalidates its model."""
        capacity = self._archive_capacity
        memory.archive_genomes = np.concatenate([memory.archive_genomes, genomes])[-capacity:]
        memory.archive_values = np.concatenate([memory.archive_values, values])[-capacity:]
        memory.model_weights = np.empty(0)

    def _fit_and_predict(
        self, memory: SurrogateCMAESMemory, sampled: Array, evaluated_values: Array
    ) -> Array | float:
        """Store a new model in `memory` and predict `sampled`, or return 0 if none is fitted."""
        genomes, values = memory.archive_genomes, memory.archive_values
        min_value = values.min()
        half_range = values.max() / 2 - min_value / 2
        if len(genomes) < self.cmaes.space.size // 2 + 3 or not 1e-290 < half_range < 1e290:
            return 0.0
        transform = _WhiteningTransform.from_distribution(memory.cmaes, genomes)
        targets = (values - min_value) / half_range
        mixture_indices = _list_candidate_mixtures(memory)
        model = LocalQuadraticModel.fit(transform.to_points(genomes), targets, mixture_indices)
        if model is None:
            memory.mixture_index = min(memory.mixture_index + 1, len(KERNEL_MIXTURES) - 1)
            return 0.0
        recent = slice(-max(15, self.size), None)
        memory.rank_correlation = _compute_kendall_tau(
            model.leave_one_out_predictions[recent], targets[recent]
        )
        memory.model_weights = model.weights
        memory.mixture_index = model.mixture_index
        memory.transform = transform
        predictions: Array = min_value + half_range * model.predict(transform.to_points(sampled))
        # No prediction may rank before the best evaluated offspring.
        offset: float = max(0.0, evaluated_values.min() - predictions.min()) * 1.001
        return predictions + offset

    def _sort_by_prediction(
        self, memory: SurrogateCMAESMemory, genomes: Array, steps: Array
    ) -> tuple[Array, Array]:
        """Sort the offspring, best first. The model's minimum is inserted first, if it is new."""
        transform = memory.transform
        assert transform is not None
        model = LocalQuadraticModel(
            points=transform.to_points(memory.archive_genomes),
            weights=memory.model_weights,
            mixture_index=memory.mixture_index,
            leave_one_out_predictions=np.empty(0),
        )
        newton_genomes = self._compute_newton_genomes(memory, model, transform)
        predictions = model.predict(transform.to_points(np.concatenate([genomes, newton_genomes])))
        sort_order = predictions[: self.size].argsort(kind="stable")
        genomes, steps = genomes[sort_order], steps[sort_order]
        minimum = newton_genomes[predictions[self.size :].argmin()]
        if not (memory.archive_genomes == minimum).all(axis=1).any():
            genomes = np.vstack([minimum, genomes[:-1]])
            steps = np.vstack([self._compute_injected_step(memory.cmaes, minimum), steps[:-1]])
        return genomes, steps

    def _compute_newton_genomes(
        self,
        memory: SurrogateCMAESMemory,
        model: LocalQuadraticModel,
        transform: _WhiteningTransform,
    ) -> Array:
        space = self.cmaes.space
        best_index = memory.archive_values.argmin()
        if self.cmaes.narrows_bounds:  # the minimum of an inaccurate model can be anywhere
            space = narrow_space(space, memory.archive_genomes[best_index])
        genomes = transform.to_genomes(model.compute_newton_candidates(model.points[best_index]))
        genomes = np.nan_to_num(genomes).clip(space.low, space.high)
        return genomes.round() if space.is_integer else genomes

    def _compute_injected_step(self, memory: CMAESMemory, genome: Array) -> Array:
        """Return the step to `genome`, shortened to a length that is plausible for a sample."""
        n = len(genome)
        step: Array = (genome - memory.mean) / (memory.sigma * memory.scale)
        length = float(np.linalg.norm(self.cmaes.whiten_steps(memory, step)))
        max_length = math.sqrt(n) + 2 * n / (n + 2)
        return step * min(1.0, max_length / (length + 1e-300))


def _is_fit_due(memory: SurrogateCMAESMemory) -> bool:
    update_count = memory.cmaes.update_count
    return (
        memory.rank_correlation > 0
        or update_count % REVIEW_INTERVAL == 0
        or update_count < WARM_UP_GENERATIONS
    )


def _list_candidate_mixtures(memory: SurrogateCMAESMemory) -> list[int]:
    update_count = memory.cmaes.update_count
    if update_count % REVIEW_INTERVAL == 0 or update_count < WARM_UP_GENERATIONS:
        return list(range(len(KERNEL_MIXTURES)))
    return [memory.mixture_index]


def _compute_kendall_tau(x: Array, y: Array) -> float:
    signs = np.sign(np.subtract.outer(x, x)) * np.sign(np.subtract.outer(y, y))
    return float(signs.sum() / (len(x) * (len(x) - 1)))
