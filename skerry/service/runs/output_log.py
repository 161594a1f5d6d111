"""A run's output: the file that its coordinator appends to, and one rotated file before it."""

import contextlib
from pathlib import Path

MAX_BYTES = 10_000_000
"""The size above which the file is rotated, and thus the minimum that is retained."""
TAIL_BYTES = 64_000


class OutputLog:
    """A log file of bounded size, which another process writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rotated_path = path.with_name(f"{path.name}.1")

    def read_tail(self) -> str:
        """Return the last `TAIL_BYTES` of the output, which may span both files."""
        tail = b""
        for path in (self.path, self._rotated_path):
            with contextlib.suppress(OSError), path.open("rb") as file:
                byte_count = TAIL_BYTES - len(tail)
                file.seek(max(0, path.stat().st_size - byte_count))
                tail = file.read(byte_count) + tail
        return tail.decode(errors="replace")

    def rotate_if_full(self) -> None:
        """Rotate by copying and truncating, because the coordinator keeps the file open."""
        with contextlib.suppress(OSError):
            size = self.path.stat().st_size
            if size <= MAX_BYTES:
                return
            with self.path.open("r+b") as file, self._rotated_path.open("wb") as rotated:
                file.seek(max(0, size - 2 * MAX_BYTES))
                try:
                    rotated.write(file.read(size - file.tell()))
                    rotated.write(file.read(MAX_BYTES))  # what was appended during the copy
                finally:  # on a full disk too, where the store needs the space
                    file.truncate(0)
