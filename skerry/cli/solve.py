"""The subcommands of `skerry solve`, one for each built-in problem."""

import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from skerry.cli import runs
from skerry.cli.flags import AsJson, create_option_parameter, set_parameters, with_run_flags
from skerry.problems.command import SolveCommand

_COMMAND_MODULES = (
    "skerry.problems.knapsack.command",
    "skerry.problems.mkp.command",
    "skerry.problems.tsp.command",
)
"""One line registers a problem. Its module defines a `SolveCommand` named `COMMAND`."""


def load_solve_commands() -> dict[str, SolveCommand]:
    """Return the registered subcommands by name."""
    commands = [importlib.import_module(module).COMMAND for module in _COMMAND_MODULES]
    return {command.name: command for command in commands}


def create_solve_app() -> typer.Typer:
    app = typer.Typer(help="Solve a built-in type of problem from a file.", no_args_is_help=True)
    for name, command in load_solve_commands().items():
        app.command(name, help=command.help)(with_run_flags(_create_handler(command)))
    return app


def _create_handler(command: SolveCommand) -> Callable[..., None]:
    """Return the function that typer calls, with the command's options in its signature."""

    def solve(
        file: Annotated[Path, typer.Argument(help=command.file_help)],
        *,
        as_json: AsJson = False,
        **options: object,
    ) -> None:
        solver_options = {}
        for option in command.options:
            value = options.pop(option.name, None)
            # They are stored as JSON, and the run may be resumed from another directory.
            solver_options[option.name] = (
                str(value.absolute()) if isinstance(value, Path) else value
            )
        runs.run_solver(command, file, solver_options, options, as_json)

    file_parameter, *other_parameters = inspect.signature(solve).parameters.values()
    option_parameters = [
        create_option_parameter(option.name, option.value_type, typer.Option(help=option.help))
        for option in command.options
    ]
    set_parameters(solve, [file_parameter, *option_parameters, *other_parameters])
    return solve
