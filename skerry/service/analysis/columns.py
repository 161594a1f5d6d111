"""A column of evaluations as one float array, which is fast to filter, sort and plot."""

import hashlib
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pandas as pd

from skerry.results.formatting import shorten_text
from skerry.results.tables import MAX_GENE_COLUMNS
from skerry.service.analysis.queries import Cell, Kind, Role
from skerry.shared.cells import format_text, is_missing
from skerry.shared.population import Array

BOOLEAN_LABELS = ("false", "true")
_MAX_EXACT_INTEGER = 2**53
_MIN_LOG_SCALE_RATIO = 300
_SHOWN_GENE_COUNT = 3


@dataclass(frozen=True)
class Column:
    """One column of a run's table.

    Attributes:
        values: (row_count,) float64, with NaN for a missing value. A time is in POSIX seconds,
            and a text or a boolean is an index into `labels`.
        labels: The distinct texts, in their sort order.
        direction: "min" or "max" for an objective.
        is_log_scaled: Whether a parameter is searched on a logarithmic scale.
    """

    name: str
    role: Role
    kind: Kind
    values: Array
    labels: Sequence[str] = field(default=(), repr=False)
    direction: str | None = None
    is_log_scaled: bool = False

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("text", "boolean")

    @cached_property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @cached_property
    def has_log_axis(self) -> bool:
        """Whether charts show this column on a logarithmic axis."""
        if self.role not in ("objective", "extra") or self.kind != "number":
            return self.is_log_scaled and self.kind == "number"
        finite = self.values[np.isfinite(self.values)]
        return bool(len(finite) and 0 < finite.min() < finite.max() / _MIN_LOG_SCALE_RATIO)

    def measure_bytes(self) -> int:
        return self.values.nbytes + sum(map(sys.getsizeof, self.labels))

    def get_minimized_values(self) -> Array:
        return -self.values if self.direction == "max" else self.values

    def sort_labels(self, choices: Sequence[object]) -> "Column":
        """Return the column with its texts in the order of `choices`, as an `Ordinal` needs."""
        if self.kind != "text" or not choices:
            return self
        ranks = {format_text(value): rank for rank, value in enumerate(choices)}
        order = np.argsort([ranks.get(label, len(choices)) for label in self.labels], kind="stable")
        new_codes = np.append(order.argsort(), np.nan)
        values = new_codes[np.nan_to_num(self.values, nan=-1).astype(int)]
        return replace(self, values=values, labels=[self.labels[code] for code in order])

    def match_cell(self, cell: Cell) -> Array:
        """Return a (row_count,) mask of the rows that have the JSON value `cell`."""
        if cell is None:
            return np.isnan(self.values)
        if self.is_categorical:
            return self.match_label(format_text(cell))
        is_match: Array = self.values == cell
        return is_match

    def match_label(self, label: str) -> Array:
        """Return a (row_count,) mask of the rows whose text is `label`."""
        is_match: Array = self.values == (self.labels.index(label) if label in self.labels else -1)
        return is_match

    def get_cells(self, rows: Array) -> list[Cell]:
        """Return the JSON values of `rows`."""
        return [self._to_cell(value) for value in self.values[rows].tolist()]

    def _to_cell(self, value: float) -> Cell:
        if not math.isfinite(value):
            return None
        if self.kind == "text":
            return self.labels[int(value)]
        if self.kind == "time":
            return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds")
        if self.kind == "boolean":
            return bool(value)
        return int(value) if value.is_integer() and abs(value) < _MAX_EXACT_INTEGER else value


def abbreviate_text(text: str, max_length: int) -> str:
    return shorten_text(text[: max_length + 1], max_length)  # which would scan all of a long text


def create_columns(frame: pd.DataFrame, role: Role) -> Iterator[Column]:
    """Convert each column of `frame`. An array parameter gets a column for each element."""
    for name, series in frame.items():
        name = _replace_surrogates(name)
        may_have_arrays = role == "parameter" and series.dtype == object
        arrays = series.dropna() if may_have_arrays else series.iloc[:0]
        first = next(iter(arrays), None)
        if not isinstance(first, np.ndarray) or len(first) > MAX_GENE_COLUMNS:
            if isinstance(first, np.ndarray):
                series = series.map(_summarize_array, na_action="ignore")
            yield Column(name, role, *_convert_series(series))
            continue
        elements = pd.DataFrame(np.stack(arrays), index=arrays.index).reindex(series.index)
        for index, element in elements.items():
            yield Column(f"{name}[{index}]", role, *_convert_series(element))


def _summarize_array(array: Array) -> str:
    """Return a short text that differs between arrays, because rows are matched by their cells."""
    is_numeric = array.dtype.kind in "biuf"
    data = array.tobytes() if is_numeric else format_text(array).encode()
    start, checksum = format_text(array[:_SHOWN_GENE_COUNT])[:-1], hashlib.sha256(data).hexdigest()
    return f"{start}, ...] ({len(array):,} genes, checksum {checksum[:12]})"


def _convert_series(series: pd.Series) -> tuple[Kind, Array, Sequence[str]]:
    """Return the `kind`, the `values` and the `labels` of a column of an export."""
    if series.dtype.kind == "M":
        return "time", (series - pd.Timestamp(0, tz=UTC)).dt.total_seconds().to_numpy(float), ()
    inferred_type = pd.api.types.infer_dtype(series, skipna=True)
    if inferred_type == "boolean":
        return "boolean", series.astype("boolean").to_numpy(float, na_value=np.nan), BOOLEAN_LABELS
    is_integer = inferred_type == "integer"
    is_number = inferred_type in ("floating", "mixed-integer-float")
    if is_number or (is_integer and not (series.dropna().abs() > _MAX_EXACT_INTEGER).any()):
        return "number", series.to_numpy(float, na_value=np.nan), ()
    if inferred_type != "string":
        texts = [None if is_missing(value) else format_text(value) for value in series.tolist()]
        series = pd.Series(texts, dtype=object)
    codes, labels = pd.factorize(series, sort=True)
    return "text", np.where(codes < 0, np.nan, codes), list(map(_replace_surrogates, labels))


def _replace_surrogates(text: str) -> str:
    """Return `text` without lone surrogates, which a JSON response cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
