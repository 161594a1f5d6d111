"""The multidimensional knapsack solver: it sorts an instance's items and runs `ChuBeasley`."""

import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import numpy as np

from skerry.api.optimize import launch_evolution
from skerry.problems.knapsack_utils import SortedBits, compute_efficiencies, scale_to_integers
from skerry.problems.mkp.algorithm import ChuBeasley
from skerry.problems.mkp.operators import ChuBeasleyRepair, CoreItemMutation
from skerry.problems.mkp.problem import MultiKnapsack, solve_lp_relaxation
from skerry.problems.mkp.reader import MKPInstance, read_mknap
from skerry.problems.solver import (
    Solver,
    apply_default_termination,
    format_integers,
    to_int_or_float,
)
from skerry.results.result import Result
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.workers.operators.discrete_crossover import Uniform
from skerry.workers.operators.mating import Mating

MAX_STALL_GENERATIONS = 1500

_MAX_INTEGER_SUM = 2**62


class MKPSolver(Solver):
    """The solver behind `skerry solve mknap`. `index` selects one of the file's problems."""

    objective_name = "value"

    def __init__(self, file: Path, index: int | None = None) -> None:
        self._instance = read_mknap(file, index)

    @classmethod
    def from_launch(cls, file: Path, options: dict[str, Any]) -> Self:
        return cls(file, index=options.get("index"))

    def evolve(self, **options: Any) -> Result:
        return solve_mknap(self._instance, **options)

    def describe_solution(self, result: Result) -> tuple[dict[str, object], dict[str, str]]:
        instance = self._instance
        is_selected = result.best.genome
        items = (np.flatnonzero(is_selected) + 1).tolist()
        value = sum(_to_decimals(instance.values[is_selected]), Decimal())
        relaxation = solve_lp_relaxation(instance.values, instance.weights, instance.capacities)
        bound = relaxation.upper_bound
        gap = max(0, 1 - float(value) / bound) if bound else 0
        fields = {"value": to_int_or_float(value), "bound": bound, "items": items}
        lines = {
            "items": format_integers(items),
            "value": f"{value:f}",
            "bound": f"{bound:.10g} from the LP relaxation; the value is {gap:.3%} below that",
        }
        return fields, lines


def solve_mknap(instance: MKPInstance, **options: Any) -> Result:
    """Solve `instance` with the keywords of `maximize`. Genomes follow the order of the file."""
    constraints = np.column_stack([instance.weights, instance.capacities])
    integer_constraints = _scale_constraints(constraints)
    values = instance.values
    relaxation = solve_lp_relaxation(values, instance.weights, instance.capacities)
    efficiencies = compute_efficiencies(values, relaxation.surrogate_weights)
    sort_order = np.argsort(-efficiencies, kind="stable")
    reduced_costs = values - relaxation.surrogate_weights
    core_items = np.abs(reduced_costs)[sort_order].argsort(kind="stable")

    space = SortedBits(sort_order, checksum=zlib.crc32(np.append(values, constraints).tobytes()))
    problem = MultiKnapsack(values[sort_order], space)
    repair = ChuBeasleyRepair(
        values=values[sort_order],
        weights=integer_constraints[:, sort_order].T,
        capacities=integer_constraints[:, -1],
        core_items=core_items,
    )
    mating = Mating(
        crossover=Uniform(),
        crossover_rate=1.0,
        mutation=CoreItemMutation(core_items),
        repair_operator=repair,
    )
    options = apply_default_termination(options, MAX_STALL_GENERATIONS)
    options = options | {"algorithm": ChuBeasley(mating)}
    return launch_evolution(problem, space, objectives={MKPSolver.objective_name: "max"}, **options)


def _scale_constraints(constraints: Array) -> Array:
    """Scale each row of weights and capacity to int64 by a power of ten, so that sums are exact."""
    rows = [scale_to_integers(_to_decimals(row))[1] for row in constraints]
    max_sum = max(map(sum, rows))
    if max_sum >= _MAX_INTEGER_SUM:
        raise InputError(
            "weights: expected each constraint's weights and capacity, scaled to integers, to sum "
            f"to less than 2**62, got {Decimal(max_sum):.3g}; use fewer digits"
        )
    return np.array(rows, np.int64)


def _to_decimals(numbers: Array) -> list[Decimal]:
    """Return the shortest decimal that rounds to each float, which recovers the file's digits."""
    return [Decimal(repr(number)).normalize() for number in numbers.tolist()]
