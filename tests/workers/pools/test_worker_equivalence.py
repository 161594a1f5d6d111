"""A fitness function gives the same results on a worker as inline, or the run reports why not."""

import json
import logging
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import skerry as sk
from skerry.workers.evaluation.file_monitor import get_file_monitor
from skerry.workers.pools.cpu_count import count_local_cores

SPACE = sk.Reals(-9, 9, size=2)
OPTIONS = {"population": 10, "evaluations": 60, "seed": 1}

requires_two_cores = pytest.mark.skipif(
    count_local_cores() < 2, reason="one core never gains from workers"
)


@pytest.fixture(scope="module")
def shared_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(autouse=True)
def use_empty_directory(shared_directory, monkeypatch):
    """Workers are reused only in the same working directory."""
    monkeypatch.chdir(shared_directory)
    for path in shared_directory.glob("*.*"):
        path.unlink()


def start_workers():
    """Return once two workers are ready. workers="auto" then moves sooner, for a smaller gain."""
    with tempfile.TemporaryDirectory() as directory:

        def register_process(x):
            Path(directory, str(os.getpid())).touch()
            time.sleep(0.02)
            return 0

        def has_two_processes(result):
            return len(list(Path(directory).iterdir())) == 2

        options = {"workers": 2, "population": 8, "algorithm": sk.GA()}
        sk.minimize(register_process, SPACE, callback=has_two_processes, **options)


def minimize_until_two_workers(fitness, min_evaluations, **options):
    """Run until two Ray workers have stored a row, however late they join, and return the rows."""

    def has_two_workers(result):
        if result.evaluations < min_evaluations:
            return False
        return len(set(sk.export("run.db").worker) - {"inline"}) > 1

    start_workers()
    options |= OPTIONS | {"evaluations": 1000, "callback": has_two_workers}
    assert sk.minimize(fitness, SPACE, store="run.db", **options).stopped == "callback"
    return sk.export("run.db")


def assert_stored_values_are_correct():
    table = sk.export("run.db")
    assert np.allclose(table.fitness, table.x0**2 + table.x1**2)


def use_python_file(x):
    """Read the file back at once, so that two evaluations rarely overlap in it."""
    Path("input.txt").write_text(repr(float(x @ x)))
    value = float(Path("input.txt").read_text() or "nan")
    time.sleep(0.1)
    return value


def use_subprocess_file(x):
    script = f"echo {float(x @ x)} > value.txt; sleep 0.1; cat value.txt"
    return float(subprocess.check_output(script, shell=True))


@pytest.mark.parametrize(
    ("fitness", "file_name"), [(use_python_file, "input.txt"), (use_subprocess_file, "value.txt")]
)
def test_shared_scratch_file_stops_explicit_workers_and_leaves_no_wrong_row(fitness, file_name):
    start_workers()
    with pytest.raises(sk.WorkerError, match=f"interfere.*{file_name}") as error_info:
        sk.minimize(fitness, SPACE, workers=2, store="run.db", **OPTIONS)
    assert error_info.value.result is None
    sk.minimize(fitness, SPACE, workers=0, store="run.db", **OPTIONS | {"evaluations": 10})
    assert_stored_values_are_correct()


@requires_two_cores
@pytest.mark.parametrize("store", [None, "run.db"])
def test_shared_scratch_file_keeps_an_automatic_run_inline(store, caplog):
    start_workers()
    result = sk.minimize(use_subprocess_file, SPACE, store=store, **OPTIONS)
    assert "value.txt" in caplog.text
    expected = sk.minimize(lambda x: float(x @ x), SPACE, workers=0, **OPTIONS)
    assert result.history == expected.history
    if store:
        assert_stored_values_are_correct()


@requires_two_cores
@pytest.mark.parametrize("noise", [0, 0.5])
def test_private_files_and_shared_logs_still_use_all_cores(noise):
    generator = np.random.default_rng()

    def compute_fitness(x):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "input.txt").write_text(repr(float(x @ x)))
            Path(f"scratch.{os.getpid()}").write_text("")
            Path("status.txt").write_text(Path(f"scratch.{os.getpid()}").read_text())
            time.sleep(0.1)
            return float(Path(directory, "input.txt").read_text()) + generator.normal(0, noise)

    table = minimize_until_two_workers(compute_fitness, min_evaluations=90)
    assert table.worker.iloc[-1].startswith("worker")


@requires_two_cores
def test_auto_pool_does_not_pickle_data_while_the_first_call_loads_it():
    data = []

    def load_data(target):
        for index in range(10):
            time.sleep(0.2)
            target.append(index)

    def compute_fitness(x):
        if not data:
            load_data(data)
        time.sleep(0.1)
        return {"fitness": x @ x, "row_count": len(data)}

    table = minimize_until_two_workers(compute_fitness, min_evaluations=60)
    assert set(table.row_count) == {10}


