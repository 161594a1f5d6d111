"""The descriptors that a run's algorithms need from each evaluation."""

import sys
from dataclasses import replace

from skerry.api.config import RunConfig
from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.problem import Problem


def list_descriptor_grids(config: RunConfig) -> list[DescriptorGrid]:
    """Return the grid of each `MAPElites` among the run's algorithms."""
    # An instance implies the import, which is slow. `MAPElites` is never a default.
    if config.algorithm is None or "skerry.coordinator.algorithms.map_elites" not in sys.modules:
        return []
    from skerry.coordinator.algorithms.map_elites import MAPElites

    algorithms = config.algorithm if isinstance(config.algorithm, list) else [config.algorithm]
    return [algorithm.grid for algorithm in algorithms if isinstance(algorithm, MAPElites)]


def add_descriptors(
    objective_spec: ObjectiveSpec, config: RunConfig, fitness: object
) -> ObjectiveSpec:
    """Return `objective_spec` with the grid of a `MAPElites`, or raise `InputError`."""
    grids = list_descriptor_grids(config)
    if not grids:
        return objective_spec
    grid = grids[0]
    algorithm_count = len(config.algorithm) if isinstance(config.algorithm, list) else 1
    if [other.to_stored() for other in grids] != [grid.to_stored()] * algorithm_count:
        raise InputError("algorithm: expected MAPElites with the same descriptors on every island")
    if objective_spec.is_multi_objective:
        count = len(objective_spec.objectives)
        raise InputError(f"objectives: expected 1 for MAPElites, got {count}")
    if (name := objective_spec.first_objective_name) in grid.names:
        raise InputError(f"descriptors: expected names other than the objective's, got {name!r}")
    if config.fidelity:
        raise InputError("fidelity: MAPElites does not support early stopping")
    if isinstance(fitness, Problem):
        raise InputError(
            "fitness: expected a function that returns the descriptors of MAPElites, "
            f"got a {type(fitness).__name__}"
        )
    return replace(objective_spec, grid=grid)
