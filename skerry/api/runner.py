"""Execution of one run: opening its store, pool and driver, and handling each way it can end."""

import contextlib
import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from skerry.api.builder import (
    assemble_run,
    create_evaluation_cache,
    create_verifier,
    parse_space,
)
from skerry.api.concurrency import IdleWorkerReporter, plan_concurrency
from skerry.api.config import RunConfig, replace_concurrency
from skerry.api.descriptor_planning import add_descriptors
from skerry.api.fidelity_planning import validate_fidelity_run
from skerry.api.mismatch_errors import create_mismatch_error
from skerry.api.objective_parsing import parse_objectives
from skerry.api.pool_factory import open_pool, uses_auto_pool
from skerry.api.prior_evaluations import apply_prior_evaluations, load_prior_evaluations
from skerry.api.signatures import FitnessFunction, Objectives, SpaceLike
from skerry.coordinator.engine.checks.verifier import (
    LONG_EVALUATION_SECONDS,
    STORE_ORIGIN,
    Mismatch,
    MismatchError,
)
from skerry.coordinator.engine.distribution_means import list_means
from skerry.coordinator.engine.driver import Driver
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.observers import RunSummary
from skerry.results.progress import open_progress_display
from skerry.results.result import Result
from skerry.shared.errors import FitnessError, StoreError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.problem import Problem
from skerry.shared.spaces.base import Space
from skerry.shared.thread_limits import limit_threads
from skerry.storage.restored_values import NOTHING_RESTORED

if TYPE_CHECKING:  # a run without a store does not import SQLite
    from skerry.storage.metrics_recorder import MetricsRecorder
    from skerry.storage.resume import LaunchInfo, StoreSession

_MIN_REMAINING_SECONDS = 1e-6
"""The keyword `seconds` must be positive."""
_INLINE_NODE = ""

_log = logging.getLogger("skerry")


def run_evolution(
    fitness: FitnessFunction,
    space: SpaceLike,
    objectives: Objectives,
    config: RunConfig,
    launch: "LaunchInfo | None" = None,
) -> Result:
    """Run to termination. If automatically started workers give wrong results, continue inline."""
    objective_spec = parse_objectives(objectives, config.constraints)
    objective_spec = add_descriptors(objective_spec, config, fitness)
    space = parse_space(space)
    validate_fidelity_run(fitness, space, config)
    if isinstance(fitness, Problem) and type(fitness).__call__ is not Problem.__call__:
        fitness = fitness.__call__  # the batch kernel would bypass a subclass's override

    run = _Run(fitness, space, objective_spec, config, launch)
    try:
        return run.execute()
    except MismatchError as caught:
        error = create_mismatch_error(caught.mismatch, objective_spec, config.store or "")
        if not _can_continue_inline(caught.mismatch, config):
            raise error from None
    _log.warning("skerry discards the workers' results, and stays on one core. %s", error)

    seconds = config.seconds
    if seconds is not None:
        seconds = max(seconds - run.elapsed_seconds, _MIN_REMAINING_SECONDS)
    inline_config = replace(
        config,
        workers=0,
        seed=run.seed,
        concurrency=run.concurrency,
        retry_failed=False,
        seconds=seconds,
    )
    # Without a store, the cache supplies the results from before the workers joined.
    cache = run.cache if config.store is None else None
    try:
        return _Run(fitness, space, objective_spec, inline_config, launch, cache).execute()
    except MismatchError as caught:
        raise create_mismatch_error(caught.mismatch, objective_spec, config.store or "") from None


def _can_continue_inline(mismatch: Mismatch, config: RunConfig) -> bool:
    return mismatch.node != STORE_ORIGIN and uses_auto_pool(config)


