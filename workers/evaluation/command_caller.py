"""Running a `Command` for one genome, in a temporary directory that may be retained."""

import contextlib
import functools
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from skerry.shared.errors import EvaluationError, SkerryError
from skerry.shared.population import CRASHED, RAISED
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.command_io import (
    GENOME_FILE_NAME,
    copy_smallest_files,
    read_fitness,
    read_tail,
)
from skerry.workers.evaluation.command_placeholders import convert_genome, substitute_placeholders
from skerry.workers.processes.exit_codes import (
    EXTERNAL_KILL_EXIT_CODES,
    MAX_ATTEMPT_COUNT,
    describe_exit_code,
)
from skerry.workers.processes.program_runner import STDERR_FILE_NAME, STDOUT_FILE_NAME

if TYPE_CHECKING:
    from skerry.workers.evaluation.command import Command
    from skerry.workers.evaluation.command_retention import BestDirectories
    from skerry.workers.processes.subprocess_runner import SubprocessRunner

MAX_RETAINED_FAILURE_COUNT = 20
MAX_RETAINED_BYTES = 50_000_000
"""The limit for each failed evaluation's directory."""

_MAX_QUOTED_STDERR_LENGTH = 2000


class CommandCaller(FitnessCaller):
    """Evaluates genomes by running a `Command`'s program.

    Args:
        command: The program and its files.
        timeout: Seconds for each evaluation, or None for no limit.
        default_failure_directory: Replaces `command.failures` if that is not set.
        best_directories: Receives each successful evaluation's directory, with `keep_best`.
        full_fidelity: With early stopping, the only fidelity that `best_directories` receives.
    """

    fitness: "Command"

    def __init__(
        self,
        command: "Command",
        timeout: float | None,
        default_failure_directory: Path | None,
        best_directories: "BestDirectories | None" = None,
        full_fidelity: float | None = None,
    ) -> None:
        super().__init__(command)
        self._timeout = timeout
        self._full_fidelity = full_fidelity
        self._best_directories = best_directories
        self._failure_directory = (
            command.failures or default_failure_directory or Path("skerry-failures").absolute()
        )

    @functools.cached_property
    def subprocess_runner(self) -> "SubprocessRunner":
        # It is slow to import, and most runs start no subprocess.
        from skerry.workers.processes.subprocess_runner import SubprocessRunner

        return SubprocessRunner(serialized_factory=None, timeout=self._timeout)

    @functools.cached_property
    def function(self) -> Callable[..., object]:
        return self._evaluate_genome

    def reraise_if_fatal(self, error: BaseException) -> None:
        if isinstance(error, SkerryError):
            raise error

    def _evaluate_genome(self, genome: object, fidelity: float | None = None) -> object:
        directory = Path(tempfile.mkdtemp(dir=self.subprocess_runner.ensure_scratch_directory()))
        try:
            genome = convert_genome(genome)
            self._run_program(genome, fidelity, directory)
            output_path = directory / (self.fitness.output or STDOUT_FILE_NAME)
            returned = read_fitness(output_path, self.fitness.patterns)
            if self._best_directories and fidelity == self._full_fidelity:
                self._best_directories.retain_if_best(directory, genome, returned)
            return returned
        except EvaluationError as error:
            stderr = read_tail(directory / STDERR_FILE_NAME)[-_MAX_QUOTED_STDERR_LENGTH:].strip()
            cause = f"{stderr}\n{error}".lstrip()
            if retained_path := self._retain_directory(directory):
                cause += f" The evaluation's directory is retained as {retained_path}."
            raise EvaluationError(error.status, cause) from None
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def _run_program(self, genome: object, fidelity: float | None, directory: Path) -> None:
        """Run the program, again if it is killed from outside. Raise unless its status is 0."""
        arguments = [
            substitute_placeholders(text, genome, fidelity) for text in self.fitness.arguments
        ]
        for _ in range(MAX_ATTEMPT_COUNT):
            self._write_input_files(genome, fidelity, directory)
            try:
                exit_code = self.subprocess_runner.call(arguments, str(directory), GENOME_FILE_NAME)
            finally:
                self.subprocess_runner.kill_child()  # and the program's background processes
            if exit_code not in EXTERNAL_KILL_EXIT_CODES:
                break
        if exit_code:
            status = CRASHED if exit_code < 0 else RAISED
            raise EvaluationError(status, f"The program {describe_exit_code(exit_code)}.")

    def _write_input_files(self, genome: object, fidelity: float | None, directory: Path) -> None:
        """Replace the content of `directory` with the command's files and the genome."""
        try:
            shutil.rmtree(directory)
            directory.mkdir()
            for name, file in self.fitness.files.items():
                path = directory / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if file is None:
                    path.mkdir()
                    continue
                content, mode = file
                if name in self.fitness.templates:
                    text = content.decode(errors="surrogateescape")
                    text = substitute_placeholders(text, genome, fidelity)
                    content = text.encode(errors="surrogateescape")
                path.write_bytes(content)
                path.chmod(mode)
            (directory / GENOME_FILE_NAME).write_text(json.dumps(genome) + "\n", encoding="utf-8")
        except OSError as error:  # not caused by the genome, so it ends the run
            raise SkerryError(f"An evaluation's directory cannot be written: {error}") from None

    def _retain_directory(self, directory: Path) -> Path | None:
        """Copy `directory` to the first unused number, and return its path; None if all are used.

        Creating a directory is atomic, so concurrent workers need no lock.
        """
        for number in range(1, MAX_RETAINED_FAILURE_COUNT + 1):
            destination = self._failure_directory / str(number)
            with contextlib.suppress(OSError):
                destination.mkdir(parents=True)
                copy_smallest_files(directory, destination, MAX_RETAINED_BYTES)
                return destination
        return None
