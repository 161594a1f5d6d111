"""The interface between the driver and a pool of workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skerry.shared.algorithm import Variation
from skerry.shared.evaluator import Evaluator
from skerry.shared.peers import PeerNetwork
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import (
    BatchExecutor,
    PoolEvent,
    TaskCompleted,
    WorkerTask,
    WorkloadEstimate,
)


class Pool(ABC):
    """A set of workers, each of which runs one task at a time."""

    @abstractmethod
    def submit(self, worker: str, task: WorkerTask) -> None:
        """Give `task` to an idle worker."""

    def flush_tasks(self) -> None:  # noqa: B027
        """Send the tasks that `submit` has buffered. `wait_for_events` also does."""

    @abstractmethod
    def wait_for_events(self, timeout: float) -> list[PoolEvent]:
        """Return the events since the last call, or none after `timeout` seconds."""

    def take_blocking_task(self) -> Callable[[], TaskCompleted] | None:
        """Return a submitted task that the caller must run on its own thread, if there is one.

        While it runs, another thread may use the pool. Call `finish_blocking_task` after it.
        """
        return None

    def finish_blocking_task(self) -> list[PoolEvent]:
        """Return the events that follow the completion of the blocking task, without waiting."""
        return []

    def update_workload(self, workload: WorkloadEstimate) -> None:  # noqa: B027
        """Adapt the number of workers to the remaining work."""

    def close(self) -> None:  # noqa: B027
        """Release the workers, and drop their running tasks."""


@dataclass(frozen=True)
class Job:
    """The data that a worker receives once, and needs for every task."""

    space: Space
    evaluator: Evaluator
    objective_count: int
    variations: Sequence[Variation]
    """One for each island."""
    batch_size: int
    run_island_task: Callable[[Any, BatchExecutor, PeerNetwork | None], object]
    """Runs an `IslandTask`'s payload, with a function that executes one task on this worker."""
    thread_count: int = 1
    """The limit for BLAS and OpenMP."""
    user_functions: Mapping[str, object] = field(default_factory=dict)
    """All user-supplied objects that an evaluation uses, by label."""
    is_pure: bool = True
    """Whether inspection shows that the fitness depends only on the genome and on constants."""
    has_state: bool = False
    """Whether the user's functions modify and read an object that they capture."""
    output_names: tuple[str, ...] = ()
    """The returned values that the evaluator writes to extra columns of the scores."""
    noise_group_sizes: Sequence[int] = ()
    """For each island, the consecutive offspring that get the same `rng`. Empty if none share."""
