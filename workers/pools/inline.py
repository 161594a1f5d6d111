"""The pool whose only worker is the calling thread, and the execution of a task on any worker."""

import functools

from skerry.shared.jit import read_work_clock
from skerry.shared.peers import PeerNetwork
from skerry.shared.pool import Job, Pool
from skerry.shared.tasks import (
    EvaluationTask,
    IslandTask,
    PoolEvent,
    TaskCompleted,
    VariationTask,
    VerificationTask,
    WorkerJoined,
    WorkerTask,
)
from skerry.workers.evaluation.file_monitor import (
    find_rewritten_files,
    get_file_monitor,
    scan_files,
)
from skerry.workers.executor import execute_batch_task


class InlinePool(Pool):
    def __init__(self, job: Job, worker: str = "inline") -> None:
        self.worker = worker
        self.queued_task: WorkerTask | None = None
        self._job = job
        self._has_joined = False
        if not (job.is_pure or get_file_monitor().is_recording):
            get_file_monitor().forget_reported()

    def submit(self, worker: str, task: WorkerTask) -> None:
        self.queued_task = task

    def wait_for_events(self, timeout: float) -> list[PoolEvent]:
        """Run the queued task, however long that takes."""
        if not self._has_joined:
            self._has_joined = True
            return [WorkerJoined(self.worker, is_remote=False)]
        task, self.queued_task = self.queued_task, None
        return [] if task is None else [execute_task(self._job, task, self.worker)]


def execute_task(
    job: Job, task: WorkerTask, worker: str, peers: PeerNetwork | None = None
) -> TaskCompleted:
    """Run a task, and record the files that an impure fitness function opens."""
    # The monitor is already recording if a fitness function starts a run.
    if job.is_pure or isinstance(task, VariationTask) or get_file_monitor().is_recording:
        return _execute_timed(job, task, worker, peers)
    monitor = get_file_monitor()
    files_before = scan_files() if isinstance(task, VerificationTask) and task.scans_files else None
    monitor.start_recording()
    try:
        event = _execute_timed(job, task, worker, peers)
    finally:
        access = monitor.stop_recording(isinstance(task, EvaluationTask) and len(task.genomes) == 1)
    if files_before is not None:
        overwritten_paths = {*find_rewritten_files(files_before), *access.scratch_paths}
        access = access._replace(overwritten_paths=sorted(overwritten_paths))
    event.file_access = access if any(access) else None
    return event


def _execute_timed(
    job: Job, task: WorkerTask, worker: str, peers: PeerNetwork | None
) -> TaskCompleted:
    start_time = read_work_clock()
    if isinstance(task, IslandTask):
        result = job.run_island_task(
            task.payload, functools.partial(execute_batch_task, job), peers
        )
    else:
        result = execute_batch_task(job, task)
    return TaskCompleted(worker, result, read_work_clock() - start_time)
