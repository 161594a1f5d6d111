"""The files through which a `Command`'s program receives a genome and reports a fitness."""

import contextlib
import json
import math
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from skerry.shared.errors import EvaluationError, InputError
from skerry.shared.population import INVALID_FITNESS
from skerry.shared.validation import error_context, format_value
from skerry.workers.processes.program_runner import OUTPUT_TAIL_BYTES

GENOME_FILE_NAME = "genome.json"

Patterns = re.Pattern[str] | dict[str, re.Pattern[str]]
"""The pattern of a single number, or that of each named value."""

_MAX_QUOTED_LENGTH = 200
_MAX_SEARCHED_BYTES = 2**28


def compile_patterns(patterns: object) -> Patterns:
    """Compile the argument `patterns` of `Command`, or raise `InputError`."""
    if not (isinstance(patterns, Mapping) and patterns):
        return _compile_pattern(patterns)
    compiled = {}
    for name, pattern in patterns.items():
        with error_context(name):
            compiled[str(name)] = _compile_pattern(pattern)
    return compiled


def _compile_pattern(pattern: object) -> re.Pattern[str]:
    if isinstance(pattern, str):
        try:
            pattern = re.compile(pattern, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"expected a regular expression, got {pattern!r}: {error}") from None
    if not (isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str)):
        raise InputError(f"expected a regular expression, got {format_value(pattern)}")
    if pattern.groups != 1:
        raise InputError(
            rf"expected one group around the number, as in 'drag = (\S+)', got {pattern.groups} "
            f"in '{pattern.pattern}'; write other groups as (?:...)"
        )
    return pattern


def read_tail(path: Path, max_bytes: int = OUTPUT_TAIL_BYTES) -> str:
    """Return the last `max_bytes` of a file as text, or "" if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - max_bytes))
        return file.read().decode("utf-8-sig", errors="replace")
    return ""


def read_fitness(path: Path, patterns: Patterns | None) -> object:
    """Return the number or the dict of values that a program wrote to `path`.

    Without `patterns`, the file's complete text or its last line is a number or a JSON object.

    Raises:
        EvaluationError: If a value is missing, or is not a number.
    """
    if patterns is None:
        return _parse_report(read_tail(path).strip(), path)
    text = read_tail(path, _MAX_SEARCHED_BYTES).replace("\r\n", "\n")
    if isinstance(patterns, dict):
        return {name: _search_number(item, text, path, name) for name, item in patterns.items()}
    return _search_number(patterns, text, path, "the fitness")


def _parse_report(text: str, path: Path) -> object:
    for candidate in (text, text.rpartition("\n")[2].strip()):
        with contextlib.suppress(ValueError, RecursionError):
            if candidate.startswith("{"):
                return json.loads(candidate)
            if not math.isnan(number := _parse_number(candidate)):
                return number
    raise EvaluationError(
        INVALID_FITNESS,
        f"Expected a number or a JSON object in {path.name}; {_describe_output(text, path)}.",
    )


def _search_number(pattern: re.Pattern[str], text: str, path: Path, name: str) -> float:
    """Return the number in the last match, because an iterative solver prints its result last."""
    matches: list[str] = pattern.findall(text)
    if not matches:
        raise EvaluationError(
            INVALID_FITNESS,
            f"Expected a match of '{pattern.pattern}' for {name} in {path.name}; "
            f"{_describe_output(text.strip(), path)}.",
        )
    try:
        return _parse_number(matches[-1])
    except ValueError:
        raise EvaluationError(
            INVALID_FITNESS,
            f"Expected a number for {name} in {path.name}; "
            f"'{pattern.pattern}' captured {matches[-1][:_MAX_QUOTED_LENGTH]!r}.",
        ) from None


def _parse_number(text: str) -> float:
    return float(text.upper().replace("D", "E"))  # Fortran writes 1.5D+00


def _describe_output(text: str, path: Path) -> str:
    if text:
        last_line = text.rpartition("\n")[2].strip()
        return f"its last line is {last_line[:_MAX_QUOTED_LENGTH]!r}"
    return "the file is empty" if path.exists() else "the file is missing"


def copy_smallest_files(source: Path, destination: Path, max_bytes: int) -> None:
    """Copy the regular files below `source`, smallest first, up to a total of `max_bytes`."""
    remaining_bytes = max_bytes
    for path in sorted(list_regular_files(source), key=lambda path: path.stat().st_size):
        remaining_bytes -= path.stat().st_size
        if remaining_bytes < 0:
            return
        copy_path = destination / path.relative_to(source)
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy_path)


def list_regular_files(directory: Path) -> list[Path]:
    """Return the files below `directory`, without following symbolic links."""
    return [path for path in directory.rglob("*") if path.is_file() and not path.is_symlink()]
