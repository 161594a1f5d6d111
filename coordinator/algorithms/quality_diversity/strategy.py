"""The strategies of `MAPElites`, which divide a generation among operators by their gains.

The island holds the archive. The population is a sample of it, for the run's statistics. While no
genome is feasible, it holds those with the least violations instead, and supplies the parents.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.quality_diversity.emitter import Emitter, EmitterUpdate
from skerry.coordinator.algorithms.quality_diversity.improvement import (
    Improvements,
    compute_improvements,
)
from skerry.coordinator.algorithms.quality_diversity.mate_selection import select_mates
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.parents import Tournament
from skerry.shared.algorithm import Proposal, State, StoredMemory, Variation
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import STATUS, VIOLATION, Array, Population
from skerry.shared.random_streams import MUTATE, PAIR, SAMPLE, SELECT, Stream
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.tasks import TaskResult
from skerry.workers.operators.elite_variation import (
    DISTANT,
    MATE_COUNT,
    NEIGHBOR,
    OPERATOR_COUNT,
    PARENT,
)

MIN_OPERATOR_SHARE = 0.03
GAIN_EXPONENT = 2
"""An operator's share is proportional to this power of its gain per offspring."""
GAIN_HORIZON = 10
"""The generations over which gains are averaged."""
EXPLORATION_LEARNING_RATE = 0.1
"""The learning rate of every second emitter, which therefore leaves visited cells sooner."""
STEP_SIZE = 0.03
"""The initial step size of an emitter, as a fraction of each gene's range."""
MIN_INITIAL_RADIUS = 0.03
"""The smallest box of the first generation, as a fraction of the bounds."""
_SPREAD_SAMPLE_SIZE = 16
_MIN_UNIT = 1e-290

_MATE_COLUMNS = np.array([PARENT, NEIGHBOR, DISTANT])
"""The second parent for each operator of `MatingStrategy`. The first of them only mutates."""


@dataclass(frozen=True, slots=True)
class EliteMemory:
    """The variables of `MAPElites` on one island.

    Attributes:
        evaluation_count: The evaluations that the island has observed.
        operator_totals: (2, operator_count) the decayed sums of gains and of offspring counts.
        emitters: Empty before the first parent, and for a space that is not continuous.
    """

    evaluation_count: int
    operator_totals: Array
    emitters: tuple[Emitter, ...] = ()

    def to_stored(self) -> StoredMemory:
        stored: dict[str, object] = {
            "evaluation_count": self.evaluation_count,
            "operator_totals": self.operator_totals,
            "emitter_count": len(self.emitters),
        }
        for index, emitter in enumerate(self.emitters):
            stored |= emitter.to_stored(f"emitter {index} ")
        return stored


