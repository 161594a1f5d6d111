"""Digests of the inputs of a fitness function, so that a resume never mixes two functions."""

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import psutil

from skerry.shared.file_access import FileAccess, shorten_path
from skerry.shared.problem import Problem
from skerry.storage import format_v1
from skerry.storage.input_files import InputFiles
from skerry.workers.evaluation.command import Command
from skerry.workers.inspection.dependencies import Dependencies, find_dependencies
from skerry.workers.inspection.digests import (
    INSTANCE_DATA_PREFIX,
    digest_code,
    digest_source,
    digest_value,
)
from skerry.workers.inspection.environment import is_portable_variable, is_secret_variable
from skerry.workers.inspection.modules import read_sources
from skerry.workers.inspection.objects import MAX_ITEM_COUNT

_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_MIN_POLL_SECONDS = 0.1
_MAX_POLL_TIME_FRACTION = 0.005
"""The maximum fraction of the run's time that polling the input files may take."""


class FitnessFingerprint:
    """The metadata entry "fingerprint": digests of code, of captured values and of input files.

    Args:
        fitness: The fitness function, `Command` or built-in problem.
        user_functions: The run's user functions by label, as in `Job.user_functions`.
        store_path: The store, which is never treated as an input file.
        launch_paths: Files that may change because they hold the termination criteria, such as
            a spec. The main script is always one of them.
    """

    def __init__(
        self,
        fitness: object,
        user_functions: Mapping[str, object],
        store_path: Path,
        launch_paths: Collection[str],
    ) -> None:
        self._fitness = fitness
        self._user_functions = user_functions
        self._launch_paths = set(launch_paths)
        if main_path := getattr(sys.modules["__main__"], "__file__", None):
            self._launch_paths.add(str(Path(main_path).absolute()))
        self._dependencies = find_dependencies(user_functions)
        self._code_digests = self._digest_code(self._dependencies)
        self._value_digests = self._digest_values(self._dependencies)
        self._files = InputFiles(
            command=fitness if isinstance(fitness, Command) else None,
            excluded_prefixes={str(store_path.absolute()), str(store_path.resolve())},
        )
        self._next_poll_time = 0.0

    def to_json(self) -> format_v1.StoredFingerprint:
        return {
            "python": _PYTHON_VERSION,
            "code": self._code_digests,
            "values": self._value_digests,
            "files": self._files.to_json(),
        }

    def find_change(self, stored: format_v1.StoredFingerprint) -> str | None:
        """Describe the first difference from `stored`, or return None if there is none.

        This adopts the input files of `stored`. If nothing differs, it also drops the values
        that `stored` lacks, which an earlier run found to be mutable state.
        """
        changed_file = self._files.load(stored["files"])
        # Bytecode differs between Python versions.
        stored_code = stored["code"] if stored["python"] == _PYTHON_VERSION else {}
        # A label can change between code and value, as when a lambda replaces a library function.
        for label, stored_digest in stored_code.items():
            digest = self._code_digests.get(label) or self._value_digests.get(label)
            if digest and not _is_matching_digest(stored_digest, digest):
                return f"the code of `{label}` is not the same"
        for label, stored_digest in stored["values"].items():
            digest = self._value_digests.get(label) or self._code_digests.get(label)
            if digest is None or _is_outdated_digest(stored_digest, digest):
                continue
            if not _is_matching_digest(stored_digest, digest):
                return f"the value of `{label}` is not the same"
        if changed_file:
            return f"the file {changed_file} is not the same"
        if stored_code and self._code_digests.get("fitness") != stored_code.get("fitness"):
            return "the type of `fitness` is not the same"
        self._value_digests = {
            label: self._value_digests[label]
            for label in stored["values"]
            if label in self._value_digests
        }
        return None

    def add_named_files(self) -> None:
        """Add the files that the code's strings and path values name.

        Call this only for a new fingerprint. Later, a name could refer to an output of the run.
        """
        values = self._dependencies.values.values()
        path_values = [str(value) for value in values if isinstance(value, str | os.PathLike)]
        source_paths = {code.co_filename for code in self._dependencies.code.values()}
        self._files.add_named_files(
            texts=[*self._dependencies.strings, *path_values],
            ignored_paths=self._launch_paths | source_paths,
        )

    def update_files(self, access: FileAccess | None) -> bool:
        """Record a finished task's file accesses. Return whether the fingerprint has changed."""
        has_changed = bool(access and self._files.add_access(access))
        now = time.monotonic()
        if now >= self._next_poll_time:
            has_changed |= self._files.remove_modified()
            poll_seconds = time.monotonic() - now
            interval = max(_MIN_POLL_SECONDS, poll_seconds / _MAX_POLL_TIME_FRACTION)
            self._next_poll_time = now + interval
        return has_changed

    def remove_state(self) -> None:
        """Remove the values and files that the run has modified."""
        current_digests = self._digest_values(find_dependencies(self._user_functions))
        self._value_digests = {
            label: digest
            for label, digest in self._value_digests.items()
            if current_digests.get(label) == digest
        }
        self._files.remove_modified()

    def _digest_code(self, dependencies: Dependencies) -> dict[str, str]:
        digests = {label: digest_code(code) for label, code in dependencies.code.items()}
        for path, source in read_sources(dependencies.modules).items():
            if str(path) not in self._launch_paths:
                name = path.parent.name if path.stem == "__init__" else path.name
                label = f"module {name}"
                # Files with the same name share a label, so their digests are chained.
                digests[label] = digest_value([digests.get(label), digest_source(source)])
        return digests

    def _digest_values(self, dependencies: Dependencies) -> dict[str, str]:
        values = dict(dependencies.values)
        for label, value in (dependencies.values | dependencies.modified).items():
            is_constant_dict = label in dependencies.values and isinstance(value, dict)
            if not is_constant_dict:
                values |= {label + suffix: part for suffix, part in _split_value(value).items()}
        values |= _collect_fitness_settings(self._fitness)
        if dependencies.reads_environment:
            values |= _read_environment_variables(dependencies.strings)
        digests = {label: _digest_constant(value) for label, value in values.items()}
        return {label: digest for label, digest in digests.items() if digest}


