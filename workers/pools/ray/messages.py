"""The serialized form of tasks and of their completions.

Pickling an array or a dataclass takes several microseconds, which limits the rate of single
evaluations. So an `EvaluationTask` is a header and bytes. Its completion omits the genomes, which
the pool still has: it is a header and bytes for one success, and otherwise a tuple of built-in
types. `sample_messages.py` has the forms for lazy genomes.
"""

import math
import pickle
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from skerry.shared.distribution import Distribution
from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.population import OBJECTIVE
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EXPENSIVE_SECONDS,
    CompletedEvaluation,
    EvaluationMetadata,
    EvaluationsCompleted,
    EvaluationTask,
    TaskCompleted,
    TaskResult,
    WorkerTask,
)
from skerry.workers.pools.ray import sample_messages

PackedCompletion = tuple[Any, ...] | bytes

_TASK_TAG = b"E"
"""No pickle and no sample message starts with this."""
_TASK_HEADER = struct.Struct("ccqqqq")
_EVALUATION_TAG = b"S"
_EVALUATION_HEADER = struct.Struct("cHdd")
"""The tag, the length of the score that follows, and the seconds of the evaluation and of the
task. Any extra values follow the score."""


def serialize_task(task: WorkerTask) -> bytes:
    if type(task) is not EvaluationTask or not _is_plain_array(genomes := task.genomes):
        return pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
    root_key, offspring_index = task.stream
    type_code, count = genomes.dtype.char.encode(), len(genomes)
    header = _TASK_HEADER.pack(_TASK_TAG, type_code, task.island, root_key, offspring_index, count)
    return header + genomes.tobytes()


def deserialize_task(message: bytes, distributions: dict[int, Distribution]) -> WorkerTask:
    """Invert `serialize_task`. The genomes of an `EvaluationTask` may be read-only."""
    if message.startswith(pickle.PROTO):
        task: WorkerTask = pickle.loads(message)
        return task
    if not message.startswith(_TASK_TAG):
        return sample_messages.decode_task(message, distributions)
    _, type_code, island, root_key, offspring_index, count = _TASK_HEADER.unpack_from(message)
    genomes = np.frombuffer(message, type_code.decode(), offset=_TASK_HEADER.size)
    return EvaluationTask(island, Stream(root_key, offspring_index), genomes.reshape(count, -1))


def pack_completion(task: WorkerTask, event: TaskCompleted) -> TaskCompleted | PackedCompletion:
    """Return `event` packed, if `task` has its genomes: an evaluation may repair them."""
    result = event.result
    if not isinstance(task, EvaluationTask):
        return event
    if is_lazy(task.genomes):
        if message := sample_messages.encode_completion(event):
            return message
    elif not (_is_plain_array(task.genomes) and task.genomes.tobytes() == result.genomes.tobytes()):
        return event
    elif type(task) is EvaluationTask and _is_plain_success(event):
        _, extras, seconds = result.metadata.get(0, EvaluationMetadata())
        score: bytes = result.scores.tobytes()
        header = _EVALUATION_HEADER.pack(_EVALUATION_TAG, len(score), seconds or 0, event.seconds)
        return header + score + (extras or "").encode(errors="surrogatepass")
    return (
        bytearray(result.scores.tobytes()),
        {row: tuple(entry) for row, entry in result.metadata.items()},
        result.outputs,
        event.seconds,
        event.compile_seconds,
        event.file_access,
    )


def unpack_completion(worker: str, task: EvaluationTask, packed: PackedCompletion) -> TaskCompleted:
    """Invert `pack_completion`."""
    if isinstance(packed, bytes):
        if is_single_evaluation(packed):
            return unpack_evaluations([(worker, task, packed)]).evaluations[0].create_event()
        return sample_messages.decode_completion(worker, task, packed)
    data, metadata, outputs, seconds, compile_seconds, file_access = packed
    count = len(task.genomes)
    scores = np.ndarray((count, len(data) // (8 * count)), np.float64, data)
    for row, entry in metadata.items():
        metadata[row] = tuple.__new__(EvaluationMetadata, entry)
    result = TaskResult(task.genomes.copy(), scores, metadata, outputs)
    return TaskCompleted(worker, result, seconds, compile_seconds, file_access)


def is_single_evaluation(reply: bytes) -> bool:
    return reply.startswith(_EVALUATION_TAG)


def unpack_evaluations(
    replies: Iterable[tuple[str, EvaluationTask, bytes]],
) -> EvaluationsCompleted:
    """Invert `pack_completion` for workers, their tasks, and replies of single evaluations."""
    evaluations, start = [], _EVALUATION_HEADER.size
    for worker, task, reply in replies:
        _, length, seconds, task_seconds = _EVALUATION_HEADER.unpack_from(reply)
        stop = start + length
        extras = reply[stop:].decode(errors="surrogatepass") if stop < len(reply) else None
        evaluations.append(
            CompletedEvaluation(
                worker, task, reply[start:stop], extras, seconds or None, task_seconds
            )
        )
    return EvaluationsCompleted(evaluations)


def _is_plain_success(event: TaskCompleted) -> bool:
    """Return whether a `CompletedEvaluation` can hold `event`."""
    result = event.result
    return bool(
        len(result.scores) == 1
        and result.scores.item(0, OBJECTIVE) < math.inf  # neither failed nor rejected
        and result.outputs is None
        and event.file_access is None
        and event.compile_seconds < EXPENSIVE_SECONDS
    )


def _is_plain_array(genomes: object) -> bool:
    """Return whether a type code, a row count and the bytes describe `genomes`."""
    return type(genomes) is np.ndarray and genomes.ndim == 2 and genomes.dtype.kind in "biuf"
