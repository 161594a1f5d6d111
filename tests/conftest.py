import collections
import gc
import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import skerry as sk
from skerry.workers.pools import auto

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "agg"
# Results then depend neither on the machine's cores nor on `workers`, in subprocesses too.
os.environ["SKERRY_CONCURRENCY"] = "1"
# There are more test processes than cores, so idle BLAS and OpenMP threads must not spin.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
os.environ["OMP_WAIT_POLICY"] = "passive"

WAITING_TEST_PATHS = (
    "tests/invariants/test_auto_pool.py",
    "tests/invariants/test_fault_tolerance.py",
    "tests/invariants/test_network_isolation.py",
    "tests/results/test_progress.py",
    "tests/service/dashboard/",
    "tests/service/runs/test_supervisor.py",
    "tests/service/test_",
    "tests/workers/evaluation/test_timeouts.py",
    "tests/workers/pools/",
)
"""Prefixes of the files whose tests spend much of their time waiting for other processes."""


def pytest_collection_modifyitems(items):
    """Spread the waiting files among the others, which keep the cores busy meanwhile.

    Large files come first, and fill the kernel cache. Small ones come last, so that the processes
    finish together.
    """

    def get_path(item):
        return item.nodeid.partition("::")[0]

    paths = [path for path, _ in collections.Counter(map(get_path, items)).most_common()]
    # A waiting file with few tests has long ones, so it must not start late.
    waiting = [path for path in reversed(paths) if path.startswith(WAITING_TEST_PATHS)]
    others = [path for path in paths if path not in waiting]
    positions = {path: index / len(others) for index, path in enumerate(others)}
    positions |= {path: 0.1 + 0.6 * index / len(waiting) for index, path in enumerate(waiting)}
    items.sort(key=lambda item: positions[get_path(item)])


def pytest_collection_finish():
    gc.freeze()  # otherwise, each full garbage collection traverses every imported library
    gc.set_threshold(10_000)  # with the default of 700, collections take about 5% of the time


@pytest.fixture(autouse=True, scope="module")
def _stop_workers_after_module():
    """An idle Ray uses 3% of a core, and another module can rarely reuse its workers."""
    yield
    sk.stop_workers()


@pytest.fixture(autouse=True)
def _prevent_automatic_ray_start():
    """Otherwise, the machine's load would decide whether `workers="auto"` starts Ray."""
    with mock.patch.object(auto, "COLD_START_SECONDS", math.inf):
        yield


@pytest.fixture
def temporary_working_directory(tmp_path, monkeypatch):
    """Change to `tmp_path`, because commands create their stores in the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    # Workers are reused only while the environment is unchanged.
    test_name = os.environ.pop("PYTEST_CURRENT_TEST")
    try:
        return (yield)
    finally:
        os.environ["PYTEST_CURRENT_TEST"] = test_name


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes dedented text to a file in `tmp_path`."""

    def write_text(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write_text


@pytest.fixture
def run_script(write_file, tmp_path):
    """Return a function that runs source code as a user's script, and returns the process."""

    def run_source(source, prefix=(), env=None):
        command = [*prefix, sys.executable, write_file("script.py", source)]
        process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process

    return run_source


@pytest.fixture(scope="session")
def skerry_executable():
    return Path(sys.executable).with_name("skerry")


@pytest.fixture(scope="session")
def examples_directory():
    return Path(__file__).parent.parent / "examples"