@dataclass(frozen=True)
class EliteStrategy(ABC):
    """What all spaces share. `resamples` moves the population through the archive, for noise."""

    size: int
    variation: Variation
    resamples: bool
    learning_rate: float

    @property
    @abstractmethod
    def _operator_count(self) -> int: ...

    def start(self, empty: Population) -> State[EliteMemory]:
        return State(empty, EliteMemory(0, np.zeros((2, self._operator_count))))

    def restore_memory(self, stored: StoredMemory) -> EliteMemory:
        indices = range(stored["emitter_count"])
        emitters = tuple(Emitter.from_stored(stored, f"emitter {index} ") for index in indices)
        return EliteMemory(stored["evaluation_count"], stored["operator_totals"], emitters)

    def propose_from_archive(
        self, state: State[EliteMemory], stream: Stream, archive: EliteArchive
    ) -> Proposal:
        has_parents = len(archive) or not state.population.scores[:, STATUS].all()
        if state.memory.evaluation_count < self.size or not has_parents:
            return self._propose_initial(stream)
        return self._propose_offspring(state, stream, archive)

    def accept_result(
        self,
        state: State[EliteMemory],
        stream: Stream,
        proposal: Proposal,
        result: TaskResult,
        archives: tuple[EliteArchive, EliteArchive],
    ) -> State[EliteMemory]:
        previous, archive = archives
        memory, count = state.memory, len(result.genomes)
        if not proposal.is_initial:
            # A migration can fill the archive of an island whose population is infeasible.
            is_sample = not (len(previous) and state.population.scores[:, VIOLATION].any())
            population = state.population if is_sample else self._sample_elites(previous, 0)
            operators = proposal.context["operators"][stream.offspring_index :][:count]
            is_exploring = (operators - OPERATOR_COUNT) % 2
            rates = np.where(is_exploring, EXPLORATION_LEARNING_RATE, self.learning_rate)
            improvements = compute_improvements(previous, population, result, rates)
            memory = self._learn(memory, operators, result, improvements)
        memory = replace(memory, evaluation_count=memory.evaluation_count + count)
        if len(archive):
            offset = memory.evaluation_count // self.size if self.resamples else 0
            return State(self._sample_elites(archive, offset), memory)
        joined = Population.join([result.population, state.population])
        return State(joined.take(ranking.best(joined.scores, self.size)), memory)

    def _propose_initial(self, stream: Stream) -> Proposal:
        return Proposal.fresh(self.size)

    @abstractmethod
    def _propose_offspring(
        self, state: State[EliteMemory], stream: Stream, archive: EliteArchive
    ) -> Proposal:
        """Return a generation whose context has `operators`, an index for each offspring."""

    def _learn(
        self, memory: EliteMemory, operators: Array, result: TaskResult, improvements: Improvements
    ) -> EliteMemory:
        count = self._operator_count
        totals = [
            np.bincount(operators, weights, count)[:count] for weights in (improvements.gains, None)
        ]
        decay = math.exp(-len(operators) / (GAIN_HORIZON * self.size))
        return replace(memory, operator_totals=decay * memory.operator_totals + totals)

    def _draw_operators(self, memory: EliteMemory, stream: Stream, count: int) -> Array:
        gains, offspring_counts = memory.operator_totals
        weights = (gains / (offspring_counts + 1)) ** GAIN_EXPONENT + 1e-300
        shares = (
            MIN_OPERATOR_SHARE + (1 - MIN_OPERATOR_SHARE * len(gains)) * weights / weights.sum()
        )
        return np.searchsorted(shares[:-1].cumsum(), stream.generator(PAIR).random(count))

    def _sample_elites(self, archive: EliteArchive, offset: int) -> Population:
        """Return up to `size` evenly spaced elites, of which one is the best."""
        stride = math.ceil(len(archive) / self.size)
        indices = np.arange(offset % stride, len(archive), stride)
        best = archive.objectives.argmin()
        indices[np.abs(indices - best).argmin()] = best
        return archive.take_population(indices)


def _select_parents(
    population: Population, archive: EliteArchive, count: int, key: int
) -> tuple[Array, Array]:
    """Return encoded genomes, and (count, MATE_COUNT) rows of them."""
    if len(archive):
        return archive.genome_buffer, select_mates(archive, count, key)
    rows = Tournament().select(population.scores, count * MATE_COUNT, key)
    return population.genomes, rows.reshape(count, MATE_COUNT)


@dataclass(frozen=True)
class MatingStrategy(EliteStrategy):
    """Crosses an elite with itself, a neighbor or any other elite, and mutates the offspring."""

    @property
    def _operator_count(self) -> int:
        return len(_MATE_COLUMNS)

    def _propose_offspring(
        self, state: State[EliteMemory], stream: Stream, archive: EliteArchive
    ) -> Proposal:
        pair_count, key = math.ceil(self.size / 2), stream.derive_key(SELECT)
        parents, mates = _select_parents(state.population, archive, pair_count, key)
        operators = self._draw_operators(state.memory, stream, pair_count)
        partners = mates[np.arange(pair_count), _MATE_COLUMNS[operators]]
        pairs = np.column_stack([mates[:, PARENT], partners]).repeat(2, axis=0)
        return Proposal(parents, pairs[: self.size], {"operators": operators.repeat(2)})


