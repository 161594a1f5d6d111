"""The columns that every table of genomes has: exports, the best evaluations and the front."""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core

from skerry.shared.fidelity import CURVE_KEY
from skerry.shared.json_utils import to_jsonable
from skerry.shared.objectives import VIOLATIONS_KEY
from skerry.shared.population import Array

MAX_GENE_COLUMNS = 1000
"""An array genome with more genes is tabulated as one column of JSON text."""


def tabulate_genomes(
    genomes: Array, parameter_names: Sequence[str], keeps_arrays: bool = False
) -> pd.DataFrame:
    """Tabulate decoded genomes: (n, gene_count) for an array space, or else (n,) objects.

    Each of a dict space's `parameter_names` has a column, even if it is never active.
    With `keeps_arrays`, a large genome's cell is its array instead of text.
    """
    if genomes.ndim == 2 and genomes.shape[1] <= MAX_GENE_COLUMNS:
        return pd.DataFrame(genomes).add_prefix("x")
    if genomes.ndim == 2:
        cells = [row if keeps_arrays else _format_array(row) for row in genomes]
        return pd.DataFrame({"genome": cells})
    rows = [genome if isinstance(genome, dict) else {"genome": genome} for genome in genomes]
    if not parameter_names:
        return pd.DataFrame(rows)
    # A subclass of the space may decode to other keys.
    names = dict.fromkeys([*parameter_names, *(rows[0] if rows else ())])
    return pd.DataFrame({name: _tabulate_parameter(rows, name) for name in names})


def tabulate_extras(column: pd.Series) -> pd.DataFrame:
    """Convert JSON objects, or missing values, to one column per key."""
    present = column.dropna()
    objects = _parse_json_texts(present.tolist())
    values_by_key = {
        key: [entry.get(key, np.nan) for entry in objects]
        for key in dict.fromkeys(itertools.chain.from_iterable(objects))
        if key not in (VIOLATIONS_KEY, CURVE_KEY)
    }
    return pd.DataFrame(values_by_key, index=present.index).reindex(column.index)


def join_columns(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables` horizontally, with unique column names."""
    items = [item for table in tables for item in table.items()]
    names = make_names_unique(name for name, _ in items)
    return pd.DataFrame({name: column for name, (_, column) in zip(names, items, strict=True)})


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Append underscores to each name that an earlier one equals."""
    unique_names: dict[str, None] = {}
    for name in names:
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)


def tabulate_values(values: list[object], missing_count: int) -> pd.Series:
    """Return a column of `values` followed by missing ones, which keeps the values' types.

    pandas would convert integers to floats.
    """
    value_types = set(map(type, values))
    values = values + [np.nan] * missing_count
    if len(value_types) > 1:
        return pd.Series(values, dtype=object)
    column = pd.Series(values)
    if value_types == {int} and column.dtype.kind == "f":
        return pd.Series(values, dtype=object).convert_dtypes()
    return column


def _format_array(array: Array) -> str:
    if array.dtype.kind in "biuf":  # for floats, this is several times faster than `json`
        return pydantic_core.to_json(array.tolist()).decode()
    return json.dumps(to_jsonable(array))


def _parse_json_texts(texts: list[str]) -> Any:
    text = f"[{','.join(texts)}]"  # one call is several times faster
    try:
        return pydantic_core.from_json(text)
    except (ValueError, TypeError):  # only the slower parser accepts a lone surrogate
        return json.loads(text)


def _tabulate_parameter(rows: Sequence[dict[str, object]], name: str) -> pd.Series:
    is_missing = np.array([name not in row for row in rows], bool)
    column = tabulate_values([row[name] for row in rows if name in row], int(is_missing.sum()))
    return column.take(is_missing.argsort(kind="stable").argsort()).reset_index(drop=True)
