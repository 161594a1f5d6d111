"""A run that is killed by a signal loses no stored evaluation and leaves nothing running."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import skerry as sk

MODEL = """
import os, time

def compute_cost(genome):
    time.sleep(0.025)
    with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as call_log:
        print(genome, file=call_log)
    return abs(genome["a"] - 0.3) + genome["b"]
"""
SPEC = """
objectives = { cost = "min" }
algorithm = "GA"  # The compression example has the default algorithm, which is slower.
evaluations = 120
population = 8
islands = { count = 2, every = 3 }
seed = 2
fitness = { function = "model.py:compute_cost" }
space = { a = { type = "real", low = 0, high = 1 }, b = { type = "integer", low = 0, high = 99 } }
"""
CLEANUP_TIMEOUT_SECONDS = 20


def read_lines(path):
    """Return the lines of a file, or an empty list if it does not exist yet."""
    return path.read_text().splitlines() if path.exists() else []


def wait_for_lines(path, line_count, process):
    """Wait until `path` has `line_count` lines, or `process` has exited."""
    while len(read_lines(path)) < line_count and process.poll() is None:
        time.sleep(0.01)


def test_resume_after_sigkill_repeats_no_stored_evaluation(skerry_executable, write_file, tmp_path):
    write_file("model.py", MODEL)
    spec = write_file("spec.toml", SPEC)
    call_log = tmp_path / "calls"
    store = tmp_path / "run.db"

    def run_to_completion(*arguments):
        result = json.loads(subprocess.check_output([skerry_executable, *arguments, "--json"]))
        return result["best"], result["history"]

    expected = run_to_completion("run", spec, "--no-store", "--workers", "0")
    expected_calls = read_lines(call_log)
    call_log.unlink()

    worker_counts = [0, 0, 2, 0]
    kill_count = len(worker_counts)
    call_counts_at_kill = sorted(random.Random(1).sample(range(3, 100), kill_count))
    for call_count, worker_count in zip(call_counts_at_kill, worker_counts, strict=True):
        command = [skerry_executable, "run", spec, "--store", store, "--workers", str(worker_count)]
        with subprocess.Popen(command) as process:
            wait_for_lines(call_log, call_count, process)
            process.kill()

    assert sk.load(store).stopped == "unfinished"
    assert run_to_completion("resume", store) == expected
    calls = read_lines(call_log)
    assert set(calls) == set(expected_calls)
    # Each resume verifies one stored result. Each kill can lose two evaluations per worker, the
    # inline worker included: one in flight and one that is being written.
    max_lost_count = sum(2 * max(worker_count, 1) for worker_count in worker_counts)
    assert len(calls) <= len(expected_calls) + kill_count + max_lost_count


@pytest.mark.parametrize(
    ("signal_number", "worker_count", "expected_exit_code"),
    [(signal.SIGKILL, 0, -9), (signal.SIGKILL, 1, -9), (signal.SIGTERM, 1, 75)],
    ids=["sigkill-inline", "sigkill-worker", "sigterm-worker"],
)
def test_killed_run_leaves_no_process_or_working_directory(
    signal_number, worker_count, expected_exit_code, skerry_executable, write_file, tmp_path
):
    pid_file = tmp_path / "pids"
    script = f"setsid sleep 600 & echo $PWD $$ $! >> {pid_file}; wait"
    fitness_command = ["sh", "-c", script]
    spec = SPEC.replace('function = "model.py:compute_cost"', f"command = {fitness_command!r}")
    command = [
        skerry_executable,
        "run",
        write_file("spec.toml", spec),
        "--workers",
        str(worker_count),
    ]

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for_lines(pid_file, 1, process)
        process.send_signal(signal_number)
        _, stderr = process.communicate()

    assert "skerry resume skerry-runs/spec-" in stderr
    assert process.returncode == expected_exit_code
    working_directory, *pids = read_lines(pid_file)[0].split()
    temporary_directory = (tmp_path / working_directory).parent
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    while temporary_directory.exists() or any(psutil.pid_exists(int(pid)) for pid in pids):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(not shutil.which("xz"), reason="the example tunes xz")
def test_compression_example_resumes_with_identical_result(examples_directory, tmp_path):
    directory = shutil.copytree(examples_directory / "compression", tmp_path / "compression")
    shutil.copy(examples_directory / "pendulum.csv", tmp_path)
    spec = directory / "spec.toml"
    spec.write_text(spec.read_text().replace("evaluations = 600", "evaluations = 140\nworkers = 0"))
    output = subprocess.check_output([sys.executable, directory / "kill_and_resume.py"], text=True)

    kill_line, comparison_line, resume_line, _ = output.splitlines()
    count_at_kill, expected_count = map(int, re.findall(r"\d+", kill_line))
    count_after_resume, _ = map(int, re.findall(r"\d+", resume_line))
    assert count_at_kill < expected_count
    assert count_after_resume == expected_count <= 140
    assert comparison_line.endswith("True")
