"""The messages between the coordinator and a pool: tasks one way, and events the other."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skerry.shared.algorithm import Proposal
from skerry.shared.file_access import FileAccess
from skerry.shared.population import OK, STATUS, Array, Population
from skerry.shared.random_streams import Stream

EXPENSIVE_SECONDS = 0.001
"""An evaluation that takes this long is cached and stored."""
PRIOR_WORKER = "prior"
"""The stored worker name of an evaluation from the keyword `prior_evaluations`."""


@dataclass(slots=True)
class VariationTask:
    """Create the genomes of whole batches, from offspring index `stream.offspring_index`."""

    island: int
    stream: Stream
    proposal: Proposal


@dataclass(slots=True)
class EvaluationTask:
    """Evaluate genomes, whose offspring indices start at `stream.offspring_index`."""

    island: int
    stream: Stream
    genomes: Array

    def get_slice(self, start: int, stop: int | None = None) -> "EvaluationTask":
        return EvaluationTask(self.island, self.stream.advance(start), self.genomes[start:stop])


@dataclass(slots=True)
class VerificationTask(EvaluationTask):
    """Repeat an evaluation to check the fitness function. It is not counted, cached or stored."""

    scans_files: bool = False
    """Whether to look for files that it overwrites, which takes tens of milliseconds."""


@dataclass(slots=True)
class FusedTask:
    """Create genomes, and evaluate each batch while it is still in the CPU cache."""

    island: int
    stream: Stream
    proposal: Proposal


@dataclass(slots=True)
class IslandTask:
    """Run islands for several generations. Only `Job.run_island_task` reads the payload."""

    payload: Any


BatchTask = VariationTask | EvaluationTask | FusedTask
WorkerTask = BatchTask | IslandTask


class EvaluationMetadata(NamedTuple):
    """What an evaluation produced besides its score."""

    cause: str | None = None
    """Why it failed."""
    extras_json: str | None = None
    """The other values that the fitness function returned."""
    seconds: float | None = None
    """Its duration, if that was measured and is at least EXPENSIVE_SECONDS."""


MetadataByRow = dict[int, EvaluationMetadata]
"""Most rows have no entry."""


@dataclass(slots=True)
class TaskResult:
    """The result of a `BatchTask`.

    Attributes:
        genomes: (n, ...) encoded genomes, which the evaluation may have repaired.
        scores: (n, 2 + objective_count) float64; None after a `VariationTask`.
        outputs: (n,) records of the returned values that the algorithm needs, or None. The cache
            and the store hold them as extra values, so a row from there has None or NaN.
    """

    genomes: Array
    scores: Array | None = None
    metadata: MetadataByRow = field(default_factory=dict)
    outputs: Array | None = None

    @property
    def first_failure_cause(self) -> str | None:
        return next(
            (entry.cause for _, entry in sorted(self.metadata.items()) if entry.cause), None
        )

    @property
    def population(self) -> Population:
        assert self.scores is not None
        return Population(self.genomes, self.scores)

    def get_extras(self, row: int) -> str | None:
        """Return the JSON of the other values that the evaluation of `row` returned."""
        entry = self.metadata.get(row)
        extras = entry.extras_json if entry else None
        if extras or self.outputs is None or self.population.scores[row, STATUS] != OK:
            return extras
        values = dict(zip(self.outputs.dtype.names or (), self.outputs.item(row), strict=True))
        return None if any(map(math.isnan, values.values())) else json.dumps(values)

    def read_outputs(self, names: Sequence[str]) -> Array:
        """Return the run's outputs `names` as (n, len(names)) float64; NaN where one is unknown."""
        if self.outputs is None:
            values = np.full((len(self.genomes), len(names)), np.nan)
        else:
            values = self.outputs.view(np.float64).reshape(-1, len(names)).copy()
        for row in np.flatnonzero(np.isnan(values[:, 0])).tolist():
            if (entry := self.metadata.get(row)) and entry.extras_json and not entry.cause:
                extras = json.loads(entry.extras_json)
                values[row] = [extras.get(name, np.nan) for name in names]
        return values

    def copy(self) -> "TaskResult":
        """Return scored rows in new arrays, because an algorithm may overwrite those it gets."""
        assert self.scores is not None
        return TaskResult(self.genomes.copy(), self.scores.copy(), self.metadata, self.outputs)

    def get_slice(self, start: int, stop: int) -> "TaskResult":
        """Return a view of scored rows."""
        metadata = {
            row - start: entry for row, entry in self.metadata.items() if start <= row < stop
        }
        rows = self.population[start:stop]
        outputs = None if self.outputs is None else self.outputs[start:stop]
        return TaskResult(rows.genomes, rows.scores, metadata, outputs)

    def take_rows(self, rows: Array) -> "TaskResult":
        """Copy the scored rows with these indices."""
        taken = self.population.take(rows)
        metadata = {
            index: self.metadata[row]
            for index, row in enumerate(rows.tolist())
            if row in self.metadata
        }
        outputs = None if self.outputs is None else self.outputs.take(rows)
        return TaskResult(taken.genomes, taken.scores, metadata, outputs)

    @staticmethod
    def join(results: Sequence["TaskResult"]) -> "TaskResult":
        """Concatenate scored results."""
        if len(results) == 1:
            return results[0]
        metadata, start = {}, 0
        for result in results:
            for row, entry in result.metadata.items():
                metadata[start + row] = entry
            start += len(result.genomes)
        genomes = np.concatenate([result.genomes for result in results])
        scores = np.concatenate([result.scores for result in results])
        return TaskResult(genomes, scores, metadata, _join_outputs(results))


