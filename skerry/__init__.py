"""Evolutionary optimization in one process, on every core or on a Ray cluster.

Start with `minimize`, `maximize` or `evolve`. The public names are listed in `__init__.pyi`, and
each is imported on first use, so that the command line and worker processes start quickly.
"""

import functools
from collections.abc import Callable

from skerry.shared.importing import disable_gc

_EXCLUDED_FROM_ALL = {
    "Client",
    "OptunaSampler",
    "SearchCV",
    "SymbolicClassifier",
    "SymbolicRegressor",
    "TuneSearcher",
    "export",
    "load",
}
"""`from skerry import *` omits these, which need an optional extra or are slow to import."""


@functools.cache
def _read_stub() -> tuple[Callable[[str], object], list[str]]:
    """Return a function that imports a public name, and the list of all public names."""
    import lazy_loader  # with the parsing of the stub, this would slow down `import skerry`

    import_name, _, public_names = lazy_loader.attach_stub(__name__, __file__)
    return import_name, public_names


def __getattr__(name: str) -> object:
    if name == "__all__":
        return [public_name for public_name in __dir__() if public_name not in _EXCLUDED_FROM_ALL]
    if name.startswith("_") or name not in __dir__():
        raise AttributeError(f"module 'skerry' has no attribute {name!r}")
    import_name, _ = _read_stub()
    with disable_gc():
        return import_name(name)


def __dir__() -> list[str]:
    _, public_names = _read_stub()
    return public_names
