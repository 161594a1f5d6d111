"""Adapters between `RunState`'s batches and the single genomes that `Optimizer` returns."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.batch import Batch, Origin
from skerry.coordinator.engine.epochs import finish_epoch, start_epoch
from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.replay import replay_records
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.algorithm import Proposal, is_model_based
from skerry.shared.pool import Job
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import EvaluationTask, TaskResult, VariationTask
from skerry.shared.thread_limits import limit_threads
from skerry.workers.executor import execute_batch_task

MAX_OFFSPRING_DRAWS = 100
"""The duplicate offspring after which the search for a new genome turns to random ones."""
MAX_DRAWS = 5000
"""The duplicate genomes after which the space counts as exhausted."""


class Trial(NamedTuple):
    """One genome that awaits its fitness. `task` holds it, and its position in the run."""

    batch: Batch
    task: EvaluationTask
    key: bytes
    """The space's cache key of the genome."""


class TrialSource(ABC):
    """A subclass limits the BLAS threads whenever it advances an algorithm, but for `restore`."""

    def __init__(self, run_state: RunState, job: Job, cache: EvaluationCache) -> None:
        self._run_state = run_state
        self._job = job
        self._cache = cache
        self._is_noisy = run_state.engine_config.is_noisy

    @abstractmethod
    def create_trials(self, count: int, pending: Sequence[Trial]) -> list[Trial]:
        """Return up to `count` trials of distinct genomes that are neither `pending` nor told."""

    @abstractmethod
    def complete_trial(self, trial: Trial, result: TaskResult) -> None:
        """Apply a result, which is already in the cache."""

    @abstractmethod
    def restore(self, records: Iterable[EvaluationRecord], pending_genomes: Array) -> list[Trial]:
        """Apply the `records` that follow a store's checkpoint, and return the pending trials."""

    def explain_exhaustion(self, pending_count: int) -> str:
        """Return the error message for a call of `create_trials` that returned none."""
        return "no new genome is left: all were asked for or told"

    def preview_islands(self) -> list[Island] | None:
        """Return islands that include the buffered results, or None if nothing is buffered."""
        return None

    def create_trial(self, batch: Batch, task: EvaluationTask) -> Trial:
        return Trial(batch, task, self._job.space.get_cache_key(task.genomes[0]))

    def create_external_trial(self, genomes: Array) -> Trial:
        """Return a trial of one genome that this source did not create."""
        batch = Batch.from_external(self._select_island(), genomes)
        return self.create_trial(batch, EvaluationTask(batch.island.index, batch.stream, genomes))

    def is_told(self, genomes: Array) -> bool:
        """Return whether this one genome has a result that must not be repeated."""
        if self._is_noisy:
            return False
        return (
            next(self._cache.compute_keys(EvaluationTask(0, Stream(0), genomes), 0)) in self._cache
        )

    def _is_new(self, trial: Trial, pending_keys: set[bytes]) -> bool:
        """Return whether `trial` may be issued."""
        return self._is_noisy or not (trial.key in pending_keys or self.is_told(trial.task.genomes))

    def _select_island(self) -> Island:
        return min(self._run_state.islands, key=lambda island: island.next_offspring_index)

    def _create_genomes(self, batch: Batch) -> EvaluationTask:
        task = VariationTask(batch.island.index, batch.stream, batch.proposal)
        return EvaluationTask(task.island, task.stream, execute_batch_task(self._job, task).genomes)

    def _advance_epoch(self) -> None:
        finish_epoch(self._run_state)
        start_epoch(self._run_state)


