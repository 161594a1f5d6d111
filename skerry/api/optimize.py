"""The public functions that run an evolution: `minimize`, `maximize` and `evolve`."""

import sys
from typing import TYPE_CHECKING, Any

from skerry.api.config import RunConfig
from skerry.api.runner import run_evolution
from skerry.api.signatures import (
    FitnessFunction,
    Objectives,
    SpaceLike,
    with_keywords,
    with_objectives_and_keywords,
)
from skerry.results.result import Result

if TYPE_CHECKING:  # a run without a store does not import SQLite
    from skerry.storage.resume import LaunchInfo


@with_keywords(RunConfig)
def minimize(fitness: FitnessFunction, space: SpaceLike, **options: Any) -> Result:
    """Search `space` for the genome with the lowest `fitness(genome)`.

    The run ends at the first termination criterion that is met. With no criterion, the default is
    `generations=1000, patience=100`, or a multiple of both for generations of up to 25 genomes.
    With only `target` or `callback`, it is `patience=10_000`. Passing None is the same as omitting
    a keyword.

    Args:
        fitness: A function that takes a genome and returns a number; or a `Command`, or a built-in
            problem. If it has a parameter `rng`, it receives a seeded numpy generator.
        space: The search space, such as `Reals(-5, 5, size=10)`, or a dict of parameters.
        **options: The keywords of `RunConfig`.

    Returns:
        The best genome, the final population and the history of the run.

    Raises:
        InputError: If an argument is invalid, or `store` holds a different run.
        FitnessError: If the fitness function fails so often that the run cannot continue.
        OperatorError: If a user-defined operator fails.
        WorkerError: If workers cannot be started or reached, or do not reproduce known results.
        StoreError: If `store` is in use, damaged or not writable.
    """
    return run_evolution(fitness, space, {"fitness": "min"}, RunConfig(**options))


@with_keywords(RunConfig)
def maximize(fitness: FitnessFunction, space: SpaceLike, **options: Any) -> Result:
    """Search `space` for the genome with the highest `fitness(genome)`.

    Termination and errors are the same as for `minimize`.

    Args:
        fitness: A function that takes a genome and returns a number; or a `Command`, or a built-in
            problem. If it has a parameter `rng`, it receives a seeded numpy generator.
        space: The search space, such as `Bits(100)`, or a dict of parameters.
        **options: The keywords of `RunConfig`.

    Returns:
        The best genome, the final population and the history of the run.

    Raises:
        SkerryError: One of the subclasses that `minimize` lists.
    """
    return run_evolution(fitness, space, {"fitness": "max"}, RunConfig(**options))


@with_objectives_and_keywords(RunConfig)
def evolve(
    fitness: FitnessFunction, space: SpaceLike, *, objectives: Objectives, **options: Any
) -> Result:
    """Optimize one or more named objectives over `space`.

    Termination and errors are the same as for `minimize`. A multi-objective run does not accept
    `target`, `patience` or `noisy`, and its default is `generations=500`.

    Args:
        fitness: A function that takes a genome and returns a dict with a number for each
            objective, or a sequence in the order of `objectives`; or a `Command`.
        space: The search space, such as `Reals(-5, 5, size=10)`, or a dict of parameters.
        objectives: The direction of each objective, as in `{"cost": "min", "reach": "max"}`.
        **options: The keywords of `RunConfig`.

    Returns:
        The result of the run. With several objectives, its `front` holds the Pareto front.

    Raises:
        SkerryError: One of the subclasses that `minimize` lists.
    """
    return run_evolution(fitness, space, objectives, RunConfig(**options))


def launch_evolution(
    fitness: FitnessFunction,
    space: SpaceLike,
    *,
    objectives: Objectives,
    launch: "LaunchInfo | None" = None,
    **options: Any,
) -> Result:
    """Run `evolve` for the command line, which stores its `launch` for `skerry resume`."""
    return run_evolution(fitness, space, objectives, RunConfig(**options), launch)


def stop_workers() -> None:
    """Stop the workers, and any Ray instance that skerry started.

    Otherwise, idle workers stay alive for the next run until this process exits.
    """
    # If the module was never imported, there are no workers, and importing Ray is slow.
    session = sys.modules.get("skerry.workers.pools.ray.session")
    if session:
        session.close_current_session()
