"""The single writer of a store, which holds its lock and commits on a background thread."""

import contextlib
import functools
import json
import math
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.shared.errors import StoreError
from skerry.storage import format_v1
from skerry.storage.database import Database, Statement
from skerry.storage.evaluation_rows import InsertRow, build_insert_statement, encode_evaluations

_MAX_ROWS_PER_INSERT = 2048
_MIN_ROUNDED_ROWS = 256
"""A longer statement has a power of two of rows, so that SQLite's statement cache has it."""
_CHECKPOINT_PART_BYTES = 2**26
"""A checkpoint is split into rows of this size, because SQLite limits a row to 1 GB."""
_LOCK_TIMEOUT_SECONDS = 1
"""Not zero, because a reader holds the lock briefly to test whether a run is active."""
_ERROR_POLL_SECONDS = 0.05
_THROTTLE_FACTOR = 4
_THROTTLE_FRACTION = 0.1
"""The minimum pause, relative to the duration of an evaluation."""
_MIN_THROTTLED_ROWS = 32
_MAX_THROTTLE_SECONDS = 0.1

_Task = Callable[[], None]
_QueueItem = list[InsertRow] | _Task | None
"""Rows to insert, a task to run, or None to stop the thread."""


def create_store_lock(path: Path) -> filelock.BaseFileLock:
    """Create the lock that a run holds on the store at `path`.

    It uses a separate file: closing any descriptor of the store would release SQLite's locks.
    """
    return filelock.FileLock(f"{path.resolve()}.lock", thread_local=False)


