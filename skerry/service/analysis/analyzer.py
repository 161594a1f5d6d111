"""The service's handle to its analysis process.

Decoding a large store holds the GIL for a second, which would delay every other request. A process
also returns all of its memory when it exits.
"""

import itertools
import os
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path

from skerry.service.analysis.messages import QueryRequest, QueryResponse
from skerry.service.analysis.queries import Query
from skerry.service.data_directory import TOKEN_VARIABLE
from skerry.service.runs.child_process import ChildProcess

IDLE_TIMEOUT_SECONDS = 1800.0
MAX_PENDING_COUNT = 64
_PROCESS_MODULE = "skerry.service.analysis.process"
_THREAD_LIMITS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class AnalyzerUnavailableError(Exception):
    """The analysis process is overloaded, or has died. A later query may succeed."""


class Analyzer:
    """Keeps a process ready, and replaces it `idle_timeout` seconds after its last response."""

    def __init__(self, idle_timeout: float = IDLE_TIMEOUT_SECONDS) -> None:
        self._idle_timeout = idle_timeout
        self._process: ChildProcess | None = None
        self._futures_by_id: dict[int, Future[bytes]] = {}
        self._request_ids = itertools.count()
        self._is_closed = False
        self._lock = threading.Lock()
        """Guards sending, and starting and ending the process. Receiving does not need it."""

    def start(self) -> None:
        """Start the process, so that the first query does not wait for its imports."""
        with self._lock:
            if not (self._process or self._is_closed):
                self._start_process()

    def submit_query(self, store_path: Path, is_active: bool, query: Query) -> Future[bytes]:
        """Return the future JSON response. This may block while the process starts."""
        future: Future[bytes] = Future()
        future.set_running_or_notify_cancel()  # a client that disconnects cannot cancel it
        with self._lock:
            if len(self._futures_by_id) >= MAX_PENDING_COUNT:
                raise AnalyzerUnavailableError(f"{MAX_PENDING_COUNT} queries are pending; retry")
            process = self._process or self._start_process()
            request = QueryRequest(next(self._request_ids), store_path, is_active, query)
            self._futures_by_id[request.id] = future
            process.send_message(request)
        return future

    def close(self) -> None:
        """End the process, if there is one."""
        with self._lock:
            self._is_closed = True
            if self._process:
                self._process.terminate()

    def _start_process(self) -> ChildProcess:
        environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        process = ChildProcess(_PROCESS_MODULE, environment | _THREAD_LIMITS, subprocess.DEVNULL)
        self._process = process
        threading.Thread(target=self._receive_responses, args=(process,), daemon=True).start()
        return process

    def _receive_responses(self, process: ChildProcess) -> None:
        has_exited = has_responded = False
        while True:
            try:
                response = process.wait_for_message(self._idle_timeout)
            except (EOFError, OSError):
                response, has_exited = None, True
            if isinstance(response, QueryResponse):
                has_responded = True
                self._resolve_future(response)
            elif has_exited or (has_responded and not self._futures_by_id):
                with self._lock:
                    if has_exited or not self._futures_by_id:
                        self._discard_process(process)
                        break
        if not has_exited:  # after a crash, only a query starts one, so that crashes cannot loop
            self.start()

    def _resolve_future(self, response: QueryResponse) -> None:
        future = self._futures_by_id.pop(response.id)
        if isinstance(response.result, Exception):
            future.set_exception(response.result)
        else:
            future.set_result(response.result)

    def _discard_process(self, process: ChildProcess) -> None:
        self._process = None
        process.close()
        process.wait_for_exit()
        for request_id in list(self._futures_by_id):
            error = AnalyzerUnavailableError("the analysis process ended unexpectedly; retry")
            self._resolve_future(QueryResponse(request_id, error))
