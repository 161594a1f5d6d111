"""Tracking of the data files and scripts on which a stored run's fitness depends.

This module uses `os.path` rather than `pathlib`, because most candidate paths are arbitrary
strings, which `os.path` tests without raising.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from skerry.shared.file_access import FileAccess, is_system_path, shorten_path
from skerry.shared.operating_system import is_executable, make_relative_path
from skerry.storage import format_v1
from skerry.workers.evaluation.command import Command
from skerry.workers.inspection.digests import DIGEST_LENGTH, digest_bytes, digest_source

MAX_FILE_COUNT = 10_000
MAX_DIGESTED_BYTES = 2**30
"""The total size of digested files. Others are compared by size and modification time."""
MAX_SCRIPT_BYTES = 2**20

COMMAND_DIRECTORY = "<folder>"
"""Stands for a `Command`'s directory in a stored path, so that a resume checks the current one."""

_MAX_PATH_LENGTH = 4096
_MAX_TOKEN_COUNT = 5000
_MAX_SEARCH_DIRECTORIES = 20
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".r", ".pl", ".rb", ".jl", ".tcl", ".awk")
"""Script languages, other than Python, whose comments start with `#`."""
_SCRIPT_SUFFIXES = (".py", ".m", ".js", ".lua", *_SHELL_SUFFIXES)
_PATH_TOKEN = re.compile(r"[\w./~$+{}@-]+")
_PATH_ROOT = re.compile(r"^(\$\{?\w+\}?)?/")
"""A leading slash, optionally after an undefined variable, as in `$DATA/prices.csv`."""
_COMMENT_LINE = re.compile(rb"^[ \t]*(#(?!!).*)?\n", re.MULTILINE)


class _FileStat(NamedTuple):
    size: int
    mtime_ns: int


class _FileRecord(NamedTuple):
    stat: _FileStat
    digest: str | None
    """None if the file exceeded `MAX_DIGESTED_BYTES`."""
    is_known_input: bool
    """False if the code only names the file, so that it could be an output of the evaluations."""


class InputFiles:
    """The files that the code names, and those that evaluations are observed to read.

    A file's name is a path that is absolute, relative to the working directory, or below
    `COMMAND_DIRECTORY`.

    Args:
        command: The fitness, if it is a `Command`.
        excluded_prefixes: An absolute path with one of these prefixes is never an input.
    """

    def __init__(self, command: Command | None, excluded_prefixes: Collection[str]) -> None:
        self._command = command
        self._excluded_prefixes = tuple(excluded_prefixes)
        self._records: dict[str, _FileRecord] = {}
        self._output_names: set[str] = set()
        self._digested_bytes = 0

    def add_named_files(self, texts: Iterable[str], ignored_paths: Collection[str]) -> None:
        """Add the files that `texts` name, a `Command`'s files, and those that scripts name."""
        names = [
            name
            for name in _find_named_files(list(texts), os.getcwd())
            if os.path.abspath(name) not in ignored_paths
        ]
        if self._command:
            names += self._list_command_files(self._command, ignored_paths)
        for name in names:  # the list grows by the files that each script names
            is_script = self._is_script(name)
            if self._add_file(name, is_known_input=is_script) and is_script:
                names += self._list_files_in_script(name, ignored_paths)

    def add_access(self, access: FileAccess) -> bool:
        """Record what a task has read and written. Return whether the records have changed."""
        has_changed = False
        self._output_names.update(access.outputs)
        for name in access.outputs:
            has_changed |= self._records.pop(name, None) is not None
        for name in access.inputs:
            if name not in self._output_names:
                has_changed |= self._add_file(name, is_known_input=True)
        return has_changed

    def remove_modified(self) -> bool:
        """Remove the named files that have changed during the run: they are outputs, such as logs.

        Return whether any was removed.
        """
        modified_names = [
            name
            for name, record in self._records.items()
            if not record.is_known_input and _read_stat(self._resolve_path(name)) != record.stat
        ]
        for name in modified_names:
            del self._records[name]
        return bool(modified_names)

    def to_json(self) -> format_v1.StoredInputFiles:
        return {
            "directory": os.getcwd(),
            "stamps": {
                name: (record.stat.size, record.stat.mtime_ns, record.digest, record.is_known_input)
                for name, record in self._records.items()
            },
        }

    def load(self, stored: format_v1.StoredInputFiles) -> str | None:
        """Add the files of `stored`. Return the path of the first whose content has changed."""
        changed_names = []
        for stored_name, (size, mtime_ns, digest, is_known_input) in stored["stamps"].items():
            name = self._locate_stored_file(stored_name, stored["directory"])
            stat = _FileStat(size=size, mtime_ns=mtime_ns)
            if digest is None and _read_stat(self._resolve_path(name)) == stat:
                self._records[name] = _FileRecord(
                    stat=stat, digest=None, is_known_input=is_known_input
                )
                continue
            is_added = self._add_file(name, is_known_input)
            if is_added and (digest is None or self._records[name].digest != digest):
                changed_names.append(name)
        return shorten_path(self._resolve_path(changed_names[0])) if changed_names else None

    def _locate_stored_file(self, name: str, stored_directory: str) -> str:
        """Fall back to the stored run's working directory if `name` does not exist in this one."""
        if name.startswith(COMMAND_DIRECTORY) or os.path.exists(self._resolve_path(name)):
            return name
        return os.path.join(stored_directory, name)

    def _list_command_files(self, command: Command, ignored_paths: Collection[str]) -> list[str]:
        names = _find_named_files(command.arguments, os.getcwd(), only_absolute=True)
        for file_name, content in command.files.items():
            name = os.path.join(COMMAND_DIRECTORY, file_name)
            is_argument = any(file_name in argument for argument in command.arguments)
            if content and (is_argument or self._resolve_path(name) not in ignored_paths):
                names.append(name)
        return names

    def _list_files_in_script(self, script_name: str, ignored_paths: Collection[str]) -> list[str]:
        path = self._resolve_path(script_name)
        with open(path, encoding="utf-8", errors="replace") as file:
            source = file.read(MAX_SCRIPT_BYTES)
        return [
            name
            for name in _find_named_files([source], os.path.dirname(path))
            if not self._is_command_file(name) and os.path.abspath(name) not in ignored_paths
        ]

    def _resolve_path(self, name: str) -> str:
        if self._command and name.startswith(COMMAND_DIRECTORY):
            return name.replace(COMMAND_DIRECTORY, str(self._command.directory), 1)
        return os.path.abspath(name)

    def _is_command_file(self, name: str) -> bool:
        command = self._command
        return command is not None and make_relative_path(name, command.directory) in command.files

    def _is_script(self, name: str) -> bool:
        """Return whether the file is a template, has a script's suffix, or is executable."""
        templates = self._command.templates if self._command else ()
        return (
            name.removeprefix(COMMAND_DIRECTORY + os.sep) in templates
            or name.lower().endswith(_SCRIPT_SUFFIXES)
            or is_executable(self._resolve_path(name))
        )

    def _add_file(self, name: str, is_known_input: bool) -> bool:
        """Record a file, or mark a recorded one as an input. Return whether a record changed."""
        if record := self._records.get(name):
            if record.is_known_input or not is_known_input:
                return False
            self._records[name] = record._replace(is_known_input=True)
            return True
        path = self._resolve_path(name)
        if len(self._records) >= MAX_FILE_COUNT or path.startswith(self._excluded_prefixes):
            return False
        stat = _read_stat(path) if os.path.isfile(path) else None
        if stat is None:
            return False
        digest = None
        if self._digested_bytes + stat.size <= MAX_DIGESTED_BYTES:
            self._digested_bytes += stat.size
            try:
                digest = _digest_file(Path(path), stat.size)
            except OSError:  # no evaluation can read the file either
                return False
        self._records[name] = _FileRecord(stat=stat, digest=digest, is_known_input=is_known_input)
        return True


