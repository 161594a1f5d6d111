"""Ray Jobs and the addresses that lead to one, without a cluster."""

import json
import sys

import pytest

import skerry as sk
from skerry.workers.pools.ray import jobs, session

SUBMIT_PREFIX = "ray job submit --address http://127.0.0.1:8265 --working-dir . --"


@pytest.mark.parametrize(
    ("job_config", "expected_address"),
    [
        (json.dumps({"metadata": {"job_submission_id": "a"}}), "head:6379"),
        (json.dumps({"runtime_env": {}}), None),
        ("[", None),
        ("", None),
    ],
)
def test_find_job_address_requires_submitted_job(job_config, expected_address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", job_config)
    assert jobs.find_job_address() == expected_address


@pytest.mark.parametrize(
    ("argv", "expected_entry_point"),
    [
        (["tune.py", "a b"], "python tune.py 'a b'"),
        (["-c"], "python script.py"),
        (["bin/skerry", "run", "--address", "ray://x", "a.toml"], "skerry run a.toml"),
        (["skerry/__main__.py", "run", "a.toml", "--address=ray://x"], "skerry run a.toml"),
    ],
)
def test_format_submit_command_repeats_command_line(argv, expected_entry_point, monkeypatch):
    monkeypatch.setattr(sys, "argv", argv)
    command = jobs.format_submit_command("ray://127.0.0.1:10001")
    assert command == f"{SUBMIT_PREFIX} {expected_entry_point}"


@pytest.mark.parametrize("address", ["ray://127.0.0.1:1", "http://127.0.0.1:8265"])
@pytest.mark.parametrize("is_in_variable", [False, True])
def test_unusable_address_error_gives_submit_command(address, is_in_variable, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tune.py"])
    if is_in_variable:
        monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(sk.WorkerError) as caught:
        sk.minimize(sum, sk.Bits(4), address="auto" if is_in_variable else address)
    assert str(caught.value).endswith(f"{SUBMIT_PREFIX} python tune.py")


@pytest.mark.parametrize(
    ("address", "expected_remedy"),
    [("127.0.0.1:1", 'pass address="auto"'), ("ray://127.0.0.1:1", SUBMIT_PREFIX)],
)
def test_local_start_reports_ignored_address(address, expected_remedy, monkeypatch, caplog):
    monkeypatch.setenv("RAY_ADDRESS", address)
    session._report_ignored_address()
    (message,) = caplog.messages
    assert expected_remedy in message


def test_store_in_runtime_cache_is_reported(tmp_path, caplog):
    store = tmp_path / "runtime_resources" / "working_dir_files" / "run.db"
    sk.minimize(sum, sk.Bits(4), workers=0, evaluations=4, store=store)
    assert f"store: {store} is in Ray's copy of the working directory" in caplog.text
