"""The record of the files that evaluations use.

Each timeout subprocess imports this module, so keep its imports light.
"""

import os
import sys
import sysconfig
from collections.abc import Sequence
from typing import NamedTuple

from skerry.shared.operating_system import SHARED_MEMORY_PREFIX, list_system_prefixes

_SYSTEM_PREFIXES = (
    *list_system_prefixes(),
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(sys.executable) + os.sep,
)
PACKAGES_MARKER = f"-packages{os.sep}"
"""Part of the path of every installed package."""
_BYTECODE_MARKER = f"{os.sep}__pycache__{os.sep}"


class FileAccess(NamedTuple):
    """The files that one task used.

    `inputs` and `outputs` are in the form that `shorten_path` returns, and each process reports
    each of them only once. The other paths are absolute.

    Attributes:
        inputs: Files that were read and not modified.
        outputs: Files that were written.
        scratch_paths: Files that one evaluation wrote and then read back, without a file lock.
        overwritten_paths: Existing files that any process overwrote during a `VerificationTask`.
    """

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    scratch_paths: Sequence[str] = ()
    overwritten_paths: Sequence[str] = ()


def is_system_path(path: str) -> bool:
    """Return whether an absolute path belongs to the operating system or an installed package."""
    is_system = path.startswith(_SYSTEM_PREFIXES) and not path.startswith(SHARED_MEMORY_PREFIX)
    return is_system or PACKAGES_MARKER in path or _BYTECODE_MARKER in path


def shorten_path(path: str, directory: str | None = None) -> str:
    """Make an absolute path relative if it is below `directory`, by default the working one."""
    return path.removeprefix((directory or os.getcwd()).rstrip(os.sep) + os.sep)
