"""Evolution without a model, for the evaluations of a large budget that a model would slow down.

The population is a set of rows of the archive, so results can arrive in any order and from any
source. With one objective the search is a steady-state L-SHADE, and with several it is NSGA-II.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skerry.coordinator.algorithms import lshade
from skerry.coordinator.algorithms.nsga2 import NSGA2
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_survivors
from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.coordinator.surrogates.candidates import CandidateFactory
from skerry.shared.algorithm import Algorithm, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.wide_bounds import narrow_space
from skerry.workers.operators.differential import DifferentialVariation

ATTEMPT_COUNT = 3
"""How often offspring are bred to replace those that are duplicates or are rejected."""
MIN_POPULATION_SIZE = 6
DEFAULT_BUDGET = 10_000
"""The budget for which the population is sized if the run has none."""
MIN_COMBINED_GENERATIONS = 20
"""The isolation of NSGA-II ends this many generations before half of the budget."""
NO_TARGET = -1
_LSHADE = lshade.LSHADEStrategy(MIN_POPULATION_SIZE, DifferentialVariation(), budget=np.inf)
"""It proposes one trial for each row of the state that it is given, whatever its own size."""


@dataclass(frozen=True, slots=True)
class EvolutionMemory:
    rows: Array
    """The population, as rows of the archive."""
    archive_size: int
    """The number of rows of the archive that survival has processed."""
    trials: Array
    """(n, gene_count + 3) each pending trial's quantized genome, its target's row, F and CR."""
    success_history: Array
    """(HISTORY_SIZE, 2) M_F and M_CR, latest first."""
    successes: Array
    """(n, 3) F, CR and the improvement of the successful trials of the current generation."""
    replaced_rows: Array
    """Former members of the population, latest first."""
    trial_count: int
    """The trials of the current generation that have a result."""

    @classmethod
    def create(cls, gene_count: int, archive_size: int = 0) -> "EvolutionMemory":
        return cls(
            rows=np.empty(0, np.int64),
            archive_size=archive_size,
            trials=np.empty((0, gene_count + 3)),
            success_history=np.full((lshade.HISTORY_SIZE, 2), 0.5),
            successes=np.empty((0, 3)),
            replaced_rows=np.empty(0, np.int64),
            trial_count=0,
        )

    def to_stored(self) -> StoredMemory:
        return {
            "evolution rows": self.rows,
            "evolution archive size": self.archive_size,
            "evolution trials": self.trials,
            "evolution success history": self.success_history,
            "evolution successes": self.successes,
            "evolution replaced rows": self.replaced_rows,
            "evolution trial count": self.trial_count,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "EvolutionMemory":
        return cls(
            rows=stored["evolution rows"],
            archive_size=stored["evolution archive size"],
            trials=stored["evolution trials"],
            success_history=stored["evolution success history"],
            successes=stored["evolution successes"],
            replaced_rows=stored["evolution replaced rows"],
            trial_count=stored["evolution trial count"],
        )


@dataclass(frozen=True)
class FrontEvolution:
    """NSGA-II. After a period of isolation, every row of the archive competes for survival.

    The models reach a local front early, and their genomes would displace the diverse population
    that finds a better one.
    """

    task: Task

    @cached_property
    def _nsga2(self) -> Algorithm:
        return NSGA2().build(replace(self.task, population=None, concurrency=1))

    def propose_genomes(
        self,
        archive: Archive,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
        memory: EvolutionMemory,
    ) -> tuple[Array, EvolutionMemory]:
        """Accept and return up to `count` genomes."""
        is_isolated = len(archive) < self._isolated_count
        trial_rows = archive.find_rows(compute_keys(memory.trials[:, :-3]))
        if is_isolated:
            rows = np.append(trial_rows[trial_rows >= 0], memory.rows)
        else:
            older_rows = memory.rows[memory.rows < memory.archive_size]
            rows = np.append(np.arange(memory.archive_size, len(archive)), older_rows)
            memory = replace(memory, archive_size=len(archive))
        rows = rows[select_survivors(archive.scores[rows], self._nsga2.size)]
        batch = archive.genomes[:0]
        if is_isolated or len(rows) == self._nsga2.size:
            batch = self._breed_offspring(
                archive.evaluations.take(rows), candidate_filter, count, rng
            )
        records = np.pad(archive.space.quantize_genes(batch), [(0, 0), (0, 3)])
        trials = np.vstack([memory.trials[trial_rows < 0], records])
        return batch, replace(
            memory, rows=rows, trials=trials[-4 * len(candidate_filter.pending) - 1 :]
        )

    @cached_property
    def _isolated_count(self) -> float:
        if self.task.is_warm_start or not np.isfinite(self.task.budget):
            return 0
        generation_size = max(self._nsga2.size, self.task.concurrency)
        island_budget = self.task.budget / 2 - MIN_COMBINED_GENERATIONS * generation_size
        return island_budget * self.task.island_count  # the archive holds every island's results

    def _breed_offspring(
        self,
        population: Population,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        """Accept and return up to `count` genomes: random ones until the population is full."""
        algorithm, space, batch = self._nsga2, self.task.space, population.genomes[:0]
        state = replace(algorithm.start(population[:0]), population=population)
        for _ in range(ATTEMPT_COUNT + count // algorithm.size):
            stream = _create_stream(rng)
            if len(population) < algorithm.size:
                offspring = space.allocate_genomes(count)
                space.sample(stream, offspring)
            else:
                proposal = algorithm.propose(state, stream)
                offspring = space.allocate_genomes(len(proposal))
                algorithm.variation.breed(space, proposal, stream, offspring)
            batch = np.vstack(
                [batch, candidate_filter.accept_genomes(offspring, count - len(batch))]
            )
            if len(batch) == count:
                break
        return batch


@dataclass(frozen=True)
class ScalarEvolution:
    """L-SHADE. An evaluation of another source enters only as a new best of the whole archive."""

    task: Task
    factory: CandidateFactory

    @cached_property
    def _initial_size(self) -> int:
        budget = self.task.budget if np.isfinite(self.task.budget) else DEFAULT_BUDGET
        return lshade.LSHADE().build(Task(self.task.space, budget)).size

    def propose_genomes(
        self,
        archive: Archive,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
        memory: EvolutionMemory,
    ) -> tuple[Array, EvolutionMemory]:
        """Accept and return up to `count` genomes."""
        size = self._get_population_size(archive.new_count, count + len(candidate_filter.pending))
        memory = self._apply_survival(archive, memory, size)
        state = _create_lshade_state(archive, memory)
        if len(memory.rows) >= MIN_POPULATION_SIZE and _LSHADE.has_converged(state):
            memory = EvolutionMemory.create(archive.space.size, len(archive))
        batch, trials = archive.genomes[:0], memory.trials
        for _ in range(ATTEMPT_COUNT + count // size):
            missing_count = count - len(batch)
            if len(memory.rows) < max(MIN_POPULATION_SIZE, 0 if memory.trial_count else size):
                genomes = self._sample_members(archive, missing_count, rng)
                records = np.tile([NO_TARGET, 0.0, 0.0], (missing_count, 1))
            else:
                genomes, records = _create_trials(archive.space, state, memory.rows, rng)
            rows = candidate_filter.accept_rows(genomes, missing_count)
            batch = np.vstack([batch, genomes[rows]])
            features = archive.space.quantize_genes(genomes[rows])
            trials = np.vstack([trials, np.hstack([features, records[rows]])])
            if len(batch) == count:
                break
        # The limit discards trials whose results never arrive.
        return batch, replace(memory, trials=trials[-4 * len(candidate_filter.pending) - 1 :])

    def _get_population_size(self, evaluation_count: int, width: int) -> int:
        remaining_fraction = 1 - evaluation_count / self.task.total_budget  # islands share results
        if remaining_fraction < 0:  # the run was extended
            remaining_fraction = 0.5
        return max(
            round(self._initial_size * remaining_fraction), min(width, 1000), MIN_POPULATION_SIZE
        )

    def _sample_members(self, archive: Archive, count: int, rng: np.random.Generator) -> Array:
        space = archive.space
        if self.task.is_warm_start and len(archive):
            space = narrow_space(space, archive.genomes[ranking.find_best_row(archive.scores)])
        return self.factory.sample_uniform(space, count, rng)

    def _apply_survival(
        self, archive: Archive, memory: EvolutionMemory, size: int
    ) -> EvolutionMemory:
        """Let the trials that have results compete with their targets, and shrink to `size`."""
        scores = archive.scores
        trial_rows = archive.find_rows(compute_keys(memory.trials[:, :-3]))
        has_result = trial_rows >= 0
        trial_rows, records = trial_rows[has_result], memory.trials[has_result, -3:]
        target_rows = records[:, 0].astype(np.int64)
        is_trial = target_rows != NO_TARGET
        rows = np.append(memory.rows, trial_rows[~is_trial])
        trial_rows, target_rows = trial_rows[is_trial], target_rows[is_trial]

        keys = ranking.compute_sort_keys(scores[np.append(target_rows, trial_rows)])
        target_keys, trial_keys = keys.clip(-1e290, 1e290).reshape(2, -1)
        improvements = target_keys - trial_keys
        indices = {row: index for index, row in enumerate(rows.tolist())}
        for trial in np.flatnonzero(improvements >= 0).tolist():
            index = indices.get(target_rows[trial])
            if index is not None and not ranking.is_better(
                scores, rows[index], scores, trial_rows[trial]
            ):
                rows[index] = trial_rows[trial]
        is_success = improvements > 0
        successes = np.column_stack([records[is_trial, 1:], improvements])[is_success]
        successes = np.vstack([memory.successes, successes])
        replaced_rows = np.append(target_rows[is_success], memory.replaced_rows)

        if len(rows) and len(archive) > memory.archive_size:
            best_index = ranking.find_best_row(scores[rows])
            start = memory.archive_size
            new_row = start + ranking.find_best_row(scores[start:])
            if ranking.is_better(scores, new_row, scores, rows[best_index]):
                rows[best_index] = new_row
        if len(rows) > size:
            rows = rows[ranking.best(scores[rows], size)]

        history, trial_count = memory.success_history, memory.trial_count + len(trial_rows)
        if trial_count > len(rows) and len(successes):
            weighted = successes[:, :2] * (successes[:, 2:] / successes[:, 2].max())
            means = (weighted * successes[:, :2]).sum(axis=0) / (weighted.sum(axis=0) + 1e-300)
            history, successes, trial_count = np.vstack([means, history[:-1]]), successes[:0], 1
        return EvolutionMemory(
            rows=rows,
            archive_size=len(archive),
            trials=memory.trials[~has_result],
            success_history=history,
            successes=successes,
            replaced_rows=replaced_rows[: round(lshade.ARCHIVE_RATE * size)],
            trial_count=trial_count,
        )


def _create_lshade_state(archive: Archive, memory: EvolutionMemory) -> State[lshade.LSHADEMemory]:
    replaced = archive.genomes[memory.replaced_rows]
    lshade_memory = lshade.LSHADEMemory(memory.success_history, 0, 0, replaced)
    return State(archive.evaluations.take(memory.rows), lshade_memory)


def _create_trials(
    space: NumericSpace, state: State[lshade.LSHADEMemory], rows: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a trial for each of `rows` in random order, and (n, 3): that row, its F and its CR."""
    stream = _create_stream(rng)
    proposal = _LSHADE.propose(state, stream)
    genomes = space.allocate_genomes(len(rows))
    _LSHADE.variation.breed(space, proposal, stream, genomes)
    order = rng.permutation(len(rows))
    return genomes[order], np.column_stack([rows, proposal.context["control_parameters"]])[order]


def _create_stream(rng: np.random.Generator) -> Stream:
    return Stream(int(rng.integers(2**62)))
