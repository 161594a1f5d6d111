"""Classifying a user's files and directories by their content.

Each `classify` function returns a description of what it recognizes, or None.
"""

import contextlib
import os
import re
import sqlite3
import stat
from pathlib import Path

STORE_APPLICATION_ID = int.from_bytes(b"skry")
RETENTION_LOCK_NAME = ".skerry-best.lock"
"""A file in the directory that holds a run's best evaluations."""

_STORE_COMPANION_SUFFIXES = (".lock", "-journal")
_SQLITE_MIN_PAGE_SIZE = 512
_FAILURE_DIRECTORY_ENTRIES = {"genome.json", "stdout.txt", "stderr.txt"}
_TOOL_DIRECTORY_ENTRIES = [
    ("a Python environment", {"pyvenv.cfg"}),
    ("a Python environment", {"conda-meta"}),
    ("version control data", {"HEAD", "objects", "refs"}),  # Git
    ("version control data", {"requires", "00changelog.i"}),  # Mercurial
    ("version control data", {"wc.db", "pristine"}),  # Subversion
    ("version control data", {"repo", "working_copy"}),  # Jujutsu
    ("a cache", {"CACHEDIR.TAG"}),
]
_BYTECODE_NAME_PATTERN = re.compile(r".+\.(cpython-\d+.*\.pyc|nbi|nbc)|kernels-[\w.-]+")
_MAX_SCANNED_BYTES = 2**20
_CREDENTIAL_PATTERN = re.compile(
    rb"""
    PRIVATE[ ]KEY
    | (secret|token|passw(or)?d|passphrase|credentials?|(?<![a-z])(pass|pwd|auth|pat)|api.?key
      |[_-]key(?:[_-](?:id|data))?) (?![a-z]) [\w-]{0,40}+ ["']?[ \t]*+ [=:] [ \t]*+ ["']? [^\s"']
    | \b(password|bearer) [ \t]++ \S                           # .netrc, an HTTP header
    | ://[^\s/:@]{0,200}+ : [^\s/@]{1,200}+ @                  # a URL with a password
    | ^[^\s:]++ : [\d*]++ : [^\s:]++ : [^\s:]++ : \S           # .pgpass
    | (?<![a-z\d]) (?=[a-z]*+\d) (?=\d*+[a-z]) [a-z\d]{32}     # a long random token
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def classify_skerry_output(path: Path) -> str | None:
    """Recognize a store, its lock and journal, and the retained directories of evaluations."""
    if path.is_dir():
        if os.path.isfile(path / RETENTION_LOCK_NAME):  # noqa: PTH113 (no error without access)
            return "the best evaluations of a run"
        is_failure = path.name.isdecimal() and _list_names(path) >= _FAILURE_DIRECTORY_ENTRIES
        return "a failed evaluation's directory" if is_failure else None
    names = {path.name, *(path.name.removesuffix(suffix) for suffix in _STORE_COMPANION_SUFFIXES)}
    return "part of a store" if any(is_store(path.parent / name) for name in names) else None


def classify_tool_directory(path: Path) -> str | None:
    """Recognize a Python environment, version control data, and a cache."""
    if not path.is_dir():
        return None
    names = _list_names(path)
    if names and all(map(_BYTECODE_NAME_PATTERN.fullmatch, names)):
        return "a cache"
    for description, required_names in _TOOL_DIRECTORY_ENTRIES:
        if required_names <= names:
            return description
    return None


def classify_secret(path: Path) -> str | None:
    """Recognize a hidden path that only its owner can read, or that may hold a credential."""
    # The content of a dotenv file can be any text, and sending a secret cannot be undone.
    if path.is_file() and path.name.split(".")[:2] == ["", "env"]:
        return "a dotenv file, which by convention holds credentials"
    if not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        return "hidden, and readable only by its owner"
    if path.is_file():
        with path.open("rb") as file:
            if _CREDENTIAL_PATTERN.search(file.read(_MAX_SCANNED_BYTES)):
                return "hidden, and appears to hold a credential"
    return None


def _list_names(directory: Path) -> set[str]:
    return {path.name for path in directory.iterdir()}


def is_store(path: Path) -> bool:
    """Return whether `path` is a store, by its SQLite application id."""
    return _read_application_id(path) == STORE_APPLICATION_ID


def is_sqlite_database(path: Path) -> bool:
    return _read_application_id(path) is not None


def _read_application_id(path: Path) -> int | None:
    """Return None unless `path` is an SQLite database.

    Reading the header with `open` is unsafe: closing any descriptor of a file releases this
    process's POSIX locks on it, including those of a store in use.
    """
    with contextlib.suppress(OSError, sqlite3.Error):
        size = path.stat().st_size
        if path.is_file() and size and size % _SQLITE_MIN_PAGE_SIZE == 0:
            uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"  # no lock, and no recovery
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
                # During a commit the header can count pages that are not written yet.
                connection.execute("PRAGMA writable_schema = ON")
                (application_id,) = connection.execute("PRAGMA application_id").fetchone()
                return int(application_id)
    return None
