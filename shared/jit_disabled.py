"""Running kernels in the interpreter, under `NUMBA_DISABLE_JIT=1`, with numba's arithmetic."""

import functools
import threading
from collections.abc import Callable

import numpy as np

_thread_state = threading.local()


def interpret_kernel(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap `function` so that its scalars wrap around and divide by zero as compiled ones do."""

    @functools.wraps(function)
    def call_kernel(*arguments: object) -> object:
        if getattr(_thread_state, "is_in_kernel", False):
            return function(*map(_convert_argument, arguments))
        _thread_state.is_in_kernel = True
        try:
            with np.errstate(all="ignore"):
                return _convert_result(function(*map(_convert_argument, arguments)))
        finally:
            _thread_state.is_in_kernel = False

    return call_kernel


def _convert_argument(value: object) -> object:
    """Return `value` with the fixed-width type that it has in compiled code."""
    if type(value) is int:
        return np.int64(value) if value < 2**63 else np.uint64(value)
    if type(value) is float:
        return np.float64(value)
    if isinstance(value, np.ndarray) and value.dtype.type is np.void:
        return value.view((np.record, value.dtype))  # kernels read fields as attributes
    return value


def _convert_result(value: object) -> object:
    """Convert NumPy scalars to the Python scalars that a compiled kernel returns."""
    if isinstance(value, tuple):
        return tuple(map(_convert_result, value))
    return value.item() if isinstance(value, np.generic) else value
