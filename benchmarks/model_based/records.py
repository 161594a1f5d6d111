"""Recorded runs of the slow peers: one JSON object per line, with the method and the curve."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np

import skerry as sk
from benchmarks.model_based.problems import Problem
from benchmarks.model_based.runs import Run
from benchmarks.model_based.schedule import Schedule

RECORDS_PATH = Path(__file__).with_name("peer_runs.jsonl")
PROBE_COUNT = 16
# YAHPO's models compute in single precision, and their last bits depend on the CPU.
FINGERPRINT_TOLERANCE = 1e-5


class StaleRecordError(Exception):
    """A run was recorded on another definition of its problem or score."""


class RecordFile:
    def __init__(self, path: Path = RECORDS_PATH):
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._records = [json.loads(line) for line in lines]

    def find_run(
        self, peer_name: str, problem: Problem, schedule: Schedule, seed: int
    ) -> Run | None:
        """Return the shortest recorded run that covers `schedule`, truncated to its budget.

        Raises:
            StaleRecordError: If the run's fingerprint is not that of `problem`.
        """
        key = _make_key(peer_name, problem, schedule, seed)
        # A curve has no times, so a run with unequal times cannot be truncated to fewer steps.
        max_steps = schedule.steps if schedule.time_sigma else np.inf
        records = [
            record
            for record in self._records
            if key.items() <= record.items() and schedule.steps <= record["steps"] <= max_steps
        ]
        if not records:
            return None
        record = min(records, key=lambda record: record["steps"])
        fingerprint = compute_fingerprint(problem)
        if not np.allclose(record["fingerprint"], fingerprint, rtol=FINGERPRINT_TOLERANCE):
            raise StaleRecordError(
                f"{self._path}: expected the fingerprint {fingerprint} for {problem.name!r}, "
                f"got {record['fingerprint']}; delete that problem's lines and record it again"
            )
        curve = np.zeros(record["evaluations"])
        for evaluation_count, score in record["improvements"]:
            curve[evaluation_count - 1 :] = score
        if record["steps"] > schedule.steps:
            curve = curve[: schedule.budget]
        return Run(curve, record["cpu_seconds_per_proposal"])

    def append_run(
        self, peer_name: str, problem: Problem, schedule: Schedule, seed: int, run: Run, method: str
    ) -> None:
        curve = run.curve.round(4)
        improved_indices = np.flatnonzero(np.diff(curve, prepend=0)).tolist()
        record = _make_key(peer_name, problem, schedule, seed) | {
            "steps": schedule.steps,
            "method": method,
            "fingerprint": compute_fingerprint(problem),
            "cpu_seconds_per_proposal": round(run.seconds_per_proposal, 5),
            "evaluations": len(curve),
            "improvements": [[index + 1, curve[index]] for index in improved_indices],
        }
        self._records.append(record)
        with self._path.open("a") as file:
            file.write(json.dumps(record, separators=(",", ":")) + "\n")


def compute_fingerprint(problem: Problem) -> list[float]:
    """Summarize the outputs at fixed points of the space, and the parameters of the score."""
    rng = np.random.default_rng(0)
    outputs = [
        list(problem.evaluate(_sample_value(problem.space, rng)).values())
        for _ in range(PROBE_COUNT)
    ]
    parts = np.ravel(outputs), np.hstack(astuple(problem.score))
    return [round(float(np.arcsinh(part) @ rng.uniform(1, 2, len(part))), 6) for part in parts]


def _sample_value(domain, rng: np.random.Generator):
    """Sample without skerry's samplers, so that a change in those leaves the records valid."""
    if isinstance(domain, dict):
        return {name: _sample_value(parameter, rng) for name, parameter in domain.items()}
    if isinstance(domain, sk.Choice):
        return domain.values[rng.integers(len(domain.values))]
    if getattr(domain, "log", False):
        value = np.exp(rng.uniform(np.log(domain.low), np.log(domain.high)))
    else:
        value = rng.uniform(domain.low, domain.high)
    return round(value) if isinstance(domain, sk.Integer) else value


def _make_key(peer_name: str, problem: Problem, schedule: Schedule, seed: int) -> dict:
    return {
        "peer": peer_name,
        "problem": problem.name,
        "seed": seed,
        "width": schedule.width,
        "time_sigma": schedule.time_sigma,
    }
