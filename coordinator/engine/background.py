"""Running the driver's loop on a second thread while a long inline task blocks the first.

With `workers="auto"`, the user's function runs on the thread that called skerry. Workers must be
able to start, and to receive tasks, during a first evaluation that takes an hour.
"""

import math
import sys
import threading
from collections.abc import Callable

from skerry.shared.jit import read_work_clock
from skerry.shared.tasks import TaskCompleted

LONG_TASK_SECONDS = 1.0
"""The duration of an inline task after which the background thread takes over."""


class BackgroundStepper:
    """Only the thread that holds the lock may use the driver, the scheduler and the pool.

    The calling thread holds it at all times, except inside `run_blocking_task`.
    """

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._lock = threading.Lock()
        self._lock.acquire()
        self._blocked_since = math.inf
        self._is_closed = threading.Event()
        self._thread: threading.Thread | None = None
        self.error: BaseException | None = None
        """An exception of `step`, which ends the background steps."""

    def run_blocking_task(self, task: Callable[[], TaskCompleted]) -> TaskCompleted:
        """Call `task` on this thread. If it takes long, `step` is called repeatedly meanwhile."""
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._poll_blocking_task, name="skerry scheduler", daemon=True
            )
            self._thread.start()
        self._blocked_since = read_work_clock()
        self._lock.release()
        try:
            return task()
        finally:
            self._blocked_since = math.inf
            self._lock.acquire()

    def close(self) -> None:
        self._is_closed.set()
        # The daemon thread may not run again before the interpreter exits. Its reference to the
        # run would then keep the user's globals alive, and their open files would not be flushed.
        self._step = lambda: None

    def _poll_blocking_task(self) -> None:
        while not self._is_closed.wait(LONG_TASK_SECONDS / 4):
            while self._should_step() and self._lock.acquire(blocking=False):
                self._run_step()

    def _should_step(self) -> bool:
        is_blocked = read_work_clock() - self._blocked_since > LONG_TASK_SECONDS
        return is_blocked and not (self.error or self._is_closed.is_set())

    def _run_step(self) -> None:
        # Each system call in Ray's import would otherwise wait 5 ms for a CPU-bound fitness.
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(switch_interval / 50)
        try:
            self._step()
        except BaseException as error:
            self.error = error
        finally:
            sys.setswitchinterval(switch_interval)
            self._lock.release()
