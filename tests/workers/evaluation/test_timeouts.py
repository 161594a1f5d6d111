"""Timeouts and crash isolation with `evaluation_timeout`."""

import collections
import ctypes
import functools
import importlib
import os
import signal
import subprocess

import numpy as np
import psutil
import pytest

import skerry as sk

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

FAULTS = ["hang", "segfault", "exception", "nan"]
SPACE = {"fault": sk.Choice([*FAULTS, *[None] * 8]), "x": sk.Real(0, 1)}
ONE_GENERATION = {"population": 24, "generations": 0, "seed": 3}


def inject_fault(log_path, genome):
    """Log the genome's fault with the pid of any background process, and then trigger it."""
    fault = genome["fault"]
    background_pid = 0
    if fault == "hang":
        background_pid = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
    with log_path.open("a") as file:
        print(fault, background_pid, file=file)
    if fault == "hang":
        ctypes.PyDLL(None).sleep(600)  # in C, holding the GIL
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "exception":
        return 1 / 0
    return np.nan if fault == "nan" else genome["x"]


@pytest.mark.parametrize("workers", [0, 2])
def test_fault_fails_only_its_genome_and_leaves_no_process(workers, tmp_path):
    log_path = tmp_path / "log"
    options = ONE_GENERATION | {"evaluation_timeout": 2, "workers": workers, "store": "run.db"}
    result = sk.minimize(functools.partial(inject_fault, log_path), SPACE, **options)
    calls = [line.split() for line in log_path.read_text().splitlines()]
    fault_counts = collections.Counter(fault for fault, _ in calls)
    statuses = ["timed out", "crashed", "raised", "unusable"]
    assert result.failure_counts == dict(zip(statuses, map(fault_counts.get, FAULTS), strict=True))
    assert len(calls) - fault_counts["None"] == result.failures
    assert result.evaluations == 24
    assert result.best.genome["fault"] is None
    assert not any(psutil.pid_exists(int(pid)) for _, pid in calls if pid != "0")
    causes = sk.export("run.db").groupby("fault").cause.first()
    for fault, expected_text in zip(FAULTS, ["2 s", "Segmentation", "1 / 0", "NaN"], strict=True):
        assert expected_text in causes[fault]


@pytest.mark.parametrize("vectorized", [False, True])
def test_timeout_does_not_change_result(vectorized):
    def compute_noisy_sum(genomes, rng):
        return genomes.sum(axis=-1) + rng.normal()

    options = ONE_GENERATION | {"generations": 3, "vectorized": vectorized, "workers": 0}
    expected, result = (
        sk.minimize(compute_noisy_sum, sk.Reals(0, 1, 3), evaluation_timeout=timeout, **options)
        for timeout in (None, 60)
    )
    assert result.history == expected.history


def test_evaluation_killed_externally_is_retried(tmp_path):
    marker = tmp_path / "killed"

    def kill_on_first_call(genome):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return genome.sum()

    options = ONE_GENERATION | {"evaluation_timeout": 60, "workers": 0}
    assert not sk.minimize(kill_on_first_call, sk.Bits(9), **options).failures


def test_timeout_excludes_import_of_genome_values(write_file, tmp_path, monkeypatch):
    source = f"import os, time\ntime.sleep(2 * (os.getpid() != {os.getpid()}))\nclass Model: pass"
    write_file("slow_to_import.py", source)
    monkeypatch.syspath_prepend(tmp_path)
    space = {"model": sk.Choice([importlib.import_module("slow_to_import").Model, None])}
    assert not sk.minimize(len, space, evaluation_timeout=2, workers=0, **ONE_GENERATION).failures


def test_timeout_subprocess_accepts_a_descriptor_above_1024(run_script):
    source = """
        import os, resource, skerry as sk
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1500, hard_limit))
        while os.dup(0) < 1200:
            pass
        print(sk.minimize(sum, sk.Bits(9), evaluation_timeout=60, evaluations=3).failures)
        """
    assert run_script(source).stdout == "0\n"
