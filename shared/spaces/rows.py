"""Reading genomes from the rows of an export: a DataFrame, or one that was read from a file."""

import contextlib
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from skerry.shared.cells import (
    format_choice_cells,
    format_csv_cell,
    is_missing,
    unescape_formulas,
)
from skerry.shared.errors import InputError
from skerry.shared.json_utils import to_jsonable
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import Reals
from skerry.shared.spaces.parameters import Choice
from skerry.shared.spaces.trees import Trees
from skerry.shared.validation import error_context

_PARSING_TOLERANCE = 1e-11
"""A relative tolerance, because a CSV parser may be inexact in a float's last digits."""


def encode_rows(space: Space, rows: Any) -> Array:
    """Encode a list of genomes or of exported rows, or a DataFrame.

    An exported row is skipped if the store did not retain its genome.
    """
    if is_pandas_instance(rows, "DataFrame"):
        rows = rows.to_dict("records")
    if isinstance(rows, list | tuple):
        complete_rows = [row for row in rows if not _lacks_genome(space, row)]
        if rows and not complete_rows:
            raise InputError(
                f"expected rows with a genome, got {len(rows):,} whose genome the store did not "
                "retain; select the best rows of the export"
            )
        rows = [_read_genome(space, row) for row in complete_rows]
    return space.encode(rows)


def is_exported_row(space: Space, row: Any) -> bool:
    """Return whether `row` has an export's metadata columns in addition to the genome's."""
    has_name_clash = isinstance(space, MixedSpace) and "island" in space.parameters
    island_column = "island_" if has_name_clash else "island"
    is_row = isinstance(row, Mapping) or is_pandas_instance(row, "Series")
    return is_row and isinstance(space, VectorSpace | Trees) and island_column in row


def is_pandas_instance(value: object, class_name: str) -> bool:
    """Return whether `value` is an instance of a pandas class, without importing pandas."""
    return isinstance(value, getattr(sys.modules.get("pandas"), class_name, ()))


def _lacks_genome(space: Space, row: Any) -> bool:
    if not is_exported_row(space, row):
        return False
    if not isinstance(space, MixedSpace):
        return "x0" not in row and "genome" in row and is_missing(row["genome"])
    return any(
        name in row and is_missing(row[name])
        for name, parameter in space.parameters.items()
        if isinstance(parameter, VectorSpace) and not space.is_conditional(name)
    )


def _read_genome(space: Space, row: Any) -> object:
    """Return the genome in an exported `row`, or else `row` itself, for `encode` to validate."""
    cells = row.to_dict() if is_pandas_instance(row, "Series") else row
    if not isinstance(cells, Mapping):
        return row
    if isinstance(space, MixedSpace):
        return _read_parameters(space, cells)
    if isinstance(space, Trees) and "genome" in cells:
        return unescape_formulas(str(cells["genome"]))
    if isinstance(space, VectorSpace) and "x0" in cells and f"x{space.gene_count}" not in cells:
        with contextlib.suppress(KeyError):
            genes = [cells[f"x{gene}"] for gene in range(space.gene_count)]
            if isinstance(space, Categories):
                return [read_choice(space.choice, cell) for cell in genes]
            return _read_array(space, genes)
    if isinstance(space, VectorSpace) and "genome" in cells:
        return _read_array(space, cells["genome"])
    return row


def _read_parameters(space: MixedSpace, cells: Mapping[str, object]) -> Mapping[str, object]:
    """Return the parameters in `cells`, or `cells` itself if its keys do not match the space."""
    genome = {}
    for name, parameter in space.parameters.items():
        column = name if name in cells else format_csv_cell(name)
        if column not in cells:
            if space.is_conditional(name):
                continue
            return cells
        if isinstance(parameter, Choice):
            with error_context(name):
                genome[name] = read_choice(parameter, cells[column])
        elif isinstance(parameter, VectorSpace):
            genome[name] = _read_array(parameter, cells[column])
        else:
            genome[name] = cells[column]
    # In a dict that the user wrote, an unknown key is an error, which `encode` reports.
    return genome if len(cells) == len(genome) or is_exported_row(space, cells) else cells


def _read_array(space: VectorSpace, cell: Any) -> object:
    """Parse a JSON cell, and clip reals that exceed their bounds only by a parsing error."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        cell = json.loads(cell) if isinstance(cell, str) and "[" in cell else cell
        if isinstance(space, Reals) and np.asarray(cell).dtype.kind == "f":
            clipped = np.clip(cell, space.low, space.high)
            if np.shape(cell) == clipped.shape:
                is_close = np.isclose(cell, clipped, rtol=_PARSING_TOLERANCE, atol=0)
                return np.where(is_close, clipped, cell)
    return cell


def read_choice(choice: Choice, cell: object) -> object:
    """Return the value that `cell` stands for. Equality takes precedence over cell text."""
    if any(value is cell for value in choice.values):
        return cell
    if is_missing(cell) and any(value is None for value in choice.values):
        return None
    with contextlib.suppress(InputError):
        return choice.values[int(choice.encode_value(cell, clip=False))]
    values = list(map(to_jsonable, choice.values))
    if isinstance(cell, str):
        pairs = zip(values, format_choice_cells(values), strict=True)
        matches = [cell == ("" if value is None else text) for value, text in pairs]
    else:
        matches = [_is_close(cell, value) for value in values]
    return choice.values[matches.index(True)] if sum(matches) == 1 else cell


def _is_close(cell: object, value: object) -> bool:
    if not (isinstance(cell, float) and isinstance(value, int | float)):
        return False
    return math.isclose(cell, value, rel_tol=_PARSING_TOLERANCE)
