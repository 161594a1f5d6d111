"""Reading a source of prior evaluations as a table of this run's columns. It imports pandas."""

import contextlib
import json
import logging
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from skerry.api.prior_sources import PriorSource
from skerry.results.result import Result
from skerry.shared.cells import (
    format_choice_cells,
    format_text,
    is_missing,
    map_cells,
    unescape_formulas,
)
from skerry.shared.errors import InputError
from skerry.shared.fidelity import PRUNED_STATUS_NAME
from skerry.shared.file_types import is_sqlite_database, is_store
from skerry.shared.json_utils import to_jsonable
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.custom import Custom
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.parameters import Choice, Integer, Real
from skerry.shared.validation import format_value
from skerry.storage.checkpoint import read_last_checkpoint
from skerry.storage.dataframes import build_evaluation_table, read_evaluation_rows
from skerry.storage.export import has_most_evaluations
from skerry.storage.reader import load, open_store
from skerry.tables.cell_parsing import NA_VALUES
from skerry.tables.data_rows import classify_rows, format_rows
from skerry.tables.reader import read_table
from skerry.tables.table import Table

MAX_ROW_COUNT = 200_000
STATUS_COLUMN, CAUSE_COLUMN, FIDELITY_COLUMN = "skerry.status", "skerry.cause", "skerry.fidelity"
_METADATA_NAMES = (
    *("pareto", "fidelity", "feasible", "status", "island", "generation"),
    *("cause", "seconds", "worker", "finished", "prior"),
)
"""The columns of an export that the fitness function did not return."""

_log = logging.getLogger("skerry")


