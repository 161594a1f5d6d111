"""Discovery of the source files of user modules, without importing them."""

import contextlib
import dis
import functools
import importlib.util
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType

from skerry.shared.packages import is_user_module

_MAX_CACHED_SOURCES = 2048
"""Every run reads all of the user's packages, and scanning a large one again takes seconds."""


def iterate_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and every code object nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code(constant)


def iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` and of every code object nested in it."""
    for nested_code in iterate_code(code):
        yield from dis.get_instructions(nested_code)


def list_imports(code: CodeType) -> Iterator[str]:
    """Yield the module name of every import statement in `code`, including nested ones."""
    for instruction in iterate_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval


def read_sources(module_names: Iterable[str]) -> dict[Path, bytes]:
    """Read the user packages among `module_names`, and those that they import transitively."""
    sources: dict[Path, bytes] = {}
    pending_names = set(module_names)
    visited_packages: set[str] = set()
    while pending_names:
        package = pending_names.pop().partition(".")[0]
        if package in visited_packages:
            continue
        visited_packages.add(package)
        for path in _list_source_files(package):
            sources[path] = path.read_bytes()
            pending_names.update(_find_source_imports(sources[path]))
    return sources


@functools.lru_cache(_MAX_CACHED_SOURCES)
def _find_source_imports(source: bytes) -> frozenset[str]:
    code = compile_source(source)
    return frozenset(list_imports(code) if code else ())


@functools.lru_cache(_MAX_CACHED_SOURCES)
def compile_source(source: bytes) -> CodeType | None:
    """Compile the source of a module. Return None if it is not valid Python."""
    with contextlib.suppress(SyntaxError, ValueError):
        return compile(source, "", "exec", dont_inherit=True)
    return None


def is_installed(package: str) -> bool:
    """Return whether `package` is an importable library, rather than user code."""
    spec = _find_spec(package)
    if package == "__main__" or spec is None or spec.origin is None:
        return False
    return not is_user_module(package, spec.origin)


def _find_spec(package: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None


def _list_source_files(package: str) -> Iterator[Path]:
    """Yield the `.py` files of a top-level package or module, if it is user code."""
    spec = _find_spec(package)
    if spec is None:
        return
    if spec.submodule_search_locations is not None:
        for directory in spec.submodule_search_locations:
            if is_user_module(package, directory):
                yield from filter(Path.is_file, Path(directory).absolute().rglob("*.py"))
    elif spec.origin and spec.origin.endswith(".py") and is_user_module(package, spec.origin):
        yield Path(spec.origin).absolute()
