"""The declaration of a problem's `skerry solve` subcommand.

`skerry --help` imports this module and each problem's `command` module, so none of them may import
the engine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skerry.problems.solver import Solver


@dataclass(frozen=True, kw_only=True)
class SolverOption:
    """An optional flag of one problem.

    Attributes:
        name: The flag, and the key for `Solver.from_launch`. Stores hold it, so it must not change.
        value_type: The type of its argument. A `Path` reaches the solver as an absolute path in a
            string.
        help: The text in the help.
    """

    name: str
    value_type: type
    help: str


@dataclass(frozen=True, kw_only=True)
class SolveCommand:
    """The subcommand `skerry solve NAME FILE`.

    Attributes:
        name: The subcommand. Stores hold it, so it must not change.
        help: The description of the subcommand.
        file_help: The description of the argument FILE.
        import_solver: A function that imports and returns the solver class.
        options: The flags in addition to those of every run.
    """

    name: str
    help: str
    file_help: str
    import_solver: Callable[[], "type[Solver]"]
    options: Sequence[SolverOption] = ()
