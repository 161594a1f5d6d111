"""The conversion of a result and its solutions to values that strict JSON can hold."""

from typing import TYPE_CHECKING

from skerry.results.archive import Archive
from skerry.results.front import Front
from skerry.results.solutions import BestSolution
from skerry.shared.json_utils import to_finite_or_none, to_strict_jsonable
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.trees.program import Program

if TYPE_CHECKING:
    from skerry.results.result import Result


def result_to_jsonable(result: "Result", objective_spec: ObjectiveSpec) -> dict[str, object]:
    solution: dict[str, object]
    if objective_spec.is_multi_objective:
        solution = {"front": front_to_jsonable(result.front)}
    else:
        solution = {"best": best_to_jsonable(result.best)}
    if objective_spec.grid:
        solution["archive"] = archive_to_jsonable(result.archive)
    if result.mean is not None:
        solution["mean"] = genome_to_jsonable(result.mean)
    if result.fidelity:
        solution["pruned"] = result.pruned
    return solution | {
        "evaluations": result.evaluations,
        "reused": result.reused,
        "generations": result.generations,
        "failures": result.failures,
        "failure_counts": result.failure_counts,
        "failure": result.failure,
        "stopped": result.stopped,
        "seed": result.seed,
        "concurrency": result.concurrency,
        "seconds": result.seconds,
        "utilisation": result.utilisation,
        "history": [
            dict(zip(row._fields, map(to_finite_or_none, row), strict=True))
            for row in result.history
        ],
    }


def best_to_jsonable(best: BestSolution) -> dict[str, object]:
    return {
        "genome": genome_to_jsonable(best.genome),
        "fitness": to_finite_or_none(best.fitness),
        "feasible": best.feasible,
        "extras": to_strict_jsonable(best.extras),
        "violations": to_strict_jsonable(best.violations),
        "sample_count": best.sample_count,
        "standard_error": best.standard_error,
    }


def front_to_jsonable(front: Front) -> list[dict[str, object]]:
    return [
        {
            "genome": genome_to_jsonable(genome),
            "fitness": {name: to_finite_or_none(value) for name, value in fitness.items()},
            "feasible": front.feasible,
        }
        for genome, fitness in front
    ]


def archive_to_jsonable(archive: Archive) -> dict[str, object]:
    descriptors = to_strict_jsonable(archive.descriptors)
    rows = zip(archive.genomes, archive.fitness.tolist(), descriptors, strict=True)
    return {
        "axes": {name: list(axis) for name, axis in archive.axes.items()},
        "coverage": archive.coverage,
        "qd_score": to_finite_or_none(archive.compute_qd_score()),
        "baseline": archive.baseline,
        "elites": [
            {
                "genome": genome_to_jsonable(genome),
                "fitness": fitness,
                "descriptors": dict(zip(archive.axes, values, strict=True)),
            }
            for genome, fitness, values in rows
        ],
    }


def genome_to_jsonable(genome: object) -> object:
    """Convert a decoded genome to strict JSON values. A `Program` becomes its text."""
    return str(genome) if isinstance(genome, Program) else to_strict_jsonable(genome)
