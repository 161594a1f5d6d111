"""`Command`: an external program as the fitness function."""

import codecs
import contextlib
import numbers
import os
import re
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skerry.shared.errors import EvaluationError, FitnessError, InputError
from skerry.shared.fidelity import Fidelity
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.validation import error_context, format_value
from skerry.workers.evaluation.command_caller import CommandCaller
from skerry.workers.evaluation.command_io import GENOME_FILE_NAME, compile_patterns
from skerry.workers.evaluation.command_placeholders import (
    has_fidelity_placeholder,
    validate_placeholders,
)
from skerry.workers.packaging.file_selection import report_excluded, walk_directory

MAX_DIRECTORY_BYTES = 500_000_000
"""The files are held in memory, so that they reach workers without a shared file system."""


class CommandError(EvaluationError, FitnessError):
    """A call of a `Command` failed. Inside a fitness function, it fails only that evaluation."""


class Command:
    """A fitness function that runs an external program once for each genome.

    Each evaluation runs in a new temporary directory, without a shell, and every process that it
    starts is killed when it ends. The program receives the genome as JSON, in `genome.json` and on
    standard input, and through placeholders in `command` and `templates`: `{{NAME}}` is a parameter
    of a dict space, `{{0}}` is a gene of an array, and `{{genome}}` is the genome as JSON.
    `{{NAME:.3g}}` applies a format of Python's `format`. An inactive parameter is replaced by
    empty text, or by the default in `{{NAME|DEFAULT}}`. With early stopping, `{{fidelity}}` is
    the fidelity of the evaluation.

    The program reports a number or a JSON object, as the complete text or the last line of its
    output, unless `patterns` locate the values. An evaluation fails if a value is missing or the
    program exits with a nonzero status.

    Args:
        command: The program and its arguments. An argument that names an existing file outside
            `folder` is replaced by that file's absolute path.
        folder: A directory of at most 500 MB, which is read now and copied into each evaluation's
            directory. Stores and the retained directories of evaluations are excluded.
        templates: Files, relative to `folder`, in which placeholders are substituted.
        output: The file, relative to the evaluation's directory, to which the program writes the
            fitness. By default the fitness is read from standard output.
        failures: The directory that retains the first 20 failed evaluations' directories, with at
            most 50 MB each. The default is `STORE.failures` in a run with a store, and otherwise
            `skerry-failures`.
        patterns: A regular expression for the fitness, or a dict with one for each named value.
            Each has one group, which captures a number. The last match in the output counts, and
            `^` and `$` match at each line.
        keep_best: The number of best evaluations whose directories a run retains, with at most
            500 MB each. Several objectives rank by non-dominated front and crowding distance.
        best_directory: The directory in which each run creates one for these. The default is
            `STORE.best` in a run with a store, and otherwise `skerry-best`.

    Attributes:
        arguments: `command` as strings, with the absolute paths substituted.
        directory: The absolute path of `folder`, or else of the working directory.
        files: The `(content, mode)` of each file to copy, by relative path; None for a directory.
        templates: The relative paths of the templates.
        output: The relative path of the output file, or None.
        failures: The absolute path of `failures`, or None.
        patterns: The compiled pattern or dict of patterns, or None.
        keep_best: The number of directories to retain.
        best_directory: The absolute path of `best_directory`, or None.

    Raises:
        InputError: If an argument has the wrong type, the program cannot be executed, `folder` or a
            template is missing, `folder` is too large, or a pattern is invalid.

    Example:
        >>> fitness = sk.Command(["./simulate", "wing.cfg"], folder="case", templates=["wing.cfg"])
        >>> result = sk.minimize(fitness, {"wall": sk.Real(0.1, 0.5)}, evaluations=20)
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        folder: str | os.PathLike[str] | None = None,
        templates: Sequence[str] = (),
        output: str | None = None,
        failures: str | os.PathLike[str] | None = None,
        patterns: str | re.Pattern[str] | Mapping[str, str | re.Pattern[str]] | None = None,
        keep_best: int = 0,
        best_directory: str | os.PathLike[str] | None = None,
    ) -> None:
        with error_context("Command"):
            arguments = _parse_strings("command", command)
            self.templates = [
                _parse_relative_path("templates", name)
                for name in _parse_strings("templates", templates)
            ]
            self.output = output and _parse_relative_path("output", output)
            self.failures = _parse_path("failures", failures).absolute() if failures else None
            with error_context("patterns"):
                self.patterns = None if patterns is None else compile_patterns(patterns)
            self.keep_best = _parse_count("keep_best", keep_best)
            self.best_directory = None
            if best_directory is not None:
                self.best_directory = _parse_path("best_directory", best_directory).absolute()
                if not keep_best:
                    raise InputError("best_directory: requires keep_best")
            directory = Path() if folder is None else _parse_path("folder", folder)
            self.directory = directory.absolute()
            self.files: dict[str, Any] = {} if folder is None else _read_directory(directory)
            for name in self.templates:
                path = directory / name
                if not path.is_file():
                    raise InputError(f"templates: expected an existing file, got {path}")
                self.files[name] = content, _ = _read_file(path)
                if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise InputError(f"templates: expected {path} in UTF-8, got UTF-16")
            if self.output:
                self.files.pop(self.output, None)  # a stale file would be read as the new output
            self.arguments = [self._resolve_argument(argument) for argument in arguments]
            self._validate_program(arguments[0] if arguments else "")

    def __call__(self, genome: object, fidelity: float | None = None) -> Any:
        """Run the program for one genome, with no timeout, for example to test the setup.

        Args:
            genome: A dict of parameter values, or an array or list of genes.
            fidelity: The value of the placeholder `{{fidelity}}`.

        Returns:
            The float or the dict that the program reported.

        Raises:
            FitnessError: If the evaluation fails. The message includes the end of the program's
                standard error and the path at which its directory is retained.
        """
        caller = CommandCaller(self, timeout=None, default_failure_directory=None)
        with contextlib.closing(caller):
            try:
                return caller.function(genome, fidelity)
            except EvaluationError as error:
                raise CommandError(error.status, str(error)) from None

    def get_instance_data(self) -> object:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        return self.arguments, self.templates, self.output, self.files, *self.describe_patterns()

    def describe_patterns(self) -> tuple[object, ...]:
        """Return what a fingerprint digests of `patterns`: nothing without them, as in 0.1.0."""
        if self.patterns is None:
            return ()
        patterns = self.patterns if isinstance(self.patterns, dict) else {"": self.patterns}
        return (sorted((name, item.pattern, item.flags) for name, item in patterns.items()),)

    def validate_for_run(
        self, space: Space, objective_spec: ObjectiveSpec, fidelity: Fidelity | None = None
    ) -> None:
        """Check the placeholders and the patterns against a run's settings.

        Args:
            space: The run's search space.
            objective_spec: The values that the program must report.
            fidelity: The run's fidelity, which requires the placeholder `{{fidelity}}`.

        Raises:
            InputError: If a placeholder is not `genome`, a parameter's name or a gene's index, its
                format does not apply to the values, or a required value has no pattern.
        """
        texts = {name: self.files[name][0].decode(errors="replace") for name in self.templates}
        texts["command"] = "\n".join(self.arguments)
        if fidelity and isinstance(space, MixedSpace) and "fidelity" in space.parameters:
            raise InputError(
                "space: expected no parameter named 'fidelity' in a Command's run with fidelity"
            )
        if fidelity and not any(map(has_fidelity_placeholder, texts.values())):
            raise InputError(
                "fidelity: expected the placeholder {{fidelity}} in the command or in a template"
            )
        for source, text in texts.items():
            with error_context(source):
                validate_placeholders(text, space, fidelity)
        required_names = list(dict.fromkeys(objective_spec.value_names))
        if isinstance(self.patterns, dict):
            is_complete, actual = self.patterns.keys() >= {*required_names}, list(self.patterns)
        else:
            is_complete, actual = not self.patterns or len(objective_spec.value_names) == 1, None
        if not is_complete:
            raise InputError(
                f"patterns: expected one for each of {required_names}, "
                f"got {actual or 'a single pattern'}"
            )

    def _resolve_argument(self, argument: str) -> str:
        """Make a file's path absolute, unless the evaluation's directory will contain that file."""
        is_local = os.path.normpath(argument) in {*self.files, self.output, GENOME_FILE_NAME}
        # Unlike pathlib, os.path accepts any argument, however long.
        if not is_local and os.path.isfile(argument):  # noqa: PTH113
            return os.path.abspath(argument)  # noqa: PTH100
        return argument

    def _validate_program(self, program: str) -> None:
        name = os.path.normpath(program)
        if not program or not (name in self.files or shutil.which(self.arguments[0])):
            raise InputError(
                f"command: expected an executable program, got {format_value(program)}"
            )
        if file := self.files.get(name):
            _, mode = file
            if not mode & stat.S_IXUSR:
                raise InputError(f"command: {program} is not executable; run chmod +x on it")


def _parse_strings(field: str, value: object) -> list[str]:
    if isinstance(value, list | tuple) and all(isinstance(x, str | os.PathLike) for x in value):
        return [os.fspath(item) for item in value]
    raise InputError(f"{field}: expected a list of strings, got {format_value(value)}")


def _parse_count(field: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise InputError(f"{field}: expected an integer of at least 0, got {format_value(value)}")
    return int(value)


def _parse_path(field: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{field}: expected a path, got {format_value(value)}")
    return Path(value)


def _parse_relative_path(field: str, value: object) -> str:
    path = _parse_path(field, value)
    if path.is_absolute() or ".." in path.parts:
        raise InputError(
            f"{field}: expected a relative path inside the evaluation's directory, got {value!r}"
        )
    return path.as_posix()


def _read_file(path: Path) -> tuple[bytes, int]:
    """Return a file's content and permissions. The owner may always read and write the copy."""
    return path.read_bytes(), path.stat().st_mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR


