"""Fixtures that start services, and write projects to submit to them."""

import contextlib
import io
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
import zipfile

import httpx
import pytest
import uvicorn

import skerry as sk
from skerry.service.data_directory import DataDirectory
from skerry.service.runs.supervisor import Supervisor
from skerry.service.web.app import create_app
from skerry.storage.writer import StoreWriter

MARKUP = "<b>x</b>&amp;%{y}"
"""Both HTML and Plotly would interpret this text."""

DEFAULT_PROGRESS = {
    "objective": "cost",
    "direction": "min",
    "best": 1.5,
    "median": 2.5,
    "feasible": True,
    "generations": 3,
    "evaluations": 40,
    "reused": 0,
    "failures": 0,
    "seconds": 5.0,
    "seed": 1,
    "stopped": None,
}

SPEC = """
objectives = { cost = "min" }
population = 10
evaluations = 100
seed = 1
workers = 0
space = { type = "reals", low = -5, high = 5, size = 3 }
fitness = { function = "model.py:cost" }
"""


class ServiceProcess:
    """`skerry serve` in a subprocess, with an `sk.Client` and an authenticated HTTP client."""

    def __init__(self, directory, *flags):
        self.directory = directory
        self.log_path = directory.with_name("service.log")
        self.port = 0
        self._flags = flags
        self.start()

    def start(self):
        """Start the process. A restart uses the same port."""
        command = [sys.executable, "-m", "skerry", "serve", "--folder", self.directory]
        command += [*self._flags, "--port", str(self.port)]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.link = self.process.stdout.readline().split()[-1]
        self.url, _, self.token = self.link.partition("#token=")
        self.port = httpx.URL(self.url).port
        self.client = sk.Client(self.link)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def close(self):
        self.process.terminate()
        self.process.wait()

    def read_log_records(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]


@pytest.fixture(scope="session")
def start_service():
    return lambda directory, *flags: contextlib.closing(ServiceProcess(directory, *flags))


@pytest.fixture(scope="module")
def service(start_service, tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("service") / "skerry") as service:
        yield service


@pytest.fixture
def write_project(write_file):
    """Return a function that writes a fitness module and a spec, and returns the spec's path."""

    def write_files(fitness_body="return x @ x", extra_keys="", name="project"):
        source = f"import os, time, pathlib\n\ndef cost(x):\n    {fitness_body}\n"
        write_file(f"{name}/model.py", source)
        return write_file(f"{name}/spec.toml", f"{extra_keys}\n{SPEC}")

    return write_files


@pytest.fixture(scope="session")
def wait_until():
    def poll_condition(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    return poll_condition


def evaluate_design(design):
    time.sleep(0.001)  # faster evaluations are not stored
    if design["x"] > 0.8:
        raise ValueError(f"{MARKUP} at {design['x']}\nsecond line")
    if design["status"] == 4:
        raise KeyError("unsupported")
    gain = design["x"] + design.get("y", 0) + design["weights"][0] / 10
    return {"gain": gain, MARKUP: design["x"] ** 2, "area": design["status"], "seconds": MARKUP}


@pytest.fixture(scope="session")
def study_store(tmp_path_factory):
    """Three objectives, a constraint, two kinds of failure, and names that need care."""
    space = {
        "model": sk.Choice("tree", MARKUP, "linear"),
        "x": sk.Real(0, 1),
        "y": sk.Real(0.001, 1, log=True, active_if={"model": "tree"}),
        "status": sk.Integer(0, 4),
        "weights": sk.Reals(0, 1, 2),
    }
    path = tmp_path_factory.mktemp("study") / "run.db"
    sk.evolve(
        evaluate_design,
        space,
        objectives={"gain": "max", MARKUP: "min", "area": "min"},
        constraints={"area": {"max": 2}},
        algorithm=sk.NSGA2(),
        population=60,
        evaluations=120,
        seed=0,
        workers=0,
        store=path,
    )
    return path


class StaticService:
    """The real routes on a supervisor that is never started, so a test sets each run's status."""

    def __init__(self, directory):
        data_directory = DataDirectory(directory)
        data_directory.acquire_lock()
        self.supervisor = Supervisor(data_directory, None)
        self.token = data_directory.load_token()
        self._app = create_app(self.supervisor, self.token, data_directory.scratch_path)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        self.link = f"{self.url}#token={self.token}"
        config = uvicorn.Config(self._app, ws="none", log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def add_run(self, name, status, error=None, **metrics):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zip_file:
            zip_file.writestr("spec.toml", SPEC)
            zip_file.writestr("model.py", "")
        run = self.supervisor.submit_run(archive, "spec.toml", name, {})
        if metrics:
            self.write_metrics(run, **metrics)
        run.update_record(status=status, error=error)
        return run

    def add_stored_run(self, name, store_path):
        run = self.add_run(name, "finished")
        shutil.copy(store_path, run.store_path)
        run.refresh_progress(timeout=5)
        return run

    def write_metrics(self, run, detail=None, **progress):
        with contextlib.closing(StoreWriter(run.store_path)) as writer:
            writer.set_metadata({"progress": DEFAULT_PROGRESS | progress, "detail": detail or {}})
        run.refresh_progress(timeout=5)

    def close(self):
        self._app.state.shutdown_event.set()
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def static_service(tmp_path):
    with contextlib.closing(StaticService(tmp_path / "skerry")) as service:
        yield service
