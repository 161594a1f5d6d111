"""A Newton method for ordered integer genes, with finite differences on a shrinking stencil.

An iteration has up to three generations: two steps along each gene give the gradient, a step along
each pair of genes gives the Hessian, and integer points near the model's minimum are tried. Without
the pairs, BFGS updates the Hessian. Failed and infeasible steps are replaced in extra generations.
The search ends at a local minimum, or as soon as the model's predictions fail.

References:
    Kelley (2011), "Implicit Filtering".
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skerry.coordinator.algorithms.integers import finite_differences, quadratic_model
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import AS_GIVEN, Proposal, State, StoredMemory
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.wide_bounds import narrow_space

# The phases. These numbers are stored.
_AXES, _PAIRS, _NEWTON, _CONVERGED = range(4)

MAX_GENES = 1000
MAX_FULL_HESSIAN_GENES = 150
MAX_GENES_FOR_CONSECUTIVE_PAIRS = 12
"""With more genes, at most every second iteration measures the Hessian."""
PAIR_BUDGET_FRACTION, CONVEX_PAIR_BUDGET_FRACTION = 0.03, 0.7
"""The share of the remaining budget that one Hessian may cost, and the same if the fitness has a
positive curvature along `MIN_CONVEX_FRACTION` of the genes."""
MIN_CONVEX_FRACTION = 0.9
_ROUNDING_TOLERANCE = 1e-9

STENCIL_TO_MOVE_RATIO = 0.25
MIN_SHRINK_FACTOR = 1 / 8
MAX_ITERATIONS_PER_SCALE = 8
MIN_REALIZED_GAIN = 0.3
"""The fraction of the predicted decrease below which the model has failed."""
MAX_MODEL_FAILURES = 2
MAX_UNKNOWN_FRACTION = 0.6
"""If more of the differences are unknown, their replacements would mostly be unknown too."""

STEP_FACTORS = np.array([3, 2, 1.4, 0.7, 0.5, 0.25, 0.1])
"""The multiples of the Newton step that are tried in addition to the step itself."""
NEWTON_POINT_COUNT = 4
BEAM_WIDTH, LINE_BEAM_WIDTH = 256, 8


class _Generation(NamedTuple):
    size: int
    center: Array
    center_score: Array
    offsets: Array
    predicted_gain: float


@dataclass(frozen=True, slots=True)
class StencilMemory:
    """The model about `center`. Vectors have an element for each searched gene."""

    phase: int
    evaluation_count: int
    iteration_count: int
    """The iterations with the present `scale`."""
    failure_count: int
    """The consecutive iterations in which the model has failed."""
    retry_index: int
    """The completed generations of this phase."""
    scale: float
    """The step lengths, as a fraction of each gene's range."""
    center: Array
    center_score: Array
    move: Array
    """The step from the previous center."""
    offsets: Array
    """(2, n) the two steps along each gene."""
    differences: Array
    """(2, n) their changes in value, which are NaN where the value is unknown."""
    gradient: Array
    hessian: Array
    """(n, n), or (n,) if diagonal. It is empty before the first iteration, and NaN for the pairs
    that are still to be measured."""
    has_pairs: bool
    """Whether this iteration measured the whole Hessian."""

    def to_stored(self) -> StoredMemory:
        return {
            "phase": self.phase,
            "evaluations": self.evaluation_count,
            "iterations": self.iteration_count,
            "failures": self.failure_count,
            "retries": self.retry_index,
            "move": self.move,
            "scale": self.scale,
            "center": self.center,
            "center score": self.center_score,
            "offsets": self.offsets,
            "differences": self.differences,
            "gradient": self.gradient,
            "hessian": self.hessian,
            "has pairs": self.has_pairs,
        }


