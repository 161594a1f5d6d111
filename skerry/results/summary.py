"""The text summary that printing a result shows."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from skerry.results.formatting import format_table, shorten_text
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import Array

if TYPE_CHECKING:
    from skerry.results.front import Front
    from skerry.results.result import Result
    from skerry.results.solutions import BestSolution

_STOP_DESCRIPTIONS = {
    None: "still running",
    "target": "reached the target",
    "evaluations": "reached the evaluation limit",
    "generations": "reached the generation limit",
    "patience": "no longer improving",
    "seconds": "reached the time limit",
    "callback": "stopped by the callback",
    "interrupted": "interrupted",
    "error": "ended by an error",
    "exhausted": "evaluated every genome of the space",
    "unfinished": "not running, and not finished",
}

_LINE_WIDTH = 80
_MAX_EXTRAS_LINE_LENGTH = 100
_MAX_LISTED_VIOLATIONS = 10
_MAX_PRINTED_POINTS = 20
_MAX_CELL_LENGTH = 40
_MAX_PRINTED_BITS = 400
_ABBREVIATED_BIT_COUNT = 60
_LOW_UTILIZATION = 0.75
"""Below this utilization, the summary of a synchronous run suggests how to raise it."""


def format_result_fields(
    result: "Result",
    objective_spec: ObjectiveSpec,
    violations: Mapping[str, float],
    has_barriers: bool,
) -> dict[str, str]:
    """Return the summary's texts by label, in display order.

    Args:
        result: The result to summarize.
        objective_spec: The run's objectives.
        violations: The violated constraints of the least infeasible genome.
        has_barriers: Whether workers wait for the slowest evaluation of each generation.
    """
    fields: dict[str, str] = {}
    best = None if objective_spec.is_multi_objective else result.best
    if best is None:
        fields["front"] = repr(result.front)
    else:
        fitness_text = "not evaluated" if math.isnan(best.fitness) else f"{best.fitness:.12g}"
        fields[f"best {objective_spec.first_objective_name}"] = fitness_text
        fields["best genome"] = format_genome(best.genome)
        if best.standard_error is not None:
            fields["samples"] = format_samples(best)
    if objective_spec.grid:
        fields["archive"] = repr(result.archive)
    if not result.feasible:
        fields["INFEASIBLE"] = format_infeasibility(violations)
    fields["effort"] = (
        f"{_format_count(result.evaluations, 'evaluation')}, "
        f"{_format_count(result.generations, 'generation')}, {result.seconds:.2f} s"
    )
    fields["stopped"] = _STOP_DESCRIPTIONS[result.stopped]
    fields["seed"] = f"{result.seed}, with concurrency {result.concurrency}"
    if best is not None and best.extras:
        fields["extras"] = format_extras(best)
    if result.pruned:
        fields["pruned"] = (
            f"{_format_count(result.pruned, 'evaluation')}; the effort is in full evaluations"
        )
    if result.reused:
        fields["reused"] = f"{result.reused:,} evaluations, from the evaluation cache"
    if result.failures:
        fields["failures"] = _format_failures(result)
    if result.utilisation is not None:
        fields["workers"] = f"busy {result.utilisation:.0%} of the time"
        if has_barriers and result.utilisation < _LOW_UTILIZATION:
            fields["workers"] += "; try asynchronous=True, or a higher concurrency or population"
    return fields


def format_front(fitness: Array, objective_names: Sequence[str]) -> str:
    """Describe the size and ranges of `fitness`, of shape (point_count, objective_count)."""
    lines = [_format_count(len(fitness), "genome")]
    if np.isnan(fitness).all():
        lines.append("not evaluated")
    else:
        ranges = zip(objective_names, fitness.min(axis=0), fitness.max(axis=0), strict=True)
        lines += [f"{name} from {low:.6g} to {high:.6g}" for name, low, high in ranges]
    return "\n".join(lines)


def format_front_table(front: "Front") -> str:
    """Tabulate the objectives and parameters of evenly spaced points, including both ends."""
    indices = np.linspace(0, len(front) - 1, min(len(front), _MAX_PRINTED_POINTS)).round()
    points = [front[index] for index in indices.astype(int).tolist()]
    names = front.parameter_names
    rows = [[shorten_text(name, _MAX_CELL_LENGTH) for name in front.objective_spec.objectives]]
    rows[0] += [shorten_text(name, _MAX_CELL_LENGTH) for name in names or ["genome"]]
    for genome, fitness in points:
        cells = list(map(_format_cell, fitness.values()))
        if names and isinstance(genome, dict):
            cells += [_format_cell(genome[name]) if name in genome else "-" for name in names]
        else:
            cells += [_format_cell(genome, _LINE_WIDTH), *[""] * (len(names) - 1)]
        rows.append(cells)
    table = format_table(rows)
    if len(points) < len(front):
        table += f"\n{len(points)} of {len(front):,} shown; see --json, or front.to_dataframe()"
    return table


def _format_cell(value: object, max_length: int = _MAX_CELL_LENGTH) -> str:
    if isinstance(value, np.ndarray) and value.dtype == bool:
        text = _format_array(value)
    elif isinstance(value, np.ndarray):
        text = f"[{', '.join(map(_format_cell, value[:max_length].tolist()))}]"
    else:
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return shorten_text(text, max_length)


def format_samples(best: "BestSolution") -> str:
    """Describe the samples behind a mean fitness. The text is empty for a single sample."""
    if best.standard_error is None:
        return ""
    return f"the mean of {best.sample_count}; standard error {best.standard_error:.3g}"


def format_extras(best: "BestSolution") -> str:
    lines = format_genome(best.extras).splitlines()
    return "\n".join(line[:_MAX_EXTRAS_LINE_LENGTH] for line in lines)


def format_infeasibility(violations: Mapping[str, float]) -> str:
    amounts = [f"{name} is violated by {amount:.6g}" for name, amount in violations.items()]
    lines = ["no genome met the constraints; this came closest", *amounts[:_MAX_LISTED_VIOLATIONS]]
    if len(amounts) > _MAX_LISTED_VIOLATIONS:
        lines.append(f"and {len(amounts) - _MAX_LISTED_VIOLATIONS:,} more")
    return "\n".join(lines)


def format_genome(genome: object) -> str:
    """Format a decoded genome for display. Long arrays are abbreviated."""
    if isinstance(genome, dict):
        return "\n".join(f"{name} = {_format_parameter(value)}" for name, value in genome.items())
    if isinstance(genome, np.ndarray):
        return _format_array(genome)
    return textwrap.fill(str(genome), _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def _format_parameter(value: object) -> str:
    return _format_array(value) if isinstance(value, np.ndarray) else repr(value)


def _format_array(array: Array) -> str:
    if array.dtype != bool:
        return np.array2string(
            array, _LINE_WIDTH, precision=6, separator=", ", threshold=100, edgeitems=4
        )
    digits = "".join("1" if bit else "0" for bit in array[:_MAX_PRINTED_BITS].tolist())
    if len(array) <= _MAX_PRINTED_BITS:
        return digits
    return f"{digits[:_ABBREVIATED_BIT_COUNT]}... ({len(array):,} bits)"


def _format_failures(result: "Result") -> str:
    last_cause_line = (result.failure or "").rpartition("\n")[2]
    counts = ", ".join(f"{count:,} {status}" for status, count in result.failure_counts.items())
    return f"{result.failures:,} ({counts}), such as: {last_cause_line}"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
