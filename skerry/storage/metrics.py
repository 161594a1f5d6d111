"""The dashboard metrics that can be derived from a `Result`.

They are two metadata entries. "progress" holds a few scalars. "detail" holds the data of the
charts, and its size is bounded.
"""

import json
import math
from collections.abc import Iterable

import numpy as np

from skerry.results.front import Front
from skerry.results.history import History
from skerry.results.json_values import genome_to_jsonable
from skerry.results.result import Result
from skerry.results.solutions import BestSolution
from skerry.results.summary import (
    format_extras,
    format_genome,
    format_infeasibility,
    format_samples,
)
from skerry.shared.json_utils import to_finite_or_none
from skerry.shared.objectives import ObjectiveSpec
from skerry.storage import format_v1
from skerry.storage.archive_metrics import encode_archive

MAX_CHART_POINTS = 400
MAX_GENE_COUNT = 512
"""An array genome with more genes is stored as abbreviated text only."""
MAX_TEXT_LENGTH = 4000
MAX_FULL_GENOME_LENGTH = 4 * MAX_TEXT_LENGTH


def build_metrics(result: Result, objective_spec: ObjectiveSpec) -> format_v1.StoredMetrics:
    """Build both entries, without the keys that only a running driver can supply."""
    latest = result.history[-1]
    progress: format_v1.StoredProgress = {
        "objective": objective_spec.first_objective_name,
        "direction": objective_spec.objectives[objective_spec.first_objective_name],
        "best": to_finite_or_none(latest.best),
        "median": to_finite_or_none(latest.median),
        "feasible": result.feasible or not result.has_solution,
        "generations": result.generations,
        "evaluations": result.evaluations,
        "reused": result.reused,
        "failures": result.failures,
        "seconds": result.seconds,
        "seed": result.seed,
        "concurrency": result.concurrency,
        "stopped": result.stopped,
    }
    detail: format_v1.StoredDetail = {
        "history": _encode_history(result.history),
        "failure_counts": result.failure_counts,
        "failures": [result.failure[-MAX_TEXT_LENGTH:]] if result.failure else [],
    }
    if result.pruned:
        detail["pruned"] = result.pruned
    if result.has_solution and objective_spec.is_multi_objective:
        detail["front"] = _encode_front(result.front)
    elif result.has_solution:
        detail["best"] = _encode_best(result.best, result.feasible)
    if result.has_solution and objective_spec.grid:
        detail["archive"] = encode_archive(result.archive, objective_spec.first_objective_sign)
    return {format_v1.PROGRESS_KEY: progress, format_v1.DETAIL_KEY: detail}


def _encode_history(history: History) -> dict[str, list[float | None]]:
    stride = math.ceil(len(history) / MAX_CHART_POINTS)
    rows = [*history[:-1:stride], history[-1]]
    return {
        "generation": _encode_series(row.generation for row in rows),
        "evaluations": _encode_series(row.evaluations for row in rows),
        "best": _encode_series(row.best for row in rows),
        "mean": _encode_series(row.mean for row in rows),
        "median": _encode_series(row.median for row in rows),
        "worst": _encode_series(row.worst for row in rows),
    }


def _encode_front(front: Front) -> format_v1.StoredFront:
    stride = math.ceil(len(front) / MAX_CHART_POINTS)
    return {
        "names": list(front.objective_spec.objectives),
        "columns": [_encode_series(column) for column in front.fitness[::stride].T.tolist()],
    }


def _encode_series(values: Iterable[float]) -> list[float | None]:
    return list(map(to_finite_or_none, values))


def _encode_best(best: BestSolution, is_feasible: bool) -> format_v1.StoredBest:
    genome = best.genome
    text = format_genome(genome)
    if not isinstance(genome, dict):
        text = " ".join(text.split())  # the dashboard does its own line wrapping
    is_array = isinstance(genome, np.ndarray)
    is_large_array = is_array and genome.size > MAX_GENE_COUNT
    has_chart = is_array and not is_large_array and genome.dtype.kind in "biuf"
    infeasibility = "" if is_feasible else format_infeasibility(best.violations)
    return {
        "whole": "" if is_large_array else _format_full_genome(genome),
        "text": text[:MAX_TEXT_LENGTH],
        "extras": format_extras(best)[:MAX_TEXT_LENGTH],
        "infeasible": infeasibility[:MAX_TEXT_LENGTH],
        "samples": format_samples(best)[:MAX_TEXT_LENGTH],
        "genes": genome.astype(float).tolist() if has_chart else None,
    }


def _format_full_genome(genome: object) -> str:
    """Return the genome as unabbreviated text, or an empty string if that is too long."""
    value = genome_to_jsonable(genome)
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= MAX_FULL_GENOME_LENGTH else ""
