"""The file format `run.json`."""

import dataclasses
import json
from pathlib import Path

import pytest

from skerry.service.runs.record import RunRecord, RunRequirements, parse_record, serialize_record
from skerry.workers.pools.resources import Resources

RELEASED_RUNS = Path(__file__).parents[2] / "fixtures/format_1/service/runs"


def test_record_round_trip_preserves_released_bytes():
    texts = [path.read_text() for path in RELEASED_RUNS.glob("*/run.json")]
    assert texts
    assert [serialize_record(parse_record(text)) for text in texts] == texts


def test_record_stores_default_resource_amounts_as_floats():
    record = RunRecord(id="a", name="a", requirements=RunRequirements(resources=Resources(gpus=2)))
    assert '"resources":{"cpus":1.0,"gpus":2.0,"memory":0.0}' in serialize_record(record)


def test_record_stores_retry_failed_only_if_set():
    record = RunRecord(id="a", name="a")
    assert "retry_failed" not in json.loads(serialize_record(record))
    record = dataclasses.replace(record, retry_failed=True)
    assert parse_record(serialize_record(record)) == record


def test_record_reads_retry_failed_from_options():
    text = '{"format": 1, "id": "a", "name": "a", "options": {"retry_failed": true, "seed": 2}}'
    record = parse_record(text)
    assert (record.options, record.retry_failed) == ({"seed": 2}, True)


@pytest.mark.parametrize(
    ("text", "invalid_key"),
    [('{"format": 2, "id": "a", "name": "a"}', "format"), ('{"id": "a"}', "name")],
)
def test_record_parser_rejects_invalid_document(text, invalid_key):
    with pytest.raises(ValueError, match=invalid_key):
        parse_record(text)
