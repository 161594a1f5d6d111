"""The serialized form of tasks and completions."""

import pickle

import numpy as np
import pytest

from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EvaluationMetadata,
    EvaluationTask,
    TaskCompleted,
    TaskResult,
    VerificationTask,
)
from skerry.shared.trees.nodes import NODE_DTYPE
from skerry.workers.pools.ray.messages import (
    deserialize_task,
    pack_completion,
    serialize_task,
    unpack_completion,
)


@pytest.mark.parametrize("task_type", [EvaluationTask, VerificationTask])
@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint8, np.bool_, NODE_DTYPE])
def test_task_survives_serialization(task_type, dtype):
    task = task_type(-1, Stream(2**62 - 1, 7), np.arange(12).reshape(2, 6).astype(dtype)[:, ::2])
    copy = deserialize_task(serialize_task(task), {})
    assert (type(copy), copy.island, copy.stream) == (task_type, -1, task.stream)
    assert copy.genomes.dtype == dtype and copy.genomes.tolist() == task.genomes.tolist()


def test_completion_omits_genomes_unless_they_were_repaired():
    task = EvaluationTask(0, Stream(1), np.ones((2, 1000)))
    metadata = {1: EvaluationMetadata("cause", "{}", 0.5)}
    result = TaskResult(task.genomes.copy(), np.arange(6.0).reshape(2, 3), metadata)
    event = TaskCompleted("a", result, seconds=1.5, compile_seconds=0.25)
    message = pickle.dumps(pack_completion(task, event))
    copy = unpack_completion("a", task, pickle.loads(message))
    assert len(message) < 500
    assert (copy.worker, copy.seconds, copy.compile_seconds) == ("a", 1.5, 0.25)
    assert copy.result.metadata[1].cause == "cause" and copy.result.metadata == metadata
    assert np.array_equal(copy.result.scores, result.scores) and copy.result.scores.flags.writeable
    assert np.array_equal(copy.result.genomes, task.genomes)
    result.genomes[0, 0] = 2
    assert pack_completion(task, event) is event
