"""The ask-and-tell interface, for evaluations that are made outside skerry."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skerry.api.builder import (
    assemble_run,
    create_evaluation_cache,
    parse_space,
    resolve_algorithm_configs,
    supports_asynchronous,
)
from skerry.api.config import OPTIMIZER_KEYWORDS, RunConfig
from skerry.api.descriptor_planning import add_descriptors
from skerry.api.fidelity_planning import validate_fidelity_run, validate_used_fidelity
from skerry.api.objective_parsing import list_constraint_functions, parse_objectives
from skerry.api.prior_evaluations import apply_prior_evaluations, load_prior_evaluations
from skerry.api.signatures import Objectives, SpaceLike, expand_signature
from skerry.api.trials import GenerationalTrials, SteadyStateTrials, Trial
from skerry.api.user_functions import collect_ambiguous_choices
from skerry.coordinator.engine.distribution_means import list_means
from skerry.coordinator.engine.elite_migration import list_elite_archives
from skerry.coordinator.engine.island import find_failure_cause
from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.engine.reevaluation import select_by_mean
from skerry.coordinator.engine.statistics import merge_stats
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.results.result import Result
from skerry.shared.cells import is_missing
from skerry.shared.errors import InputError, SkerryError
from skerry.shared.fidelity import FidelityTrial
from skerry.shared.objectives import InvalidFitnessError
from skerry.shared.population import Array, allocate_scores
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import append_fidelity, get_fidelities
from skerry.shared.spaces.rounding import find_unrounded
from skerry.shared.spaces.rows import encode_rows, is_exported_row
from skerry.shared.tasks import PRIOR_WORKER, MetadataByRow, TaskResult
from skerry.shared.thread_limits import limit_threads
from skerry.shared.validation import error_context, format_value, make_unknown_name_error
from skerry.storage.restored_values import NOTHING_RESTORED, RestoredValues
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.elementwise import ElementwiseEvaluator

if TYPE_CHECKING:  # an optimizer without a store does not import SQLite
    from skerry.storage.resume import StoreSession

DEFAULT_PLANNED_BUDGET = 1000
"""The default of `evaluations`, for which the algorithm and the population size are chosen."""


class Optimizer:
    """An optimizer that you `ask` for genomes, and `tell` their fitness in any order.

    Every algorithm works. GA, GP, DE, NSGA2, MAPElites, SimulatedAnnealing and Surrogate update
    their state with each result, and can have any number of pending genomes. The others return one
    generation at a time, and update their state when all of it has been told.

    With a store, each call is on disk when it returns, and a later `Optimizer` continues from
    there. Use it as a context manager, or call `close`, to release the store.

    Args:
        space: A space such as `Reals(...)`, or a dict of parameters.
        objectives: The name and direction, "min" or "max", of each objective. The default is
            `{"fitness": "min"}`.
        **options: `algorithm`, `population`, `islands`, `constraints` (limits on told values
            only), `seed`, `initial`, `prior_evaluations`, `noisy`, `fidelity` and `store`, as for
            `minimize`.
            `evaluations` is the planned budget, 1,000 by default, and `concurrency` the planned
            number of pending genomes, 1 by default. They select the default algorithm and its
            sizes, and limit nothing.

    Raises:
        InputError: If an argument is invalid, or the store holds a different run.
        StoreError: If the store cannot be opened.
    """

    def __init__(
        self,
        space: SpaceLike,
        objectives: Objectives | None = None,
        **options: Any,
    ) -> None:
        if unknown_names := sorted(options.keys() - OPTIMIZER_KEYWORDS):
            raise make_unknown_name_error("key", unknown_names[0], OPTIMIZER_KEYWORDS)
        config = RunConfig(**options)
        if list_constraint_functions(config.constraints):
            raise InputError("constraints: expected limits on the values that are told")
        self._space = space = parse_space(space)
        validate_fidelity_run(None, space, config)
        if config.fidelity and config.noisy:
            raise InputError("noisy: an Optimizer with fidelity requires noisy=False")
        self._fidelity = config.fidelity_range
        spec = parse_objectives(objectives or {"fitness": "min"}, config.constraints)
        spec = add_descriptors(spec, config, None)
        restored = NOTHING_RESTORED
        if config.store is not None:
            from skerry.api.store_factory import restore_config  # imports SQLite

            config, restored = restore_config(config)
        config = replace(
            config,
            evaluations=config.evaluations or DEFAULT_PLANNED_BUDGET,
            concurrency=config.concurrency or restored.concurrency,
        )
        priors, restored = load_prior_evaluations(space, spec, config, restored)
        is_asynchronous = supports_asynchronous(space, spec, config, restored)
        config = replace(config, asynchronous=is_asynchronous)
        algorithms = resolve_algorithm_configs(None, space, spec, config, restored)
        config = replace(config, algorithm=algorithms)
        self._objective_spec, self._is_noisy = spec, config.noisy
        self._run_state, self._job = assemble_run(_return_fitness, space, spec, config, restored)
        # Nothing enforces this limit, but early stopping promotes its best genomes before it.
        budget = config.evaluations if config.evaluations and config.fidelity else math.inf
        self._run_state.termination = TerminationCriteria(max_evaluations=budget)
        self._cache = create_evaluation_cache(_return_fitness, self._job, config)
        source_class = SteadyStateTrials if config.asynchronous else GenerationalTrials
        self._source = source_class(self._run_state, self._job, self._cache)
        self._pending_trials: list[Trial] = []
        self._undelivered_trials: list[Trial] = []
        """Created by an `ask` that raised. The next `ask` returns them."""
        self._idempotent_tells: set[tuple[bytes, bytes]] = set()
        """The cache key and score of each `tell` that counts once, however often it is called."""
        self._samples: dict[bytes, list[TaskResult]] = {}
        """With `noisy`, the results that were told for each genome."""
        self._evaluator = _ToldValueEvaluator(FitnessCaller(_return_fitness), spec)
        self._is_closed = False
        self._store: StoreSession | None = None
        if config.store is not None:
            self._open_store(config, restored, priors)
        else:
            apply_prior_evaluations(priors, self._run_state, self._cache, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the store, if there is one. `ask` and `tell` then raise `SkerryError`."""
        if self._store:
            self._is_closed = True
            self._store.close()

    @property
    def pending(self) -> list[Any]:
        """The genomes that were asked for and not told, including those of earlier processes."""
        return self._decode_genomes(self._pending_trials)

    @property
    def result(self) -> Result:
        """The result so far. With `noisy`, its best genome is the one with the best mean.

        Raises:
            SkerryError: If no successful evaluation has been told.
        """
        islands = self._source.preview_islands() or self._run_state.islands
        stats = merge_stats([island.stats for island in islands])
        if stats.best_genome is None:
            qualifier = " at the full fidelity" if self._fidelity else ""
            raise SkerryError(f"there is no result until a fitness{qualifier} has been told")
        if self._samples:
            stats = stats.replace_best(select_by_mean(self._samples.values()))
        summary = RunSummary(
            stats=stats,
            history=self._run_state.history.create_view(stats),
            populations=[island.state.population for island in islands],
            failure_cause=find_failure_cause(islands),
            stop_reason=None,
            pruned_count=sum(island.pruned_count for island in islands),
            elapsed_seconds=0.0,
            cache_hit_count=self._cache.hit_count,
            archives=[island.archive for island in islands],
            elite_archives=list_elite_archives(islands),
            records=self._cache.records.create_view(),
            is_random=self._is_noisy,
        )
        config = self._run_state.engine_config
        return Result(
            summary,
            self._job.space,
            self._objective_spec,
            config.seed,
            config.concurrency,
            list_means(islands),
        )

    def ask(self, count: int | None = None) -> Any:
        """Return genomes to evaluate, which are neither pending nor told unless `noisy` is set.

        Args:
            count: The maximum number of genomes.

        Returns:
            One genome if `count` is None. Otherwise a list, which is shorter than `count` at the
            end of the space, or of a generation for an algorithm that needs whole generations.
            With `fidelity`, each item is a `FidelityTrial` of a genome and a fidelity.

        Raises:
            InputError: If `count` is not a positive integer.
            SkerryError: If the algorithm finds no new genome, or its whole generation is pending.
            StoreError: If the store cannot be written. The call can be repeated.
        """
        self._require_open()
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise InputError(f"count: expected an integer of at least 1, got {format_value(count)}")
        trials = self._create_trials(count or 1)
        if not trials:
            self._save()  # the search for a new genome may have advanced the algorithm
            raise SkerryError(self._source.explain_exhaustion(len(self._pending_trials)))
        self._undelivered_trials[:0] = trials
        self._save(trials)
        del self._undelivered_trials[: len(trials)]
        self._pending_trials += trials
        genomes = self._decode_genomes(trials)
        return genomes if count else genomes[0]

    def tell(self, genome: object, fitness: object) -> None:
        """Record the fitness of a genome.

        Args:
            genome: A pending genome, a genome of your own, or a row of `sk.export`. A pending
                genome may have its reals rounded, and is then recorded as it is told. With
                `fidelity`, it is a `FidelityTrial`.
            fitness: What a fitness function would return. None, NaN or an exception is a failure.

        Raises:
            InputError: If `genome` is not in the space or was already told without `noisy`, or
                `fitness` does not match the objectives.
            StoreError: If the store cannot be written. The call can be repeated, and counts once.
        """
        self._require_open()
        with error_context("genome"):
            genomes = self._encode_genome(genome)
        result = self._create_result(genomes, None if is_missing(fitness) else fitness)
        key = self._job.space.get_cache_key(genomes[0])
        call = key, result.population.scores.tobytes()
        if call not in self._idempotent_tells:
            self._complete_trial(self._take_trial(genomes, key), result)
            self._idempotent_tells.add(call)
        self._save()
        # An exported population can hold one genome several times.
        if self._is_noisy or not is_exported_row(self._space, genome):
            self._idempotent_tells.remove(call)

    def _open_store(
        self, config: RunConfig, restored: RestoredValues, priors: TaskResult | None
    ) -> None:
        from skerry.api.store_factory import open_store  # imports SQLite

        job = replace(self._job, user_functions=collect_ambiguous_choices(self._space))
        self._store = store = open_store(
            None, self._run_state, job, self._cache, self._objective_spec, config, restored
        )
        weakref.finalize(self, store.close)
        store.start_run()
        manager, no_genomes = store.checkpoint_manager, self._job.space.allocate_genomes(0)
        apply_prior_evaluations(priors, self._run_state, self._cache, manager)
        if self._is_noisy:
            for record in manager.read_records():
                if record.genome and record.worker != PRIOR_WORKER:
                    self._add_sample(record.to_result(no_genomes.dtype))
        pending_genomes = no_genomes if manager.pending_genomes is None else manager.pending_genomes
        with limit_threads():
            self._pending_trials = self._source.restore(
                manager.read_unapplied_records(), pending_genomes
            )

    def _create_trials(self, count: int) -> list[Trial]:
        trials = self._undelivered_trials[:count]
        new_trials = self._source.create_trials(count - len(trials), self._pending_trials + trials)
        del self._undelivered_trials[:count]
        return trials + new_trials

    def _create_result(self, genomes: Array, fitness: object) -> TaskResult:
        """Convert a told value as the return value of a fitness function is converted."""
        if fitness is not None and not isinstance(fitness, Exception):
            try:
                self._objective_spec.parse_values(fitness)
            except InvalidFitnessError as error:
                raise InputError(f"fitness: {error.to_input_error()}") from None
        scores = allocate_scores(1, self._job.objective_count)
        metadata = self._evaluator.score_told_value(self._job.space, genomes, fitness, scores)
        return TaskResult(genomes, scores, metadata)

    def _take_trial(self, genomes: Array, key: bytes) -> Trial:
        """Remove and return the trial of this one genome, or create an external trial for it."""
        for trials in (self._pending_trials, self._undelivered_trials):
            for position, trial in enumerate(trials):
                if trial.key == key:
                    return trials.pop(position)
        index = self._find_unrounded(genomes[0])
        if index is not None:
            trial = self._pending_trials.pop(index)
            return Trial(trial.batch, replace(trial.task, genomes=genomes), key)
        if self._source.is_told(genomes):
            raise InputError("genome: it was already told; noisy=True allows that")
        return self._source.create_external_trial(genomes)

    def _find_unrounded(self, genome: Array) -> int | None:
        """Return the index of a pending trial whose genes round to `genome`, at its fidelity."""
        pending = [trial.task.genomes[0] for trial in self._pending_trials]
        if not self._fidelity:
            return find_unrounded(self._space, genome, pending)
        indices = [index for index, row in enumerate(pending) if row[-1] == genome[-1]]
        found = find_unrounded(self._space, genome[:-1], [pending[index][:-1] for index in indices])
        return None if found is None else indices[found]

    def _encode_genome(self, genome: object) -> Array:
        """Return one row. Its fidelity is required, or a pruned value could pass for a full one."""
        if not self._fidelity:
            return encode_rows(self._space, [genome])
        if not isinstance(genome, FidelityTrial):
            raise InputError(
                "expected a trial from ask, or FidelityTrial(genome, fidelity), "
                f"got {format_value(genome)}"
            )
        fidelity = validate_used_fidelity(genome.fidelity, self._fidelity)
        return append_fidelity(encode_rows(self._space, [genome.genome]), fidelity)

    def _complete_trial(self, trial: Trial, result: TaskResult) -> None:
        result = TaskResult(trial.task.genomes, result.scores, result.metadata)
        self._cache.record_result(trial.task, trial.batch.generation, result, None, "told")
        if self._is_noisy:
            self._add_sample(result)
        self._source.complete_trial(trial, result)

    def _add_sample(self, result: TaskResult) -> None:
        if not result.first_failure_cause:
            key = self._space.get_cache_key(result.genomes[0])
            self._samples.setdefault(key, []).append(result)

    def _decode_genomes(self, trials: Sequence[Trial]) -> list[object]:
        genomes = [self._job.space.decode(trial.task.genomes)[0] for trial in trials]
        if not self._fidelity:
            return genomes
        fidelities = (get_fidelities(trial.task.genomes, self._fidelity).item() for trial in trials)
        return list(map(FidelityTrial, genomes, fidelities))

    def _require_open(self) -> None:
        if self._is_closed:
            raise SkerryError("the optimizer's store is closed; create a new Optimizer with it")

    def _save(self, new_trials: Sequence[Trial] = ()) -> None:
        if self._store:
            genomes = [trial.task.genomes for trial in (*self._pending_trials, *new_trials)]
            pending_genomes = np.concatenate([self._job.space.allocate_genomes(0), *genomes])
            preview = self._source.preview_islands()
            self._store.checkpoint_manager.save_pending(pending_genomes, preview)


expand_signature(Optimizer.__init__, RunConfig, OPTIMIZER_KEYWORDS)


class _ToldValueEvaluator(ElementwiseEvaluator):
    def score_told_value(
        self, space: Space, genomes: Array, fitness: object, scores: Array
    ) -> MetadataByRow:
        """Evaluate one genome with a fitness function whose result is `fitness`."""
        return self._evaluate_function(lambda _: _return_fitness(fitness), space, genomes, scores)


def _return_fitness(fitness: object, fidelity: float | None = None) -> object:
    """Act as a fitness function whose result is `fitness`."""
    if isinstance(fitness, Exception):
        raise fitness
    return np.nan if fitness is None else fitness
