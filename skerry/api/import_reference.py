"""Resolution of a reference such as "model.py:score", which executes the user's module."""

import importlib
import importlib.util
import reprlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from skerry.shared.errors import InputError, format_user_traceback
from skerry.shared.validation import error_context, make_unknown_name_error


def import_reference(reference: object, directory: Path) -> Callable[..., Any]:
    """Return the callable that "file.py:name" or "package.module:name" refers to.

    A file is relative to `directory`. Both that and the file's directory are added to `sys.path`.
    """
    source, name = _split_reference(reference)
    file = directory / source
    is_file = source.endswith(".py")
    if is_file and not file.is_file():
        raise InputError(f"there is no file {file}")
    for search_path in (str(directory), str(file.parent)):
        if search_path not in sys.path:
            sys.path.insert(0, search_path)
    try:
        module = _import_file(file) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {source} failed:\n\n{format_user_traceback(error)}") from None
    function: object = getattr(module, name, None)
    if callable(function):
        return function
    public_names = [
        key for key, value in vars(module).items() if callable(value) and not key.startswith("_")
    ]
    with error_context(source):
        raise make_unknown_name_error("function", name, public_names)


def _split_reference(reference: object) -> tuple[str, str]:
    if isinstance(reference, str):
        source, _, name = reference.rpartition(":")
        if source.strip() and name.strip():
            return source.strip(), name.strip()
    raise InputError(
        f'expected a reference such as "model.py:score", got {reprlib.repr(reference)}'
    )


def _import_file(file: Path) -> ModuleType:
    """Import `file` once, under a name that shadows no other module, as select.py would."""
    module_name = file.stem
    while module_name in sys.modules or module_name in sys.stdlib_module_names:
        if getattr(sys.modules.get(module_name), "__file__", None) == str(file):
            return sys.modules[module_name]
        module_name += "_"
    module_spec = importlib.util.spec_from_file_location(module_name, file)
    assert module_spec is not None and module_spec.loader is not None
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_name] = module
    module_spec.loader.exec_module(module)
    return module