def test_workers_draw_distinct_samples_and_build_the_same_data():
    data_generator = np.random.default_rng(1)

    class Simulator:
        def __init__(self):
            self.data, self.generator = data_generator.random(), np.random.default_rng(2)
            np.random.seed(3)  # noqa: NPY002

        def __call__(self, x):
            time.sleep(0.03)
            samples = {"instance": self.generator.random(), "module": np.random.random()}  # noqa: NPY002
            return {"fitness": x @ x, "data": self.data} | samples

    table = minimize_until_two_workers(Simulator, min_evaluations=60, workers=2)
    assert table.worker.nunique() == 2
    assert table.instance.is_unique and table.module.is_unique
    assert set(table.data) == {np.random.default_rng(1).random()}


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 0, "evaluation_timeout": 60}])
def test_log_records_reach_the_handlers_of_the_caller(options, caplog):
    def compute_fitness(x):
        logging.getLogger("model").debug("hidden")
        logging.getLogger("model").info("size %d", len(x), exc_info=ValueError("detail"))
        return 0

    caplog.set_level(logging.INFO, "model")
    sk.minimize(compute_fitness, SPACE, evaluations=3, **options)
    records = [record for record in caplog.records if record.name == "model"]
    assert [record.getMessage() for record in records] == ["size 2"] * 3
    assert "ValueError: detail" in caplog.text


def test_subprocess_on_a_worker_has_a_thread_limit():
    command = sk.Command(["sh", "-c", "echo $OMP_NUM_THREADS"])
    expected = float(os.environ.get("OMP_NUM_THREADS", 1))
    assert sk.minimize(command, SPACE, evaluations=1, workers=1).best.fitness == expected


def test_multiprocessing_finds_the_functions_of_a_script_and_a_module(run_script, write_file):
    write_file("model.py", "def double(value):\n    return 2 * value\n")
    source = """
        import multiprocessing, model, skerry as sk

        def negate(value):
            return -value

        def compute_fitness(x):
            total = 0
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    total += pool.apply(negate, [1]) + pool.apply(model.double, [4])
            return total

        if __name__ == "__main__":
            for options in ({"workers": 1}, {"workers": 0, "evaluation_timeout": 60}):
                result = sk.minimize(compute_fitness, sk.Bits(2), evaluations=1, **options)
                print(result.best.fitness)
        """
    assert run_script(source).stdout == "14.0\n14.0\n"


CRASHING_MODEL = """
import ctypes
def compute_fitness(x):
    if x[0] > 0.5:
        ctypes.CDLL(None).exit(0)
    return x @ x
"""


@pytest.mark.parametrize("store_flag", ["--store=crash.db", "--no-store"])
def test_command_line_continues_after_an_evaluation_exits_its_process(
    store_flag, skerry_executable, write_file
):
    write_file("model.py", CRASHING_MODEL)
    spec = """
        objectives = { cost = "min" }
        space = { type = "reals", low = -1, high = 1, size = 2 }
        fitness = { function = "model.py:compute_fitness" }
        algorithm = "DE"
        """
    flags = ["--evaluations=12", "--seed=1", "--json", store_flag]
    result = json.loads(
        subprocess.check_output([skerry_executable, "run", write_file("spec.toml", spec), *flags])
    )
    assert result["evaluations"] == 12
    assert result["failure_counts"]["crashed"] > 0


def test_python_resume_isolates_the_evaluation_that_ended_the_process(run_script):
    source = f"""{CRASHING_MODEL}
import skerry as sk
options = dict(algorithm=sk.DE(), evaluations=12, seed=1, store="run.db")
print(list(sk.minimize(compute_fitness, sk.Reals(-1, 1, 2), **options).failure_counts))
"""
    assert run_script(source).stdout == ""
    assert run_script(source).stdout == "['crashed']\n"


def test_file_monitor_distinguishes_scratch_files_of_a_subprocess_from_its_logs():
    Path("run.sh").write_text(
        "echo 1 > value.txt; cat value.txt; echo 2 > log.txt; echo 3 >> all.txt"
    )
    subprocess.run(["sh", "run.sh"], check=True)
    time.sleep(0.02)  # file times have the resolution of a kernel tick
    monitor = get_file_monitor()
    monitor.start_recording()
    subprocess.run(["sh", "run.sh"], check=True)
    scratch_paths = monitor.stop_recording(is_single_evaluation=True).scratch_paths
    has_access_times = not os.statvfs(".").f_flag & os.ST_NOATIME
    expected_names = ["value.txt"] if has_access_times else []
    assert [Path(path).name for path in scratch_paths] == expected_names
