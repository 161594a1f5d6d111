"""Converting prior evaluations to genomes of the present space, scored by the present limits."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from skerry.api.fidelity_planning import parse_fidelity_value
from skerry.api.prior_sources import PriorSource
from skerry.api.prior_tables import (
    CAUSE_COLUMN,
    FIDELITY_COLUMN,
    STATUS_COLUMN,
    create_missing_column_error,
    parse_json_cell,
    read_prior_table,
)
from skerry.shared.cells import is_missing
from skerry.shared.errors import EvaluationError, InputError
from skerry.shared.fidelity import PRUNED_STATUS_NAME
from skerry.shared.objectives import InvalidFitnessError, ObjectiveSpec
from skerry.shared.population import OK, STATUS, STATUS_NAMES, Array, allocate_scores
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.columns import encode_columns
from skerry.shared.spaces.fidelity_space import (
    FidelitySpace,
    append_fidelity,
    get_search_space,
    remove_fidelity,
)
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.parameters import Choice
from skerry.shared.spaces.rows import encode_rows
from skerry.shared.spaces.trees import Trees
from skerry.shared.tasks import TaskResult
from skerry.shared.validation import error_context
from skerry.workers.evaluation.score_writer import ScoreWriter

_FAILURE_STATUSES = {name: status for status, name in enumerate(STATUS_NAMES) if status != OK}

_log = logging.getLogger("skerry")


def read_prior_results(
    sources: list[PriorSource],
    space: Space,
    objective_spec: ObjectiveSpec,
    compute_rejections: Callable[[Array], Array] | None,
    keeps_repeats: bool,
) -> TaskResult:
    """Return the rows that lie in `space` and pass the constraint functions, in source order."""
    results = []
    for source in sources:
        with error_context("prior_evaluations"), error_context(source.name):
            results.append(_read_source(source, space, objective_spec))
    result = TaskResult.join(results)
    rows = np.arange(len(result.genomes))
    if not keeps_repeats:
        # A later row replaces an earlier one, as a retry does, but no failure replaces a value.
        rows = rows[np.argsort(result.population.scores[:, STATUS] == OK, kind="stable")]
        keys = space.list_cache_keys(result.genomes[rows])
        rows_by_key = dict(zip(keys, rows.tolist(), strict=True))
        rows = np.array(sorted(rows_by_key.values()), np.int64)
    if compute_rejections and len(rows):
        genomes = result.genomes[rows]
        if isinstance(space, FidelitySpace):
            genomes = remove_fidelity(genomes)
        rows = rows[compute_rejections(genomes) == 0]
    return result.take_rows(rows)


def _read_source(source: PriorSource, space: Space, objective_spec: ObjectiveSpec) -> TaskResult:
    fidelity = space.fidelity if isinstance(space, FidelitySpace) else None
    space = get_search_space(space)
    genome_table, output_table = read_prior_table(source, space, objective_spec, bool(fidelity))
    genomes, is_encoded = encode_columns(space, genome_table)
    unencoded_cells = iter(_list_rows(genome_table[~is_encoded]))
    used_rows, fidelities, outputs, outside = [], [], [], []
    rows = zip(genome_table.index, _list_rows(output_table), strict=True)
    is_array_space = isinstance(space, VectorSpace) and not isinstance(space, MixedSpace)
    for row, (number, output) in enumerate(rows):
        cells = {} if is_encoded[row] else next(unencoded_cells)
        row_fidelity = output.pop(FIDELITY_COLUMN)
        if not _has_result(output, objective_spec, accepts_pruned=fidelity is not None):
            continue
        if is_array_space and "genome" in cells and is_missing(cells["genome"]):
            outside.append(f"row {number}: its store did not retain the genome")
            continue
        try:
            if not is_encoded[row]:
                is_row = isinstance(space, VectorSpace | Trees)
                genomes[row] = encode_rows(space, [cells if is_row else cells["genome"]])[0]
            if fidelity:
                is_pruned = output[STATUS_COLUMN] == PRUNED_STATUS_NAME
                if is_missing(row_fidelity) and not is_pruned:
                    row_fidelity = fidelity.high
                fidelities.append(parse_fidelity_value(row_fidelity, fidelity))
            used_rows.append(row)
            outputs.append((number, output))
        except InputError as error:
            if not is_encoded[row]:
                _check_missing_values(space, cells, number, str(error))
            outside.append(f"row {number}: {error}")
    if not outputs:
        cause = f"no row lies in this space; {outside[0]}" if outside else "no row has a result"
        _log.warning("prior_evaluations: %s is not used, because %s.", source.name, cause)
    elif outside:
        _log.warning(
            "prior_evaluations: %d of the %d rows of %s lie outside this space and are unused; %s.",
            *(len(outside), len(outside) + len(outputs), source.name, outside[0]),
        )
    scores = allocate_scores(len(outputs), len(objective_spec.objectives))
    writer = ScoreWriter(objective_spec, scores)
    values = np.zeros((len(outputs), len(objective_spec.value_names)))
    for row, (number, output) in enumerate(outputs):
        with error_context(f"row {number}"):
            values[row] = _record_output(output, row, writer, objective_spec)
    metadata = writer.write_scores(values) if outputs else {}
    genomes = genomes[used_rows]
    if fidelity:
        genomes = append_fidelity(genomes, np.array(fidelities))
    return TaskResult(genomes, scores, metadata)


def _list_rows(table: Any) -> list[dict[str, Any]]:
    return table.to_dict("records") or [{}] * len(table)  # a table without columns has no records


def _has_result(
    output: Mapping[str, object], objective_spec: ObjectiveSpec, accepts_pruned: bool
) -> bool:
    """Return False for a row that was only planned or was rejected."""
    status = output[STATUS_COLUMN]
    if status == PRUNED_STATUS_NAME:
        return accepts_pruned
    if not (is_missing(status) or status == STATUS_NAMES[OK]):
        return status in _FAILURE_STATUSES
    return not all(is_missing(output[name]) for name in objective_spec.objectives)


def _record_output(
    output: dict[str, Any], row: int, writer: ScoreWriter, objective_spec: ObjectiveSpec
) -> float | list[float]:
    """Record the row's failure or extra values, and return its objectives and limited values."""
    status, cause = output.pop(STATUS_COLUMN), output.pop(CAUSE_COLUMN)
    if status in _FAILURE_STATUSES:
        message = "It failed in an earlier run." if is_missing(cause) else str(cause)
        writer.record_failure(row, EvaluationError(_FAILURE_STATUSES[status], message))
        return 0.0
    for name in objective_spec.value_names:
        if is_missing(output[name]):
            raise InputError(f"{name}: expected a number, got an empty cell")
        output[name] = parse_json_cell(output[name])
    writer.record_extras(row, {name: cell for name, cell in output.items() if not is_missing(cell)})
    try:
        return objective_spec.parse_values(output)
    except InvalidFitnessError as error:
        raise error.to_input_error() from None


def _check_missing_values(
    space: Space, cells: Mapping[str, object], number: int, cause: str
) -> None:
    """Raise `InputError` if a row was rejected for a missing value, and not for its position."""
    names = list(space.parameters if isinstance(space, MixedSpace) else cells)
    if isinstance(space, MixedSpace):  # a conditional parameter is named only if it is active
        names = [n for n in names if not space.is_conditional(n) or cause.startswith(f"{n}: ")]
    for name in names:
        if name not in cells:
            raise create_missing_column_error(name)
        is_choice = isinstance(space, MixedSpace) and isinstance(space.parameters[name], Choice)
        is_choice |= isinstance(space, Categories)
        if is_missing(cells[name]) and not is_choice:  # an empty cell is also the choice None
            raise InputError(
                f"row {number}: {name}: expected a value, got an empty cell. To fill such cells, "
                f'pass {{"source": ..., "values": {{{name!r}: ...}}}}'
            )
