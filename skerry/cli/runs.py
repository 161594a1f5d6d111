"""Starting a run from the command line, and resuming one from its store.

The engine is imported inside functions, so that `skerry --help` does not load it.
"""

import importlib
import os
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.api.config import KEYWORDS, validate_options
from skerry.cli.exit_handling import get_result_formatter, run_and_exit
from skerry.cli.flags import NO_STORE
from skerry.cli.supervisor import report_start, restart_flags
from skerry.problems.command import SolveCommand
from skerry.shared.errors import InputError, StoreError
from skerry.shared.importing import disable_gc
from skerry.shared.operating_system import format_command_line, make_relative_path
from skerry.workers.pools.ray.jobs import find_job_address

if TYPE_CHECKING:
    from skerry.results.result import Result
    from skerry.storage.resume import LaunchInfo, StoredLaunch

DEFAULT_STORE_DIRECTORY = Path("skerry-runs")
EXIT_RESUMABLE = 75
"""EX_TEMPFAIL of sysexits.h, on which a batch script can requeue the job."""

_SPEC_COMMAND = "run"
_MAX_STEM_LENGTH = 100


class _Workload(ABC):
    """The input file of a command, loaded and ready to run.

    Attributes:
        command: The command's name, as a store holds it.
        file: The spec or the problem file.
        stored_options: What else a store needs to load the file again.
        arguments: The arguments that flags override.
    """

    def __init__(self, command: str, file: Path, stored_options: dict[str, Any]) -> None:
        self.command = command
        self.file = file
        self.stored_options = stored_options
        self.arguments: dict[str, Any] = {"progress": True}
        # Loading a spec runs the user's code, which may change the working directory.
        self.absolute_file = file.absolute()

    @abstractmethod
    def evolve(self, flags: Mapping[str, object], launch: "LaunchInfo | None") -> "Result": ...

    @abstractmethod
    def format_result(self, result: "Result", as_json: bool) -> str: ...


class _SpecWorkload(_Workload):
    """A spec. A resumed run passes its stored text, so that later edits have no effect."""

    def __init__(self, file: Path, text: str | None = None) -> None:
        from skerry.api.spec import read_spec, read_spec_text

        if text is None:
            text = read_spec_text(file)
        super().__init__(_SPEC_COMMAND, file, {"text": text})
        self.arguments |= read_spec(file, text)

    def evolve(self, flags: Mapping[str, object], launch: "LaunchInfo | None") -> "Result":
        from skerry.api.optimize import launch_evolution
        from skerry.api.spec import apply_overrides
        from skerry.shared.validation import error_context

        with error_context(self.file):
            return launch_evolution(**apply_overrides(self.arguments, flags), launch=launch)

    def format_result(self, result: "Result", as_json: bool) -> str:
        return get_result_formatter(as_json)(result)


class _SolverWorkload(_Workload):
    """An instance of a built-in problem."""

    def __init__(self, command: SolveCommand, file: Path, options: dict[str, Any]) -> None:
        super().__init__(command.name, file, options)
        self._solver = command.import_solver().from_launch(file, options)

    def evolve(self, flags: Mapping[str, object], launch: "LaunchInfo | None") -> "Result":
        return self._solver.evolve(**{**self.arguments, **flags}, launch=launch)

    def format_result(self, result: "Result", as_json: bool) -> str:
        return self._solver.format_result(result, as_json)


def run_spec(file: Path, flags: dict[str, object], as_json: bool) -> None:
    """Execute `skerry run`, and exit."""
    _execute(lambda: (_SpecWorkload(file), {}), flags, as_json)


def run_solver(
    command: SolveCommand,
    file: Path,
    solver_options: dict[str, object],
    flags: dict[str, object],
    as_json: bool,
) -> None:
    """Execute `skerry solve NAME`, and exit."""
    _execute(lambda: (_SolverWorkload(command, file, solver_options), {}), flags, as_json)


