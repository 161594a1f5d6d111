"""Conversion between evaluation records and rows of the table "evaluations"."""

import itertools
from collections.abc import Iterable, Sequence

from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.coordinator.engine.record_buffer import RecordBuffer
from skerry.storage import format_v1
from skerry.storage.database import Database, Statement

RecordRow = tuple[
    bytes, int, int, int, bytes | None, bytes, str | None, str | None, float | None, str
]
"""The values of `format_v1.RECORD_COLUMNS`, which are in the order of a record's fields."""
InsertRow = tuple[*RecordRow, float]
"""The values of `format_v1.INSERT_COLUMNS`."""

_BLOB_COLUMNS = ("key", "genome", "score")


def encode_evaluations(records: Iterable[EvaluationRecord], finish_time: float) -> list[InsertRow]:
    return [(*record, finish_time) for record in records]


def build_insert_statement(rows: Sequence[InsertRow]) -> Statement:
    """Return one statement that inserts all `rows`, of which there must be some.

    The `sqlite3` module searches for an adapter for each None and each `bytes`, which doubles the
    cost of a row. So this omits the columns that are all None, and binds a blob as a `bytearray`.
    """
    columns: dict[str, Iterable[object]] = {}
    for name, values in zip(format_v1.INSERT_COLUMNS, zip(*rows, strict=True), strict=True):
        if name in _BLOB_COLUMNS and all(values):
            columns[name] = map(bytearray, values)
        elif values[0] is not None or values.count(None) < len(rows):
            columns[name] = values
    placeholders = ", ".join([f"({', '.join('?' * len(columns))})"] * len(rows))
    parameters = list(itertools.chain.from_iterable(zip(*columns.values(), strict=True)))
    return f"INSERT INTO evaluations ({', '.join(columns)}) VALUES {placeholders}", parameters


def decode_evaluation(row: RecordRow) -> EvaluationRecord:
    return EvaluationRecord._make(row)


def fill_record_buffer(database: Database, buffer: RecordBuffer) -> None:
    """Add every stored evaluation to `buffer`."""
    for row in database.read_evaluations(", ".join(format_v1.INSERT_COLUMNS)):
        buffer.add_records([decode_evaluation(row[:-1])], finish_time=row[-1])
