"""Queries about installed packages: optional dependencies, versions and module origins."""

import functools
import importlib.util
import site
import sysconfig

from skerry.shared.errors import SkerryError
from skerry.shared.file_access import PACKAGES_MARKER

_TABLES_MODULES = ("bs4", "openpyxl", "pandas", "pint", "pyarrow", "sklearn", "sympy")
MODULES_BY_EXTRA = {
    "tables": _TABLES_MODULES,
    "service": (
        "fastapi",
        "fastapi_offline",
        "httpx",
        "platformdirs",
        "plotly",
        "prometheus_client",
        "python_multipart",
        "pythonjsonlogger",
        "uvicorn",
        *_TABLES_MODULES,
    ),
}
"""The import names of each extra's packages. A test compares them with pyproject.toml.

They are not read from the distribution's metadata, which is slow to import and may describe another
copy of skerry than the one on `sys.path`.
"""
_MODULES_REQUIRED_ON_USE = ("pint",)
"""An upgrade of skerry alone does not install these, and must not disable the rest of the extra."""


def require_extra(extra: str) -> None:
    """Raise `SkerryError`, with the installation command, if a package of `extra` is missing."""
    for module in MODULES_BY_EXTRA[extra]:
        if module not in _MODULES_REQUIRED_ON_USE:
            require_module(module, extra)


def require_module(module: str, extra: str) -> None:
    """Raise `SkerryError`, with the command that installs `extra`, if `module` is missing."""
    if not importlib.util.find_spec(module):
        raise SkerryError(
            f"{module} is not installed. This feature requires the extra `{extra}`: "
            f"pip install 'skerry[{extra}]'"
        )


@functools.lru_cache(maxsize=16384)  # each run calls it for every imported module
def is_user_module(name: str, location: str) -> bool:
    """Return whether a module is the user's code, which another interpreter may not have.

    Args:
        name: The module's dotted name. `__main__` and skerry's modules do not count.
        location: The path of the module's file or directory.
    """
    if name.partition(".")[0] in ("skerry", "__main__"):
        return False
    return not location.startswith(_get_library_directories()) and PACKAGES_MARKER not in location


@functools.cache
def get_reproducibility_versions() -> dict[str, str]:
    """Return the versions of the packages that determine the result for a fixed seed."""
    from importlib import metadata  # slow to import

    return {name: metadata.version(name) for name in ("skerry", "numpy", "numba")}


@functools.cache
def _get_library_directories() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), *site.getsitepackages())