@dataclass(frozen=True, eq=False)
class StencilSearch:
    """A stage of `RestartStrategy` that improves the incumbent. Its population is the best rows."""

    size: int
    space: NumericSpace
    genes: Array
    """The indices of the genes to search, which have at least three values each."""
    initial_scale: float
    budget: float
    concurrency: int
    narrows_bounds: bool = False
    """Whether the steps of a gene with wide bounds follow its magnitude, and not its range."""

    variation = AS_GIVEN

    def start(self, empty: Population) -> State[StencilMemory]:
        raise NotImplementedError("StencilSearch starts from an incumbent.")

    def start_with_incumbent(
        self, empty: Population, incumbent: Population
    ) -> State[StencilMemory]:
        none = np.empty(0)
        memory = StencilMemory(
            phase=_AXES,
            evaluation_count=0,
            iteration_count=0,
            failure_count=0,
            retry_index=0,
            move=none,
            scale=self.initial_scale,
            center=incumbent.genomes[0],
            center_score=incumbent.scores[0],
            offsets=none,
            differences=none,
            gradient=none,
            hessian=none,
            has_pairs=False,
        )
        return State(empty, memory)

    def restore_memory(self, stored: StoredMemory) -> StencilMemory:
        return StencilMemory(
            phase=stored["phase"],
            evaluation_count=stored["evaluations"],
            iteration_count=stored["iterations"],
            failure_count=stored["failures"],
            retry_index=stored["retries"],
            move=stored["move"],
            scale=stored["scale"],
            center=stored["center"],
            center_score=stored["center score"],
            offsets=stored["offsets"],
            differences=stored["differences"],
            gradient=stored["gradient"],
            hessian=stored["hessian"],
            has_pairs=stored["has pairs"],
        )

    def has_converged(self, state: State[StencilMemory]) -> bool:
        return state.memory.phase == _CONVERGED

    def propose(self, state: State[StencilMemory], stream: Stream) -> Proposal:
        memory, population, genes = state.memory, state.population, self.genes
        center, center_score, rng = memory.center, memory.center_score, stream.generator(MUTATE)
        starts_iteration = memory.phase == _AXES and not memory.retry_index
        if starts_iteration and _has_better_row(population, center_score):
            row = ranking.find_best_row(population.scores)
            center, center_score = population.genomes[row], population.scores[row]
        low, high = self._compute_step_bounds(center)
        offsets, predicted_gain = memory.offsets, 0.0
        lengths = self._compute_lengths(memory.scale, center)
        if starts_iteration:
            offsets = finite_differences.select_offsets(lengths, low, high, rng)
            steps = np.vstack([np.diag(offsets[0]), np.diag(offsets[1])])
        elif memory.phase == _AXES:
            offsets = self._replace_offsets(memory)
            steps = finite_differences.create_axis_steps(offsets, offsets != memory.offsets)
        elif memory.phase == _PAIRS:
            steps = finite_differences.create_pair_steps(
                memory.hessian, offsets, memory.retry_index
            )
        else:
            steps, predicted_gain = _create_model_steps(memory, lengths, low, high)
        # Random neighbors occupy the workers that would be idle.
        neighbors = rng.normal(size=(-len(steps) % self.concurrency, len(genes))) * offsets[0] / 2
        if memory.phase == _NEWTON:
            neighbors += steps[0]
        genomes = np.tile(center, (len(steps) + len(neighbors), 1))
        genomes[:, genes] += np.vstack([steps, neighbors.round().clip(low, high)])
        generation = _Generation(len(genomes), center, center_score, offsets, predicted_gain)
        return Proposal.given(genomes, len(genomes), generation)

    def accept(
        self, state: State[StencilMemory], proposal: Proposal, offspring: Population
    ) -> State[StencilMemory]:
        memory, generation = state.memory, proposal.local_state
        joined = Population.join([state.population, offspring])
        population = joined.take(ranking.best(joined.scores, self.size))
        if len(offspring) < generation.size:  # the budget is exhausted
            return State(population, memory)
        memory = replace(memory, evaluation_count=memory.evaluation_count + len(offspring))
        changes = finite_differences.compute_differences(offspring.scores, generation.center_score)
        if memory.phase == _AXES:
            return State(population, self._accept_axes(memory, generation, changes))
        if memory.phase == _PAIRS:
            return State(population, _accept_pairs(memory, changes))
        has_model_failed = not (-changes > MIN_REALIZED_GAIN * generation.predicted_gain).any()
        return State(population, self._finish_iteration(memory, population, has_model_failed))

    def _compute_lengths(self, scale: float, center: Array) -> Array:
        space = narrow_space(self.space, center) if self.narrows_bounds else self.space
        return np.asarray(np.maximum(np.floor(scale * (space.high - space.low)[self.genes]), 1))

    def _compute_step_bounds(self, center: Array) -> tuple[Array, Array]:
        return (self.space.low - center)[self.genes], (self.space.high - center)[self.genes]

    def _replace_offsets(self, memory: StencilMemory) -> Array:
        lengths = self._compute_lengths(memory.scale, memory.center)
        low, high = self._compute_step_bounds(memory.center)
        return finite_differences.replace_offsets(
            memory.offsets, np.isnan(memory.differences), lengths, low, high, memory.retry_index
        )

    def _accept_axes(
        self, memory: StencilMemory, generation: _Generation, changes: Array
    ) -> StencilMemory:
        """Record the differences along the genes, and either retry some or fit the gradient."""
        offsets, move = generation.offsets, memory.move
        if memory.retry_index:
            differences, is_replaced = memory.differences.copy(), offsets != memory.offsets
            differences[is_replaced] = changes[: is_replaced.sum()]
        else:
            differences = changes[: offsets.size].reshape(offsets.shape)
            move = (generation.center - memory.center)[self.genes]
        memory = replace(
            memory,
            retry_index=memory.retry_index + 1,
            center=generation.center,
            center_score=generation.center_score,
            move=move,
            offsets=offsets,
            differences=differences,
        )
        if _should_retry(memory, differences) and (self._replace_offsets(memory) != offsets).any():
            return memory
        return self._measure_gradient(memory)

    def _measure_gradient(self, memory: StencilMemory) -> StencilMemory:
        offsets, differences = memory.offsets, memory.differences
        gradient, curvatures = finite_differences.fit_parabolas(offsets, differences)
        is_convex = curvatures * offsets[0] ** 2 > _ROUNDING_TOLERANCE * np.abs(differences[0])
        has_pairs = self._should_measure_pairs(memory, is_convex.mean() >= MIN_CONVEX_FRACTION)
        hessian: Array | None = curvatures
        if has_pairs:
            hessian = np.where(np.eye(len(curvatures)), curvatures, np.nan)
        elif len(self.genes) <= MAX_FULL_HESSIAN_GENES:
            hessian = None
            if len(memory.hessian):
                gradient_change = gradient - memory.gradient
                hessian = finite_differences.update_hessian(
                    memory.hessian, memory.move, gradient_change
                )
        return replace(
            memory,
            phase=_PAIRS if has_pairs else _NEWTON,
            retry_index=0,
            gradient=gradient,
            hessian=np.diag(curvatures) if hessian is None else hessian,
            has_pairs=has_pairs,
        )

    def _should_measure_pairs(self, memory: StencilMemory, is_convex: bool) -> bool:
        gene_count = len(self.genes)
        is_due = gene_count <= MAX_GENES_FOR_CONSECUTIVE_PAIRS or not memory.has_pairs
        fraction = CONVEX_PAIR_BUDGET_FRACTION if is_convex else PAIR_BUDGET_FRACTION
        max_pair_count = fraction * (self.budget - memory.evaluation_count)
        is_affordable = gene_count * (gene_count - 1) / 2 <= max_pair_count
        return is_due and is_affordable and 1 < gene_count <= MAX_FULL_HESSIAN_GENES

    def _finish_iteration(
        self, memory: StencilMemory, population: Population, has_model_failed: bool
    ) -> StencilMemory:
        """Shrink the stencil in proportion to the last move, or end the stage."""
        lengths = self._compute_lengths(memory.scale, memory.center)
        has_improved = _has_better_row(population, memory.center_score)
        failure_count = memory.failure_count + 1 if has_model_failed else 0
        is_last = memory.iteration_count + 1 >= MAX_ITERATIONS_PER_SCALE
        is_finest = lengths.max() == 1
        if failure_count >= MAX_MODEL_FAILURES or (is_finest and (is_last or not has_improved)):
            return replace(memory, phase=_CONVERGED)
        factor = MIN_SHRINK_FACTOR
        if has_improved and not is_last:
            move = (population.genomes[0] - memory.center)[self.genes] / lengths
            factor = min(max(STENCIL_TO_MOVE_RATIO * math.sqrt(np.mean(move**2)), factor), 1.0)
        return replace(
            memory,
            phase=_AXES,
            scale=memory.scale * factor,
            iteration_count=0 if factor < 1 and not is_finest else memory.iteration_count + 1,
            failure_count=failure_count,
        )


