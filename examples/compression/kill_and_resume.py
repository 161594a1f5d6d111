"""Show that a killed run resumes from its store and gives the same result.

The script tunes xz twice with spec.toml. The first run is uninterrupted. The second is killed with
SIGKILL halfway through and then continued with `skerry resume`.

    python examples/compression/kill_and_resume.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import skerry as sk

SKERRY = Path(sys.executable).with_name("skerry")
SPEC = Path(__file__).with_name("spec.toml")
POLL_INTERVAL_SECONDS = 0.2


def run_skerry(*arguments):
    """Run a skerry command to completion, and return its best solution and its history."""
    output = subprocess.check_output([SKERRY, *arguments, "--json", "--no-progress"])
    result = json.loads(output)
    return result["best"], result["history"]


def count_evaluations(store):
    """Return the number of evaluations in a store, which another process may be writing."""
    try:
        return len(sk.export(store))
    except sk.StoreError:  # The run has not created its store yet.
        return 0


def run_and_kill(store, evaluation_count):
    """Start a run, and kill it once its store holds `evaluation_count` evaluations."""
    with subprocess.Popen([SKERRY, "run", SPEC, "--store", store, "--no-progress"]) as process:
        while process.poll() is None and count_evaluations(store) < evaluation_count:
            time.sleep(POLL_INTERVAL_SECONDS)
        process.kill()


def main():
    with tempfile.TemporaryDirectory() as directory:
        reference_store = Path(directory, "reference.db")
        expected_best, expected_history = run_skerry("run", SPEC, "--store", reference_store)
        total_count = count_evaluations(reference_store)

        store = Path(directory, "interrupted.db")
        run_and_kill(store, total_count / 2)
        print(f"Killed after {count_evaluations(store)} of {total_count} evaluations.")

        best, history = run_skerry("resume", store)
        is_identical = best == expected_best and history == expected_history
        print(f"Identical best solution and history: {is_identical}")
        print(f"Evaluations after resuming: {count_evaluations(store)} of {total_count}")
        print(best)


if __name__ == "__main__":
    main()
