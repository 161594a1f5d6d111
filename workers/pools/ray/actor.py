"""The Ray actor that runs tasks in a worker process.

Jobs, tasks and replies are pickled explicitly, because arrays that Ray deserializes are read-only.
"""

import functools
import importlib.util
import math
import os
import pickle
import signal
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

from skerry.shared.errors import SkerryError, WorkerError, format_user_traceback
from skerry.shared.importing import disable_gc
from skerry.shared.packages import get_reproducibility_versions
from skerry.shared.thread_limits import limit_threads
from skerry.workers.evaluation.file_monitor import get_file_monitor
from skerry.workers.evaluation.log_capture import LogCapture, LogSettings, emit_records
from skerry.workers.packaging.file_bundle import FileBundle
from skerry.workers.packaging.serialization import deserialize_job
from skerry.workers.pools.peer_sockets import PeerSockets
from skerry.workers.pools.ray import compat
from skerry.workers.pools.ray.connections import ConnectionInfo, ServedRequests, serve_requests
from skerry.workers.pools.ray.transport import is_tls_enabled
from skerry.workers.pools.resources import Resources

if TYPE_CHECKING:
    from ray import ObjectRef

    from skerry.shared.distribution import Distribution
    from skerry.shared.pool import Job
    from skerry.shared.tasks import TaskCompleted
    from skerry.workers.evaluation.log_capture import RecordFields
    from skerry.workers.pools.ray.messages import PackedCompletion

    _ReplyResult = TaskCompleted | PackedCompletion | SkerryError | None
    _ReplyFields = tuple[_ReplyResult, list[RecordFields], bytes, bytes]

ray = compat.import_ray()

WorkerReport = tuple[str, str, dict[str, str], list[str]]
"""The node's id, the node's address, package versions by name, and the missing packages."""


@dataclass(frozen=True)
class ProcessEnvironment:
    """The state of the user's process, which replaces the temporary one of a local Ray."""

    variables: dict[str, str]
    working_directory: Path
    import_path: tuple[str, ...]
    sources: dict[Path, bytes]
    """Only compared: a worker that may have imported other source text is not reused."""

    def apply_to_process(self, keep_gpus: bool) -> None:
        """Apply this state. If `keep_gpus`, Ray's assignment of GPUs to this worker stays."""
        gpu_variables = {
            name: value
            for name, value in os.environ.items()
            if keep_gpus and name.endswith("VISIBLE_DEVICES")
        }
        os.environ.clear()
        os.environ.update(self.variables | gpu_variables)
        os.chdir(self.working_directory)
        sys.path[:] = self.import_path


@dataclass(frozen=True)
class WorkerConfig:
    """The one-time setup of a worker process. Runs with equal configs can share workers."""

    argv: tuple[str, ...]
    resources: Resources | None
    environment: ProcessEnvironment | FileBundle
    variables: dict[str, str] = field(default_factory=dict)
    """Environment variables, for a Ray that skerry did not start."""


