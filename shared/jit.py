"""The interface to numba: kernel decorators, their disk cache, and a clock that skips compilation.

numba's private names are confined to this module, except for symbolic regression's SIMD code.

Kernels fill arrays that their caller allocated, and return only scalars. That halves their compile
time, and numba turns a Ctrl-C that arrives while it boxes a returned array into a SystemError.
"""

import contextlib
import functools
import hashlib
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import address_of_symbol
from numba.core import caching, event
from numba.core.types import unliteral
from numba.cpython.unsafe.numbers import trailing_zeros

from skerry.shared.errors import SkerryError
from skerry.shared.importing import disable_gc
from skerry.shared.jit_disabled import interpret_kernel

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., object])

# No fastmath: it makes results depend on batch size and stride. No runtime (NRT): nothing is
# allocated, and reference counting for each row would cost more than processing the row.
_COMPILE_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_IMPORT_PATTERN = re.compile(r"\nfrom (skerry[\w.]*) import (\([^)]*\)|.*)")
_PACKAGE_PARENT = Path(__file__).parent.parent.parent

JIT_DISABLED = bool(numba.config.DISABLE_JIT)


def require_compiler(feature: str) -> None:
    """Raise `SkerryError` if the JIT is disabled, for a feature whose kernels use LLVM directly."""
    if JIT_DISABLED:
        raise SkerryError(f"{feature} needs numba's compiler; unset NUMBA_DISABLE_JIT")


def kernel(function: _FunctionT) -> _FunctionT:
    """Compile `function` on its first call, and cache it on disk where that is possible."""
    dispatcher = _create_dispatcher(function)
    if not JIT_DISABLED:
        dispatcher._cache = _DeferredCache(function)
        dispatcher.compile = disable_gc()(dispatcher.compile)  # the first call also imports
        # Kernels use no third-party extension, and the search for them reads every package.
        dispatcher._compilation_chain_init_hook = lambda: None
    return cast(_FunctionT, dispatcher)


def kernel_helper(function: _FunctionT) -> _FunctionT:
    """Make a function that only kernels can call. It is compiled and cached as part of them."""
    return cast(_FunctionT, _create_dispatcher(function, no_cpython_wrapper=True))


def inline_kernel_helper(function: _FunctionT) -> _FunctionT:
    """Make a `kernel_helper` that is inlined into every caller."""
    return cast(_FunctionT, _create_dispatcher(function, no_cpython_wrapper=True, forceinline=True))


def _create_dispatcher(function: Callable[..., object], **options: bool) -> Any:
    if JIT_DISABLED:
        return interpret_kernel(function)
    dispatcher = numba.njit(function, **_COMPILE_OPTIONS, **options)
    get_call_template = dispatcher.get_call_template

    # By default, numba recompiles a function for every numeric literal that a kernel passes to it.
    def get_template_without_literals(types: tuple[object, ...], keywords: object) -> object:
        return get_call_template(tuple(map(unliteral, types)), keywords)

    dispatcher.get_call_template = get_template_without_literals
    return dispatcher


def _emulate_trailing_zeros(word: np.uint64) -> np.uint64:
    return np.uint64(np.bitwise_count(~word & (word - np.uint64(1))))


count_trailing_zeros: Callable[[np.uint64], np.uint64] = (
    _emulate_trailing_zeros if JIT_DISABLED else trailing_zeros
)
"""An LLVM intrinsic, which only kernels can call."""


def infer_signature(function: Any, *argument_types: object) -> Any:
    """Return the numba signature of a user's compiled function, compiling it if necessary."""
    return numba.typeof(function).get_call_type(function.typingctx, argument_types, {})


class _DeferredCache:
    """Creates a kernel's cache on first use. That writes to disk, and most kernels never run."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        # Not deferred: the files may be replaced after they have been imported.
        self._source_digest = _compute_source_digest(function.__module__)

    @functools.cached_property
    def _cache(self) -> object:
        try:
            return _KernelCache(self._function, self._source_digest)
        except RuntimeError:  # no directory is writable
            return caching.NullCache()

    def __getattr__(self, name: str) -> object:
        return getattr(self._cache, name)


class _KernelSerializer(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores the names of the machine code's external symbols, and omits unused environments."""

    def reduce(self, compile_result: Any) -> tuple[list[str], object]:
        module = compile_result.library._final_module
        symbols = [
            value.name
            for value in (*module.functions, *module.global_variables)
            if value.is_declaration and not value.name.startswith("llvm.")
        ]
        *fields, environments = super().reduce(compile_result)
        return symbols, (*fields, tuple(filter(_is_environment_used, environments)))

    def rebuild(self, context: Any, payload: tuple[list[str], object]) -> object:
        symbols, serialized_result = payload
        if not all(map(address_of_symbol, symbols)):
            context.refresh()  # defines the symbols of numba's runtime
        return super().rebuild(context, serialized_result)