def _read_directory(directory: Path) -> dict[str, tuple[bytes, int] | None]:
    """Return each file's content and permissions, or None for a directory, by relative path."""
    if not directory.is_dir():
        raise InputError(f"folder: expected an existing directory, got {directory}")
    files: dict[str, tuple[bytes, int] | None] = {}
    excluded: dict[Path, str] = {}
    total_bytes = 0
    try:
        for path in walk_directory(directory, excluded, is_upload=False):
            total_bytes += path.stat().st_size
            if total_bytes > MAX_DIRECTORY_BYTES:
                raise InputError(
                    f"folder: {directory} exceeds the limit of {MAX_DIRECTORY_BYTES / 1e6:g} MB; "
                    "refer to large files by their absolute paths instead"
                )
            name = path.relative_to(directory).as_posix()
            files[name] = _read_file(path) if path.is_file() else None
    except OSError as error:
        raise InputError(f"folder: {error.filename} cannot be read: {error.strerror}") from None
    report_excluded(excluded, "each evaluation's directory")
    # Omit directories whose entries are all excluded. One such as skerry-runs appears after the
    # first run, and must not change the digest that a resume compares.
    nonempty = {os.path.dirname(name) for name in files}  # noqa: PTH120
    emptied = {path.parent.relative_to(directory).as_posix() for path in excluded} - nonempty
    return {name: file for name, file in files.items() if name not in emptied}
