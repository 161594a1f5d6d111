"""Fault injection: repeated kills of the coordinator, and failing evaluations and workers."""

import collections
import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import skerry as sk
from benchmarks.report import Measurement

COORDINATOR_KILL_COUNT = 50
RESUMABLE_SCRIPT = """
import json, sys, time, skerry as sk
def evaluate(genome):
    with open(sys.argv[1] + ".calls", "a") as call_log:
        print(genome.tolist(), file=call_log)
    time.sleep(0.02)
    return genome @ genome
islands = sk.Islands(2, every=3)
result = sk.minimize(evaluate, sk.Reals(-5, 5, size=10), evaluations=1000, population=20,
                     islands=islands, seed=1, workers=0, store=sys.argv[1])
print(json.dumps([result.to_dict()["best"], result.history]))
"""

FAULTS = ("timed out", "crashed", "raised", "unusable")  # keys of Result.failure_counts
FAULT_PERIOD = 20  # Each fault affects one genome in 20.
FAULT_RUN_EVALUATIONS = 800
WORKER_KILL_INTERVAL_SECONDS = 4


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_coordinator_kills(Path(directory))
        yield from _measure_evaluation_faults(Path(directory))


def _read_lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def _measure_coordinator_kills(directory: Path) -> Iterator[Measurement]:
    """Kill and resume a run repeatedly, and compare it with an uninterrupted run."""
    # With its source in a file, skerry sees that the fitness function needs no verification calls.
    script = directory / "script.py"
    script.write_text(RESUMABLE_SCRIPT)
    reference_command = [sys.executable, str(script), str(directory / "reference")]
    interrupted_command = [sys.executable, str(script), str(directory / "interrupted")]
    reference_log = directory / "reference.calls"
    interrupted_log = directory / "interrupted.calls"

    with subprocess.Popen(reference_command, stdout=subprocess.PIPE) as reference_process:
        for kill_index in range(COORDINATOR_KILL_COUNT):
            _start_and_kill(
                interrupted_command, interrupted_log, during_startup=kill_index % 10 == 9
            )
        resumed_output = subprocess.check_output(interrupted_command)
        reference_output, _ = reference_process.communicate()

    yield Measurement(
        f"{COORDINATOR_KILL_COUNT} SIGKILLs: result identical to an uninterrupted run",
        resumed_output == reference_output,
        unit="(1 = yes)",
        min_target=1,
    )
    repeated_count = len(_read_lines(interrupted_log)) - len(_read_lines(reference_log))
    yield Measurement(
        "repeated evaluations",
        repeated_count / COORDINATOR_KILL_COUNT,
        unit="per kill",
        detail="one evaluation is in flight at a time",
        max_target=1,
    )


def _start_and_kill(command: list[str], call_log: Path, during_startup: bool) -> None:
    """Kill `command` at a random time, during its startup or after at least 3 new evaluations."""
    min_call_count = len(_read_lines(call_log)) + 3
    with subprocess.Popen(command) as process:
        if during_startup:
            time.sleep(random.uniform(0, 1.5))
        else:
            while len(_read_lines(call_log)) < min_call_count and process.poll() is None:
                time.sleep(0.005)
            time.sleep(random.uniform(0, 0.6))
        process.kill()


def _select_fault(genome: np.ndarray) -> str | None:
    """Return the fault to inject, as a deterministic function of the genome."""
    index = int(random.Random(genome.tobytes()).random() * FAULT_PERIOD)
    return FAULTS[index] if index < len(FAULTS) else None


def _make_faulty_fitness(call_log: Path):
    """Return a fitness function that logs each call, then fails as `_select_fault` specifies."""

    def evaluate(genome):
        fault = _select_fault(genome)
        pids = [os.getpid()]
        if fault == "timed out":  # The timeout must also end a detached child process.
            pids.append(subprocess.Popen(["sleep", "999"], start_new_session=True).pid)
        with call_log.open("a") as file:
            print(json.dumps({"genome": genome.tolist(), "pids": pids}), file=file)
        time.sleep(999 if fault == "timed out" else 0.05)
        if fault == "crashed":
            ctypes.string_at(0)  # segmentation fault
        if fault == "raised":
            raise ValueError("injected fault")
        return np.nan if fault == "unusable" else genome @ genome

    return evaluate


def _kill_workers_periodically(stop_event: threading.Event, killed_pids: list[int]) -> None:
    """Kill a random Ray worker among this process's descendants, until `stop_event` is set."""
    while not stop_event.wait(WORKER_KILL_INTERVAL_SECONDS):
        descendants = psutil.Process().children(recursive=True)
        workers = [process for process in descendants if process.name().startswith("ray::Worker")]
        if workers:
            worker = random.choice(workers)
            killed_pids.append(worker.pid)
            worker.send_signal(signal.SIGKILL)


def _list_temporary_directories() -> set[Path]:
    return set(Path(tempfile.gettempdir()).glob("skerry-*"))


def _measure_evaluation_faults(directory: Path) -> Iterator[Measurement]:
    """Check the failure counts and the cleanup of a run with failing evaluations and workers."""
    call_log = directory / "faults.calls"
    initial_directories = _list_temporary_directories()
    stop_event = threading.Event()
    killed_pids: list[int] = []
    threading.Thread(
        target=_kill_workers_periodically, args=(stop_event, killed_pids), daemon=True
    ).start()
    result = sk.minimize(
        _make_faulty_fitness(call_log),
        sk.Reals(-5, 5, size=10),
        evaluations=FAULT_RUN_EVALUATIONS,
        population=40,
        evaluation_timeout=0.5,
        workers=4,
        progress=False,
    )
    stop_event.set()
    sk.stop_workers()
    time.sleep(2)  # Let the processes exit.

    calls = [json.loads(line) for line in _read_lines(call_log)]
    distinct_genomes = {tuple(call["genome"]) for call in calls}
    expected_counts = collections.Counter(
        _select_fault(np.array(genome)) for genome in distinct_genomes
    )
    yield Measurement(
        "miscounted failures",
        sum(abs(result.failure_counts.get(fault, 0) - expected_counts[fault]) for fault in FAULTS),
        unit="evaluations",
        detail=f"{result.failure_counts}, {len(killed_pids)} workers killed",
        max_target=0,
    )
    leaked_pids = {pid for call in calls for pid in call["pids"] if psutil.pid_exists(pid)}
    leaked_directories = _list_temporary_directories() - initial_directories
    yield Measurement(
        "leaked processes and directories", len(leaked_pids) + len(leaked_directories), max_target=0
    )
