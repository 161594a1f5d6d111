"""deploy/slurm/run.sbatch, with stubs for the commands of Slurm, Ray and skerry."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy/slurm/run.sbatch"
TIME_LIMIT_SIGNAL = signal.Signals["SIG" + re.search(r"--signal=B:(\w+)@", SCRIPT.read_text())[1]]
STUBS = {
    "getent": 'for address in $NAME_ADDRESSES; do echo "$address STREAM node1"; done',
    "hostname": 'echo "fd00::1 192.0.2.30 "',
    "scontrol": 'echo "$@" >scontrol.log',
    "srun": """
        while [[ $1 == --* ]]; do shift; done
        SLURM_LAUNCH_NODE_IPADDR=$ADDRESS_FROM_PEER exec "$@"
        """,
    "ray": """
        echo "$@" >>ray.log
        [[ ${RAY_HANGS-} ]] || install -D /dev/null "$RAY_TMPDIR/ray/ray_current_cluster"
        exec sleep 100
        """,
    # Like the real command, it needs time to store the run after a SIGTERM, and then exits with 75.
    "skerry": """
        echo "$@" >skerry.log
        echo "$RAY_JOB_CONFIG_JSON_ENV_VAR" >job_config.json
        [[ -z ${RUN_STATUS-} ]] || exit "$RUN_STATUS"
        trap 'touch storing' TERM
        touch running
        until [[ -e storing && -e may_exit ]]; do sleep 0.02 || true; done
        touch stored
        exit 75
        """,
}


@pytest.fixture
def start_job(write_file, tmp_path):
    for name, body in STUBS.items():
        write_file(f"bin/{name}", f"#!/usr/bin/env bash\n{body}\n").chmod(0o755)
    default_environment = {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "HOME": '/home/a "b"',
        "SLURMD_NODENAME": "node1",
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_ON_NODE": "4",
        "NAME_ADDRESSES": "192.0.2.10",
        "ADDRESS_FROM_PEER": "192.0.2.20",
    }
    jobs = []

    def start_script(**variables):
        command = ["bash", SCRIPT, "spec.toml", "run.db"]
        environment = default_environment | variables
        jobs.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
        )
        return jobs[-1]

    yield start_script
    for job in jobs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("signals", "is_requeued"),
    [
        ([TIME_LIMIT_SIGNAL], True),
        ([signal.SIGTERM], False),
        ([TIME_LIMIT_SIGNAL, signal.SIGTERM], False),
        ([signal.SIGTERM, TIME_LIMIT_SIGNAL], False),
    ],
)
def test_job_requeues_only_on_time_limit_warning(
    signals, is_requeued, start_job, tmp_path, wait_until
):
    job = start_job()
    wait_until((tmp_path / "running").exists)
    for signal_number in signals:
        job.send_signal(signal_number)
        wait_until((tmp_path / "storing").exists)
    (tmp_path / "may_exit").touch()
    assert job.wait(30) == 75
    assert (tmp_path / "stored").exists()
    requests = [log.read_text() for log in tmp_path.glob("scontrol.log")]
    assert requests == (["requeue 7\n"] if is_requeued else [])


@pytest.mark.parametrize(
    ("signal_number", "exit_status"), [(signal.SIGTERM, 143), (TIME_LIMIT_SIGNAL, 1)]
)
def test_job_exits_on_signal_before_run_starts(
    signal_number, exit_status, start_job, tmp_path, wait_until
):
    job = start_job(RAY_HANGS="1")
    wait_until((tmp_path / "ray.log").exists)
    job.send_signal(signal_number)
    assert job.wait(30) == exit_status
    assert [log.name for log in tmp_path.glob("*.log")] == ["ray.log"]


@pytest.mark.parametrize(
    ("variables", "expected_address"),
    [
        ({"NAME_ADDRESSES": "127.0.1.1 192.0.2.10"}, "192.0.2.10"),
        ({"NAME_ADDRESSES": "127.0.1.1"}, "192.0.2.20"),
        ({"NAME_ADDRESSES": ""}, "192.0.2.20"),
        ({"NAME_ADDRESSES": "127.0.1.1", "SLURM_JOB_NUM_NODES": "1"}, "192.0.2.30"),
    ],
)
def test_head_address_is_not_loopback(variables, expected_address, start_job, tmp_path):
    assert start_job(RUN_STATUS="3", **variables).wait(30) == 3
    assert f"--node-ip-address={expected_address} " in (tmp_path / "ray.log").read_text()
    assert f"--address {expected_address}:20007" in (tmp_path / "skerry.log").read_text()


@pytest.mark.parametrize("limit", [{"SLURM_MEM_PER_NODE": "4000"}, {"SLURM_MEM_PER_CPU": "1000"}])
def test_ray_gets_job_memory_and_workers_get_real_home(limit, start_job, tmp_path):
    assert start_job(RUN_STATUS="0", **limit).wait(30) == 0
    flags = f"--object-store-memory={400 * 2**20} --memory={3600 * 2**20}"
    assert flags in (tmp_path / "ray.log").read_text()
    job_config = json.loads((tmp_path / "job_config.json").read_text())
    assert job_config == {"runtime_env": {"env_vars": {"HOME": '/home/a "b"'}}}
