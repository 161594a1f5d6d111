"""Letting `pickle` and `multiprocessing` find functions and classes that were sent by value.

Both refer to a definition by its module and name. In a worker, that module is absent or holds
another object of the name.
"""

import functools
import importlib
import sys
from multiprocessing.reduction import ForkingPickler
from types import FunctionType, ModuleType

Definition = FunctionType | type

_definitions: dict[tuple[str, str], Definition] = {}
"""By module name and qualified name."""
_replaced_modules: list[ModuleType] = []
"""The process's original `__main__` is still running, and must stay referenced."""


def register_definitions(
    payload: object, definitions: list[Definition], main_path: str | None
) -> object:
    """Make `definitions` findable by name, and return `payload`.

    Unpickling a job calls this, once the job (`payload`) and its `definitions` exist.
    """
    _definitions.clear()
    for definition in definitions:
        _definitions[definition.__module__, definition.__qualname__] = definition
    main_module = ModuleType("__main__")
    if main_path:  # the start methods "spawn" and "forkserver" import it
        main_module.__file__ = main_path
    for (module_name, name), definition in _definitions.items():
        if module_name == "__main__" and "." not in name:
            setattr(main_module, name, definition)
    if not _replaced_modules:
        _replaced_modules.append(sys.modules["__main__"])
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main_module
    ForkingPickler.reducer_override = _reduce_definition  # type: ignore[method-assign, assignment]
    return payload


def _reduce_definition(_: ForkingPickler, value: object) -> object:
    if isinstance(value, Definition):
        key = value.__module__, value.__qualname__
        if _definitions.get(key) is value:
            return _find_definition, key
    return NotImplemented


def _find_definition(module_name: str, qualified_name: str) -> object:
    """Look up a definition that a forked child has inherited, or import it in a spawned child."""
    if (module_name, qualified_name) in _definitions:
        return _definitions[module_name, qualified_name]
    module = importlib.import_module(module_name)
    return functools.reduce(getattr, qualified_name.split("."), module)
