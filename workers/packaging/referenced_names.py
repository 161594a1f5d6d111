"""Heuristics that guess which data files and environment variables a job uses.

Every short string in the job's code and data is a candidate name. A candidate counts if a file, a
directory or a variable of that name exists. `files=` lists what these rules miss.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType

MAX_NAME_COUNT = 5000
"""The limit on the candidates taken from a job's data."""
MAX_NAME_LENGTH = 1000
MAX_SCANNED_LENGTH = 100_000
"""The limit on the length of text that is searched for variable names."""

_BARE_VARIABLE = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")
_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")


def is_candidate_name(text: str) -> bool:
    return 1 < len(text) < MAX_NAME_LENGTH and text.isprintable()


def find_names_in_code(constant: object) -> Iterator[str]:
    """Yield the candidate names among the constants of a code object, at any depth."""
    if isinstance(constant, str):
        if is_candidate_name(constant):
            yield constant
    elif isinstance(constant, CodeType):
        yield from find_names_in_code(constant.co_consts)
    elif isinstance(constant, tuple):
        for element in constant:
            yield from find_names_in_code(element)


def find_variables_in_bytes(data: bytes) -> list[str]:
    """Return the set environment variables named in `data`, such as a `Command`'s script."""
    if len(data) >= MAX_SCANNED_LENGTH:
        return []
    return [name for name in map(bytes.decode, _BARE_VARIABLE.findall(data)) if name in os.environ]


def find_shell_variables(text: str) -> list[str]:
    """Return each name that appears in `text` as `$NAME` or `${NAME}`."""
    return _SHELL_VARIABLE.findall(text[:MAX_SCANNED_LENGTH])


def find_referenced_paths(names: Iterable[str], search_roots: set[Path]) -> set[Path]:
    """Return the files and directories that `names` refer to, outside the Python installation."""
    paths = set()
    for name in names:
        is_relative = not os.path.isabs(name)  # noqa: PTH117
        # For f"data/run{n}.csv", the code holds "data/run", so try the parent directory too.
        variants = {name, os.path.dirname(name)} if is_relative else {name}  # noqa: PTH120
        candidates = {
            Path(os.path.normpath(root / variant)) for root in search_roots for variant in variants
        }
        paths |= {path for path in candidates if _is_user_data(path, is_relative, search_roots)}
    return paths


def is_inside_any(path: Path, directories: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, directories))


def _is_user_data(path: Path, is_named_relatively: bool, search_roots: set[Path]) -> bool:
    # Unlike the methods of Path, os.path accepts any string without raising.
    if os.path.isfile(path):  # noqa: PTH113
        is_match = is_named_relatively or is_inside_any(path, search_roots)
    elif os.path.isdir(path):  # noqa: PTH112
        is_match = path not in search_roots and is_inside_any(path, search_roots)
    else:
        return False
    return is_match and not path.is_relative_to(sys.prefix)
