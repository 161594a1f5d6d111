"""Construction of the caller that runs a `Command` within a run."""

from pathlib import Path

from skerry.api.config import RunConfig
from skerry.coordinator.selection import ranking
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.spaces.base import Space
from skerry.storage.restored_values import RestoredValues
from skerry.workers.evaluation.command import Command
from skerry.workers.evaluation.command_caller import CommandCaller
from skerry.workers.evaluation.command_retention import BestDirectories, open_run_directory


def create_command_caller(
    command: Command,
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues,
    seed: int,
) -> CommandCaller:
    """Validate `command` for this run, and return its caller."""
    if config.vectorized:
        raise InputError("vectorized: a Command takes one genome at a time")
    fidelity = config.fidelity_range
    command.validate_for_run(space, objective_spec, fidelity)
    best_directories = None
    if command.keep_best:
        parent = command.best_directory or _get_store_sibling(config, ".best")
        prefix = f"{config.store_path.stem}_" if config.store_path else ""
        run_directory = open_run_directory(
            parent or Path("skerry-best").absolute(),
            run_name=f"{prefix}seed-{seed}",
            is_resumed=restored.seed is not None,
        )
        best_directories = BestDirectories(
            run_directory, command.keep_best, objective_spec, ranking.best
        )
    failure_directory = _get_store_sibling(config, ".failures")
    full_fidelity = fidelity.high if fidelity else None
    return CommandCaller(
        command, config.evaluation_timeout, failure_directory, best_directories, full_fidelity
    )


def _get_store_sibling(config: RunConfig, suffix: str) -> Path | None:
    return Path(f"{config.store_path.absolute()}{suffix}") if config.store_path else None