class Worker:
    """Loads a job and runs its tasks. It captures logs and output, and sends them with replies."""

    def __init__(self) -> None:
        # Ray's handler raises SystemExit in the fitness function, which would count as its failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._stdout_file, sys.stdout = _capture_descriptor(1)
        self._stderr_file, sys.stderr = _capture_descriptor(2)
        self._log_capture = LogCapture()
        self._path_map: dict[str, str] | None = None
        """None until the process has been set up."""
        self._job: Job | None = None
        self._peers = PeerSockets(None)
        self._distributions: dict[int, Distribution] = {}
        """The latest of each island, for tasks of lazy genomes."""
        self._limited_module_count = 0
        """The imported modules when the job's thread limit was last applied."""

    def report(self, packages: list[str]) -> WorkerReport:
        """Describe this worker's node, and list which of `packages` it lacks.

        Every release must be able to call this on every other, so it uses only built-in types.
        """
        node_id = ray.get_runtime_context().get_node_id()
        missing_packages = [name for name in packages if not importlib.util.find_spec(name)]
        versions = get_reproducibility_versions()
        return node_id, ray.util.get_node_ip_address(), versions, missing_packages

    def load_job(
        self,
        config: WorkerConfig,
        pickled_job: tuple[bytes, list[bytes]],
        file_contents: "list[ObjectRef]",
        log_settings: LogSettings,
    ) -> bytes:
        """Set up the process and unpickle the job. Return a reply with None or a `WorkerError`.

        Args:
            pickled_job: The pickle and its out-of-band buffers.
            file_contents: One reference to the contents of the file bundle. It is in a list so
                that Ray does not fetch it.
        """
        try:
            if self._path_map is None:
                self._path_map = _set_up_process(config, file_contents[0])
            self._log_capture.apply_settings(log_settings)
            pickle_bytes, buffers = pickled_job
            with disable_gc():  # it imports the engine, and the user's libraries
                job: Job = deserialize_job(pickle_bytes, buffers, self._path_map)
            self._job, self._peers = job, PeerSockets(_get_peer_host(config))
            self._limited_module_count = 0
            if not job.is_pure:
                get_file_monitor().forget_reported()
        except (Exception, SystemExit) as error:
            message = f"it cannot load the run:\n\n{format_user_traceback(error)}"
            return self._serialize_reply(WorkerError(message))
        return self._serialize_reply(None)

    def unload_job(self) -> None:
        job, self._job = self._job, None
        self._peers.stop_listening()
        self._distributions.clear()
        if job:
            job.evaluator.close()

    def serve_connection(self, name: str, info: ConnectionInfo) -> ServedRequests:
        """Run the tasks that arrive on a socket, until it closes."""
        return serve_requests(info, functools.partial(self.run_task, name))

    def run_task(self, name: str, pickled_task: bytes) -> bytes:
        """Run a task as the worker `name`. Return a reply with its result or a `SkerryError`."""
        # Imported late: numba must first see the user's environment, to find their cache.
        from skerry.workers.pools.inline import execute_task
        from skerry.workers.pools.ray.messages import deserialize_task, pack_completion

        assert self._job is not None
        if self._limited_module_count != len(sys.modules):  # an import can load a thread pool
            self._limited_module_count = len(sys.modules)
            limit_threads(self._job.thread_count)
        try:
            task = deserialize_task(pickled_task, self._distributions)
            start_time = time.perf_counter()
            completion = execute_task(self._job, task, name, self._peers)
            completion.compile_seconds = time.perf_counter() - start_time - completion.seconds
            completion.seconds -= self._peers.take_wait_seconds()
            return self._serialize_reply(pack_completion(task, completion))
        except SkerryError as error:
            return self._serialize_reply(error)
        except Exception as error:
            message = f"A worker failed:\n\n{format_user_traceback(error)}"
            return self._serialize_reply(WorkerError(message))

    def _serialize_reply(self, result: "_ReplyResult") -> bytes:
        """Pickle `result` with the log records and the output since the last reply."""
        sys.stdout.flush()
        sys.stderr.flush()
        records = self._log_capture.take_records()
        reply = (result, records, _drain_file(self._stdout_file), _drain_file(self._stderr_file))
        if isinstance(result, bytes) and not any(reply[1:]):
            return result
        return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)


def deserialize_reply(reply: bytes) -> "_ReplyResult":
    """Emit the log records and the output of a worker's reply, and return its result."""
    if not reply.startswith(pickle.PROTO):  # a packed completion alone
        return reply
    fields: _ReplyFields = pickle.loads(reply)
    result, records, stdout_bytes, stderr_bytes = fields
    if not (records or stdout_bytes or stderr_bytes):
        return result
    emit_records(records)
    for output, stream in ((stdout_bytes, sys.stdout), (stderr_bytes, sys.stderr)):
        if output:
            print(output.decode(errors="replace"), end="", file=stream, flush=True)
    return result


def _set_up_process(config: WorkerConfig, file_contents: "ObjectRef") -> dict[str, str]:
    """Apply `config` to this process, and return the new location of each relocated path."""
    sys.argv[:] = config.argv
    resources = config.resources or Resources()
    if isinstance(config.environment, ProcessEnvironment):
        config.environment.apply_to_process(keep_gpus=resources.gpus > 0)
        # For programs that the fitness function starts, and libraries that it loads later. On a
        # cluster, Ray sets this.
        os.environ.setdefault("OMP_NUM_THREADS", str(math.ceil(resources.cpus)))
        return {}
    os.environ.update(config.variables)
    # A killed worker cannot delete its files, so they go where Ray's temporary files are.
    cache_directory = compat.get_session_directory() / "skerry-files"
    has_working_directory = "working_dir" in ray.get_runtime_context().runtime_env
    return config.environment.install_files(
        cache_directory,
        lambda: ray.get(file_contents),
        Path.cwd() if has_working_directory else None,
    )


def _get_peer_host(config: WorkerConfig) -> str | None:
    """Return the address at which other workers may connect. Those sockets do not support TLS."""
    if isinstance(config.environment, ProcessEnvironment):
        return "127.0.0.1"
    return None if is_tls_enabled() else ray.util.get_node_ip_address()


def _capture_descriptor(descriptor: int) -> tuple[IO[bytes], IO[str]]:
    """Redirect `descriptor` to a temporary file. Return the file, and a text stream into it."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    os.dup2(file.fileno(), descriptor)
    return file, open(descriptor, "w", encoding="utf-8", closefd=False)


def _drain_file(file: IO[bytes]) -> bytes:
    """Return the contents of `file`, and truncate it."""
    if not file.tell():
        return b""
    file.seek(0)
    contents = file.read()
    file.seek(0)
    file.truncate()
    return contents
