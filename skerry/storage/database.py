"""A connection to a store's SQLite file: format checks, error translation and queries.

The file uses SQLite's rollback journal, because a write-ahead log does not work on a network file
system. A read therefore blocks the writer, so every query must be short.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skerry.shared.errors import StoreError
from skerry.shared.file_types import STORE_APPLICATION_ID
from skerry.storage import format_v1

PAGE_ROW_COUNT = 20_000
"""The maximum number of evaluations that one query reads."""

Statement = tuple[str, Sequence[object]]
"""An SQL statement and its parameters."""

_PRIMARY_RESULT_CODE_MASK = 0xFF
"""The low byte of an extended SQLite result code is the primary result code."""


class Database:
    """An open store file. Every method reports SQLite's errors as `StoreError`.

    Args:
        path: The store file.
        create: Whether to initialize a missing or empty file as a new store.
        timeout: The seconds for which a query waits while another process writes.
    """

    def __init__(self, path: Path, create: bool = False, timeout: float = 600) -> None:
        self.path = path
        if not (create or path.is_file()):
            raise StoreError(f"{path}: there is no such store")
        mode = "rwc" if create else "rw"
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        with self.translate_errors():
            self.connection = sqlite3.connect(
                uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False
            )
        try:
            if create:
                self._create_schema_if_empty()
            self._check_format()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()

    @contextlib.contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert a `sqlite3.Error` that the block raises to a `StoreError`."""
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_RESULT_CODE_MASK
            if code == sqlite3.SQLITE_NOTADB:
                raise self._make_wrong_format_error() from None
            if code == sqlite3.SQLITE_CORRUPT:
                raise self.make_corruption_error(error) from None
            raise StoreError(f"{self.path}: {error}; previously stored data is intact") from None

    def make_corruption_error(self, cause: object) -> StoreError:
        return StoreError(f"{self.path}: the store is damaged ({cause}); the file was not modified")

    def check_integrity(self) -> None:
        """Raise `StoreError` if SQLite finds that the file is corrupt."""
        report = self._query_value("PRAGMA quick_check(1)")
        if report != "ok":
            raise self.make_corruption_error(report.splitlines()[-1])

    def query(self, statement: str, *parameters: object) -> list[Any]:
        """Execute `statement`, and return all of its rows."""
        with self.translate_errors():
            return self.connection.execute(statement, parameters).fetchall()

    def read_metadata(self) -> dict[str, Any]:
        """Return all metadata entries, decoded from JSON. `format_v1` lists their keys."""
        try:
            return {key: json.loads(text) for key, text in self.query("SELECT * FROM facts")}
        except ValueError as error:
            raise self.make_corruption_error(error) from None

    def read_metadata_json(self, key: str) -> str | None:
        """Return one metadata entry as JSON text, or None if it does not exist."""
        rows = self.query("SELECT json FROM facts WHERE name = ?", key)
        return rows[0][0] if rows else None

    def copy_to(self, path: Path) -> None:
        """Write a consistent snapshot of the store to `path`."""
        with self.translate_errors(), contextlib.closing(sqlite3.connect(path)) as destination:
            self.connection.backup(destination)

    def read_checkpoint_bytes(self, name: str) -> bytes:
        """Return a serialized checkpoint. The result is empty if it does not exist."""
        parts = self.query("SELECT data FROM checkpoints WHERE name = ? ORDER BY part", name)
        return b"".join(data for (data,) in parts)

    def read_last_evaluation_id(self) -> int:
        """Return the highest evaluation id, or 0 if there is none. Ids start at 1."""
        return int(self._query_value("SELECT coalesce(max(id), 0) FROM evaluations"))

    def read_evaluations(self, columns: str, after_id: int = 0) -> Iterator[Any]:
        """Yield `columns`, an SQL SELECT list, for each evaluation with an id above `after_id`.

        Rows that are inserted after the iteration has started are not included.
        """
        last_id = self.read_last_evaluation_id()
        statement = f"SELECT {columns} FROM evaluations WHERE id > ? AND id <= ? ORDER BY id"
        for start_id in range(after_id, last_id, PAGE_ROW_COUNT):
            yield from self.query(statement, start_id, min(start_id + PAGE_ROW_COUNT, last_id))

    def _query_value(self, statement: str) -> Any:
        return self.query(statement)[0][0]

    def _create_schema_if_empty(self) -> None:
        if not self.query("SELECT 1 FROM sqlite_master"):
            with self.translate_errors():
                self.connection.executescript(format_v1.SCHEMA)

    def _check_format(self) -> None:
        if self._query_value("PRAGMA application_id") != STORE_APPLICATION_ID:
            raise self._make_wrong_format_error()
        version = self._query_value("PRAGMA user_version")
        if version > format_v1.FORMAT_VERSION:
            raise StoreError(
                f"{self.path}: expected store format {format_v1.FORMAT_VERSION}, got {version}. "
                "The store is from a later skerry release; upgrade to open it"
            )

    def _make_wrong_format_error(self) -> StoreError:
        return StoreError(f"{self.path}: this is not a skerry store")
