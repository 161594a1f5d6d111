"""Startup time and peak memory, each measured in a new process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.report import Measurement

WARM_START_COUNT = 5
SMALL_RUN_TEMPLATE = """
import sys
import skerry as sk
sk.{call}
assert "ray" not in sys.modules
"""
SMALL_RUN_CALLS = {
    "bits": "maximize(lambda x: x.sum(), sk.Bits(50), generations=20)",
    "reals": "minimize(lambda x: x @ x, sk.Reals(-5, 5, size=10), generations=20)",
    "dict": "minimize(lambda p: p['a'] + p['b'], {'a': sk.Real(0, 1), 'b': sk.Integer(0, 9)}, "
    "generations=20)",
    "permutations": "minimize(lambda x: x[0], sk.Permutation(20), generations=20, islands=2)",
}
SMALL_SPEC = """
objectives = { sphere = "min" }
generations = 20
space = { type = "reals", low = -5, high = 5, size = 10 }
fitness = { function = "sphere.py:evaluate" }
"""
SPHERE_SOURCE = "def evaluate(x): return x @ x"
WORKERS_SCRIPT_TEMPLATE = """
import skerry as sk
sk.minimize(lambda x: x @ x, sk.Reals(-5, 5, size=10), generations=20, workers={workers})
"""
LARGE_RUN_SCRIPT = """
import resource, sys, numpy as np, skerry as sk
values, weights = np.random.default_rng(1).integers(1, 1001, (2, 1000))
problem = sk.Knapsack(values, weights, weights.sum() / 2)
sk.maximize(problem, problem.space, generations=1)  # Load the kernels.
result = sk.maximize(problem, problem.space, population=int(sys.argv[1]), generations=20, workers=0)
bytes_per_unit = 1 if sys.platform == "darwin" else 1024
peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
print([peak_bytes, result.seconds / result.evaluations])
"""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield from _measure_startup(directory)
        yield _measure_worker_startup(directory)
    yield from _measure_large_population()


def _measure_startup(directory: Path) -> Iterator[Measurement]:
    """Time small runs with an empty (cold) and a filled (warm) numba cache."""
    (directory / "spec.toml").write_text(SMALL_SPEC)
    (directory / "sphere.py").write_text(SPHERE_SOURCE)
    commands = {
        name: ["-c", SMALL_RUN_TEMPLATE.format(call=call)] for name, call in SMALL_RUN_CALLS.items()
    }
    commands["command line"] = ["-m", "skerry", "run", "spec.toml", "--no-store"]
    cold_seconds, warm_seconds = {}, {}
    for name, command in commands.items():
        cold_seconds[name] = _time_process(command, directory, cache_name=name)
        warm_seconds[name] = statistics.median(
            _time_process(command, directory, cache_name=name) for _ in range(WARM_START_COUNT)
        )
    for label, durations, target in [("cold", cold_seconds, 15), ("warm", warm_seconds, 0.7)]:
        yield Measurement(
            f"small run, {label} start",
            max(durations.values()),
            unit="s",
            detail=", ".join(f"{name} {seconds:.2f}" for name, seconds in durations.items()),
            max_target=target,
        )
    numba_seconds = statistics.median(
        _time_process(["-c", "import numba"], directory, cache_name="numba")
        for _ in range(WARM_START_COUNT)
    )
    yield Measurement("a process that only imports numba", numba_seconds, unit="s")


def _measure_worker_startup(directory: Path) -> Measurement:
    """Time what two local workers add to a whole process, including their shutdown."""

    def time_run(workers):
        command = ["-c", WORKERS_SCRIPT_TEMPLATE.format(workers=workers)]
        return _time_process(command, directory, cache_name="reals")

    durations = [(time_run(0), time_run(2)) for _ in range(WARM_START_COUNT)]
    inline_seconds, worker_seconds = map(statistics.median, zip(*durations, strict=True))
    return Measurement(
        "start of two local workers",
        worker_seconds - inline_seconds,
        unit="s more",
        detail=f"{worker_seconds:.2f} s, against {inline_seconds:.2f} s inline",
        max_target=3,
    )


def _time_process(arguments: list[str], directory: Path, cache_name: str) -> float:
    """Run Python in `directory`, with a separate numba cache for each `cache_name`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "__pycache__" / cache_name)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    start_time = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start_time


def _measure_large_population() -> Iterator[Measurement]:
    _, reference_seconds = _run_knapsack(population=100_000)
    peak_bytes, seconds = _run_knapsack(population=1_000_000)
    label = "1M genomes of 1,000 bits"
    yield Measurement(f"{label}: peak memory", peak_bytes / 1e9, unit="GB", max_target=1)
    yield Measurement(
        f"{label}: time per evaluation",
        seconds / reference_seconds,
        unit="x 100k",
        detail=f"{seconds * 1e9:.0f} ns; {reference_seconds * 1e9:.0f} ns with 100k genomes",
        max_target=2,
    )


def _run_knapsack(population: int) -> tuple[int, float]:
    """Return the peak memory in bytes and the seconds per evaluation."""
    output = subprocess.check_output([sys.executable, "-c", LARGE_RUN_SCRIPT, str(population)])
    peak_bytes, seconds_per_evaluation = json.loads(output)
    return peak_bytes, seconds_per_evaluation
