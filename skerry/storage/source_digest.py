"""Source digests of user functions, which stores of version 0.1.0 hold instead of a fingerprint."""

import ast
import contextlib
import functools
import inspect
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skerry.shared.problem import Problem
from skerry.shared.storage_names import is_skerry_definition
from skerry.storage import format_v1
from skerry.storage.config_fingerprint import format_setting
from skerry.workers.evaluation.command import Command
from skerry.workers.inspection.digests import digest_bytes

MAX_SCRIPT_BYTES = 10_000_000
"""Version 0.1.0 did not digest a larger file among a command's arguments."""


def find_source_change(
    metadata: Mapping[str, Any], fitness: object, constraints: Sequence[object]
) -> str | None:
    """Describe how the fitness or a constraints function differs from its digest in `metadata`."""
    fitness_digest = _compute_source_digest(fitness)
    if fitness_digest is not None and fitness_digest != metadata[format_v1.SOURCE_DIGEST_KEY]:
        return "its code is not the same"
    stored_digests = metadata[format_v1.IDENTITY_KEY]["constraints"]
    for digest in map(_compute_source_digest, constraints):
        if digest is not None and digest not in stored_digests:
            return "the code of a constraints function is not the same"
    return None


def _compute_source_digest(function: object) -> str | None:
    """Digest `function` as version 0.1.0 did.

    Return None for skerry's own code, such as a built-in problem, which differs by release.
    """
    if isinstance(function, Problem):
        return None
    if isinstance(function, Command):
        return _digest_command(function)
    arguments: list[object] = []
    while isinstance(function, functools.partial):
        arguments += [*function.args, *function.keywords.values()]
        function = function.func
    function = getattr(function, "py_func", function)  # unwrap a numba dispatcher
    if inspect.isroutine(function) or inspect.isclass(function):
        definition: Any = function
    else:
        definition = type(function)
    if is_skerry_definition(definition):
        return None
    text = getattr(definition, "__qualname__", "")
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        if definition.__name__ != "<lambda>":
            source = textwrap.dedent(inspect.getsource(definition))
            text = ast.unparse(ast.parse(source))  # this removes comments and formatting
    return digest_bytes("".join([text, *map(format_setting, arguments)]).encode())


def _digest_command(command: Command) -> str:
    # An argument can be any string, which `os.path.isfile` tests without raising.
    paths = map(Path, filter(os.path.isfile, command.arguments))
    scripts = [path.read_bytes() for path in paths if path.stat().st_size < MAX_SCRIPT_BYTES]
    settings = repr((command.arguments, command.output, command.files))
    return digest_bytes(b"".join([settings.encode(), *scripts]))
