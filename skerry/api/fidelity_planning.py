"""The keyword `fidelity`: the runs that support it, and their space and algorithms."""

import math
import numbers
from dataclasses import dataclass

from skerry.api.config import RunConfig
from skerry.shared.algorithm import AlgorithmConfig, ModelBasedAlgorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.fidelity import Fidelity, list_used_fidelities
from skerry.shared.problem import Problem
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.fidelity_space import FidelitySpace
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.validation import format_value


def validate_fidelity_run(fitness: object, space: Space, config: RunConfig) -> None:
    """Raise `InputError` if the run has `fidelity`, and cannot use it."""
    if config.fidelity is None:
        return
    if isinstance(fitness, Problem):
        raise InputError(
            f"fidelity: expected a function or a Command as the fitness, got a built-in problem "
            f"({type(fitness).__name__})"
        )
    if config.vectorized:
        raise InputError("fidelity: requires vectorized=False")
    if not isinstance(space, NumericSpace):
        name = type(space).__name__
        hint = f'. Pass {{"genes": {name}(...)}}' if isinstance(space, VectorSpace) else ""
        raise InputError(
            "fidelity: expected Reals, Integers or a dict of parameters as the space, "
            f"got {name}{hint}"
        )


def parse_fidelity_value(value: object, fidelity: Fidelity) -> float:
    """Return a positive `value`, or the fidelity of this run that it equals up to rounding."""
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"fidelity: expected a positive number, got {format_value(value)}")
    used_values = list_used_fidelities(fidelity)
    return next((used for used in used_values if math.isclose(value, used)), float(value))


def validate_used_fidelity(value: object, fidelity: Fidelity) -> float:
    """Return the fidelity of a told evaluation, or raise `InputError` if no trial has it."""
    parsed, used_values = parse_fidelity_value(value, fidelity), list_used_fidelities(fidelity)
    if parsed not in used_values:
        expected = " or ".join(map(str, used_values))
        raise InputError(f"fidelity: expected {expected}, got {format_value(value)}")
    return parsed


def create_run_space(space: Space, config: RunConfig) -> Space:
    """Return the space of the genomes that the engine and the workers exchange."""
    if fidelity := config.fidelity_range:
        assert isinstance(space, NumericSpace)
        return FidelitySpace(space, fidelity)
    return space


def add_early_stopping(
    algorithm_configs: list[AlgorithmConfig], fidelity: Fidelity | None
) -> list[AlgorithmConfig]:
    """Return the algorithms that the engine runs, which with `fidelity` wrap the given ones."""
    if fidelity is None:
        return algorithm_configs
    return [MultiFidelityConfig(item, fidelity) for item in algorithm_configs]


@dataclass(frozen=True)
class MultiFidelityConfig:
    """Builds `algorithm_config` for the low and for the full fidelity."""

    algorithm_config: AlgorithmConfig
    fidelity: Fidelity

    def build(self, task: Task) -> ModelBasedAlgorithm:
        # Most runs have no fidelity, and do not need to import the model-based algorithms.
        from skerry.coordinator.algorithms.multi_fidelity import build_multi_fidelity_strategy

        is_covered = task.space.get_cardinality() <= task.total_budget < math.inf
        # A budget that covers the space finds its optimum for certain if nothing is pruned.
        fidelity = Fidelity(self.fidelity.high, self.fidelity.high) if is_covered else self.fidelity
        return build_multi_fidelity_strategy(self.algorithm_config, task, fidelity)
