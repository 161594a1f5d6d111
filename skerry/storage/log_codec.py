"""Conversion between an island's evaluation log and the arrays of a checkpoint."""

import json

import numpy as np

from skerry.coordinator.engine.evaluation_log import EvaluationLog
from skerry.shared.population import Array
from skerry.shared.tasks import EvaluationMetadata, TaskResult
from skerry.storage import format_v1


def encode_log(log: EvaluationLog) -> dict[str, object]:
    """Return the arrays that a checkpoint holds for an island's log."""
    if not log.results:
        return {}
    result = TaskResult.join(log.results)
    rows = result.metadata if result.outputs is None else range(len(result.genomes))
    extras = {row: text for row in rows if (text := result.get_extras(row))}
    return {
        format_v1.LOG_GENOMES_ARRAY: result.genomes,
        format_v1.LOG_SCORES_ARRAY: result.scores,
        format_v1.LOG_EXTRAS_ARRAY: np.frombuffer(json.dumps(extras).encode(), np.uint8),
    }


def decode_log(arrays: dict[str, Array], island_count: int) -> EvaluationLog:
    """Invert `encode_log`. A checkpoint of an earlier release has an empty log."""
    log = EvaluationLog.create(island_count)
    if not len(arrays.get(format_v1.LOG_SCORES_ARRAY, ())):
        return log
    extras = json.loads(arrays[format_v1.LOG_EXTRAS_ARRAY].tobytes())
    metadata = {int(row): EvaluationMetadata(extras_json=text) for row, text in extras.items()}
    genomes, scores = arrays[format_v1.LOG_GENOMES_ARRAY], arrays[format_v1.LOG_SCORES_ARRAY]
    return log.add_result(TaskResult(genomes, scores, metadata))