class SteadyStateTrials(TrialSource):
    """Each trial is a batch of its own, and is told as soon as it is complete."""

    def create_trials(self, count: int, pending: Sequence[Trial]) -> list[Trial]:
        with limit_threads():
            return self._draw_trials(count, pending)

    def _draw_trials(self, count: int, pending: Sequence[Trial]) -> list[Trial]:
        trials: list[Trial] = []
        pending_keys, duplicate_count = {trial.key for trial in pending}, 0
        while len(trials) < count and duplicate_count < MAX_DRAWS:
            is_random = duplicate_count >= MAX_OFFSPRING_DRAWS
            max_count = min(math.ceil(count / len(self._run_state.islands)), count - len(trials))
            for batch in self._ask_batches(max_count, itertools.chain(pending, trials), is_random):
                trial = self.create_trial(batch, self._create_genomes(batch))
                if self._is_new(trial, pending_keys):
                    trials.append(trial)
                    pending_keys.add(trial.key)
                    duplicate_count = 0
                else:
                    duplicate_count += 1
        return trials

    def complete_trial(self, trial: Trial, result: TaskResult) -> None:
        with limit_threads():
            if self._run_state.tell(trial.batch, result):
                self._advance_epoch()

    def restore(self, records: Iterable[EvaluationRecord], pending_genomes: Array) -> list[Trial]:
        replay_records(self._run_state, records)
        return [
            self.create_external_trial(genome[None])
            for genome in pending_genomes
            if not self.is_told(genome[None])
        ]

    def _ask_batches(
        self, max_count: int, pending: Iterable[Trial], is_random: bool
    ) -> list[Batch]:
        """Return 1 to `max_count` batches of one genome each, all of one island."""
        run_state, island = self._run_state, self._select_island()
        if not is_model_based(run_state.engine_config.algorithms[island.index]):
            batch = run_state.ask(island, 1)
            if is_random:
                batch = replace(batch, proposal=Proposal.fresh(1), origin=Origin.SAMPLING)
            return [batch]
        if is_random:
            return [run_state.ask_random(island)]
        genomes = [(trial.task.island, trial.task.genomes) for trial in pending]
        return run_state.ask_many(island, max_count, genomes)


@dataclass
class _Generation:
    """One island's batch, and the results that it has so far by row."""

    batch: Batch
    task: EvaluationTask
    results: dict[int, TaskResult] = field(default_factory=dict)
    issued_rows: set[int] = field(default_factory=set)
    _first_open_row: int = 0

    def iterate_open_rows(self) -> Iterator[int]:
        """Yield the rows that have neither a result nor a trial."""
        for row in range(self._first_open_row, len(self.task.genomes)):
            if row not in self.results and row not in self.issued_rows:
                yield row
            elif row == self._first_open_row:  # a row never becomes open again
                self._first_open_row += 1


