"""The flags of every command that runs an evolution, derived from the fields of `RunConfig`."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import typer

from skerry.api.config import KEYWORDS, Flag, FlagGroup

NO_STORE = "no_store"
"""The one flag that is not a keyword: the command line creates a store by default."""


def _collect_flags() -> dict[str, Flag]:
    """Return all flags by name, sorted by their group."""
    flags = {name: keyword.flag for name, keyword in KEYWORDS.items() if keyword.flag}
    flags[NO_STORE] = Flag(bool, FlagGroup.STORE, "Do not write a store.", is_negatable=False)
    return {
        name: flag for group in FlagGroup for name, flag in flags.items() if flag.group is group
    }


_FLAGS = _collect_flags()
RESUME_FLAGS = [
    name
    for name in _FLAGS
    if name not in ("store", NO_STORE) and not KEYWORDS[name].is_fixed_on_resume
]

AsJson = Annotated[
    bool,
    typer.Option(
        "--json", help="Print only the result, as JSON.", rich_help_panel=FlagGroup.OUTPUT.value
    ),
]


def list_service_flags(*, is_resume: bool) -> list[str]:
    """Return the flags of a command that submits a run to the service, or resumes one there."""
    names = []
    for name in _FLAGS:
        keyword = KEYWORDS.get(name)
        if keyword and keyword.in_service:
            is_excluded = keyword.is_fixed_on_resume if is_resume else keyword.is_per_call
            if not is_excluded:
                names.append(name)
    return [*names, "progress"]  # the client displays the progress itself


def with_run_flags(
    command: Callable[..., None], names: Iterable[str] = tuple(_FLAGS)
) -> Callable[..., None]:
    """Add the flags `names` to a command. Its `**options` receives those that the user passed."""

    @functools.wraps(command)
    def call_command(**arguments: object) -> None:
        # typer has no union types, so `--workers` is a string: "auto" or digits.
        workers = arguments.get("workers")
        if isinstance(workers, str) and workers.isascii() and workers.isdecimal():
            arguments["workers"] = int(workers)
        command(**{name: value for name, value in arguments.items() if value is not None})

    *parameters, _options = inspect.signature(command).parameters.values()
    parameters += [_create_flag_parameter(name, _FLAGS[name]) for name in names]
    set_parameters(call_command, parameters)
    return call_command


def create_option_parameter(name: str, value_type: type, option: object) -> inspect.Parameter:
    """Return a parameter that typer reads as the `typer.Option` `option`, with None as default."""
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def set_parameters(function: Callable[..., None], parameters: Sequence[inspect.Parameter]) -> None:
    """Replace the signature and annotations from which typer derives a command's arguments."""
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def _create_flag_parameter(name: str, flag: Flag) -> inspect.Parameter:
    # typer adds the `--no-` form of a boolean flag unless the flag's name is explicit.
    explicit_names = [] if flag.is_negatable else [f"--{name.replace('_', '-')}"]
    option = typer.Option(
        *explicit_names, help=flag.help, rich_help_panel=flag.group.value, show_default=False
    )
    return create_option_parameter(name, flag.value_type, option)
