"""The commands `skerry serve`, `skerry submit` and `skerry runs`.

Each imports the service only when it runs: the import is slow, and needs the extra `service`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from skerry.cli.exit_handling import get_result_formatter, run_and_exit
from skerry.cli.flags import AsJson, list_service_flags, with_run_flags

if TYPE_CHECKING:
    from skerry.results.result import Result
    from skerry.service.client.client import Client, RemoteRun
    from skerry.service.models import RunView

SUBMIT_FLAGS = list_service_flags(is_resume=False)

_Value = TypeVar("_Value")

_Url = Annotated[
    str | None,
    typer.Option(
        help="URL of the service. Defaults to $SKERRY_URL, and then to the local service. "
        "A URL without a token needs $SKERRY_TOKEN.",
        show_default=False,
    ),
]
_RunId = Annotated[str, typer.Argument(metavar="ID", help="Run id, from `skerry runs list`.")]
_Detach = Annotated[bool, typer.Option("--detach", help="Print the run id and exit immediately.")]

runs = typer.Typer(help="Manage the runs of a service.", no_args_is_help=True)


def serve(
    directory: Annotated[
        Path | None,
        typer.Option(
            "--folder",
            help="Data directory for the runs and the token.",
            show_default="~/.local/share/skerry",
        ),
    ] = None,
    port: Annotated[int, typer.Option(help="Port to listen on; 0 selects a free one.")] = 8642,
    host: Annotated[str, typer.Option(help="IP address to listen on.")] = "127.0.0.1",
    address: Annotated[
        str | None,
        typer.Option(help="Ray cluster to join, as host:port or auto. Defaults to a local one."),
    ] = None,
    certificate: Annotated[Path | None, typer.Option(help="TLS certificate (PEM file).")] = None,
    key: Annotated[
        Path | None, typer.Option(help="TLS private key, if it is not in the certificate file.")
    ] = None,
) -> None:
    """Run the service: a run queue on Ray, with an HTTP API and a dashboard."""

    def run_server() -> None:
        from skerry.service.server import run_service

        run_service(
            directory=directory,
            host=host,
            port=port,
            ray_address=address,
            certificate_path=certificate,
            key_path=key,
        )

    run_and_exit(run_server, str, redirects_stdout=False)


def submit(
    spec: Annotated[Path, typer.Argument(help="TOML file that describes the run.")],
    name: Annotated[str | None, typer.Option(help="Display name of the run.")] = None,
    url: _Url = None,
    detach: _Detach = False,
    as_json: AsJson = False,
    **options: object,
) -> None:
    """Upload a spec and the files in its directory to a service, and follow the run."""
    show_progress = bool(options.pop("progress", True))
    _follow_run(
        url,
        lambda client: client.submit(spec, name, **options),
        detach=detach,
        as_json=as_json,
        show_progress=show_progress,
    )


@runs.command("list")
def list_runs(url: _Url = None, as_json: AsJson = False) -> None:
    """List the runs, newest first."""

    def format_runs(remote_runs: list["RemoteRun"]) -> str:
        views = [run.status for run in remote_runs]
        if as_json:
            return json.dumps([view.model_dump(mode="json") for view in views])
        lines = [
            f"{view.id}  {view.state:<9} {view.name!r}  {_format_progress(view)}".rstrip()
            for view in views
        ]
        return "\n".join(lines) or "There are no runs."

    _call_service(url, lambda client: client.runs(), format_runs)


@runs.command("watch")
def watch_run(run_id: _RunId, url: _Url = None, as_json: AsJson = False) -> None:
    """Follow a run until it ends, and print its result."""
    _follow_run(
        url, lambda client: client.run(run_id), detach=False, as_json=as_json, show_progress=True
    )


@runs.command("output")
def print_output(run_id: _RunId, url: _Url = None) -> None:
    """Print the end of a run's standard output and standard error."""
    _call_service(url, lambda client: client.run(run_id).output(), str.rstrip)


@runs.command("stop")
def stop_run(run_id: _RunId, url: _Url = None) -> None:
    """Stop a run. It can be resumed."""
    _call_service(url, lambda client: client.run(run_id).stop().state, str)


def resume_run(
    run_id: _RunId,
    url: _Url = None,
    detach: _Detach = False,
    as_json: AsJson = False,
    **options: object,
) -> None:
    """Resume a stopped or failed run, or extend a finished one with a higher limit."""
    show_progress = bool(options.pop("progress", True))

    def request_resume(client: "Client") -> "RemoteRun":
        run = client.run(run_id)
        run.resume(**options)
        return run

    _follow_run(url, request_resume, detach=detach, as_json=as_json, show_progress=show_progress)


runs.command("resume")(with_run_flags(resume_run, list_service_flags(is_resume=True)))


@runs.command("download")
def download_run(
    run_id: _RunId,
    file: Annotated[
        Path, typer.Argument(help="New file: .db for the store, .csv or .parquet for the table.")
    ],
    url: _Url = None,
) -> None:
    """Download a run's store, or the table of its evaluations."""
    _call_service(url, lambda client: client.run(run_id).download(file), str)


@runs.command("delete")
def delete_run(run_id: _RunId, url: _Url = None) -> None:
    """Delete a run that has ended, with its store and files."""
    _call_service(url, lambda client: client.run(run_id).delete(), str)


def _call_service(
    url: str | None, action: Callable[["Client"], _Value], format_value: Callable[[_Value], str]
) -> None:
    """Call `action` with a client, print its return value unless that is None, and exit."""

    def call_action() -> _Value:
        from skerry.service.client.client import Client

        with Client(url) as client:
            return action(client)

    run_and_exit(call_action, format_value, redirects_stdout=False)


def _follow_run(
    url: str | None,
    get_run: Callable[["Client"], "RemoteRun"],
    *,
    detach: bool,
    as_json: bool,
    show_progress: bool,
) -> None:
    """Wait for the run that `get_run` returns and print its result, or with `detach` its id."""

    def format_detached_run(run: "RemoteRun") -> str:
        return run.status.model_dump_json() if as_json else run.id

    def wait_for_result(client: "Client") -> "Result":
        return _wait_with_progress(get_run(client), client.url, show_progress)

    if detach:
        _call_service(url, get_run, format_detached_run)
    else:
        _call_service(url, wait_for_result, get_result_formatter(as_json))


def _wait_with_progress(run: "RemoteRun", service_url: str, show_progress: bool) -> "Result":
    """Wait for `run`, with its warnings and a progress bar on standard error."""
    from skerry.results.progress import open_progress_bar
    from skerry.service.models import ACTIVE_STATUSES

    if run.status.state in ACTIVE_STATUSES:
        link = f"{service_url}#run={run.id}"
        print(f"Run {run.id} continues if this command exits: {link}", file=sys.stderr)
    last_warning = None
    with open_progress_bar(show_progress) as update_bar:
        for view in run.watch():
            if view.warning not in (None, last_warning):
                last_warning = view.warning
                print(view.warning, file=sys.stderr)
            if update_bar:
                label = "queued" if view.state == "queued" else _format_progress(view)
                update_bar(label or "starting", view.progress.share if view.progress else None)
    return run.wait()


def _format_progress(view: "RunView") -> str:
    from skerry.results.progress import format_progress

    progress = view.progress
    if progress is None:
        return ""
    return format_progress(
        progress.best, progress.generations, progress.evaluations, progress.failures
    )
