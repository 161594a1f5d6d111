"""Redirecting the absolute paths in a pickle to a node's copies of the files.

The pickler writes each absolute path as a persistent id, and the unpickler translates it.
"""

import io
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

PathId = tuple[Callable[[str], str | Path], bytes]
"""The type of a path, and its text. As a `str`, the text would get a persistent id itself."""


def make_path_id(path: str | Path) -> PathId:
    return type(path), os.fsencode(path)


class PathRemappingUnpickler(pickle.Unpickler):
    """Replaces each path that is a key of `path_map` with its value, and keeps its type."""

    def __init__(
        self, pickle_bytes: bytes, buffers: Iterable[bytes], path_map: Mapping[str, str]
    ) -> None:
        writable_buffers = map(bytearray, buffers)
        super().__init__(io.BytesIO(pickle_bytes), buffers=writable_buffers)
        self._path_map = path_map

    def persistent_load(self, path_id: PathId) -> str | Path:
        path_type, encoded_path = path_id
        path = os.fsdecode(encoded_path)
        new_path = self._path_map.get(path.rstrip(os.sep))
        if new_path is None:
            return path_type(path)
        return path_type(new_path + os.sep if path.endswith(os.sep) else new_path)
