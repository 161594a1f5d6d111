"""skerry's exception classes, and the formatting of exceptions from the user's code."""

import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

PROGRAMMING_ERROR_LIMIT = 10
"""A run stops if this many of its first evaluations fail with the same programming error."""

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_PROGRAMMING_ERROR_PATTERN = re.compile(
    r"^((Name|Attribute|Type|Key|Import|ModuleNotFound|Syntax|Indentation)Error: (?!.*NoneType)"
    r"|It returned a dict with the keys)",
    re.MULTILINE,
)

_Return = TypeVar("_Return")


class SkerryError(Exception):
    """Base class of the errors that a user can correct.

    The message says what to correct, so the command line prints it without a traceback. This class
    is also raised directly, for example if an optional dependency is missing.

    Attributes:
        result: The `Result` so far, if the error ended a run that had already found a solution.
            Otherwise None.
    """

    result: Any = None


class InputError(SkerryError, ValueError):
    """An argument, a spec or an input file is invalid.

    The message names the field, and the expected and the actual value. It is also a `ValueError`.
    The command line exits with status 2.
    """


class FitnessError(SkerryError):
    """The fitness function or a constraint function fails in a way that ends the run.

    A single failed evaluation is only counted, in `result.failures`. This error is raised if too
    many consecutive evaluations fail, if a fitness class cannot be instantiated, or if a vectorized
    function returns the wrong shape. The message includes the user's traceback, if there is one.
    """


class OperatorError(SkerryError):
    """A user-defined operator raised an exception or returned an invalid genome.

    The operators are the crossover, mutation, repair and create functions. Unlike a failed
    evaluation, the first failure of an operator ends the run.
    """


class WorkerError(SkerryError):
    """The run cannot use its workers.

    For example, Ray cannot be started or reached, no node has the requested resources, or the
    fitness function cannot be serialized.
    """


class StoreError(SkerryError):
    """A run's store is in use by another process, is damaged, or cannot be written."""


class ServiceError(SkerryError):
    """The service cannot start, is unreachable or rejects a request, or a submitted run failed."""


class StepLimit(Exception):
    """A tree program exceeded the `max_steps` of its `Trees` space.

    Calling the program raises it. The fitness function may catch it, for example to return a
    penalty; otherwise that evaluation fails and the run continues.
    """


class EvaluationError(Exception):
    """One evaluation failed in a subprocess or an external program. The run continues.

    Args:
        status: The failure status from `shared.population`, such as `TIMED_OUT`.
        cause: The complete description, which is recorded without a further traceback.

    Attributes:
        status: The `status` argument.
    """

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def make_setup_error(traceback_text: str) -> FitnessError:
    """Return the error for a fitness function that cannot be loaded or instantiated."""
    return FitnessError(f"The fitness function could not be set up:\n\n{traceback_text}")


def format_user_traceback(error: BaseException) -> str:
    """Format `error` as Python would, starting at the first frame outside skerry."""
    entry = error.__traceback__
    while entry and _is_internal_file(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry)).rstrip()


def is_programming_error(cause: str) -> bool:
    """Return whether a failure's cause rarely depends on the genome, as with a misspelled name."""
    return bool(_PROGRAMMING_ERROR_PATTERN.search(cause))


def call_operator(
    role: str, function: Callable[..., _Return], /, *args: object, **kwargs: object
) -> _Return:
    """Call a user-defined operator, and convert any exception to an `OperatorError`.

    Args:
        role: The operator's name in the message, such as "mutation".
    """
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise OperatorError(
            f"The {role} function raised:\n\n{format_user_traceback(error)}"
        ) from None


def _is_internal_file(filename: str) -> bool:
    is_import_machinery = filename.startswith("<frozen importlib")
    return is_import_machinery or Path(filename).is_relative_to(_PACKAGE_DIRECTORY)