@dataclass(frozen=True)
class EmitterStrategy(EliteStrategy):
    """Starts a generation with `emitter_size` samples of each emitter, followed by operators."""

    space: NumericSpace
    emitter_count: int
    emitter_size: int
    """An even number, because the samples are mirrored."""
    update: EmitterUpdate

    @property
    def _operator_count(self) -> int:
        return OPERATOR_COUNT

    def accept_result(
        self,
        state: State[EliteMemory],
        stream: Stream,
        proposal: Proposal,
        result: TaskResult,
        archives: tuple[EliteArchive, EliteArchive],
    ) -> State[EliteMemory]:
        state = super().accept_result(state, stream, proposal, result, archives)
        if state.memory.evaluation_count < self.size:
            return state
        emitters = list(state.memory.emitters[: self.emitter_count])
        for index in range(self.emitter_count):
            if index == len(emitters) or emitters[index].needs_restart:
                key = stream.derive_key(MUTATE) + index
                parents, mates = _select_parents(state.population, archives[1], 1, key)
                units = self._compute_units(state.population)
                emitters[index : index + 1] = [Emitter.create(parents[mates[0, 0]].copy(), units)]
        return State(state.population, replace(state.memory, emitters=tuple(emitters)))

    def _propose_initial(self, stream: Stream) -> Proposal:
        """Sample half of the genomes in smaller boxes around the center of the bounds.

        With many genes, all uniform samples are far from any point, and their mean is the center.
        """
        rng, low, high = stream.generator(SAMPLE), self.space.low, self.space.high
        radii = MIN_INITIAL_RADIUS ** rng.random((self.size, 1))
        radii[1::2] = 1
        positions = 0.5 + radii * (rng.random((self.size, len(low))) - 0.5)
        return Proposal.given((low + positions * (high - low)).clip(low, high), self.size)

    def _propose_offspring(
        self, state: State[EliteMemory], stream: Stream, archive: EliteArchive
    ) -> Proposal:
        emitters = state.memory.emitters[: self.emitter_count]
        sampled = (OPERATOR_COUNT + np.arange(len(emitters))).repeat(self.emitter_size)
        count, key = self.size - len(sampled), stream.derive_key(SELECT)
        parents, mates = _select_parents(state.population, archive, count, key)
        context = {
            "operators": np.append(sampled, self._draw_operators(state.memory, stream, count)),
            "means": [emitter.mean for emitter in emitters],
            "transforms": [emitter.compute_transform() for emitter in emitters],
            "units": emitters[0].units if emitters else self._compute_units(state.population),
        }
        unused_mates = np.full((len(sampled), MATE_COUNT), mates[0, PARENT])
        return Proposal(parents, np.concatenate([unused_mates, mates]), context)

    def _learn(
        self, memory: EliteMemory, operators: Array, result: TaskResult, improvements: Improvements
    ) -> EliteMemory:
        violations = result.population.scores[:, VIOLATION]
        sort_keys, emitters = np.column_stack([-improvements.margins, violations]), []
        for operator, emitter in enumerate(memory.emitters, OPERATOR_COUNT):
            if len(rows := np.flatnonzero(operators == operator)):
                has_gain = bool(improvements.gains[rows].any())
                genomes = result.genomes[rows]
                emitter = self.update.add_samples(emitter, genomes, sort_keys[rows], has_gain)
            emitters.append(emitter)
        memory = replace(memory, emitters=tuple(emitters))
        return super()._learn(memory, operators, result, improvements)

    def _compute_units(self, population: Population) -> Array:
        """Return each gene's step size, limited by the elites' spread in case of wide bounds."""
        genomes = population.genomes[:: math.ceil(len(population) / _SPREAD_SAMPLE_SIZE)]
        ordered = np.sort(genomes, axis=0)
        spreads = ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4]
        units = STEP_SIZE * (self.space.high - self.space.low)
        limited: Array = np.where(spreads > 0, np.minimum(units, spreads), units)
        return limited.clip(_MIN_UNIT)
