"""Restarts: a sequence of algorithms, called stages, each starting when the last has converged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    INDEPENDENT_SAMPLING,
    Proposal,
    RestartableAlgorithm,
    SamplingTraits,
    State,
    StoredMemory,
    TypedMemory,
    Variation,
    decode_memory,
    encode_memory,
)
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream

MAX_GENES_PER_GENERATION = 10_000_000
"""The limit on population size times gene count, for population sizes that skerry chooses."""


class RestartInfo(NamedTuple):
    """The values from which a schedule derives a stage."""

    restart_index: int
    """0 for the first stage."""
    evaluation_count: int
    """The evaluations of all earlier stages."""
    restart_seed: int
    """A seed for the random choices of the schedule."""


@runtime_checkable
class IncumbentAwareAlgorithm(Protocol):
    """A stage that uses the incumbent, which is the best genome of the earlier stages."""

    def start_with_incumbent(self, empty: Population, incumbent: Population) -> State:
        """Return the initial state. `incumbent` has one row, or none in the first stage."""


class RowSubstitution(NamedTuple):
    """The difference between the population that the engine sees and that of the stage.

    Rows `start:stop` of the engine's population are substitutes for the stage's `original` rows.
    """

    start: int
    stop: int
    original: Population

    def revert(self, population: Population) -> Population:
        """Return the stage's population, including migrants that arrived in other rows."""
        if not self.stop:
            return population
        if len(self.original) and self.stop <= len(population):  # one row, and faster than a join
            return _replace_row(population, self.start, self.original)
        return Population.join([population[: self.start], self.original, population[self.stop :]])


@dataclass(slots=True)
class RestartMemory:
    restart_info: RestartInfo
    stage_evaluation_count: int
    stage_memory: TypedMemory | StoredMemory
    substitution: RowSubstitution
    reports_mean: bool

    @property
    def reported_mean(self) -> Array | None:
        return self.stage_memory.reported_mean if self.reports_mean else None  # type: ignore[union-attr]

    def to_stored(self) -> StoredMemory:
        return {
            **encode_memory(self.stage_memory),
            "stage": self.restart_info.restart_index,
            "stage spent": self.stage_evaluation_count,
            "spent before": self.restart_info.evaluation_count,
            "luck": self.restart_info.restart_seed,
            "hide": self.substitution.start,
            "show": self.substitution.stop,
            "hidden genomes": self.substitution.original.genomes,
            "hidden scores": self.substitution.original.scores,
        }