BatchExecutor = Callable[[BatchTask], TaskResult]
"""Runs a task in the calling process."""


def pack_outputs(values: Array, names: Sequence[str]) -> Array:
    """Convert (n, len(names)) float64 values to `TaskResult.outputs`."""
    dtype = np.dtype({"names": list(names), "formats": [np.float64] * len(names)})
    return np.ascontiguousarray(values).view(dtype)[:, 0]


def _join_outputs(results: Sequence[TaskResult]) -> Array | None:
    for result in results:
        if result.outputs is not None:
            names = result.outputs.dtype.names or ()
            values = np.concatenate([part.read_outputs(names) for part in results])
            return pack_outputs(values, names)
    return None


@dataclass(slots=True)
class TaskCompleted:
    """A worker finished its task.

    Attributes:
        result: A `TaskResult`, or what `Job.run_island_task` returned.
        seconds: The worker's time on the task, without `compile_seconds`.
        compile_seconds: The time that a remote worker spent compiling kernels.
    """

    worker: str
    result: Any
    seconds: float
    compile_seconds: float = 0.0
    file_access: FileAccess | None = None


@dataclass(slots=True)
class CompletedEvaluation:
    """A task of one genome, which succeeded and was not repaired. It holds no array of its own.

    Attributes:
        score: The bytes of the genome's score.
        seconds: As in `EvaluationMetadata`.
        task_seconds: As `TaskCompleted.seconds`.
    """

    worker: str
    task: EvaluationTask
    score: bytes
    extras_json: str | None
    seconds: float | None
    task_seconds: float

    def create_event(self) -> TaskCompleted:
        scores = np.ndarray((1, len(self.score) // 8), np.float64, bytearray(self.score))
        metadata = {}
        if self.extras_json or self.seconds:
            metadata[0] = EvaluationMetadata(None, self.extras_json, self.seconds)
        result = TaskResult(self.task.genomes.copy(), scores, metadata)
        return TaskCompleted(self.worker, result, self.task_seconds)


@dataclass(slots=True)
class EvaluationsCompleted:
    """Several workers finished. One event costs less than a `TaskCompleted` for each."""

    evaluations: list[CompletedEvaluation]


@dataclass(slots=True)
class WorkerJoined:
    """A worker is ready. Each task of a remote worker costs a round trip."""

    worker: str
    is_remote: bool = True
    node_address: str = ""


@dataclass(slots=True)
class WorkerLost:
    """A worker is gone, with any task that it had. Its name is never used again."""

    worker: str
    is_node_failure: bool = False
    """Whether its node is gone too, in which case its task is unlikely to be the cause."""


PoolEvent = TaskCompleted | EvaluationsCompleted | WorkerJoined | WorkerLost


@dataclass(frozen=True, slots=True)
class WorkloadEstimate:
    """The remaining work, from which a pool decides how many workers to start."""

    remaining_seconds: float
    """The rest of the run, on one core."""
    barrier_interval_seconds: float
    """The work on one core between two points at which all workers synchronize."""
    max_parallel_tasks: int
    """The number of workers that one such interval can keep busy."""
    transfer_bytes: int
    """The data that one such interval would send to and from workers."""
    measured_seconds: float = math.inf
    """The work from which these values are extrapolated, including that of the running tasks."""