class _Run:
    """One attempt to complete a run, on one pool."""

    def __init__(
        self,
        fitness: FitnessFunction,
        space: Space,
        objective_spec: ObjectiveSpec,
        config: RunConfig,
        launch: "LaunchInfo | None",
        previous_cache: EvaluationCache | None = None,
    ) -> None:
        restored = NOTHING_RESTORED
        if config.store is not None:
            from skerry.api.store_factory import restore_config  # imports SQLite

            config, restored = restore_config(config)
        self._priors, restored = load_prior_evaluations(space, objective_spec, config, restored)
        self._plan = plan_concurrency(fitness, config, restored)
        self.concurrency = self._plan.concurrency
        config = replace_concurrency(config, self.concurrency)
        self._fitness = fitness
        self._objective_spec = objective_spec
        self._config = config
        self._restored = restored
        self._launch = launch
        self._run_state, self._job = assemble_run(fitness, space, objective_spec, config, restored)
        self.cache = create_evaluation_cache(fitness, self._job, config)
        if previous_cache:
            previous_cache.first_indexed_generation = self.cache.first_indexed_generation
            self.cache = previous_cache
        self.seed = self._run_state.engine_config.seed
        self.elapsed_seconds = 0.0
        self._store: StoreSession | None = None
        self._recorder: MetricsRecorder | None = None

    def execute(self) -> Result:
        """Run the driver. On `MismatchError`, remove the invalid results before raising it."""
        with contextlib.ExitStack() as stack:
            if self._config.store is not None:
                self._open_store(stack)
            driver = self._create_driver(stack)
            try:
                summary = driver.run()
                self._save_final_state(driver, summary)
                return self._create_result(summary)
            except MismatchError as error:
                self._handle_mismatch(driver, error)
                raise
            except (KeyboardInterrupt, Exception) as error:  # includes a callback's exceptions
                self._handle_error(driver, error)
                raise

    def _open_store(self, stack: contextlib.ExitStack) -> None:
        from skerry.api.store_factory import open_store  # imports SQLite

        store = open_store(
            self._fitness,
            self._run_state,
            self._job,
            self.cache,
            self._objective_spec,
            self._config,
            self._restored,
            self._launch,
        )
        self._store = stack.enter_context(contextlib.closing(store))
        self.concurrency = store.concurrency
        if not store.checkpoint_manager.is_finished:
            self._recorder = store.create_metrics_recorder(self._create_result)

    def _create_driver(self, stack: contextlib.ExitStack) -> Driver:
        config, job, store = self._config, self._job, self._store
        references = store.find_references() if store else []
        self._verifier = create_verifier(self._fitness, self._run_state, job)
        for reference in references:
            self._verifier.request_check(reference, STORE_ORIGIN)
        stack.callback(job.evaluator.close)
        on_capacity = None
        if not isinstance(self._fitness, Problem):
            engine_config = self._run_state.engine_config
            on_capacity = IdleWorkerReporter(config, engine_config, self._plan).on_capacity
        pool = stack.enter_context(contextlib.closing(open_pool(job, config, on_capacity)))
        display = stack.enter_context(open_progress_display(config.progress, self._objective_spec))
        stack.enter_context(limit_threads(job.thread_count))
        if store:
            store.start_run(has_check=bool(references))
        manager = store.checkpoint_manager if store else None
        apply_prior_evaluations(self._priors, self._run_state, self.cache, manager)
        return Driver(
            self._run_state,
            pool,
            time_limit=config.seconds or math.inf,
            allows_offloading=config.leases,
            cache=None if isinstance(self._fitness, Problem) else self.cache,
            checkpointer=manager,
            callback=self._invoke_callback if config.callback else None,
            on_progress=display,
            observer=self._recorder,
            verifier=self._verifier if references or not job.is_pure else None,
            on_task_completed=store.on_task_completed if store and not job.is_pure else None,
        )

    def _invoke_callback(self, summary: RunSummary) -> bool:
        """Return whether the user's callback requests termination."""
        assert self._config.callback is not None
        return bool(self._config.callback(self._create_result(summary)))

    def _create_result(self, summary: RunSummary) -> Result:
        space, means = self._job.space, list_means(self._run_state.islands)
        return Result(summary, space, self._objective_spec, self.seed, self.concurrency, means)

    def _save_final_state(self, driver: Driver, summary: RunSummary) -> None:
        if self._recorder:
            self._recorder.record_final_metrics(driver.take_snapshot()._replace(summary=summary))
        if self._store:
            if not self._verifier.is_busy:
                self._store.mark_verified()
            self._store.checkpoint_manager.save_final_checkpoint(
                summary.stop_reason, summary.elapsed_seconds
            )

    def _handle_error(self, driver: Driver, error: BaseException) -> None:
        """Attach the partial result to `error` as its attribute `result`, and save the state."""
        summary = driver.interrupt_run("error" if isinstance(error, Exception) else "interrupted")
        has_result = summary.stats.best_genome is not None
        vars(error).setdefault("result", self._create_result(summary) if has_result else None)
        if self._store and isinstance(error, FitnessError) and has_result:
            hint = "After an outage, resume the run: these evaluations are then repeated."
            error.args = (f"{error}\n\n{hint}",)
        try:
            self._save_final_state(driver, summary)
        except StoreError as store_error:
            if store_error is not error:
                _log.warning("skerry could not store the run's final state. %s", store_error)

    def _handle_mismatch(self, driver: Driver, error: MismatchError) -> None:
        if error.mismatch.category == "concurrency":
            # Evaluations that are still running would interfere with the next run.
            will_continue = _can_continue_inline(error.mismatch, self._config)
            driver.wait_for_workers(math.inf if will_continue else LONG_EVALUATION_SECONDS)
        self.elapsed_seconds = driver.interrupt_run("error").elapsed_seconds
        self._roll_back(driver, error)

    def _roll_back(self, driver: Driver, error: MismatchError) -> None:
        """Remove the results since the first faulty node joined from the store or the cache."""
        assert driver.check_schedule
        cache_size_by_node, first_node = driver.check_schedule.cache_size_by_node, None
        if error.mismatch.node != STORE_ORIGIN:
            remote_nodes = set(error.workers.values()) - {_INLINE_NODE}
            faulty_nodes = remote_nodes or {_INLINE_NODE}
            first_node = next(node for node in cache_size_by_node if node in faulty_nodes)
        if self._recorder:
            self._recorder.close()
        if self._store:
            self._store.roll_back(first_node, error.workers)
        elif first_node is not None:
            self.cache.truncate_entries(cache_size_by_node[first_node])