@dataclass(frozen=True)
class RestartStrategy:
    """Runs the stages of a schedule.

    The engine sees the stage's population with the incumbent substituted for its worst row, so
    that the population always contains the best genome. The stage does not see the substitute.
    """

    size: int
    variation: Variation
    """The variation of every stage."""
    schedule: Callable[[RestartInfo], RestartableAlgorithm]
    """It is called in every generation, and must be deterministic."""
    first_index: int = 0
    """The stage with which a new run starts."""
    reports_mean: bool = False
    """Whether the memory of every stage has a `reported_mean`."""
    sampling: SamplingTraits = INDEPENDENT_SAMPLING

    def start(self, empty: Population) -> State[RestartMemory]:
        return self.start_with_incumbent(empty, empty)

    def start_with_incumbent(
        self, empty: Population, incumbent: Population
    ) -> State[RestartMemory]:
        first_stage = RestartInfo(
            restart_index=self.first_index, evaluation_count=0, restart_seed=0
        )
        return self._start_stage(first_stage, incumbent)

    def restore_memory(self, stored: StoredMemory) -> RestartMemory:
        restart_info = RestartInfo(
            restart_index=stored["stage"],
            evaluation_count=stored["spent before"],
            restart_seed=stored["luck"],
        )
        original = Population(genomes=stored["hidden genomes"], scores=stored["hidden scores"])
        return RestartMemory(
            restart_info=restart_info,
            stage_evaluation_count=stored["stage spent"],
            stage_memory=decode_memory(self.schedule(restart_info), stored),
            substitution=RowSubstitution(stored["hide"], stored["show"], original),
            reports_mean=self.reports_mean,
        )

    def propose(self, state: State[RestartMemory], stream: Stream) -> Proposal:
        memory = state.memory
        stage = self.schedule(memory.restart_info)
        stage_state = State(memory.substitution.revert(state.population), memory.stage_memory)
        proposal = stage.propose(stage_state, stream)
        proposal.local_state = stage, stage_state, proposal.local_state, stream.root_key
        return proposal

    def accept(
        self, state: State[RestartMemory], proposal: Proposal, offspring: Population
    ) -> State[RestartMemory]:
        stage, stage_state, stage_local_state, restart_seed = proposal.local_state
        # Before the stage's `accept`, which may overwrite `offspring`.
        incumbent, score = _select_incumbent(state.population, offspring)
        stage_proposal = proposal.with_local_state(stage_local_state)
        stage_state = stage.accept(stage_state, stage_proposal, offspring)
        population, substitution = _insert_incumbent(stage_state.population, incumbent, score)
        restart_info = state.memory.restart_info
        stage_evaluation_count = state.memory.stage_evaluation_count + len(offspring)
        if stage.has_converged(stage_state):
            next_stage = RestartInfo(
                restart_index=restart_info.restart_index + 1,
                evaluation_count=restart_info.evaluation_count + stage_evaluation_count,
                restart_seed=restart_seed,
            )
            return self._start_stage(next_stage, population)
        memory = RestartMemory(
            restart_info,
            stage_evaluation_count,
            stage_state.memory,
            substitution,
            self.reports_mean,
        )
        return State(population, memory)

    def _start_stage(
        self, restart_info: RestartInfo, population: Population
    ) -> State[RestartMemory]:
        """Start a stage with no rows. The engine sees `population` until its first generation."""
        stage = self.schedule(restart_info)
        empty = population[:0]
        if isinstance(stage, IncumbentAwareAlgorithm):
            incumbent = population.take(ranking.best(population.scores, 1))
            stage_state = stage.start_with_incumbent(empty, incumbent)
        else:
            stage_state = stage.start(empty)
        memory = RestartMemory(
            restart_info=restart_info,
            stage_evaluation_count=0,
            stage_memory=stage_state.memory,
            substitution=RowSubstitution(start=0, stop=len(population), original=empty),
            reports_mean=self.reports_mean,
        )
        return State(population, memory)


def _select_incumbent(
    population: Population, offspring: Population
) -> tuple[Population, ranking.Score]:
    """Return a copy of the best row, and its score. A tie goes to `population`."""
    score, source = ranking.find_best_score(population.scores), population
    offspring_score = ranking.find_best_score(offspring.scores)
    if offspring_score < score or not len(population):
        score, source = offspring_score, offspring
    row = ranking.find_best_row(source.scores)
    rows = slice(row, row + 1)
    return Population(source.genomes[rows].copy(), source.scores[rows].copy()), score


def _insert_incumbent(
    population: Population, incumbent: Population, score: ranking.Score
) -> tuple[Population, RowSubstitution]:
    """Substitute `incumbent` for the worst row, if its `score` is better than every row's."""
    if ranking.find_best_score(population.scores) <= score:
        return population, RowSubstitution(0, 0, population[:0])
    row = int(ranking.compute_sort_keys(population.scores).argmax())
    substitution = RowSubstitution(row, row + 1, population[row : row + 1])
    return _replace_row(population, row, incumbent), substitution


def _replace_row(population: Population, row: int, replacement: Population) -> Population:
    genomes, scores = population.genomes.copy(), population.scores.copy()
    genomes[row : row + 1], scores[row : row + 1] = replacement.genomes, replacement.scores
    return Population(genomes, scores)