def _is_environment_used(environment: Any) -> bool:
    """Return whether a linked function may read its environment, which holds Python objects.

    numba's own functions read only constants. Loading an environment imports its module, and
    `numba.np.arraymath` imports scipy.linalg.
    """
    return bool(environment.consts) or not environment.globals["__name__"].startswith("numba.")


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, keyed on the source of all imported modules and locked while it is written.

    The base class misses a change to a helper in another file, and lets two processes that compile
    different signatures concurrently assign the same data file to both.
    """

    _impl_class = _KernelSerializer

    def __init__(self, function: Callable[..., object], source_digest: str) -> None:
        super().__init__(function)
        self._directory_prefix = f"kernels-{function.__module__}-"
        self._directory = Path(self.cache_path) / f"{self._directory_prefix}{source_digest}"
        self._cache_file = caching.IndexDataCacheFile(
            str(self._directory), self._impl.filename_base, source_stamp=None
        )

    def load_overload(self, signature: object, context: Any) -> object:
        # The base class first refreshes the context, which imports scipy and the implementation of
        # every function that numba supports. Only the compiler needs those.
        compile_result = None
        with self._guard_against_spurious_io_errors():
            compile_result = self._load_overload(signature, context)
        if compile_result is None:
            context.refresh()
        return compile_result

    def save_overload(self, signature: object, compile_result: object) -> None:
        from filelock import FileLock  # slow to import, and a warm start never saves

        with contextlib.suppress(OSError):  # a full disk must not end the run
            self._directory.mkdir(parents=True, exist_ok=True)
            with FileLock(self._directory / "lock"):
                super().save_overload(signature, compile_result)
            directories = set(self._directory.parent.glob(f"{self._directory_prefix}*"))
            for outdated_directory in directories - {self._directory}:
                shutil.rmtree(outdated_directory)


@functools.cache
def _read_source(module_name: str) -> bytes:
    """Return a skerry module's source, or nothing for a package or for a member of a module."""
    try:
        return Path(f"{_PACKAGE_PARENT}/{module_name.replace('.', '/')}.py").read_bytes()
    except OSError:
        return b""


@functools.cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Return a skerry module's source and the skerry modules that it imports at its top level."""
    source = _read_source(name)
    imported_modules = []
    for parent, members in _IMPORT_PATTERN.findall(f"\n{source.decode()}"):
        imported_modules.append(parent)
        # In `from package import name`, the name can be a module.
        if not _read_source(parent):
            imported_modules += [f"{parent}.{member}" for member in re.findall(r"\w+", members)]
    return source, imported_modules


@functools.cache
def _compute_source_digest(module_name: str) -> str:
    """Hash the source of a module and of every skerry module that it imports, transitively."""
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imported_modules = _read_module(name)
            pending += imported_modules
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


class _CompileExcludingClock(event.Listener):  # type: ignore[misc]
    """A clock that pauses while numba holds its compiler lock, to compile or to read its cache."""

    def __init__(self) -> None:
        self._lock_depth = 0
        self._pause_start = 0.0
        self._paused_seconds = 0.0

    def on_start(self, _event: object) -> None:
        if not self._lock_depth:
            self._pause_start = time.perf_counter()
        self._lock_depth += 1

    def on_end(self, _event: object) -> None:
        if self._lock_depth == 1:
            self._paused_seconds += time.perf_counter() - self._pause_start
        self._lock_depth -= 1

    def read_seconds(self) -> float:
        now = self._pause_start if self._lock_depth else time.perf_counter()
        return now - self._paused_seconds


_clock = _CompileExcludingClock()
event.register("numba:compiler_lock", _clock)

read_work_clock = _clock.read_seconds
"""Return seconds excluding compilation, so that a cold cache does not inflate measured costs."""