class GenerationalTrials(TrialSource):
    """Issues one generation of every island, and tells it once all of its results are in.

    The run's state changes only then, so a store's checkpoint is always the start of a generation,
    which a later process creates again. External genomes wait for that moment too.
    """

    def __init__(self, run_state: RunState, job: Job, cache: EvaluationCache) -> None:
        super().__init__(run_state, job, cache)
        self._generations: list[_Generation] = []
        """By island index; empty between two generations."""
        self._external_results: list[tuple[Batch, TaskResult]] = []
        self._is_stalled = False
        """Whether the algorithm proposes only told genomes. An external result can change that."""

    @property
    def _is_waiting(self) -> bool:
        return any(generation.issued_rows for generation in self._generations)

    def create_trials(self, count: int, pending: Sequence[Trial]) -> list[Trial]:
        trials: list[Trial] = []
        pending_keys = {trial.key for trial in pending}
        while len(trials) < count and (trial := self._issue_new_trial(pending_keys)):
            trials.append(trial)
            pending_keys.add(trial.key)
        return trials

    def explain_exhaustion(self, pending_count: int) -> str:
        if self._is_waiting:
            return (
                "The algorithm needs the results of its current generation, of which "
                f"{pending_count} are pending. Tell them first (None is a failure), set a larger "
                "population, or use GA, DE, NSGA2 or Surrogate, which never wait."
            )
        if self._cache.is_space_exhausted or not self._is_stalled:
            return super().explain_exhaustion(pending_count)
        return f"The algorithm has converged: its last {MAX_DRAWS:,} genomes were all told before."

    def complete_trial(self, trial: Trial, result: TaskResult) -> None:
        if trial.batch.origin is Origin.EXTERNAL:
            self._external_results.append((trial.batch, result))
            self._is_stalled = False
            return
        generation, row = self._generations[trial.task.island], trial.task.stream.offspring_index
        generation.issued_rows.remove(row)
        generation.results[row] = result
        self._finish_generations()

    def restore(self, records: Iterable[EvaluationRecord], pending_genomes: Array) -> list[Trial]:
        self._cache.replay_keys.clear()
        for record in records:
            result = record.to_result(pending_genomes.dtype)
            if generation := self._find_generation(record):
                generation.results[record.offspring_index] = result
            else:
                self.complete_trial(self.create_external_trial(result.genomes), result)
        self._finish_generations()
        return [
            self._restore_trial(genome)
            for genome in pending_genomes
            if not self.is_told(genome[None])
        ]

    def preview_islands(self) -> list[Island] | None:
        results_by_island: list[list[TaskResult]] = [[] for _ in self._run_state.islands]
        for generation in self._generations:
            results_by_island[generation.task.island] += generation.results.values()
        for batch, result in self._external_results:
            results_by_island[batch.island.index].append(result)
        if not any(results_by_island):
            return None
        islands = [replace(island) for island in self._run_state.islands]
        for island, results in zip(islands, results_by_island, strict=True):
            self._run_state.tell_partial_generation(island, results)
        return islands

    def _issue_new_trial(self, pending_keys: set[bytes]) -> Trial | None:
        self._start_generations()
        if self._is_stalled:
            return None
        for generation in self._generations:
            for row in generation.iterate_open_rows():
                trial = self._create_row_trial(generation, row)
                if self._is_new(trial, pending_keys):
                    generation.issued_rows.add(row)
                    return trial
        return None

    def _ask_generations(self) -> None:
        if self._generations:
            return
        with limit_threads():
            batches = [self._run_state.ask(island, math.inf) for island in self._run_state.islands]
            self._generations = [
                _Generation(batch, self._create_genomes(batch)) for batch in batches
            ]

    def _start_generations(self) -> None:
        """Advance to a generation with a new genome, unless the search for one stalls."""
        max_hit_count = self._cache.hit_count + MAX_DRAWS
        while not self._is_stalled:
            self._ask_generations()
            if not self._finish_generations():
                return
            cache = self._cache
            self._is_stalled = cache.is_space_exhausted or cache.hit_count >= max_hit_count

    def _find_generation(self, record: EvaluationRecord) -> _Generation | None:
        """Advance to the generation of a stored result. None means that its genome is external."""
        if record.generation < 0:
            return None
        self._ask_generations()
        while self._generations[0].batch.generation < record.generation:
            if not self._finish_generations():
                return None
            self._ask_generations()
        generation = self._generations[record.island_index]
        is_member = record.offspring_index < len(generation.task.genomes)
        return (
            generation if is_member and generation.batch.generation == record.generation else None
        )

    def _create_row_trial(self, generation: _Generation, row: int) -> Trial:
        return self.create_trial(generation.batch, generation.task.get_slice(row, row + 1))

    def _restore_trial(self, genome: Array) -> Trial:
        self._start_generations()
        for generation in self._generations:
            for row in generation.iterate_open_rows():
                if np.array_equal(generation.task.genomes[row], genome):
                    generation.issued_rows.add(row)
                    return self._create_row_trial(generation, row)
        return self.create_external_trial(genome[None])

    def _look_up(self, generation: _Generation, row: int) -> None:
        task = generation.task.get_slice(row, row + 1)
        result = self._cache.lookup_result(task, generation.batch.generation)
        assert result
        generation.results[row] = result

    def _finish_generations(self) -> bool:
        """Tell the generations if the cache has all of their missing results; return whether so."""
        if self._is_waiting or not self._generations:
            return False
        missing = []
        for generation in self._generations:
            for row in generation.iterate_open_rows():
                if not self.is_told(generation.task.genomes[row : row + 1]):
                    return False
                missing.append((generation, row))
        for generation, row in missing:
            self._look_up(generation, row)
        with limit_threads():
            for generation in self._generations:
                self._tell_generation(generation)
            for batch, result in self._external_results:
                self._run_state.tell(batch, result)
            self._generations, self._external_results = [], []
            self._advance_epoch()
        return True

    def _tell_generation(self, generation: _Generation) -> None:
        results = [generation.results[row] for row in sorted(generation.results)]
        result, proposed_genomes = TaskResult.join(results), generation.task.genomes
        is_rounded = not np.array_equal(result.genomes, proposed_genomes)
        self._run_state.tell(generation.batch, result, proposed_genomes if is_rounded else None)
