"""The keyword `prior_evaluations`: the validation of its sources, none of which is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.results.result import Result
from skerry.shared.spaces.rows import is_pandas_instance
from skerry.shared.validation import format_value

if TYPE_CHECKING:
    import pandas as pd


_EXPECTED = 'a store, a table file, a DataFrame, a Result or {"source": ..., "values": {...}}'


@dataclass(frozen=True, eq=False)
class PriorSource:
    """One item of `prior_evaluations`.

    Attributes:
        table: The path of a store or a table file, a result, or a DataFrame.
        values: The value of each parameter that only one of the two runs varies.
    """

    table: "Path | Result | pd.DataFrame"
    values: Mapping[str, object]

    @property
    def name(self) -> str:
        return self.table.name if isinstance(self.table, Path) else "DataFrame"


def validate_prior_sources(value: object) -> list[object]:
    """Return the keyword as a list, without reading its files: a resumed run does not need them.

    A path becomes absolute text, because a store holds the flags of a command as JSON.
    """
    items = value if isinstance(value, list | tuple) else [value]
    parse_prior_sources(items)
    return [str(Path(item).absolute()) if isinstance(item, Path) else item for item in items]


def parse_prior_sources(items: Sequence[object]) -> list[PriorSource]:
    return list(map(_parse_source, items))


def _parse_source(item: Any) -> PriorSource:
    table, values = item, {}
    if isinstance(item, Mapping) and item.keys() <= {"source", "values"}:
        table, values = item.get("source"), item.get("values", {})
    if isinstance(table, str | os.PathLike) and os.fspath(table):
        table = Path(table)
    is_table = isinstance(table, Path | Result) or is_pandas_instance(table, "DataFrame")
    if not (is_table and isinstance(values, Mapping)):
        raise ValueError(f"expected {_EXPECTED}, or a list of them; got {format_value(item)}")
    return PriorSource(table, values)
