"""Digests of code and values that are equal in every process of the same Python version.

Stores hold these digests, so the bytes that are hashed must not change between releases.
"""

import bisect
import collections
import contextlib
import dis
import hashlib
import io
import logging
import marshal
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from skerry.shared.population import Array
from skerry.shared.storage_names import is_skerry_definition
from skerry.workers.inspection.modules import compile_source
from skerry.workers.inspection.objects import GENERATOR_TYPES, is_skerry_method

DIGEST_LENGTH = 16
"""The number of hexadecimal digits to which a SHA-256 digest is truncated."""

_LAYOUT_OPCODES = ("NOP", "EXTENDED_ARG")
_LAYOUT_ATTRIBUTES = ("__doc__", "__firstlineno__")
_STATEFUL_TYPES = (*GENERATOR_TYPES, Iterator, io.IOBase, logging.Logger, type(os.environ))
_HANDLE_PACKAGES = (
    "ray",
    "multiprocessing",
    "concurrent",
    "threading",
    "queue",
    "tempfile",
    "tqdm",
)
_SCALAR_TYPES = {int, float, str, bool}

INSTANCE_DATA_PREFIX = "data:"
"""Marks the digest of a value that holds a skerry object, which is hashed by its instance data."""


def digest_bytes(data: bytes | bytearray | memoryview | pickle.PickleBuffer) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest_code(code: CodeType) -> str:
    """Digest the bytecode, without its name, line numbers, docstrings or local variables' names."""
    instructions: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME" and instruction.argval in _LAYOUT_ATTRIBUTES:
            instructions.pop()  # the instruction that loaded the stored constant
        elif instruction.opname not in _LAYOUT_OPCODES:
            instructions.append(instruction)
    # Jump targets are hashed as instruction indices, which the removed instructions do not shift.
    offsets = [instruction.offset for instruction in instructions]
    parts: list[object] = [code.co_argcount, code.co_kwonlyargcount]
    for instruction in instructions:
        parts.append(instruction.opname)
        if instruction.opcode in dis.hasjrel:
            parts.append(bisect.bisect_left(offsets, instruction.argval))
        elif instruction.opcode in dis.haslocal:
            parts.append(instruction.arg)
        else:
            parts.append(instruction.argval)
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        entry_offsets = (entry.start, entry.end, entry.target)
        parts += [bisect.bisect_left(offsets, offset) for offset in entry_offsets]
    return digest_value(parts)


def digest_source(source: bytes) -> str:
    """Digest the bytecode of a Python file, or its bytes if it does not compile."""
    code = compile_source(source)
    return digest_code(code) if code else digest_bytes(source)


def digest_value(value: object) -> str:
    """Digest a value by content. Generators, iterators and handles are hashed by type only.

    A pickle is not used directly: its bytes depend on object identity and on the order of sets.
    """
    return _ValueHasher(is_in_set=False).digest(value)


class _ValueHasher:
    """Hashes an object graph breadth-first, because it can be deeply nested and cyclic."""

    def __init__(self, is_in_set: bool) -> None:
        self._is_in_set = is_in_set
        self._sha256 = hashlib.sha256()
        self._visited: dict[int, tuple[int, object]] = {}
        """The visit index of each object, by id. Holding the object prevents reuse of its id."""

    def digest(self, root: object) -> str:
        prefix = ""
        queue = collections.deque([root])
        while queue:
            value = queue.popleft()
            instance_data = _get_instance_data(value)
            if instance_data is None:
                self._sha256.update(type(value).__name__.encode())
                queue.extend(self._hash_value(value))
            else:
                prefix = INSTANCE_DATA_PREFIX
                visit_index = self._record_visit(value)
                queue.append(instance_data if visit_index is None else visit_index)
        return prefix + self._sha256.hexdigest()[:DIGEST_LENGTH]

    def _record_visit(self, value: object) -> int | None:
        """Return the index of the earlier visit to `value`, or None if this is the first."""
        if id(value) in self._visited:
            return self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        return None

    def _hash_value(self, value: object) -> Sequence[object]:
        """Hash the direct content of `value`, and return its children."""
        if value is None or isinstance(value, int | float | complex | str | bytes):
            text = hex(value) if type(value) is int else ascii(value)
            self._sha256.update(text.encode())
            return ()
        if isinstance(value, CodeType):
            return [digest_code(value)]
        if isinstance(value, FunctionType):
            return [value.__code__]
        if isinstance(value, type | ModuleType):
            return [value.__name__]
        if (
            type(value) is tuple
        ):  # not recorded as visited: equal tuples may or may not be one object
            return self._hash_items(value)
        if isinstance(value, set | frozenset):
            if self._is_in_set:  # its elements may lead back to the outer set
                return [len(value)]
            return [sorted(_ValueHasher(is_in_set=True).digest(element) for element in value)]
        if (visit_index := self._record_visit(value)) is not None:
            return [visit_index]
        if isinstance(value, np.ndarray) and type(value) is not np.ma.MaskedArray:
            return self._hash_array(value)
        if type(value) is dict:
            return [list(value), list(value.values())]
        if type(value) is list:
            return self._hash_items(value)
        return [_get_content(value)]

    def _hash_array(self, array: Array) -> Sequence[object]:
        self._sha256.update(f"{array.dtype}{array.shape}".encode())
        if array.dtype.hasobject:
            return [array.ravel().tolist()]
        if isinstance(array, np.memmap) and array.filename:  # the file may be larger than memory
            with contextlib.suppress(OSError):
                return [array.offset, Path(array.filename).stat().st_mtime_ns]
        self._sha256.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return ()

    def _hash_items(self, items: list[Any] | tuple[Any, ...]) -> Sequence[object]:
        self._sha256.update(len(items).to_bytes(8))
        if not set(map(type, items)) <= _SCALAR_TYPES:
            return items
        self._sha256.update(marshal.dumps(items, 2))  # version 2 ignores object identity
        return ()


def _get_instance_data(value: object) -> object:
    """Return a skerry object's content without its internal names; None for any other value."""
    if isinstance(value, FunctionType):
        return value.__name__ if is_skerry_method(value) else None
    get_instance_data = getattr(type(value), "get_instance_data", None)
    if get_instance_data is not None and is_skerry_definition(type(value)):
        return [get_instance_data(value)]
    return None


def _get_content(value: object) -> object:
    """Return the state that pickling would save, or None for a stateful object or a handle."""
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, _STATEFUL_TYPES) or package in _HANDLE_PACKAGES:
        return None
    if isinstance(value, bytearray | memoryview | pickle.PickleBuffer):
        return digest_bytes(value)
    with contextlib.suppress(Exception):  # a lock, a connection or another handle
        if package == "torch" and hasattr(value, "detach"):  # a tensor's pickle holds an address
            return value.detach().cpu().double().numpy()
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
    return None
