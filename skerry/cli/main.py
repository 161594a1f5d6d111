"""The commands of the `skerry` program.

Each imports the engine only when it runs, so that `--help` is fast.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from skerry.cli import regression, runs, service
from skerry.cli.exit_handling import get_result_formatter, run_and_exit, shorten_interpreter_exit
from skerry.cli.flags import RESUME_FLAGS, AsJson, with_run_flags
from skerry.cli.solve import create_solve_app, load_solve_commands
from skerry.cli.supervisor import fork_supervised_child
from skerry.cli.templates import write_templates
from skerry.shared.errors import InputError
from skerry.shared.operating_system import CAN_FORK

_StoreArgument = Annotated[Path, typer.Argument(help="The store of a run.", metavar="RUN")]


def initialize_project(
    directory: Annotated[
        Path, typer.Argument(help="The output directory. It is created if necessary.")
    ] = Path(),
) -> None:
    """Write a commented spec and fitness function as a template."""
    run_and_exit(lambda: write_templates(directory), str, redirects_stdout=False)


def run_spec(
    spec: Annotated[Path, typer.Argument(help="A TOML file that describes the run.")],
    as_json: AsJson = False,
    **options: object,
) -> None:
    """Run the optimization that a spec describes. A flag overrides the key of the same name."""
    runs.run_spec(spec, options, as_json)


def resume_run(store: _StoreArgument, as_json: AsJson = False, **options: object) -> None:
    """Resume an interrupted run, or extend a run with a later termination criterion."""
    runs.resume_run(store, load_solve_commands(), options, as_json)


def show_result(
    store: _StoreArgument,
    web: Annotated[bool, typer.Option("--web", help="Open the dashboard in a browser.")] = False,
    port: Annotated[int, typer.Option(help="The port for --web; 0 selects a free one.")] = 0,
    compare: Annotated[
        list[Path] | None,
        typer.Option(metavar="RUN", help="Another store for the dashboard. Implies --web."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the final or intermediate result of a run."""

    def open_dashboard() -> None:
        from skerry.service.server import serve_stores

        serve_stores([store, *(compare or [])], port)

    def load_result() -> object:
        from skerry.storage.reader import load_summary

        return load_summary(store)

    action = open_dashboard if web or compare else load_result
    run_and_exit(action, get_result_formatter(as_json), redirects_stdout=as_json)


def export_evaluations(
    store: _StoreArgument,
    file: Annotated[
        Path | None, typer.Argument(help="A .csv or .parquet file. By default, CSV is printed.")
    ] = None,
) -> None:
    """Write a table with a row for each stored evaluation."""

    def write_export() -> None:
        from skerry.storage.export import export
        from skerry.storage.table_writer import write_table

        if file and file.exists() and store.exists() and file.samefile(store):
            raise InputError(f"{file}: this would overwrite the store")
        write_table(export(store), file)

    run_and_exit(write_export, str, redirects_stdout=False)


app = typer.Typer(
    help="Evolutionary optimization in one process, on every core or on a Ray cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(with_run_flags(regression.fit, regression.RUN_FLAGS))
app.command()(regression.predict)
app.command("init")(initialize_project)
app.command("run")(with_run_flags(run_spec))
app.command("resume")(with_run_flags(resume_run, RESUME_FLAGS))
app.command("show")(show_result)
app.command("export")(export_evaluations)
app.command()(service.serve)
app.command()(with_run_flags(service.submit, service.SUBMIT_FLAGS))
app.add_typer(create_solve_app(), name="solve")
app.add_typer(service.runs, name="runs")


def main() -> None:
    """Run the command in `sys.argv`, under a supervisor if it calls a user's fitness function."""
    command = sys.argv[1] if len(sys.argv) > 1 else None
    shorten_interpreter_exit(sys.argv[1:])
    if command in ("run", "resume") and CAN_FORK:
        fork_supervised_child()
    app(prog_name="skerry")
