"""The user's files, for nodes that share no disk with the coordinator.

A node that has identical files uses those. Any other node gets copies, in a staging directory that
mirrors their absolute paths, so that "../data.csv" and a path from `__file__` both find the copy.
"""

import contextlib
import hashlib
import linecache
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import filelock

from skerry.shared.errors import InputError
from skerry.shared.packages import is_user_module
from skerry.workers.packaging.file_selection import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILE_COUNT, Upload
from skerry.workers.packaging.referenced_names import find_referenced_paths, is_inside_any

DIGEST_BYTES = 16

_PERMISSION_BITS = 0o777
_OWNER_READ_WRITE = 0o600

_held_locks: list[filelock.BaseFileLock] = []


class FileMetadata(NamedTuple):
    digest: bytes
    inode: int
    modified_ns: int
    mode: int

    def is_same_file(self, path: Path) -> bool:
        """Return whether `path` is the described file, or a copy of it.

        On a shared disk, a file such as a log may have grown since it was described.
        """
        stat = path.stat()
        if stat.st_ino == self.inode and stat.st_mtime_ns >= self.modified_ns:
            return True
        return _compute_digest(path.read_bytes()) == self.digest


@dataclass(frozen=True)
class FileBundle:
    """A list of files. Their contents are sent separately, and only to the nodes that need them.

    Attributes:
        import_roots: The entries of `sys.path` that the user's modules are imported from.
        oversized_paths: The paths that the job names, but that exceed the upload limits.
    """

    files: dict[Path, FileMetadata]
    working_directory: Path
    import_roots: tuple[Path, ...]
    oversized_paths: tuple[Path, ...]

    @property
    def is_available_locally(self) -> bool:
        """Whether this node already has every file, at the same path."""
        try:
            return all(metadata.is_same_file(path) for path, metadata in self.files.items())
        except OSError:
            return False

    def install_files(
        self,
        cache_directory: Path,
        fetch_contents: Callable[[], dict[Path, bytes]],
        base_directory: Path | None = None,
    ) -> dict[str, str]:
        """Make the files available to this process. Return the new location of each moved path.

        Args:
            cache_directory: The parent of this node's staging directories.
            fetch_contents: Returns the contents of each file.
            base_directory: Files that the working directory has in addition to those of the bundle.
        """
        if self.is_available_locally:
            self._set_search_paths(root=None)
            return {}
        staging_directory = self._acquire_staging_directory(
            cache_directory, fetch_contents, base_directory
        )
        self._set_search_paths(staging_directory)
        # Code that was pickled by value has its original file name in tracebacks.
        for path in self.files:
            if path.suffix == ".py":
                lines = linecache.getlines(str(_rebase_path(path, staging_directory)))
                linecache.cache[str(path)] = (0, None, lines, str(path))
        roots = _exclude_filesystem_roots({self.working_directory, *self.import_roots})
        directories = {
            parent for path in self.files for parent in path.parents if is_inside_any(parent, roots)
        }
        return {
            str(path): str(_rebase_path(path, staging_directory))
            for path in {*self.files, *directories}
        }

    def _set_search_paths(self, root: Path | None) -> None:
        """Set the import path and the working directory to their counterparts below `root`."""
        sys.path[:0] = [str(_rebase_path(path, root)) for path in self.import_roots]
        with contextlib.suppress(OSError):
            os.chdir(_rebase_path(self.working_directory, root))

    def _acquire_staging_directory(
        self,
        cache_directory: Path,
        fetch_contents: Callable[[], dict[Path, bytes]],
        base_directory: Path | None,
    ) -> Path:
        """Return this node's copy of the bundle, creating it if needed, and delete unused copies.

        A node's workers share one copy. Each holds a lock of its own until it exits.
        """
        digest = _compute_digest(repr((self, base_directory)).encode())
        staging_directory = cache_directory / digest.hex()
        lock_directory = cache_directory.with_name(f"{cache_directory.name}-locks")
        for directory in (cache_directory, lock_directory):
            directory.mkdir(exist_ok=True)
        with filelock.FileLock(lock_directory / "cache"):
            for other_directory in set(cache_directory.iterdir()) - {staging_directory}:
                _delete_if_unlocked(other_directory, lock_directory)
            if not staging_directory.exists():
                partial_directory = cache_directory / "partial"
                self._write_files(partial_directory, fetch_contents(), base_directory)
                partial_directory.rename(staging_directory)
                for path in self.oversized_paths:
                    print(f"skerry: {path} is too large to send to the nodes", file=sys.stderr)
            lock_path = lock_directory / f"{staging_directory.name}-{secrets.token_hex(8)}"
            _held_locks.append(filelock.FileLock(lock_path, thread_local=False))
            _held_locks[-1].acquire()
        return staging_directory

    def _write_files(
        self, root: Path, contents: dict[Path, bytes], base_directory: Path | None
    ) -> None:
        working_directory = _rebase_path(self.working_directory, root)
        working_directory.mkdir(parents=True)
        if base_directory:
            shutil.copytree(base_directory, working_directory, dirs_exist_ok=True)
        for path, content in contents.items():
            destination = _rebase_path(path, root)
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.write_bytes(content)
            destination.chmod(self.files[path].mode | _OWNER_READ_WRITE)