def _find_named_files(
    texts: Sequence[str], base_directory: str, only_absolute: bool = False
) -> list[str]:
    """Return the existing files that `texts`, or the tokens in them, name.

    Each token is tried as an absolute path, below each directory that another token names, and,
    unless `only_absolute` is set, below `base_directory`.
    """
    tokens = _extract_path_tokens(texts)
    named_paths = (os.path.join(base_directory, token) for token in tokens if token.strip("./"))
    directories = [] if only_absolute else [base_directory]
    directories += filter(os.path.isdir, named_paths)
    del directories[_MAX_SEARCH_DIRECTORIES:]
    is_script_directory = not only_absolute and base_directory != os.getcwd()
    candidates = set(filter(os.path.isabs, tokens))
    for token in tokens:
        relative_path = _PATH_ROOT.sub("", token)
        candidates.update(os.path.join(directory, relative_path) for directory in directories)
        if is_script_directory and token.isidentifier():  # it may be a module that is imported
            candidates.add(os.path.join(base_directory, f"{token}.py"))
    paths = sorted(os.path.normpath(path) for path in candidates if os.path.isfile(path))
    return [shorten_path(path) for path in paths if not is_system_path(path)]


def _extract_path_tokens(texts: Sequence[str]) -> list[str]:
    """Return `texts` and their path-like substrings, with `~` and variables expanded."""
    tokens = {text for text in texts if len(text) < _MAX_PATH_LENGTH}
    for text in texts:
        tokens.update(_PATH_TOKEN.findall(text[:MAX_SCRIPT_BYTES]))
    expanded_tokens = sorted(os.path.expanduser(os.path.expandvars(token)) for token in tokens)
    return expanded_tokens[:_MAX_TOKEN_COUNT]


def _read_stat(path: str) -> _FileStat | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return _FileStat(size=status.st_size, mtime_ns=status.st_mtime_ns)
    return None


def _digest_file(path: Path, size: int) -> str:
    """Digest a file's content, ignoring the comments of Python and shell scripts."""
    with path.open("rb") as file:
        if size > MAX_SCRIPT_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
        content = file.read()
    if path.suffix == ".py":
        return digest_source(content)
    if path.suffix.lower() in _SHELL_SUFFIXES or content.startswith(b"#!"):
        content = _COMMENT_LINE.sub(b"", content)
    return digest_bytes(content)
