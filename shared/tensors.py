"""Conversion of PyTorch, JAX and CuPy arrays to NumPy, without importing those libraries."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

_CONTAINER_TYPES = (list, tuple, dict)
_MAX_DEPTH = 4
"""Limits the recursion, because a container can contain itself."""


def convert_tensors(value: Any, max_depth: int = _MAX_DEPTH) -> Any:
    """Return `value` with each tensor, also within lists, tuples and dicts, as a NumPy array.

    A value without tensors is returned as it is.
    """
    value_type: Any = type(value)
    if not _may_hold_tensor(value_type):
        return value
    if not isinstance(value, (*_CONTAINER_TYPES, Mapping)):
        return _copy_to_host(value)
    items = list(value.values()) if isinstance(value, Mapping) else value
    if not (max_depth and any(map(_may_hold_tensor, set(map(type, items))))):
        return value
    converted = [convert_tensors(item, max_depth - 1) for item in items]
    if all(new is old for new, old in zip(converted, items, strict=True)):
        return value
    if isinstance(value, Mapping):
        return dict(zip(value, converted, strict=True))
    return getattr(value, "_make", tuple)(converted) if isinstance(value, tuple) else converted


@functools.lru_cache(maxsize=256)
def _may_hold_tensor(value_type: Any) -> bool:
    """Every array library implements the DLPack protocol."""
    if issubclass(value_type, np.ndarray | np.generic):
        return False
    return hasattr(value_type, "__dlpack__") or issubclass(value_type, (*_CONTAINER_TYPES, Mapping))


def _copy_to_host(tensor: Any) -> Any:
    """Return a NumPy array. A type that NumPy lacks, such as bfloat16, becomes float32."""
    if hasattr(tensor, "detach"):  # PyTorch
        tensor = tensor.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_narrow else tensor).numpy()
    array = np.asarray(tensor.get() if hasattr(tensor, "get") else tensor)  # CuPy requires `get`
    is_extension_type = array.dtype.isbuiltin == 2
    return array.astype(np.float32) if is_extension_type else array
