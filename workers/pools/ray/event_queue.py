"""The events that a pool has yet to return, with consecutive single evaluations joined into one."""

from collections import deque

from skerry.shared.tasks import EvaluationTask, PoolEvent, WorkerLost
from skerry.workers.pools.ray.messages import unpack_evaluations

MAX_EVENTS_PER_STEP = 256
"""After a pause of the coordinator, the first workers then need not wait for all other results."""
MIN_JOINED_EVALUATIONS = 4

_Reply = tuple[str, EvaluationTask, bytes]
"""A worker, its task, and a reply for which `is_single_evaluation` holds."""


class EventQueue:
    def __init__(self) -> None:
        self._entries: deque[PoolEvent | _Reply] = deque()
        self._has_lost_worker = False

    def __len__(self) -> int:
        return len(self._entries)

    def add_event(self, event: PoolEvent, is_urgent: bool = False) -> None:
        """An urgent event precedes all others, so its worker must have none in the queue."""
        self._has_lost_worker |= isinstance(event, WorkerLost)
        if is_urgent:
            self._entries.appendleft(event)
        else:
            self._entries.append(event)

    def add_evaluation(self, worker: str, task: EvaluationTask, reply: bytes) -> None:
        self._entries.append((worker, task, reply))

    def take_events(self) -> list[PoolEvent]:
        """Return the first events, or all after a loss: a lost worker must not receive a task."""
        count = len(self._entries)
        if not self._has_lost_worker:
            count = min(count, MAX_EVENTS_PER_STEP)
        self._has_lost_worker = False
        events: list[PoolEvent] = []
        replies: list[_Reply] = []
        for _ in range(count):
            entry = self._entries.popleft()
            if isinstance(entry, tuple):
                replies.append(entry)
            else:
                events += [*_create_events(replies), entry]
                replies.clear()
        return events + _create_events(replies)


def _create_events(replies: list[_Reply]) -> list[PoolEvent]:
    if not replies:
        return []
    joined = unpack_evaluations(replies)
    if len(replies) >= MIN_JOINED_EVALUATIONS:
        return [joined]
    return [evaluation.create_event() for evaluation in joined.evaluations]
