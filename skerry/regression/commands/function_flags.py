"""The values of `--functions`, `--function-costs` and `--nesting-limits`."""

from pathlib import Path

from skerry.api.import_reference import import_reference
from skerry.shared.errors import InputError
from skerry.shared.validation import error_context


def load_functions(flag_value: str | None) -> list[object] | None:
    """Split the value of `--functions`, and import each entry of the form file.py:name."""
    if flag_value is None:
        return None
    functions: list[object] = []
    for entry in map(str.strip, flag_value.split(",")):
        if ":" in entry:
            with error_context("functions"):
                name = entry.rpartition(":")[2]
                functions.append({name: import_reference(entry, Path.cwd())})
        else:
            functions.append(entry)
    return functions


def parse_costs_flag(flag_value: str | None) -> dict[str, int] | None:
    """Parse the value of `--function-costs`, such as exp=3,sin=2."""
    if flag_value is None:
        return None
    with error_context("function_costs"):
        return _split_assignments(flag_value, example="exp=3,sin=2")


def parse_limits_flag(flag_value: str | None) -> object:
    """Parse the value of `--nesting-limits`, such as sin:sin=0,sin:cos=0,exp=1 or 0."""
    if flag_value is None:
        return None
    if flag_value.strip().isdecimal():
        return int(flag_value)
    limits: dict[str, int | dict[str, int]] = {}
    with error_context("nesting_limits"):
        for names, depth in _split_assignments(flag_value, example="sin:cos=0,exp=1").items():
            outer, separator, inner = map(str.strip, names.partition(":"))
            depths = limits.get(outer, {})
            if isinstance(depths, int) or (depths and not separator):
                raise InputError(f"expected {outer}=DEPTH or {outer}:INNER=DEPTH, got both")
            limits[outer] = depths | {inner: depth} if separator else depth
    return limits


def _split_assignments(flag_value: str, example: str) -> dict[str, int]:
    assignments = {}
    for entry in flag_value.split(","):
        name, _, number = map(str.strip, entry.partition("="))
        if not number.isdecimal():
            raise InputError(f"expected entries such as {example}, got {entry!r}")
        assignments[name] = int(number)
    return assignments
