"""Tasks of lazy genomes and their completions, in a few dozen bytes each.

A worker keeps the latest distribution of each island. The pool records which those are, and
prefixes a task with its distribution if the worker lacks it. So a worker that joins late, or gets a
retried task, needs no special case.
"""

import struct

import numpy as np

from skerry.shared.distribution import Distribution
from skerry.shared.lazy_genomes import create_lazy_genomes, is_lazy
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EvaluationMetadata,
    EvaluationTask,
    TaskCompleted,
    TaskResult,
    WorkerTask,
)

_TAG = 1
"""The first byte of these messages, which distinguishes them from those of `messages.py`."""
_PREFIX_HEADER = struct.Struct("<Bq")
"""`_PREFIX_TAG` and the length of the distribution that follows."""
_PREFIX_TAG = 2
_TASK_HEADER = struct.Struct("<Biqq")
"""The tag, the island and the stream. An int32 sample index follows for each genome."""
_COMPLETION_HEADER = struct.Struct("<Bff")
"""The tag, `seconds` and `compile_seconds`. Float32 durations follow, and then float64 scores."""

HeldDistributions = dict[int, bytes]
"""The digest of the distribution that one worker holds, by island."""


class SampleTaskEncoder:
    """The pool's end. It serializes each distribution once, so that a relay receives it once."""

    def __init__(self) -> None:
        self._prefixes: dict[int, tuple[bytes, bytes]] = {}
        """The digest and the prefix of each island's latest distribution."""

    def encode_task(self, task: WorkerTask, held: HeldDistributions) -> tuple[bytes, bytes] | None:
        """Return the message and its prefix, and update `held`.

        Returns:
            None unless `task` evaluates samples of one distribution.
        """
        if type(task) is not EvaluationTask or not is_lazy(task.genomes):
            return None
        distributions, indices = zip(*task.genomes.samples, strict=True)
        if len(set(distributions)) > 1:
            return None
        header = _TASK_HEADER.pack(_TAG, task.island, *task.stream)
        message, digest = header + np.array(indices, "<i4").tobytes(), distributions[0].digest
        if held.get(task.island) == digest:
            return message, b""
        held[task.island] = digest
        if self._prefixes.get(task.island, [None])[0] != digest:
            data = distributions[0].to_bytes()
            self._prefixes[task.island] = digest, _PREFIX_HEADER.pack(_PREFIX_TAG, len(data)) + data
        return message, self._prefixes[task.island][1]


def decode_task(message: bytes, distributions: dict[int, Distribution]) -> EvaluationTask:
    """Invert `encode_task`, and update the worker's `distributions` by island."""
    start = 0
    if message[0] == _PREFIX_TAG:
        start = _PREFIX_HEADER.size + _PREFIX_HEADER.unpack_from(message)[1]
    _, island, root_key, offspring_index = _TASK_HEADER.unpack_from(message, start)
    if start:
        data = memoryview(message)[_PREFIX_HEADER.size : start]
        distributions[island] = Distribution.from_bytes(data)
    indices = np.frombuffer(message[start + _TASK_HEADER.size :], "<i4").tolist()
    genomes = create_lazy_genomes(distributions[island], indices)
    return EvaluationTask(island, Stream(root_key, offspring_index), genomes)


def encode_completion(event: TaskCompleted) -> bytes | None:
    """Return the scores and durations of lazy genomes, or None if `event` holds anything else."""
    result: TaskResult = event.result
    has_text = any(entry.cause or entry.extras_json for entry in result.metadata.values())
    if has_text or event.file_access or result.outputs is not None:
        return None
    durations = np.zeros(len(result.genomes), "<f4")
    for row, entry in result.metadata.items():
        durations[row] = entry.seconds or 0
    header = _COMPLETION_HEADER.pack(_TAG, event.seconds, event.compile_seconds)
    return header + durations.tobytes() + result.population.scores.tobytes()


def decode_completion(worker: str, task: EvaluationTask, message: bytes) -> TaskCompleted:
    """Invert `encode_completion`."""
    _, seconds, compile_seconds = _COMPLETION_HEADER.unpack_from(message)
    count, start = len(task.genomes), _COMPLETION_HEADER.size
    durations = np.frombuffer(message, "<f4", count, start)
    scores = np.frombuffer(message[start + durations.nbytes :]).reshape(count, -1).copy()
    metadata = {
        row: EvaluationMetadata(seconds=duration)
        for row, duration in enumerate(durations.tolist())
        if duration
    }
    result = TaskResult(task.genomes.copy(), scores, metadata)
    return TaskCompleted(worker, result, seconds, compile_seconds)