def read_prior_table(
    source: PriorSource, space: Space, objective_spec: ObjectiveSpec, has_fidelity: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the genomes' columns, and those of the returned values with a status and a cause.

    The index of both holds the numbers of the rows in `source`.
    """
    table, stored_names = _read_source(source.table)
    if len(table.frame) > MAX_ROW_COUNT:
        raise InputError(f"expected at most {MAX_ROW_COUNT:,} rows, got {len(table.frame):,}")
    columns = _Columns(table)
    is_file = isinstance(source.table, Path) and stored_names is None
    if is_file and not {"island", "island_"} & set(table.names):
        columns.is_data &= _find_data_rows(table)
    stop_names = {*objective_spec.objectives, *_METADATA_NAMES}
    if isinstance(space, Custom):
        genomes = {"genome": _take_custom_genomes(columns, stop_names)}
    else:
        genomes = _take_genome_columns(columns, space, source.values)
    is_export = columns.has_column("island")
    if stored_names is None:
        stored_names = columns.list_leading_names(stop_names) if is_export else []
    # In an export, an objective precedes the metadata of the same name, and an extra value follows.
    outputs = {
        name: columns.take_column(name, is_numeric=True) for name in objective_spec.objectives
    }
    metadata_names = filter(
        columns.has_column, _METADATA_NAMES if is_export else ["fidelity"] * has_fidelity
    )
    metadata = {name: columns.take_column(name) for name in metadata_names}
    if not is_export:  # the tables of a `Result` have these columns
        if columns.has_column("pruned"):
            is_pruned = _are_equal(columns.take_column("pruned"), True)
            metadata["status"] = pd.Series(np.where(is_pruned, PRUNED_STATUS_NAME, "ok"))
        if "feasible" not in objective_spec.value_names and columns.has_column("feasible"):
            columns.take_column("feasible")
    for name in objective_spec.value_names:
        if name in metadata and not columns.has_column(name):  # not every export has that metadata
            outputs[name] = metadata[name]
        elif name not in outputs:
            outputs[name] = columns.take_column(name, is_numeric=columns.has_numbers(name))
    for name in source.values.keys() - genomes.keys():
        columns.is_data &= _are_equal(columns.take_column(name), source.values[name])
    if isinstance(space, VectorSpace) and "x0" in genomes:
        stored_names.append(f"x{space.gene_count}")
    _check_removed_parameters(columns, stored_names)
    outputs = columns.take_remaining() | outputs
    outputs[STATUS_COLUMN] = metadata.get("status", pd.Series(None, dtype=object))
    outputs[CAUSE_COLUMN] = metadata.get("cause", pd.Series(None, dtype=object))
    outputs[FIDELITY_COLUMN] = metadata.get("fidelity", pd.Series(None, dtype=object))
    rows = np.flatnonzero(columns.is_data)
    genome_table = pd.DataFrame(genomes, index=rows).set_axis(rows + 1)
    return genome_table, pd.DataFrame(outputs, index=rows).set_axis(rows + 1)


def create_missing_column_error(name: str) -> InputError:
    return InputError(
        f"there is no column {name!r}. If that parameter is new, supply the value that it had: "
        f'{{"source": ..., "values": {{{name!r}: ...}}}}, or in a spec '
        f"{{ source = ..., values = {{ {name} = ... }} }}"
    )


class _Columns:
    """The columns of a table that have no use yet.

    A name matches in any letter case, and with the underscores that an export adds to a duplicate.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._indices = {
            unescape_formulas(name): index
            for index, name in enumerate(table.names)
            if name and not name.startswith("Unnamed: ")  # an index that pandas wrote
        }
        self.is_data = table.frame.notna().any(axis=1).to_numpy(copy=True)

    def has_column(self, name: str) -> bool:
        return self._find_name(name) is not None

    def has_numbers(self, name: str) -> bool:
        index = self._indices.get(self._find_name(name) or "")
        return index is not None and self._table.names[index] in self._table.numeric_columns

    def list_leading_names(self, stop_names: Collection[str]) -> list[str]:
        """Return the names before the first of `stop_names`."""
        names = list(self._indices)
        return names[: next((i for i, name in enumerate(names) if name in stop_names), 0)]

    def take_column(self, name: str, is_numeric: bool = False) -> pd.Series:
        """Remove and return a column."""
        table, found_name = self._table, self._find_name(name)
        if found_name is None:
            names = ", ".join(repr(name) for name in table.names if name)
            raise InputError(f"there is no column {name!r}; the columns are {names}")
        index = self._indices.pop(found_name)
        column = table.frame.iloc[:, index].reset_index(drop=True)
        if is_numeric and column.dtype.kind not in "iuf":
            return pd.Series(table.get_numeric_column(table.names[index], self.is_data))
        return column

    def take_remaining(self) -> dict[str, pd.Series]:
        return {name: self.take_column(name) for name in list(self._indices)}

    def _find_name(self, name: str) -> str | None:
        for exact_name in (name, f"{name}_", f"{name}__"):
            if exact_name in self._indices:
                return exact_name
        folded = name.strip().casefold()
        matches = [other for other in self._indices if other.lstrip("# ").casefold() == folded]
        return matches[0] if len(matches) == 1 else None


def _read_source(source: Path | Result | pd.DataFrame) -> tuple[Table, list[str] | None]:
    """Return the cells, and for a store the names of its parameters."""
    stored_names = None
    if isinstance(source, Result):
        source = _tabulate_result(source)
    elif isinstance(source, Path):
        if not is_store(source):
            _reject_other_database(source)
            return read_table(source, has_header=True, has_comments=None), None
        with open_store(source) as run:
            objective_names = list(run.objective_spec.objectives)
            checkpoint = read_last_checkpoint(run.database)
            rows = read_evaluation_rows(run.database)
        if checkpoint is None or has_most_evaluations(checkpoint, len(rows)):
            source = build_evaluation_table(rows, run)
        else:  # inexpensive evaluations have no rows, but the result retains the first ones
            source = _tabulate_result(load(source))
        stop_index = next(i for i, name in enumerate(source) if name == objective_names[0])
        stored_names = list(source.columns[:stop_index])
    frame = source.reset_index(drop=not all(source.index.names))
    return Table([str(name) for name in frame.columns], frame), stored_names


def _tabulate_result(result: Result) -> pd.DataFrame:
    table = result.get_top(sys.maxsize)
    if result.fidelity and "fidelity" not in table:  # this run's full fidelity may be another
        table["fidelity"] = result.fidelity.high
    return table


def _reject_other_database(path: Path) -> None:
    if is_sqlite_database(path):
        raise InputError(
            "expected a skerry store, got another SQLite database. For an Optuna study, pass "
            'study.trials_dataframe(), with the column "value" renamed to the objective and '
            '"params_" removed from the parameter names'
        )


def _find_data_rows(table: Table) -> np.ndarray:
    """Return a mask without the units, notes and totals that people add to a spreadsheet."""
    rows = classify_rows(table, missing_codes=[], summary_rows=None)
    if rows.ambiguous:
        summary = rows.ambiguous[0]
        raise InputError(
            f"row {format_rows(np.asarray(summary.rows) + 1)} may hold a statistic such as "
            f"{summary.description}; delete it, or if it is data, pass the table as a DataFrame"
        )
    if rows.is_summary.any():
        numbers = format_rows(np.flatnonzero(rows.is_summary) + 1)
        _log.warning("prior_evaluations: row %s summarizes other rows, and is not used.", numbers)
    return rows.is_data


def _take_genome_columns(
    columns: _Columns, space: Space, values: Mapping[str, object]
) -> dict[str, pd.Series]:
    """Return the columns by parameter name. `values` replaces those that are missing or empty."""
    parameters: Mapping[str, object] = {"genome": None}
    if isinstance(space, MixedSpace):
        parameters = space.parameters
    elif isinstance(space, VectorSpace) and not columns.has_column("genome"):
        element = space.choice if isinstance(space, Categories) else Real(0, 0)
        parameters = dict.fromkeys([f"x{gene}" for gene in range(space.gene_count)], element)
    for name in values.keys() - parameters.keys():
        if not columns.has_column(name):
            raise InputError(f"values: there is no column {name!r}, and no such parameter")
    genomes = {}
    for name, parameter in parameters.items():
        if columns.has_column(name):
            column = columns.take_column(name, is_numeric=isinstance(parameter, Real | Integer))
        elif name in values:
            column = pd.Series([None] * len(columns.is_data), dtype=object)
        elif isinstance(space, MixedSpace) and space.is_conditional(name):
            continue  # it may be inactive in every row
        else:
            raise create_missing_column_error(name)
        if name in values:
            cells = [values[name] if is_missing(cell) else cell for cell in column]
            column = pd.Series(cells, dtype=object)
        genomes[name] = (
            _respell_choices(column, parameter) if isinstance(parameter, Choice) else column
        )
    return genomes


def _take_custom_genomes(columns: _Columns, stop_names: Collection[str]) -> pd.Series:
    """Return the column "genome", or else dicts of the leading columns, as an export has them."""
    if columns.has_column("genome"):
        return pd.Series(list(map(parse_json_cell, columns.take_column("genome"))), dtype=object)
    table = pd.DataFrame(
        {name: columns.take_column(name) for name in columns.list_leading_names(stop_names)}
    )
    if table.empty:
        raise create_missing_column_error("genome")
    return pd.Series(
        [
            {name: parse_json_cell(cell) for name, cell in row.items() if not is_missing(cell)}
            for row in table.to_dict("records")
        ]
    )


def parse_json_cell(cell: object) -> object:
    """Return the list or dict that a file holds as JSON, or else `cell`."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _respell_choices(column: pd.Series, choice: Choice) -> pd.Series:
    """Undo a file's changes to choices: the letter case, spaces, and "None" read as missing."""
    texts = format_choice_cells(list(map(to_jsonable, choice.values)))
    strings = [value for value in choice.values if isinstance(value, str)]
    missing_values = [value for value in strings if value.lower() in NA_VALUES]
    has_none = any(value is None for value in choice.values)

    def respell_cell(cell: object) -> object:
        if is_missing(cell):
            return missing_values[0] if len(missing_values) == 1 and not has_none else cell
        if isinstance(cell, str) and (cell in texts or cell in strings):
            return cell
        folded = format_text(cell).strip().casefold()
        matches = [value for value in choice.values if format_text(value).casefold() == folded]
        return matches[0] if len(matches) == 1 else cell

    return pd.Series(map_cells(respell_cell, column.tolist()), dtype=object)


def _are_equal(column: pd.Series, value: object) -> np.ndarray:
    if isinstance(value, int | float) and column.dtype.kind in "biuf":
        return np.asarray(np.isclose(column.to_numpy(float), value, rtol=1e-9, atol=0))
    return np.asarray(column.map(format_text) == format_text(value))


def _check_removed_parameters(columns: _Columns, stored_names: Collection[str]) -> None:
    """Reject rows whose fitness depends on a parameter that this run does not have."""
    for name in filter(columns.has_column, stored_names):
        values = columns.take_column(name)[columns.is_data].dropna()
        if values.map(format_text).nunique() > 1:
            example: Mapping[str, object] = {name: values.tolist()[0]}
            raise InputError(
                f"its parameter {name!r} is not in this space; to use the rows that have its "
                f'present value, pass {{"source": ..., "values": {format_value(example)}}}'
            )
