"""`sk.Client`, the Python interface to a service, and `RemoteRun`, its handle to one run."""

import contextlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from skerry.api.config import validate_options
from skerry.results.result import Result
from skerry.service.client.bundle import select_files, write_archive
from skerry.service.client.connection import ServiceConnection, ServiceUnreachableError
from skerry.service.data_directory import DataDirectory
from skerry.service.models import ACTIVE_STATUSES, MAX_NAME_LENGTH, RunView
from skerry.shared.errors import InputError, ServiceError, StoreError
from skerry.storage.reader import load

if TYPE_CHECKING:
    import pandas as pd

_RECONNECT_TIMEOUT_SECONDS = 120.0
_RECONNECT_INTERVAL_SECONDS = 0.5
_EVENT_TIMEOUT_SECONDS = 60.0
_DOWNLOAD_ROUTES = {
    ".db": "store",
    ".csv": "evaluations?format=csv",
    ".parquet": "evaluations?format=parquet",
}

FilePath = str | os.PathLike[str]


class Client:
    """A client that submits runs to a service (`skerry serve`) and manages them.

    The constructor sends no request. As a context manager, the client closes its connections on
    exit. Every request raises `ServiceError` if the service is unreachable or rejects the token.

    Args:
        url: URL that `skerry serve` prints, with or without its `#token=` fragment. Defaults to
            `$SKERRY_URL`, and then to the service that this user runs on this machine in the
            default data directory.
        token: The service's token. Defaults to the one in `url`, and then to `$SKERRY_TOKEN`.

    Attributes:
        url: The service's URL, without the token.

    Raises:
        InputError: `url` is not an HTTP or HTTPS URL, or the token is missing or malformed.
        ServiceError: No URL is set, and no local service is running.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        link = url or os.environ.get("SKERRY_URL") or DataDirectory().read_link()
        if not link:
            raise ServiceError("no local service is running: run `skerry serve`, or pass a URL")
        self._connection = ServiceConnection(link, token)
        self.url = self._connection.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def submit(self, spec: FilePath, name: str | None = None, **options: object) -> "RemoteRun":
        """Upload a spec with its code and data, and queue the run.

        Args:
            spec: Path of the TOML spec. The upload contains its directory, or only the Python
                files and the spec's `files` if it has that key, and the files that it references.
            name: Display name. Defaults to the spec's file name without its suffix, or to the
                name of its directory for `spec.toml`.
            **options: Keywords of `evolve` that override the spec's keys, such as `seed`,
                `evaluations` or `workers`. Each value is a number, a string or a bool.

        Returns:
            The new run. This method does not wait for it to start.

        Raises:
            InputError: The spec or an option is invalid, or the upload exceeds 200 MB or
                10,000 files.
        """
        paths = select_files(Path(spec))
        form = {
            "options": json.dumps(_validate_options(options)),
            "name": name or _derive_run_name(paths[0]),
        }
        with tempfile.TemporaryFile() as archive:
            form["spec"] = write_archive(paths, archive)
            files = {"archive": ("run.zip", archive)}
            body = self._connection.request_json("POST", "runs", data=form, files=files)
        return self._create_run(body)

    def runs(self) -> list["RemoteRun"]:
        """List the service's runs.

        Returns:
            All runs, newest first.
        """
        return [self._create_run(body) for body in self._connection.request_json("GET", "runs")]

    def run(self, id: str) -> "RemoteRun":
        """Look up a run.

        Args:
            id: The run's identifier, as in `RemoteRun.id` or `skerry runs list`.

        Returns:
            The run with that identifier.

        Raises:
            ServiceError: The service has no such run.
        """
        segment = quote(id, safe="") or "-"  # an empty segment would match no route
        return self._create_run(self._connection.request_json("GET", f"runs/{segment}"))

    def stream(self, method: str, path: str) -> contextlib.AbstractContextManager[httpx.Response]:
        """Send a request to any route of the HTTP API, which the service describes at `/docs`.

        Args:
            method: HTTP method.
            path: Path and query, relative to `/api/`.

        Returns:
            A context manager that yields the response, with its body unread.

        Raises:
            InputError: The response has status 413 or 422.
            ServiceError: The response has another error status.
        """
        return self._connection.open_stream(method, path)

    def _create_run(self, body: object) -> "RemoteRun":
        return RemoteRun(self._connection, RunView.model_validate(body))


class RemoteRun:
    """A run on a service, as `Client.submit`, `Client.run` and `Client.runs` return it.

    Every method raises `ServiceError` if the service is unreachable or the run was deleted.

    Attributes:
        id: Identifier that the service assigned.
        status: The latest snapshot that was received. `refresh`, `watch`, `wait`, `stop` and
            `resume` update it.
    """

    def __init__(self, connection: ServiceConnection, status: RunView) -> None:
        self.id = status.id
        self.status = status
        self._connection = connection
        self._route = f"runs/{self.id}"

    def __repr__(self) -> str:
        return f"<run {self.id}, {self.status.name!r}, {self.status.state}>"

    def refresh(self) -> RunView:
        """Fetch the run's current status.

        Returns:
            The new value of `status`.
        """
        return self._update_status(self._connection.request_json("GET", self._route))

    def watch(self) -> Iterator[RunView]:
        """Follow the run until it is finished, stopped or failed, also across a service restart.

        Yields:
            The current status, and then the status after each change.

        Raises:
            ServiceError: The service was unreachable for 120 seconds.
        """
        deadline = time.monotonic() + _RECONNECT_TIMEOUT_SECONDS
        while True:
            try:
                with self._connection.open_stream(
                    "GET", f"{self._route}/events", timeout=_EVENT_TIMEOUT_SECONDS
                ) as response:
                    for line in _iterate_lines(response):
                        deadline = time.monotonic() + _RECONNECT_TIMEOUT_SECONDS
                        if not line.startswith(b"data:"):
                            continue
                        yield self._update_status(json.loads(line.removeprefix(b"data:")))
                        if self.status.state not in ACTIVE_STATUSES:
                            return
            except ServiceUnreachableError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RECONNECT_INTERVAL_SECONDS)

    def wait(self) -> Result:
        """Block until the run ends.

        Returns:
            The result of a run that finished or was stopped.

        Raises:
            ServiceError: The run failed. The error's `result` is the partial result, if any.
        """
        self._wait_until_ended()
        if self.status.state != "failed":
            return self.result()
        error = ServiceError(self.status.error)
        with contextlib.suppress(ServiceError):
            error.result = self.result()
        raise error

    def result(self) -> Result:
        """Download the run's store and load it, without waiting for the run to end.

        Returns:
            The final result, or the result so far, as `sk.load` returns it.

        Raises:
            ServiceError: The run has no result yet.
        """
        with tempfile.TemporaryDirectory() as directory:
            store_path = self.download(Path(directory, "run.db"))
            try:
                result = load(store_path)
            except StoreError as error:
                raise ServiceError(str(error).removeprefix(f"{store_path}: ")) from None
        # No process locks the copy, so `load` cannot tell an active run from a killed one.
        if result.stopped == "unfinished" and self.refresh().state in ACTIVE_STATUSES:
            result.stopped = None
        return result

    def download(self, file: FilePath) -> Path:
        """Download the run's store, or the table of its evaluations.

        Args:
            file: Path of a new file: `.db` for the store, or `.csv` or `.parquet` for the table.
                A download that fails leaves no file.

        Returns:
            The path of the file.

        Raises:
            InputError: `file` has another suffix, already exists or cannot be written.
            ServiceError: The run has no store yet.
        """
        path = Path(file)
        route = _DOWNLOAD_ROUTES.get(path.suffix.lower())
        if route is None:
            raise InputError(f"file: expected the suffix .db, .csv or .parquet, got {path}")
        try:
            with contextlib.ExitStack() as rollback, path.open("xb") as output_file:
                rollback.callback(path.unlink)
                with self._connection.open_stream("GET", f"{self._route}/{route}") as response:
                    output_file.writelines(response.iter_bytes())
                output_file.flush()
                rollback.pop_all()
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None
        if notice := response.headers.get("Skerry-Notice"):
            logging.getLogger("skerry").warning("%s", notice)
        return path

    def query_evaluations(
        self,
        filters: Mapping[str, str] | None = None,
        *,
        sort: str | None = None,
        descending: bool = False,
        offset: int = 0,
        limit: int = 50,
    ) -> "pd.DataFrame":
        """Fetch rows of the dashboard's table, without downloading the store.

        Args:
            filters: A [condition](../service.md#filters) for each column name, such as
                `{"rate": "<0.1", "model": "=svm"}`.
            sort: The column to sort by. By default, the best evaluations come first.
            descending: Whether to reverse the order. Missing values of `sort` stay last.
            offset: The number of rows to skip.
            limit: The maximum number of rows, at most 1,000.

        Returns:
            The columns of `export`, and the index and the failure group of each row. Texts are
            abbreviated to 200 characters, and a cause to its message. `attrs["row_count"]` is the
            number of rows that match `filters`.

        Raises:
            InputError: A column does not exist, or a condition or a number is invalid.
            ServiceError: The run has no store yet.
        """
        import pandas as pd  # slow to import

        query = {
            "filters": json.dumps(dict(filters or {}), default=repr),
            "descending": descending,
            "offset": offset,
            "limit": limit,
        }
        if sort is not None:
            query["sort"] = sort
        page = self._connection.request_json("GET", f"{self._route}/analysis/rows", params=query)
        table = pd.DataFrame(page["rows"], columns=page["columns"])
        table.attrs["row_count"] = page["row_count"]
        return table

    def list_failure_groups(self) -> list[dict[str, Any]]:
        """Fetch the stored failures, grouped by their status and message.

        Returns:
            The 20 largest groups, as dicts with the keys `id`, `status`, `count`, `summary`,
            `cause`, and `parameters`, which lists the values at which the failures occurred.

        Raises:
            ServiceError: The run has no store yet.
        """
        body = self._connection.request_json("GET", f"{self._route}/analysis/failures")
        groups: list[dict[str, Any]] = body["groups"]
        return groups

    def output(self) -> str:
        """Fetch the run's output log.

        Returns:
            The last 64 kB of its standard output and standard error.
        """
        with self._connection.open_stream("GET", f"{self._route}/output") as response:
            return response.read().decode()

    def stop(self) -> RunView:
        """Stop the run, and block until it has stopped. It can be resumed.

        Returns:
            The final status. A run that had already ended is unchanged.
        """
        self._connection.request_json("POST", f"{self._route}/stop")
        self._wait_until_ended()
        return self.status

    def resume(self, **options: object) -> RunView:
        """Queue a stopped or failed run again, or extend a finished one.

        Args:
            **options: Keywords that may change on resume, such as `evaluations`, `workers`,
                `retry_failed` or `accept_changes`. Termination criteria apply to the entire run.

        Returns:
            The new value of `status`. This method does not wait for the run to start.

        Raises:
            InputError: An option is invalid, or cannot change on resume.
            ServiceError: The run is still active.
        """
        options = _validate_options(options)
        body = self._connection.request_json("POST", f"{self._route}/resume", json=options)
        return self._update_status(body)

    def delete(self) -> None:
        """Permanently delete the run, with its store and files.

        Raises:
            ServiceError: The run is still active.
        """
        self._connection.request_json("DELETE", self._route)

    def _wait_until_ended(self) -> None:
        for _ in self.watch():
            pass

    def _update_status(self, body: object) -> RunView:
        self.status = RunView.model_validate(body)
        return self.status


def _derive_run_name(spec_path: Path) -> str:
    name = spec_path.parent.name if spec_path.stem == "spec" else spec_path.stem
    return name[:MAX_NAME_LENGTH]


def _validate_options(options: Mapping[str, object]) -> dict[str, object]:
    """Return the options that are not None. Raise `InputError` unless they are JSON scalars."""
    validated_options = validate_options(options)
    for name, value in validated_options.items():
        if not isinstance(value, int | float | str):
            raise InputError(
                f"{name}: expected a number, a string or a bool, got {type(value).__name__}; "
                "set it in the spec instead"
            )
    return validated_options


def _iterate_lines(response: httpx.Response) -> Iterator[bytes]:
    """Split the body at LF. `iter_lines` also splits at U+2028, which a run's name may contain."""
    partial_line = b""
    for chunk in response.iter_bytes():
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        yield from lines
