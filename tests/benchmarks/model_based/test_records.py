"""Tests of the file of recorded peer runs."""

from dataclasses import replace

import numpy as np
import pytest

import skerry as sk
from benchmarks.model_based.designs import DESIGNS
from benchmarks.model_based.problems import make_problem
from benchmarks.model_based.records import RecordFile, StaleRecordError
from benchmarks.model_based.runs import Run
from benchmarks.model_based.schedule import Schedule

PROBLEM = make_problem("spring")
CURVE = [0, 0.25, 0.25, 0.5, 0.5, 0.5]


@pytest.fixture
def record_file(tmp_path):
    path = tmp_path / "runs.jsonl"
    run = Run(np.array(CURVE), seconds_per_proposal=0.75)
    RecordFile(path).append_run("TPE", PROBLEM, Schedule(2, 3), 0, run, method="defaults")
    return RecordFile(path)


@pytest.mark.parametrize("steps", [1, 3])
def test_record_file_returns_curve_up_to_budget(record_file, steps):
    run = record_file.find_run("TPE", PROBLEM, Schedule(2, steps), 0)

    assert run.curve.tolist() == CURVE[: 2 * steps]
    assert run.seconds_per_proposal == 0.75


@pytest.mark.parametrize(
    ("schedule", "seed"),
    [(Schedule(2, 4), 0), (Schedule(1, 3), 0), (Schedule(2, 3, 0.5), 0), (Schedule(2, 3), 1)],
)
def test_record_file_has_no_run_for_other_settings(record_file, schedule, seed):
    assert record_file.find_run("TPE", PROBLEM, schedule, seed) is None


@pytest.mark.parametrize(
    "changes",
    [
        {"space": sk.Reals([0.05, 0.25, 2], [2, 1.3, 16])},
        {"evaluate": lambda genome: PROBLEM.evaluate(genome) | {"g3": 0.0}},
    ],
)
def test_record_file_refuses_changed_problem(record_file, changes):
    with pytest.raises(StaleRecordError, match="'spring'"):
        record_file.find_run("TPE", replace(PROBLEM, **changes), Schedule(2, 3), 0)


def test_committed_records_are_not_stale():
    record_file = RecordFile()

    runs = [
        record_file.find_run("GPSampler", make_problem(name), Schedule(1, 100), 0)
        for name in DESIGNS
    ]

    assert any(runs)
