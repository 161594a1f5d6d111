"""Brent-STEP: a line search along every gene at once, for an additively separable fitness.

Along a gene, the next sample is the vertex of a parabola if that predicts an improvement (Brent).
Otherwise it is the midpoint of the interval that needs the least curvature to contain a new best
(STEP). Unlike in the paper, a generation samples all genes in parallel. The first four evaluations
test for separability, and each later generation verifies it.

References:
    Baudis and Posik (2015), "Global line search algorithm hybridized with quadratic interpolation
    and its extension to separable functions".
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.stall import StallCounter
from skerry.coordinator.selection.ranking import are_feasible
from skerry.shared.algorithm import AS_GIVEN, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import NumericSpace

MAX_GENE_COUNT = 1000
MIN_EVALUATIONS_PER_GENE = 15
MAX_STALL_GENERATIONS = 51
MAX_SAMPLES_PER_GENE = 300
TARGET_IMPROVEMENTS = (1e-8, 1e-3, 1e-5, 1e-2, 1e-10)
"""STEP's epsilon, as a fraction of a gene's median delta. Generations cycle through them."""
RELATIVE_ROUNDING_ERROR = 1e-11
"""The fraction of a fitness value that may be the rounding error of its sum."""


def suits_brent_step(task: Task) -> bool:
    """Return whether a run on reals has the budget for it, and no better genome to start from."""
    max_gene_count = min(MAX_GENE_COUNT, task.budget / MIN_EVALUATIONS_PER_GENE)
    return 1 < task.space.size <= max_gene_count and not task.is_warm_start


@dataclass(slots=True)
class _LineSamples:
    """The samples along each of n genes through the base genome, sorted by position."""

    base: Array
    """(n,) the best position of each gene."""
    base_value: float
    """The objective of `base`, predicted from separability."""
    positions: Array
    """(n, sample_count)"""
    deltas: Array
    """(n, sample_count) the change of the objective if only that gene moves to that position."""
    tolerance: float
    """The absolute error that the separability test allows."""


@dataclass(slots=True)
class BrentSTEPMemory:
    is_finished: bool
    stall: StallCounter
    samples: _LineSamples | None
    """None before the separability test."""

    def to_stored(self) -> StoredMemory:
        stored = {"over": self.is_finished, **self.stall.to_stored()}
        if self.samples is not None:
            stored["base"] = self.samples.base
            stored["level"] = self.samples.base_value
            stored["places"] = self.samples.positions
            stored["gains"] = self.samples.deltas
            stored["error"] = self.samples.tolerance
        return stored

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "BrentSTEPMemory":
        samples = None
        if "base" in stored:
            samples = _LineSamples(
                base=stored["base"],
                base_value=stored["level"],
                positions=stored["places"],
                deltas=stored["gains"],
                tolerance=stored["error"],
            )
        stall = StallCounter.from_stored(stored)
        return cls(is_finished=stored["over"], stall=stall, samples=samples)


@dataclass(frozen=True)
class BrentSTEPStrategy:
    """After the separability test, a generation is the base genome and one variant per gene."""

    space: NumericSpace

    size = 4
    variation = AS_GIVEN

    def start(self, empty: Population) -> State[BrentSTEPMemory]:
        return State(empty, BrentSTEPMemory(is_finished=False, stall=StallCounter(), samples=None))

    def restore_memory(self, stored: StoredMemory) -> BrentSTEPMemory:
        return BrentSTEPMemory.from_stored(stored)

    def propose(self, state: State[BrentSTEPMemory], stream: Stream) -> Proposal:
        samples = state.memory.samples
        if samples is None:
            return Proposal.given(self._sample_test_genomes(stream), self.size)
        genomes = np.tile(samples.base, (self.space.size + 1, 1))
        np.fill_diagonal(genomes[1:], self._select_next_positions(samples))
        return Proposal.given(genomes, len(genomes))

    def accept(
        self, state: State[BrentSTEPMemory], proposal: Proposal, offspring: Population
    ) -> State[BrentSTEPMemory]:
        samples, stall = state.memory.samples, state.memory.stall
        values = offspring.scores[:, OBJECTIVE]
        is_usable = (np.abs(values) < 1e290).all() and are_feasible(offspring.scores).all()
        expected_count = self.size if samples is None else self.space.size + 1
        if not is_usable or len(offspring) < expected_count:
            return State(offspring, BrentSTEPMemory(is_finished=True, stall=stall, samples=samples))
        if samples is None:
            return State(offspring, _test_separability(offspring.genomes[0], values))
        return State(offspring, _add_samples(samples, stall, offspring.genomes, values))

    def has_converged(self, state: State[BrentSTEPMemory]) -> bool:
        return state.memory.is_finished

    def _sample_test_genomes(self, stream: Stream) -> Array:
        """Return a random genome with no genes, either half, and all genes changed."""
        low, high = self.space.low, self.space.high
        rng = stream.generator(MUTATE)
        base, changed = low + (high - low) * rng.uniform(0.25, 0.75, (2, len(low)))
        is_first_half = rng.permutation(len(low)) % 2 == 0
        first_changed = np.where(is_first_half, changed, base)
        second_changed = np.where(is_first_half, base, changed)
        return np.array([base, first_changed, second_changed, changed])

    def _select_next_positions(self, samples: _LineSamples) -> Array:
        """Return the (n,) position to sample next along each gene."""
        low, high = self.space.low, self.space.high
        sample_count = samples.positions.shape[1]
        if sample_count < 3:
            return low if sample_count == 1 else high
        widths = np.maximum(high - low, 1e-300)
        delta_scales = samples.deltas.max(axis=1) + 1e-280
        x = (samples.positions - low[:, None]) / widths[:, None]
        y = samples.deltas / delta_scales[:, None]
        gaps = np.diff(x)
        if sample_count % 6 == 3:  # parabolas converge slowly at a kink
            selected = _step_into_larger_gap(x, y, gaps)
        else:
            epsilon = TARGET_IMPROVEMENTS[sample_count % len(TARGET_IMPROVEMENTS)]
            selected = _bisect_easiest_interval(x, y, gaps, epsilon)
            if sample_count % 3:
                vertices, vertex_values = _find_lowest_vertices(x, y, gaps)
                min_improvement = 1e-15 * abs(samples.base_value) / delta_scales
                selected = np.where(vertex_values < -min_improvement - 1e-30, vertices, selected)
        positions: Array = (low + selected * widths).clip(low, high)
        return positions


def _test_separability(base: Array, values: Array) -> BrentSTEPMemory:
    """Return the memory after the (4,) `values` of the test genomes."""
    interaction = abs(values[0] + values[3] - values[1] - values[2])
    samples = _LineSamples(
        base=base,
        base_value=values[0],
        positions=base[:, None],
        deltas=np.zeros((len(base), 1)),
        tolerance=RELATIVE_ROUNDING_ERROR * abs(values).max(),
    )
    is_finished = bool(interaction > samples.tolerance or values[0] == values[3])
    return BrentSTEPMemory(is_finished=is_finished, stall=StallCounter(), samples=samples)


def _add_samples(
    samples: _LineSamples, stall: StallCounter, genomes: Array, values: Array
) -> BrentSTEPMemory:
    """Return the memory after a generation, whose first row is the base genome."""
    base_value = values[0]
    positions = np.column_stack([samples.positions, genomes[1:].diagonal()])
    deltas = np.column_stack([samples.deltas, values[1:] - base_value])
    sort_order = positions.argsort(axis=1, kind="stable")
    positions = np.take_along_axis(positions, sort_order, axis=1)
    deltas = np.take_along_axis(deltas, sort_order, axis=1)
    genes, best_indices = np.arange(len(positions)), deltas.argmin(axis=1)
    best_deltas = deltas[genes, best_indices]

    tolerance = samples.tolerance + RELATIVE_ROUNDING_ERROR * abs(base_value)
    is_finished = abs(base_value - samples.base_value) > tolerance  # not separable
    stall = stall.record_generation(has_improved=-best_deltas.sum() > 1e-13 * abs(base_value))
    if stall.has_reached(MAX_STALL_GENERATIONS) or positions.shape[1] > MAX_SAMPLES_PER_GENE:
        is_finished = True
    updated = _LineSamples(
        base=positions[genes, best_indices],
        base_value=base_value + best_deltas.sum(),
        positions=positions,
        deltas=deltas - best_deltas[:, None],
        tolerance=samples.tolerance,
    )
    return BrentSTEPMemory(is_finished=bool(is_finished), stall=stall, samples=updated)


# Below, x and y are the (n, sample_count) positions and deltas scaled to [0, 1], and gaps are the
# (n, sample_count - 1) differences of x. Results are (n,).


def _bisect_easiest_interval(x: Array, y: Array, gaps: Array, epsilon: float) -> Array:
    """Return the midpoint of the interval with the lowest STEP difficulty."""
    genes = np.arange(len(x))
    roots = np.sqrt(y + np.median(y, axis=1, keepdims=True) * epsilon)
    difficulties = (roots[:, 1:] + roots[:, :-1] + 1e-150) / (gaps + 1e-100)
    easiest = difficulties.argmin(axis=1)
    midpoints: Array = x[genes, easiest] + gaps[genes, easiest] / 2
    return midpoints


def _step_into_larger_gap(x: Array, y: Array, gaps: Array) -> Array:
    """Return the point a quarter of the way from the best sample to its farther neighbor."""
    genes, best_indices = np.arange(len(x)), y.argmin(axis=1)
    padded_gaps = np.pad(gaps, ((0, 0), (1, 1)))
    left_gaps, right_gaps = padded_gaps[genes, best_indices], padded_gaps[genes, best_indices + 1]
    steps = np.where(left_gaps > right_gaps, -left_gaps, right_gaps)
    points: Array = x[genes, best_indices] + 0.25 * steps
    return points


def _find_lowest_vertices(x: Array, y: Array, gaps: Array) -> tuple[Array, Array]:
    """Return the position and value of the lowest vertex of a parabola through adjacent samples.

    The value is infinite if no parabola has a minimum between its samples.
    """
    genes = np.arange(len(x))
    left_gaps, right_gaps = gaps[:, :-1], gaps[:, 1:]
    secant_slopes = np.diff(y) / (gaps + 1e-100)
    curvatures = np.diff(secant_slopes) / (right_gaps + left_gaps + 1e-100)
    slopes = secant_slopes[:, :-1] + curvatures * left_gaps
    offsets = -slopes / (2 * np.where(curvatures > 0, curvatures, np.inf))
    is_inside = (-left_gaps < offsets) & (offsets < right_gaps) & (np.abs(offsets) > 1e-15)
    values = np.where(is_inside, y[:, 1:-1] + slopes * offsets / 2, np.inf)
    lowest = values.argmin(axis=1)
    return x[genes, lowest + 1] + offsets[genes, lowest], values[genes, lowest]