def _is_matching_digest(stored_digest: str, digest: str) -> bool:
    """Return whether the two share an alternative. A path has several; see `_digest_constant`."""
    return not set(stored_digest.split()).isdisjoint(digest.split())


def _is_outdated_digest(stored_digest: str, digest: str) -> bool:
    """Return whether `stored_digest` is of a skerry object, and predates instance data.

    Such a digest depends on internal names, and cannot be recomputed.
    `StoreSession.find_references` detects a change by re-evaluation instead.
    """
    return INSTANCE_DATA_PREFIX in digest and INSTANCE_DATA_PREFIX not in stored_digest


def _collect_fitness_settings(fitness: object) -> dict[str, object]:
    """Return the values that define a built-in problem or a `Command`, by label."""
    if isinstance(fitness, Problem):
        return {"fitness": fitness.get_instance_data()}
    if isinstance(fitness, Command):
        settings = (fitness.output, sorted(fitness.templates), len(fitness.arguments))
        arguments = {f"command[{index}]": text for index, text in enumerate(fitness.arguments)}
        return {"fitness": (*settings, *fitness.describe_patterns()), **arguments}
    return {}


def _read_environment_variables(strings: Collection[str]) -> dict[str, str | None]:
    """Return the variables that `strings` may name, by label."""
    return {
        f"environment variable {name}": os.environ.get(name)
        for name in strings
        if name.isupper() and is_portable_variable(name) and not is_secret_variable(name)
    }


def _split_value(value: Any) -> dict[str, object]:
    """Return an estimator's parameters, a dict's items or a DataFrame's columns, by label suffix.

    Separate digests allow checking the parts that stay constant while the run modifies others.
    """
    with contextlib.suppress(Exception):  # `value` only resembles one of those types
        if hasattr(type(value), "get_params") and not isinstance(value, type):
            return {f".{name}": parameter for name, parameter in value.get_params().items()}
        if isinstance(value, dict) or hasattr(type(value), "columns"):
            items = itertools.islice(value.items(), MAX_ITEM_COUNT)
            return {f"[{key!r}]": item for key, item in items if isinstance(key, str)}
    return {}


def _digest_constant(value: object) -> str | None:
    """Return alternative digests, separated by spaces, or None for a process-specific value.

    Process-specific values are a start time, and a path without data, such as a new temporary
    directory. Any other path matches in its absolute or relative form, so a project can be moved.
    """
    if isinstance(value, float) and _is_start_time(value):
        return None
    if not isinstance(value, str | os.PathLike):
        return digest_value(value)
    text = os.fspath(value)
    try:
        path = Path(text).absolute()
        has_data = any(path.iterdir()) if path.is_dir() else path.exists()
        is_path = not isinstance(value, str) or Path(text).is_absolute() or path.exists()
    except (OSError, ValueError):
        is_path = False
    if not (text and is_path):
        return digest_value(text)
    if not has_data:
        return None
    path_forms = (text, str(path), shorten_path(f"{path}{os.sep}"))
    return " ".join(map(digest_value, path_forms))


def _is_start_time(value: float) -> bool:
    """Return whether `value` looks like a clock reading from this process's lifetime."""
    if round(value, 3) == value:  # a clock has sub-millisecond digits
        return False
    process_age = time.time() - psutil.Process().create_time() + 1
    is_recent = any(0 <= now - value <= process_age for now in (time.time(), time.monotonic()))
    # Soon after boot, the monotonic clock is in the range of ordinary constants.
    return is_recent and value > 10 * process_age
