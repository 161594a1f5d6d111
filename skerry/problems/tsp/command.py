"""The subcommand `skerry solve tsp`."""

from pathlib import Path
from typing import TYPE_CHECKING

from skerry.problems.command import SolveCommand, SolverOption

if TYPE_CHECKING:
    from skerry.problems.solver import Solver


def _import_solver() -> "type[Solver]":
    from skerry.problems.tsp.solver import TSPSolver  # imports the engine

    return TSPSolver


COMMAND = SolveCommand(
    name="tsp",
    help="Solve a traveling salesman problem: find a short tour through all cities.",
    file_help="A .tsp or .atsp file in TSPLIB's format.",
    import_solver=_import_solver,
    options=[
        SolverOption(
            name="tour",
            value_type=Path,
            help="The output file for the tour. By default, NAME.tour.",
        ),
        SolverOption(
            name="picture",
            value_type=Path,
            help="The output file for its plot. By default, NAME.png.",
        ),
    ],
)
