"""Runs on a real service and Ray: their results, the queue, and recovery from interruptions."""

import json
import os
import subprocess

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import skerry as sk
from skerry.workers.pools.cpu_count import count_local_cores


def compute_local_history(**options):
    """Return the history of the default project when it runs in this process."""
    options = {"population": 10, "evaluations": 100, "seed": 1, "workers": 0} | options
    return sk.minimize(lambda x: x @ x, sk.Reals(-5, 5, 3), **options).history


def make_slow_fitness_body(directory):
    """Return a fitness body that logs to the file `calls`, and is slow until `fast` exists."""
    log_call = f"print(x.tolist(), file=open({str(directory / 'calls')!r}, 'a'))"
    sleep = f"time.sleep(0.003 if os.path.exists({str(directory / 'fast')!r}) else 0.5)"
    return f"{log_call}; {sleep}; return x @ x"


def fetch_evaluation_count(run):
    progress = run.refresh().progress
    return progress.evaluations if progress else 0


def fetch_metrics(service):
    """Return each Prometheus sample's value, by its name and label values."""
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(service.http.get("metrics").text)
        for sample in family.samples
    }


def list_descendants(service):
    return psutil.Process(service.process.pid).children(recursive=True)


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_cli_uploads_code_and_data_and_follows_run(
    service, write_project, write_file, skerry_executable
):
    spec_path = write_project("return x @ x * float(open('data/scale').read())")
    write_file("project/data/scale", "1")
    write_file("project/.env", "secret")
    environment = os.environ | {"XDG_DATA_HOME": str(service.directory.parent)}

    def run_cli(*arguments):
        command = [skerry_executable, *arguments]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    result = json.loads(run_cli("submit", spec_path, "--workers", "auto", "--seed", "2", "--json"))
    assert [tuple(row.values()) for row in result["history"]] == compute_local_history(seed=2)
    run = service.client.runs()[0]
    assert f"{run.id}  finished  'project'" in run_cli("runs", "list")
    assert service.http.get(f"api/runs/{run.id}/result").json() == result
    run_directory = service.directory / "runs" / run.id
    assert (run_directory / "files/data/scale").exists()
    assert not (run_directory / "files/.env").exists()

    run_cli("runs", "delete", run.id)
    assert not run_directory.exists()
    assert service.http.get(f"api/runs/{run.id}").status_code == 404


def test_supervisor_queues_on_full_cluster_and_resumes_stopped_run(
    service, write_project, tmp_path, wait_until
):
    core_count = count_local_cores()
    slow_spec_path = write_project(make_slow_fitness_body(tmp_path))
    first_run = service.client.submit(slow_spec_path, workers=core_count, evaluations=9999)
    second_run = service.client.submit(write_project(name="second"))
    wait_until(
        lambda: (
            fetch_evaluation_count(first_run) and first_run.status.progress.workers == core_count
        )
    )
    assert second_run.refresh().state == "queued"
    metrics = fetch_metrics(service)
    assert metrics["skerry_runs", "queued"] == 1
    assert metrics["skerry_cluster_cpus_taken",] == core_count
    assert metrics["skerry_run_evaluations_total", "project", first_run.id] > 0
    for operation in (first_run.delete, first_run.resume):
        with pytest.raises(sk.ServiceError, match="stop it first"):
            operation()

    assert first_run.stop().state == "stopped"
    assert first_run.result().stopped == "interrupted"
    assert second_run.wait().history == compute_local_history()

    (tmp_path / "fast").touch()
    first_run.resume(evaluations=150, workers=0)
    assert first_run.wait().history == compute_local_history(evaluations=150)
    assert len(first_run.download(tmp_path / "table.csv").read_text().splitlines()) > 140
    events = [
        (record["message"], record.get("state"))
        for record in service.read_log_records()
        if record.get("run") == first_run.id
    ]
    assert events[:3] == [("run submitted", None), ("run started", None), ("run ended", "stopped")]


def test_supervisor_isolates_crash_and_exception_to_their_run(service, write_project):
    def submit_fitness(name, body):
        return service.client.submit(write_project(body, name=name))

    import_crash_run = submit_fitness("import_crash", "return 0\nos.abort()")
    typo_run = submit_fitness("typo", "print('hello'); x.summ()")
    valid_run = submit_fitness("valid", "return x @ x")
    partial_crash_run = submit_fitness("partial", "return os.abort() if x[0] < -3 else x @ x")

    with pytest.raises(sk.ServiceError, match=r"was killed by signal 6 \(Aborted\).*3 times"):
        import_crash_run.wait()
    with pytest.raises(sk.ServiceError, match=r"(?s)model.py.*no attribute 'summ'"):
        typo_run.wait()
    assert "hello" in typo_run.output()
    assert valid_run.wait().history == compute_local_history()
    assert set(partial_crash_run.wait().failure_counts) == {"crashed"}


def test_run_continues_after_service_or_ray_is_killed(service, write_project, tmp_path, wait_until):
    spec_path = write_project(make_slow_fitness_body(tmp_path))
    run = service.client.submit(spec_path, workers=1, evaluations=300)
    wait_until(lambda: fetch_evaluation_count(run) > 1)
    descendants = list_descendants(service)
    listening_addresses = {
        connection.laddr.ip
        for process in descendants
        for connection in process.net_connections()
        if not connection.raddr
    }
    assert listening_addresses
    assert all(address.endswith("127.0.0.1") for address in listening_addresses)

    service.process.kill()
    service.process.wait()
    service.start()
    count_at_restart = fetch_evaluation_count(run)
    wait_until(lambda: fetch_evaluation_count(run) > count_at_restart + 3)
    assert not any(is_alive(process) for process in descendants)

    next(process for process in list_descendants(service) if process.name() == "gcs_server").kill()
    wait_until(lambda: service.http.get("health").status_code == 503)
    (tmp_path / "fast").touch()
    assert run.wait().history == compute_local_history(evaluations=300)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(calls) - len(set(calls)) <= 2  # each kill can repeat the evaluation in flight
    assert service.http.get("health").status_code == 200


def test_download_failure_leaves_files_unchanged(service, write_project, write_file, tmp_path):
    run = service.client.submit(write_project())
    run.wait()
    run.delete()
    for path in (write_file("existing.csv", "original"), tmp_path / "new.csv"):
        with pytest.raises(sk.SkerryError):
            run.download(path)
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["original"]


def test_resume_rejects_changed_data_unless_accepted(service, write_project, write_file):
    offset_path = write_file("shared disk/offset", "1")
    spec_path = write_project(f"return x @ x + int(open({str(offset_path)!r}).read())")
    run = service.client.submit(spec_path)
    run.wait()
    offset_path.write_text("2")
    run.resume(evaluations=150)
    with pytest.raises(sk.ServiceError, match="offset is not the same"):
        run.wait()
    run.resume(accept_changes=True)
    assert run.wait().evaluations == 150
