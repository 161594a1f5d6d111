"""The subcommand `skerry solve mknap`."""

from typing import TYPE_CHECKING

from skerry.problems.command import SolveCommand, SolverOption

if TYPE_CHECKING:
    from skerry.problems.solver import Solver


def _import_solver() -> "type[Solver]":
    from skerry.problems.mkp.solver import MKPSolver  # imports the engine

    return MKPSolver


COMMAND = SolveCommand(
    name="mknap",
    help="Solve a multidimensional knapsack, whose items must fit several capacities.",
    file_help="A file in OR-Library's format.",
    import_solver=_import_solver,
    options=[
        SolverOption(
            name="index", value_type=int, help="The index of the instance in the file, from 0."
        ),
    ],
)
