"""The store's writer, under SQLite's limits and write errors."""

import contextlib
import sqlite3

import pytest

import skerry as sk
from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.storage.format_v1 import RECORD_COLUMNS
from skerry.storage.writer import StoreWriter


@pytest.fixture
def writer(tmp_path):
    with contextlib.closing(StoreWriter(tmp_path / "run.db")) as store_writer:
        yield store_writer


def create_records(offspring_indices):
    return [
        EvaluationRecord(
            key=b"key",
            island_index=0,
            generation=0,
            offspring_index=index,
            genome=b"genome",
            score=b"score",
            failure_cause=None,
            extras=None,
            seconds=1.0,
            worker="",
        )
        for index in offspring_indices
    ]


def read_offspring_indices(writer):
    writer.flush()
    return [index for (index,) in writer.database.read_evaluations("slot")]


def test_writer_stays_within_the_variable_limit(writer):
    writer.database.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    writer.add_records(create_records(range(500)))
    assert read_offspring_indices(writer) == list(range(500))


@pytest.mark.parametrize("field", ["genome", "failure_cause", "extras", "seconds"])
@pytest.mark.parametrize("none_count", [0, 1, 3])
def test_writer_keeps_values_beside_nulls(writer, field, none_count):
    records = [
        record._replace(failure_cause="cause", extras="{}") for record in create_records(range(3))
    ]
    records[:none_count] = [record._replace(**{field: None}) for record in records[:none_count]]
    writer.add_records(records)
    writer.flush()
    assert list(writer.database.read_evaluations(RECORD_COLUMNS)) == records


def test_writer_retries_failed_rows_in_order(writer):
    writer.database.query("PRAGMA query_only = ON")
    for offspring_indices in ([0, 1], [2]):
        writer.add_records(create_records(offspring_indices))
        with pytest.raises(sk.StoreError, match="readonly"):
            writer.flush()
    writer.database.query("PRAGMA query_only = OFF")
    writer.add_records(create_records([3]))
    assert read_offspring_indices(writer) == [0, 1, 2, 3]


def test_writer_does_not_repeat_a_commit_that_reported_an_error(writer, monkeypatch):
    run_query = writer.database.query

    def commit_and_fail(*arguments):
        run_query(*arguments)
        raise sk.StoreError("fsync failed")

    with monkeypatch.context() as patch:
        patch.setattr(writer.database, "query", commit_and_fail)
        writer.add_records(create_records([0, 1]))
        with pytest.raises(sk.StoreError, match="fsync"):
            writer.flush()
    assert read_offspring_indices(writer) == [0, 1]
