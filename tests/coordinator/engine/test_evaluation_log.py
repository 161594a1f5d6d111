"""The bounds and the order of the evaluations that a run keeps in memory."""

import numpy as np

from skerry.coordinator.engine import record_buffer
from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.coordinator.engine.evaluation_log import EvaluationLog
from skerry.shared.tasks import EvaluationMetadata, TaskResult


def create_result(start, stop):
    genomes = np.arange(start, stop, dtype=float)[:, None]
    metadata = {0: EvaluationMetadata(extras_json=str(start))}
    return TaskResult(genomes, np.zeros((stop - start, 3)), metadata)


def test_log_keeps_copies_of_the_first_rows_across_continuations():
    first = create_result(0, 1)
    log = original = EvaluationLog(100, 10**6).add_result(first)
    first.genomes[:] = -1
    continuation = log.create_continuation()
    for index in range(1, 90):
        continuation = continuation.add_result(create_result(index, index + 1))
    log = log.add_continuation(continuation).add_result(create_result(90, 200))
    joined = TaskResult.join(log.results)
    assert joined.genomes.ravel().tolist() == list(range(100))
    assert (joined.get_extras(80), log.remaining_count, len(original.results)) == ("80", 0, 1)


def test_log_stops_at_its_byte_limit():
    log = EvaluationLog(100, 330).add_result(create_result(0, 50))
    assert (len(log.results[0].genomes), log.remaining_count) == (10, 0)


def test_record_buffer_keeps_the_first_and_the_best_records(monkeypatch):
    monkeypatch.setattr(record_buffer, "MAX_RECORD_BYTES", 20_000)
    buffer = record_buffer.RecordBuffer()
    values = np.random.default_rng(0).permutation(500)
    for index, value in enumerate(values):
        score = np.array([0.0, 0.0, value]).tobytes()
        buffer.add_records([EvaluationRecord(b"", 0, 0, index, b"", score, None, None, 1, "")], 0.0)
        if index == 4:
            early_view = buffer.create_view()
    view = buffer.create_view()
    indices = {record.offspring_index for record, _ in view.iterate_records()}
    assert len(indices) < 50 and view.total_count == 500
    assert indices >= {*range(20), *values.argsort()[:10]}
    assert len(list(early_view.iterate_records())) == 5


def test_record_buffer_keeps_its_limit_after_one_large_addition(monkeypatch):
    monkeypatch.setattr(record_buffer, "MAX_RECORD_BYTES", 20_000)
    buffer = record_buffer.RecordBuffer()
    buffer.add_records([EvaluationRecord(b"", 0, 0, 0, b"", bytes(24), None, None, 1, "")] * 500, 0)
    view = buffer.create_view()
    assert 20 < view.length < 50 and view.total_count == 500


def test_record_buffer_keeps_the_records_of_given_keys():
    buffer = record_buffer.RecordBuffer()
    records = [
        EvaluationRecord(bytes([index]), 0, 0, index, None, bytes(24), "cause", "{}", 1.0, "w")
        for index in range(3)
    ]
    buffer.add_records(records, 7.0)
    buffer.keep_keys({records[1].key})
    buffer.add_records(records[:1], 8.0)
    assert list(buffer.create_view().iterate_records()) == [(records[1], 7.0), (records[0], 8.0)]
    buffer.keep_keys(set())
    assert buffer.create_view().total_count == 0
