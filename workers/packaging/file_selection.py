"""Selecting the files of a `Command` or an upload, and reporting those that are excluded."""

import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from skerry.shared.file_types import (
    classify_secret,
    classify_skerry_output,
    classify_tool_directory,
)
from skerry.shared.operating_system import make_relative_path

MAX_UPLOAD_BYTES = 500_000_000
MAX_UPLOAD_FILE_COUNT = 10_000

_logger = logging.getLogger("skerry")


def walk_directory(directory: Path, excluded: dict[Path, str], is_upload: bool) -> Iterator[Path]:
    """Yield the directories and files below `directory`, following symbolic links.

    The order is that of `os.walk`, sorted by name. The stored digest of a `Command` depends on it.

    Args:
        directory: The root, which is not yielded.
        excluded: Receives each excluded path, with the reason.
        is_upload: Whether to also exclude tools' directories and hidden files that may be secret.
    """
    stack = [(directory, False, {directory.resolve()})]
    while stack:
        parent, is_parent_hidden, ancestors = stack.pop()
        subdirectories = []
        is_directory = {path: os.path.isdir(path) for path in parent.iterdir()}  # noqa: PTH112
        for path in sorted(is_directory, key=lambda entry: (not is_directory[entry], entry.name)):
            is_hidden = is_parent_hidden or path.name.startswith(".")
            if is_directory[path] and path.resolve() in ancestors:
                excluded[path] = "a link to a directory that contains it"
            elif reason := _find_exclusion_reason(path, is_upload, is_hidden):
                excluded[path] = reason
            else:
                yield path
                if is_directory[path]:
                    subdirectories.append((path, is_hidden, ancestors | {path.resolve()}))
        stack += reversed(subdirectories)


def _find_exclusion_reason(path: Path, is_upload: bool, is_hidden: bool) -> str | None:
    """Return the reason to exclude `path`, or None to include it."""
    try:
        if not (path.is_file() or path.is_dir()):
            return "not a regular file"
        if path.is_dir() and not os.access(path, os.R_OK):
            return "not readable"
        reason = classify_skerry_output(path)
        if is_upload and not reason:
            reason = classify_tool_directory(path)
        if is_upload and is_hidden and not reason:
            reason = classify_secret(path)
        return reason
    except OSError as error:
        return f"not readable: {error.strerror}"


def report_excluded(excluded: Mapping[Path, str], destination: str, advice: str = "") -> None:
    """Log one warning that lists the paths in `excluded`, grouped by reason."""
    paths_by_reason: dict[str, list[str]] = {}
    for path, reason in sorted(excluded.items()):
        paths_by_reason.setdefault(reason, []).append(make_relative_path(path))
    groups = [f"{', '.join(paths)} ({reason})" for reason, paths in paths_by_reason.items()]
    if groups:
        _logger.warning("skerry excludes from %s: %s.%s", destination, "; ".join(groups), advice)


class Upload:
    """The files to send to another machine, limited to `max_bytes` and `MAX_UPLOAD_FILE_COUNT`.

    Attributes:
        file_sizes: The size in bytes of each selected file, by absolute path.
        excluded: The reason for each excluded path.
    """

    def __init__(self, max_bytes: int = MAX_UPLOAD_BYTES) -> None:
        self.file_sizes: dict[Path, int] = {}
        self.excluded: dict[Path, str] = {}
        self._remaining_bytes = max_bytes

    def add_path(self, path: Path, is_listed: bool = True) -> bool:
        """Add a file, or a directory's files. If they exceed a limit, add none and return False.

        Args:
            path: The file or directory.
            is_listed: Whether the user named `path`. If so, even a tool's directory is included.
        """
        new_sizes: dict[Path, int] = {}
        remaining_bytes = self._remaining_bytes
        for file in self.find_files(Path(os.path.normpath(path.absolute())), is_listed):
            if file not in self.file_sizes:
                new_sizes[file] = file.stat().st_size
                remaining_bytes -= new_sizes[file]
                file_count = len(self.file_sizes) + len(new_sizes)
                if remaining_bytes < 0 or file_count > MAX_UPLOAD_FILE_COUNT:
                    return False
        self.file_sizes |= new_sizes
        self._remaining_bytes = remaining_bytes
        return True

    def add_store(self, path: Path) -> bool:
        """Add a store, which `add_path` excludes. Return False if it exceeds the size limit."""
        size = path.stat().st_size
        self.file_sizes[Path(os.path.normpath(path.absolute()))] = size
        self._remaining_bytes -= size
        return self._remaining_bytes >= 0

    def find_files(self, path: Path, is_listed: bool = True) -> Iterator[Path]:
        """Yield the files that `add_path` would select, and record the excluded paths."""
        if is_listed and path.is_dir() and os.access(path, os.R_OK):
            reason = None
        else:
            reason = _find_exclusion_reason(path, is_upload=True, is_hidden=False)
        if reason:
            self.excluded[path] = reason
        elif path.is_dir():
            yield from filter(Path.is_file, walk_directory(path, self.excluded, is_upload=True))
        else:
            yield path

    def report_excluded(self) -> None:
        """Warn about the excluded paths that no other call of `add_path` has selected."""
        selected = {path for file in self.file_sizes for path in (file, *file.parents)}
        excluded = {path: reason for path, reason in self.excluded.items() if path not in selected}
        advice = " To include any of these except a store, list it in `files`."
        report_excluded(excluded, "the upload", advice)