def _has_better_row(population: Population, score: Array) -> bool:
    return ranking.find_best_score(population.scores) < tuple(score.tolist())


def _should_retry(memory: StencilMemory, measurements: Array) -> bool:
    has_retries = memory.retry_index <= finite_differences.MAX_RETRIES
    return has_retries and bool(0 < np.isnan(measurements).mean() <= MAX_UNKNOWN_FRACTION)


def _accept_pairs(memory: StencilMemory, changes: Array) -> StencilMemory:
    hessian = finite_differences.fill_hessian(
        memory.hessian, memory.offsets, memory.differences, changes, memory.retry_index
    )
    memory = replace(memory, retry_index=memory.retry_index + 1, hessian=hessian)
    if _should_retry(memory, hessian):
        return memory
    return replace(memory, phase=_NEWTON, retry_index=0, hessian=np.nan_to_num(hessian))


def _create_model_steps(
    memory: StencilMemory, lengths: Array, low: Array, high: Array
) -> tuple[Array, float]:
    """Return distinct steps near the model's minimum or the line to it, and the predicted gain."""
    gradient = memory.gradient
    hessian = quadratic_model.make_positive_definite(memory.hessian, gradient, lengths)
    newton_step = quadratic_model.compute_newton_step(hessian, gradient, low, high)
    closest = quadratic_model.find_closest_points(hessian, newton_step[None], low, high, BEAM_WIDTH)
    targets = np.outer(STEP_FACTORS, newton_step).clip(low, high)
    line = quadratic_model.find_closest_points(hessian, targets, low, high, LINE_BEAM_WIDTH)
    # The best step of every gene at once suits a separable fitness, even one that is not smooth.
    zeros = np.zeros(len(low))
    differences = np.nan_to_num(np.vstack([zeros, memory.differences]))
    combined = np.choose(differences.argmin(axis=0), [zeros, *memory.offsets])
    steps = np.vstack([closest[0, :NEWTON_POINT_COUNT], line[:, 0], combined]) + 0.0  # never -0.0
    _, rows = np.unique(steps, axis=0, return_index=True)
    predicted_gain = max(-quadratic_model.predict_change(hessian, gradient, steps[0]), 0)
    return steps[np.sort(rows)], predicted_gain