def create_file_bundle(
    source_paths: Iterable[Path], referenced_names: Iterable[str], explicit_paths: Iterable[Path]
) -> tuple[FileBundle, dict[Path, bytes]]:
    """Return the bundle of a job's files, and their contents by path.

    Args:
        source_paths: The source files of the user's modules.
        referenced_names: Strings that may name files or directories. Those that exceed the upload
            limits are left out.
        explicit_paths: The files and directories of the `files` option.

    Raises:
        InputError: `source_paths` and `explicit_paths` exceed the upload limits.
    """
    source_paths = list(source_paths)
    upload = Upload()
    for path in [*source_paths, *explicit_paths]:
        if not upload.add_path(path):
            raise InputError(
                f"files: over {MAX_UPLOAD_BYTES / 1e6:g} MB or {MAX_UPLOAD_FILE_COUNT:,} files"
            )
    import_roots = _list_user_import_roots()
    search_roots = _exclude_filesystem_roots(
        {Path.cwd(), *import_roots, *(path.parent for path in source_paths)}
    )
    oversized_paths = []
    for path in sorted(find_referenced_paths(referenced_names, search_roots)):
        if not upload.add_path(path, is_listed=False):
            oversized_paths.append(path)
    upload.report_excluded()

    files, contents = _read_files(upload.file_sizes)
    used_import_roots = [
        root for root in import_roots if any(path.is_relative_to(root) for path in source_paths)
    ]
    bundle = FileBundle(
        files=files,
        working_directory=Path.cwd(),
        import_roots=tuple(used_import_roots),
        oversized_paths=tuple(oversized_paths),
    )
    return bundle, contents


def _list_user_import_roots() -> list[Path]:
    """Return the distinct directories of `sys.path` that hold no installed packages."""
    directories = [Path(entry).absolute() for entry in sys.path if Path(entry).is_dir()]
    return [path for path in dict.fromkeys(directories) if is_user_module("", f"{path}{os.sep}")]


def _read_files(paths: Iterable[Path]) -> tuple[dict[Path, FileMetadata], dict[Path, bytes]]:
    """Return the metadata and the contents of each readable file."""
    files, contents = {}, {}
    for path in paths:
        try:
            stat = path.stat()
            contents[path] = path.read_bytes()
        except OSError:  # the fitness function could not read it on this machine either
            continue
        files[path] = FileMetadata(
            digest=_compute_digest(contents[path]),
            inode=stat.st_ino,
            modified_ns=stat.st_mtime_ns,
            mode=stat.st_mode & _PERMISSION_BITS,
        )
    return files, contents


def _rebase_path(absolute_path: Path, root: Path | None) -> Path:
    """Return the counterpart of a path below `root`. A Windows drive becomes a directory."""
    if root is None:
        return absolute_path
    return root.joinpath(re.sub(r"\W", "", absolute_path.drive), *absolute_path.parts[1:])


def _exclude_filesystem_roots(directories: set[Path]) -> set[Path]:
    return {path for path in directories if path.parent != path}


def _compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _delete_if_unlocked(directory: Path, lock_directory: Path) -> None:
    with contextlib.suppress(OSError):  # includes the timeout of a lock that a worker holds
        for lock_path in list(lock_directory.glob(f"{directory.name}-*")):
            filelock.FileLock(lock_path).acquire(timeout=0).lock.release()
            lock_path.unlink(missing_ok=True)
        shutil.rmtree(directory)
