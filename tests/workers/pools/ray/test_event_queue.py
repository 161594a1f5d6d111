"""The order, the joining and the number of a step's events."""

import numpy as np

from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EvaluationMetadata,
    EvaluationTask,
    TaskCompleted,
    TaskResult,
    WorkerJoined,
    WorkerLost,
)
from skerry.workers.pools.ray.event_queue import MAX_EVENTS_PER_STEP, EventQueue
from skerry.workers.pools.ray.messages import pack_completion

TASK = EvaluationTask(0, Stream(1), np.ones((1, 2)))
METADATA = {0: EvaluationMetadata(None, '{"name": "é"}', 0.5)}


def add_evaluations(queue, count):
    for index in range(count):
        result = TaskResult(TASK.genomes, np.array([[0.0, 0.0, index]]), METADATA)
        reply = pack_completion(TASK, TaskCompleted("", result, 0.75))
        queue.add_evaluation(f"w{index}", TASK, reply)


def test_queue_joins_only_consecutive_evaluations():
    queue = EventQueue()
    add_evaluations(queue, 5)
    queue.add_event(WorkerJoined("new"))
    add_evaluations(queue, 1)
    queue.add_event(WorkerJoined("urgent"), is_urgent=True)
    urgent, joined, new, single = queue.take_events()
    assert (urgent.worker, new.worker, single.worker) == ("urgent", "new", "w0")
    event = joined.evaluations[4].create_event()
    assert (event.worker, event.seconds, event.result.metadata) == ("w4", 0.75, METADATA)
    assert event.result.scores.tolist() == [[0, 0, 4]]


def test_queue_limits_a_step_unless_a_worker_is_lost():
    queue = EventQueue()
    add_evaluations(queue, 3 * MAX_EVENTS_PER_STEP)
    assert len(queue.take_events()[0].evaluations) == MAX_EVENTS_PER_STEP
    queue.add_event(WorkerLost("w0"))
    assert queue.take_events()[-1] == WorkerLost("w0") and not queue
