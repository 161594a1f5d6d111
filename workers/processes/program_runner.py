"""Running an external program, with its output captured in files of bounded size."""

import os
import subprocess
import threading
from pathlib import Path
from typing import IO

from skerry.shared.operating_system import get_process_group_options

STDOUT_FILE_NAME = "stdout.txt"
STDERR_FILE_NAME = "stderr.txt"
OUTPUT_TAIL_BYTES = 2**22
"""At least this many final bytes of each output stream are retained."""

_CHUNK_BYTES = 2**16
_DRAIN_TIMEOUT_SECONDS = 0.5


def run_program(arguments: list[str], directory: str, stdin_file_name: str) -> int:
    """Run a program in `directory`, write its output to files there, and return its exit code."""
    os.chdir(directory)  # Windows would not look for the program in Popen's `cwd`
    with Path(directory, stdin_file_name).open("rb") as stdin:
        process = subprocess.Popen(
            arguments,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            **get_process_group_options(),
        )
    pipes = {STDOUT_FILE_NAME: process.stdout, STDERR_FILE_NAME: process.stderr}
    threads = [
        threading.Thread(target=_copy_tail, args=(pipe, Path(directory, file_name)))
        for file_name, pipe in pipes.items()
    ]
    for thread in threads:
        thread.start()
    exit_code = process.wait()
    for thread in threads:
        thread.join(_DRAIN_TIMEOUT_SECONDS)  # a background process may hold the pipe open
    return exit_code


def _copy_tail(pipe: IO[bytes], path: Path) -> None:
    """Copy `pipe` to a file, discarding all but the tail whenever the file grows too large."""
    with path.open("w+b", buffering=0) as file:
        while chunk := pipe.read(_CHUNK_BYTES):
            if file.tell() > 2 * OUTPUT_TAIL_BYTES:
                file.seek(-OUTPUT_TAIL_BYTES, os.SEEK_END)
                chunk = file.read() + chunk
                file.seek(0)
                file.truncate()
            file.write(chunk)