def resume_run(
    store: Path, solve_commands: Mapping[str, SolveCommand], flags: dict[str, object], as_json: bool
) -> None:
    """Execute `skerry resume`, and exit."""

    def load_workload() -> tuple[_Workload, dict[str, object]]:
        from skerry.storage.resume import read_launch

        launch = read_launch(store)
        if not launch:
            raise InputError(f"{store}: this run was started from Python; repeat that call")
        file = _find_launch_file(launch, store)
        if launch["command"] == _SPEC_COMMAND:
            return _SpecWorkload(file, launch["own"]["text"]), launch["flags"]
        command = solve_commands[launch["command"]]
        return _SolverWorkload(command, file, launch["own"]), launch["flags"]

    _execute(load_workload, flags | {"store": store}, as_json)


def _execute(
    load_workload: Callable[[], tuple[_Workload, dict[str, object]]],
    flags: dict[str, object],
    as_json: bool,
) -> None:
    """Run and print the result. `load_workload` also returns the flags of an earlier call."""
    uses_store = not flags.pop(NO_STORE, False)
    workload: _Workload

    def run() -> "Result":
        nonlocal workload
        with disable_gc():
            importlib.import_module("skerry.api.optimize")  # the engine, and its libraries
        # Flags are validated first, so that an invalid one is not attributed to the file.
        validated_flags = validate_options(flags | restart_flags)
        workload, stored_flags = load_workload()
        return _evolve(workload, stored_flags | validated_flags, uses_store)

    def format_result(result: "Result") -> str:
        return workload.format_result(result, as_json)

    run_and_exit(run, format_result, as_json, EXIT_RESUMABLE if uses_store else None)


def _evolve(workload: _Workload, flags: dict[str, object], uses_store: bool) -> "Result":
    arguments: dict[str, Any] = workload.arguments | flags
    timeout = arguments.get("evaluation_timeout")
    if not uses_store:
        report_start({}, timeout)
        return workload.evolve(flags | {"store": None}, launch=None)
    explicit_store = arguments.get("store")
    store = Path(explicit_store) if explicit_store else _create_default_store(workload.file)
    report_start({"store": str(store)}, timeout)
    try:
        return workload.evolve(flags | {"store": store}, _create_launch(workload, flags, store))
    finally:
        # The file is still empty if the input was rejected.
        if not explicit_store and not store.stat().st_size:
            store.unlink()


def _create_launch(workload: _Workload, flags: Mapping[str, object], store: Path) -> "LaunchInfo":
    from skerry.storage.resume import LaunchInfo

    record: StoredLaunch = {
        "command": workload.command,
        "file": str(workload.absolute_file),
        "own": workload.stored_options,
        "flags": {name: value for name, value in flags.items() if not KEYWORDS[name].is_per_call},
        "relative_file": make_relative_path(workload.absolute_file, store.absolute().parent),
    }
    shown_store = store.absolute() if find_job_address() else store  # a job has its own directory
    hint = f"To resume or extend this run: skerry resume {format_command_line(shown_store)}"
    return LaunchInfo(record=record, on_start=lambda: print(hint, file=sys.stderr))


def _find_launch_file(launch: "StoredLaunch", store: Path) -> Path:
    """Return the input file. A store that was moved or copied with its project uses that copy."""
    original = Path(launch["file"])
    relocated = store.absolute().parent / launch.get("relative_file", original)
    return Path(os.path.normpath(relocated)) if relocated.is_file() else original


def _create_default_store(file: Path) -> Path:
    """Create an empty file with a unique name in `DEFAULT_STORE_DIRECTORY`."""
    directory = DEFAULT_STORE_DIRECTORY
    prefix = f"{file.stem[:_MAX_STEM_LENGTH]}-{time.strftime('%Y%m%d-%H%M%S')}-"
    try:
        directory.mkdir(exist_ok=True)
        # Only the name is used, because a temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile(suffix=".db", prefix=prefix, dir=directory) as unique:
            store = directory / Path(unique.name).name
        store.touch()
    except OSError as error:
        raise StoreError(
            f"{directory}: {error.strerror}; pass --store FILE, or --no-store"
        ) from None
    return store
