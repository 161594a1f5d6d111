"""Forwarding log records from a worker or a subprocess to the main process's handlers."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

RecordFields = dict[str, str | int | float | None]
"""The attributes of a `logging.LogRecord`, converted so that they can always be pickled."""


class LogSettings(NamedTuple):
    """A process's logging configuration.

    Attributes:
        levels: Each logger's level, by name. The root logger's name is "".
        handled_names: The loggers that have a handler other than `NullHandler`.
        disabled_level: The level that was passed to `logging.disable`.
    """

    levels: dict[str, int]
    handled_names: list[str]
    disabled_level: int

    @classmethod
    def from_process(cls) -> "LogSettings":
        """Read the configuration of this process's loggers, except for Ray's."""
        loggers = {"": logging.root} | {
            name: logger
            for name, logger in list(logging.root.manager.loggerDict.items())
            if isinstance(logger, logging.Logger) and name.partition(".")[0] != "ray"
        }
        handled_names = [
            name
            for name, logger in loggers.items()
            if not all(isinstance(handler, logging.NullHandler) for handler in logger.handlers)
        ]
        return cls(
            levels={name: logger.level for name, logger in loggers.items()},
            handled_names=handled_names,
            disabled_level=logging.root.manager.disable,
        )


class LogCapture(logging.Handler):
    """Collects the records for which the main process has a handler."""

    def __init__(self) -> None:
        super().__init__()
        self._records: list[RecordFields] = []
        self._last_record: logging.LogRecord | None = None

    def apply_settings(self, settings: LogSettings) -> None:
        """Copy the levels to this process's loggers, and attach to the handled loggers."""
        logging.disable(settings.disabled_level)
        for name, level in settings.levels.items():
            logger = logging.getLogger(name)
            if logger.level != level:  # setLevel clears a cache in every logger
                logger.setLevel(level)
            if name in settings.handled_names:
                logger.addHandler(self)
            else:
                logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record is self._last_record:  # it has propagated from another logger with this handler
            return
        self._last_record = record
        try:
            self.format(record)  # sets `message` and `exc_text`
        except Exception:
            self.handleError(record)
            return
        fields: RecordFields = {
            name: value if isinstance(value, str | int | float | None) else str(value)
            for name, value in vars(record).items()
        }
        self._records.append(fields | {"msg": record.message, "args": None, "exc_info": None})

    def take_records(self) -> list[RecordFields]:
        """Return the collected records, and clear them."""
        records, self._records = self._records, []
        return records


def emit_records(records: Iterable[RecordFields]) -> None:
    """Pass records from another process to this process's handlers."""
    for fields in records:
        record = logging.makeLogRecord(fields)
        logging.getLogger(record.name).handle(record)
