"""`evaluation_timeout` and crash isolation: calling the fitness function in a child process."""

import functools
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from skerry.shared.errors import (
    EvaluationError,
    SkerryError,
    WorkerError,
)
from skerry.shared.population import CRASHED
from skerry.workers.evaluation.callers import FitnessCaller, find_fitness_class

if TYPE_CHECKING:
    from skerry.workers.processes.subprocess_runner import SubprocessRunner


class SubprocessCaller(FitnessCaller):
    """Calls the fitness function in a child process, which is killed after `timeout` seconds."""

    def __init__(
        self, fitness: Callable[..., object], timeout: float | None, thread_count: int
    ) -> None:
        super().__init__(fitness)
        self._timeout = timeout
        self._thread_count = thread_count

    @functools.cached_property
    def subprocess_runner(self) -> "SubprocessRunner":
        """The runner. The first access pickles the function, or raises `WorkerError`."""
        # These are slow to import, and most runs start no subprocess.
        from skerry.workers.evaluation.log_capture import LogSettings
        from skerry.workers.evaluation.subprocess_function import (
            SubprocessFunction,
            apply_side_effects,
        )
        from skerry.workers.packaging.serialization import serialize_for_subprocess
        from skerry.workers.processes.subprocess_runner import SubprocessRunner

        factory = functools.partial(
            SubprocessFunction,
            fitness=self.fitness,
            is_class=find_fitness_class(self.fitness) is not None,
            thread_count=self._thread_count,
            log_settings=LogSettings.from_process(),
            is_copy=self._is_copy,
        )
        return SubprocessRunner(
            serialize_for_subprocess(factory), self._timeout, on_side_effects=apply_side_effects
        )

    @functools.cached_property
    def function(self) -> Callable[..., object]:
        return self.subprocess_runner.call

    def reraise_if_fatal(self, error: BaseException) -> None:
        if isinstance(error, SkerryError):  # the user's exceptions arrive as `EvaluationError`
            raise error


class CrashIsolatingCaller(SubprocessCaller):
    """Isolates the first calls after a resume, as one of them may have crashed the previous run.

    Calls run in a child process for at least `isolation_seconds` and `MIN_ISOLATED_CALL_COUNT`
    calls. Unless one of those crashes, later calls run in this process.
    """

    MIN_ISOLATED_CALL_COUNT = 32

    def __init__(
        self, fitness: Callable[..., object], isolation_seconds: float, thread_count: int
    ) -> None:
        super().__init__(fitness, timeout=None, thread_count=thread_count)
        self._remaining_seconds = isolation_seconds
        self._call_count = 0

    @functools.cached_property
    def function(self) -> Callable[..., object]:
        try:
            _ = self.subprocess_runner
        except WorkerError:  # a function that cannot be pickled cannot be isolated
            return self._create_function()
        return self._call_isolated

    def _call_isolated(self, *args: object, **kwargs: object) -> object:
        if self._remaining_seconds < 0 and self._call_count >= self.MIN_ISOLATED_CALL_COUNT:
            # An evaluator keeps calling this method until the end of its batch.
            if self.function == self._call_isolated:
                self.close()
                self.function = self._create_function()
            return self.function(*args, **kwargs)
        start_time = time.monotonic()
        try:
            return self.subprocess_runner.call(*args, **kwargs)
        except EvaluationError as error:
            if error.status == CRASHED:
                self._remaining_seconds = math.inf
            raise
        finally:
            self._call_count += 1
            self._remaining_seconds -= time.monotonic() - start_time
