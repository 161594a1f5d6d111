"""The subcommand `skerry solve knapsack`."""

from typing import TYPE_CHECKING

from skerry.problems.command import SolveCommand

if TYPE_CHECKING:
    from skerry.problems.solver import Solver


def _import_solver() -> "type[Solver]":
    from skerry.problems.knapsack.solver import KnapsackSolver  # imports the engine

    return KnapsackSolver


COMMAND = SolveCommand(
    name="knapsack",
    help="Solve a 0/1 knapsack: select the most valuable items that fit the capacity.",
    file_help="A line 'items capacity', followed by a line 'value weight' for each item.",
    import_solver=_import_solver,
)
