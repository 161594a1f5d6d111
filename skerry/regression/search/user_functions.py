"""Wraps user-defined functions of numpy arrays as C functions that the interpreter can call."""

import contextlib
import ctypes
import warnings
import weakref
from collections.abc import Callable, Sequence

import numba
import numpy as np

from skerry.regression.functions.function_set import UserFunction
from skerry.regression.search.chunks import CHUNK_ROWS
from skerry.shared.errors import FitnessError, format_user_traceback
from skerry.shared.spaces.formulas import PerRow

# void function(float *a, float *b, float *out)
_CTYPES_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_float)] * 3)
_NUMBA_SIGNATURE = numba.void(*[numba.types.CPointer(numba.float32)] * 3)


class UserFunctionTable:
    """One C function per user-defined function: compiled if possible, or else a Python callback.

    Attributes:
        addresses: (n_functions,) int64, valid for the lifetime of this object.
    """

    def __init__(self, user_functions: Sequence[UserFunction]) -> None:
        self._user_functions = user_functions  # so that no other object gets their id
        self._pending_error: BaseException | None = None
        self._c_functions: list[object] = []  # the references keep the machine code alive
        addresses = [self._create_c_function(user_function) for user_function in user_functions]
        self.addresses = np.array(addresses, np.int64)

    def raise_pending_error(self) -> None:
        """Raise the first exception of a callback, which cannot unwind through compiled code."""
        error, self._pending_error = self._pending_error, None
        if error is None:
            return
        if not isinstance(error, Exception):  # such as KeyboardInterrupt
            raise error
        raise FitnessError(f"A user-defined function raised:\n\n{format_user_traceback(error)}")

    def _create_c_function(self, user_function: UserFunction) -> int | None:
        """Create the C function, and return its address."""
        function = user_function.function
        # Some code, such as the built-in abs, compiles for numbers but not for arrays.
        forms = [function]
        if not isinstance(function, PerRow):
            forms.append(PerRow(function))
        for form in forms:
            # numba supports only a subset of Python.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                adapter = _adapt_to_pointers(_compile_function(form), user_function.arity)
                c_function = numba.cfunc(_NUMBA_SIGNATURE)(adapter)
                pointer = c_function.ctypes
                break
        else:
            c_function = pointer = _CTYPES_SIGNATURE(self._create_callback(user_function))
        self._c_functions.append(c_function)
        return ctypes.cast(pointer, ctypes.c_void_p).value

    def _create_callback(self, user_function: UserFunction) -> Callable[..., None]:
        adapter = _adapt_to_pointers(user_function.function, user_function.arity)

        def call_function(*pointers: object) -> None:
            try:
                with np.errstate(all="ignore"):
                    adapter(*pointers)
            except BaseException as error:
                if self._pending_error is None:
                    self._pending_error = error

        return call_function


_tables_by_id: "weakref.WeakValueDictionary[int, UserFunctionTable]" = weakref.WeakValueDictionary()


def get_function_table(user_functions: Sequence[UserFunction]) -> UserFunctionTable:
    """Return the table, which a fit's searches share because its compilation takes seconds."""
    table = _tables_by_id.get(id(user_functions)) or UserFunctionTable(user_functions)
    _tables_by_id[id(user_functions)] = table
    return table


def _compile_function(function: Callable[..., object]) -> Callable[..., object]:
    """Return a version that compiled code can call. A user's numba function is recompiled."""
    if isinstance(function, np.ufunc):
        return function
    compiled: Callable[..., object]
    if isinstance(function, PerRow):
        compiled = numba.vectorize(getattr(function.function, "py_func", function.function))
    else:
        compiled = numba.njit(getattr(function, "py_func", function))
    return compiled


def _adapt_to_pointers(function: Callable[..., object], arity: int) -> Callable[..., None]:
    """Give `function` the C signature. It gets float64 copies; if it raises, its result is NaN."""

    def call_unary(a: object, b: object, out: object) -> None:
        result = numba.carray(out, CHUNK_ROWS)
        result[:] = np.nan
        result[:] = function(numba.carray(a, CHUNK_ROWS).astype(np.float64))

    def call_binary(a: object, b: object, out: object) -> None:
        result = numba.carray(out, CHUNK_ROWS)
        x, y = numba.carray(a, CHUNK_ROWS), numba.carray(b, CHUNK_ROWS)
        result[:] = np.nan
        result[:] = function(x.astype(np.float64), y.astype(np.float64))

    return call_unary if arity == 1 else call_binary