class StoreWriter:
    """Queues the writes to a store, and commits them in order on a background thread.

    The caller's thread may read `database` after `flush`, until the next write.

    A failed write stays at the head of the queue. `raise_for_error` raises its error once, and
    the next call of `raise_for_error`, `flush` or `close` retries it.

    Raises:
        StoreError: `path` cannot be opened as a store, or another run holds its lock.
    """

    def __init__(self, path: Path) -> None:
        self._lock = _acquire_store_lock(path)
        try:
            self.database = Database(path, create=True)
        except BaseException:
            self._lock.release()
            raise
        self._queue: queue.SimpleQueue[_QueueItem] = queue.SimpleQueue()
        self._task_enqueued = threading.Event()
        """Ends the thread's throttling pause."""
        self._error: BaseException | None = None
        self._retry_signal = threading.Semaphore(0)
        self._is_awaiting_retry = False
        self._is_retry = False
        self._is_closing = False
        self._thread = threading.Thread(
            target=self._process_queue, name="skerry store", daemon=True
        )
        self._thread.start()

    def raise_for_error(self) -> None:
        """Raise the error of a failed write. If it was raised already, start a retry."""
        if error := self._error:
            self._error = None
            self._is_awaiting_retry = True
            raise error
        if self._is_awaiting_retry:
            self._is_awaiting_retry = False
            self._retry_signal.release()

    def add_records(self, records: Sequence[EvaluationRecord]) -> None:
        self._queue.put(encode_evaluations(records, time.time()))

    def enqueue_task(self, task: _Task | None) -> None:
        """Run `task` on the writer's thread, after all earlier writes. None stops the thread."""
        self._queue.put(task)
        self._task_enqueued.set()

    def flush(self) -> None:
        """Block until all queued writes are committed, or raise the error of one that fails."""
        done = threading.Event()
        self.enqueue_task(done.set)
        self.raise_for_error()
        while not done.wait(_ERROR_POLL_SECONDS):
            self.raise_for_error()

    def set_metadata(self, metadata: Mapping[str, object]) -> None:
        """Queue a write of these entries. Each value must be serializable as JSON."""
        rows = [(key, json.dumps(value)) for key, value in metadata.items()]
        self._enqueue_transaction([("REPLACE INTO facts VALUES (?, ?)", row) for row in rows])

    def delete_metadata(self, keys: Iterable[str]) -> None:
        self._enqueue_transaction([("DELETE FROM facts WHERE name = ?", (key,)) for key in keys])

    def clear(self) -> None:
        """Delete the store's contents, and block until that is committed."""
        tables = ("facts", "checkpoints", "evaluations")
        self._enqueue_transaction([(f"DELETE FROM {table}", ()) for table in tables])
        self.flush()

    def replace_checkpoints(
        self, checkpoints: Mapping[str, bytes], *extra_statements: Statement
    ) -> None:
        """Replace all checkpoints, and execute `extra_statements`, in one transaction.

        Call this only from a task, which runs on the writer's thread.
        """
        statements: list[Statement] = [("DELETE FROM checkpoints", ())]
        for name, data in checkpoints.items():
            for offset in range(0, len(data), _CHECKPOINT_PART_BYTES):
                part = memoryview(data)[offset : offset + _CHECKPOINT_PART_BYTES]
                statements.append(
                    ("INSERT INTO checkpoints VALUES (?, ?, ?)", (name, offset, part))
                )
        self._run_transaction([*statements, *extra_statements])

    def close(self) -> None:
        """Commit the queued writes if possible, then close the database and release the lock."""
        self._is_closing = True
        self._retry_signal.release()
        self.enqueue_task(None)
        if threading.current_thread() is not self._thread:  # a finalizer may run on any thread
            self._thread.join()
        self.database.close()
        self._lock.release()

    def _enqueue_transaction(self, statements: Sequence[Statement]) -> None:
        self.enqueue_task(functools.partial(self._run_transaction, statements))

    def _run_transaction(self, statements: Sequence[Statement]) -> None:
        connection = self.database.connection
        with self.database.translate_errors(), connection:
            connection.execute("BEGIN IMMEDIATE")
            for sql, parameters in statements:
                connection.execute(sql, parameters)

    def _process_queue(self) -> None:
        while True:
            items = [self._queue.get()]
            self._task_enqueued.clear()
            items += [self._queue.get() for _ in range(self._queue.qsize())]
            for task in self._merge_inserts(items):
                if task is None or not self._run_until_success(task):
                    return

    def _merge_inserts(self, items: list[_QueueItem]) -> Iterator[_Task | None]:
        """Yield `items` as tasks, with one insert task for consecutive lists of rows."""
        rows: list[InsertRow] = []
        for item in items:
            if isinstance(item, list):
                rows += item
                continue
            if rows:
                yield functools.partial(self._insert_rows, rows)
                rows = []
            yield item
        if rows:
            yield functools.partial(self._insert_rows, rows)

    def _run_until_success(self, task: _Task) -> bool:
        """Run `task`, retrying on request. Return False if it still fails at `close`."""
        while True:
            try:
                task()
                self._is_retry = False
                return True
            except Exception as error:
                with contextlib.suppress(sqlite3.Error):
                    self.database.connection.rollback()
                self._is_retry = True
                self._error = error
            if self._is_closing:
                return False
            self._retry_signal.acquire()

    def _insert_rows(self, rows: list[InsertRow]) -> None:
        start_time = time.monotonic()
        # A commit can report an error after it has taken effect, as when its last fsync fails.
        if self._is_retry and self._is_last_row(rows[-1]):
            return
        statements = self._build_insert_statements(rows)
        if len(statements) == 1:  # one statement is atomic without BEGIN and COMMIT
            sql, parameters = statements[0]
            self.database.query(sql, *parameters)
        else:
            self._run_transaction(statements)
        *_, evaluation_seconds, _worker, _finish_time = rows[-1]
        commit_seconds = time.monotonic() - start_time
        # If a commit is slower than an evaluation, or many workers finish during it, pause to let
        # rows accumulate. Committing continuously would slow the run by 5% or more.
        if commit_seconds > (evaluation_seconds or math.inf) or len(rows) >= _MIN_THROTTLED_ROWS:
            seconds = max(
                _THROTTLE_FACTOR * commit_seconds, _THROTTLE_FRACTION * (evaluation_seconds or 0)
            )
            self._pause_inserts(min(seconds, _MAX_THROTTLE_SECONDS))

    def _pause_inserts(self, seconds: float) -> None:
        self._task_enqueued.wait(seconds)

    def _build_insert_statements(self, rows: list[InsertRow]) -> list[Statement]:
        """Put many rows in each statement: after every one, this thread must reacquire the GIL."""
        variable_limit = self.database.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        max_count = min(_MAX_ROWS_PER_INSERT, variable_limit // len(format_v1.INSERT_COLUMNS))
        statements: list[Statement] = []
        start = 0
        while count := min(len(rows) - start, max_count):
            if count > _MIN_ROUNDED_ROWS:  # compiling a new statement takes as long as running it
                count = 1 << (count.bit_length() - 1)
            statements.append(build_insert_statement(rows[start : start + count]))
            start += count
        return statements

    def _is_last_row(self, row: InsertRow) -> bool:
        """Return whether the table ends with `row`. The timestamp distinguishes a repeated key."""
        key, *_, finish_time = row
        statement = "SELECT key, finished FROM evaluations ORDER BY id DESC LIMIT 1"
        return self.database.query(statement) == [(key, finish_time)]


def _acquire_store_lock(path: Path) -> filelock.BaseFileLock:
    if path.is_dir():
        raise StoreError(f"{path}: expected a file path for the store, got a directory")
    lock = create_store_lock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout:
        raise StoreError(f"{path}: another run is using this store") from None
    except OSError as error:
        raise StoreError(f"{path}: cannot be written: {error.strerror}") from None
    return lock
