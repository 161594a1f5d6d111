"""A run's record and view across resumes, with no coordinator process."""

import json

from skerry.service.runs import supervisor as supervisor_module
from skerry.service.runs.child_process import ProcessIdentity


class StubChildProcess:
    """A coordinator process that never exits, and records the messages that it is sent."""

    identity = ProcessIdentity(pid=1, create_time=0.0)

    def __init__(self, module, environment, output):
        self.messages = []

    def send_message(self, message):
        self.messages.append(message)

    def read_messages(self):
        return []

    def poll(self):
        return None


def test_retry_failed_applies_to_one_resume(static_service, monkeypatch):
    monkeypatch.setattr(supervisor_module, "ChildProcess", StubChildProcess)
    supervisor = static_service.supervisor
    run = static_service.add_run("a", "failed", failures=5)

    def start_coordinator():
        supervisor._start_coordinator(run, "127.0.0.1:1", max_workers=1, planned_workers=1)
        return supervisor._coordinators.pop(run.id)

    supervisor.resume_run(run, {"retry_failed": True, "evaluations": 200})
    assert json.loads(run.view_json)["options"] == {"evaluations": 200}
    start_coordinator()  # this one dies before the retry
    coordinator = start_coordinator()
    assert coordinator.process.messages[0].options == {"evaluations": 200, "retry_failed": True}

    static_service.write_metrics(run, generations=4)
    supervisor._poll_coordinator(run, coordinator)
    assert start_coordinator().process.messages[0].options == {"evaluations": 200}

    supervisor.stop_run(run)
    supervisor.resume_run(run, {"retry_failed": True})
    supervisor.stop_run(run)
    assert "retry_failed" not in (run.directory / "run.json").read_text()


def test_resumed_run_does_not_report_previous_stop(static_service):
    final_progress = {"stopped": "seconds", "share": 1.0, "workers": 2}
    run = static_service.add_run("a", "finished", **final_progress)
    static_service.supervisor.resume_run(run, {"seconds": 50})
    static_service.write_metrics(run, **final_progress)  # opening the store modifies it
    progress = json.loads(run.view_json)["progress"]
    assert [progress[key] for key in ("stopped", "share", "workers")] == [None, 0.1, 0]
    assert progress["evaluations"] == 40

    static_service.write_metrics(run, share=0.5, workers=1)
    progress = json.loads(run.view_json)["progress"]
    assert (progress["share"], progress["workers"]) == (0.5, 1)


def test_waiting_warning_is_cleared_when_workers_evaluate(static_service):
    run = static_service.add_run("a", "running", evaluations=0)
    warning = "skerry is waiting for the cluster to have capacity for a worker."
    run.warning = warning
    static_service.write_metrics(run, evaluations=0, seconds=6.0)
    assert json.loads(run.view_json)["warning"] == run.warning == warning
    static_service.write_metrics(run, evaluations=1, workers=1)
    assert json.loads(run.view_json)["warning"] is None
