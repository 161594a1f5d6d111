"""The 0/1 knapsack solver: an island-model genetic algorithm with greedy repair."""

import decimal
import zlib
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import numpy as np

from skerry.api.optimize import launch_evolution
from skerry.coordinator.algorithms.genetic import GA
from skerry.coordinator.engine.migration import Islands
from skerry.coordinator.selection.parents import Tournament
from skerry.problems.knapsack.operators import (
    BreakItemMutation,
    GreedyRepair,
    KnapsackCore,
    create_greedy_solutions,
)
from skerry.problems.knapsack.problem import Knapsack
from skerry.problems.knapsack.reader import KnapsackInstance, read_knapsack
from skerry.problems.knapsack_utils import (
    EXACT_DECIMAL_CONTEXT,
    SortedBits,
    compute_efficiencies,
    scale_to_integers,
)
from skerry.problems.solver import (
    Solver,
    apply_default_termination,
    format_integers,
    to_int_or_float,
)
from skerry.results.result import Result
from skerry.shared.population import Array
from skerry.workers.operators.discrete_crossover import Uniform

DEFAULT_POPULATION_SIZE = 200
DEFAULT_ISLAND_COUNT = 4
MIGRATION_INTERVAL = 250
MAX_STALL_GENERATIONS = 1000

_FLOAT64_EXACT_DIGITS = 15


@dataclass(frozen=True)
class KnapsackSolution:
    """The selected items, numbered from 1 in the order of the file, and their exact totals."""

    items: list[int]
    value: Decimal
    weight: Decimal

    @classmethod
    def from_genome(cls, instance: KnapsackInstance, genome: Array) -> Self:
        indices = np.flatnonzero(genome).tolist()
        with decimal.localcontext(EXACT_DECIMAL_CONTEXT):
            value = sum((instance.values[index] for index in indices), Decimal())
            weight = sum((instance.weights[index] for index in indices), Decimal())
        return cls(items=[index + 1 for index in indices], value=value, weight=weight)


class KnapsackSolver(Solver):
    """The solver behind `skerry solve knapsack`."""

    objective_name = "value"

    def __init__(self, file: Path) -> None:
        self._instance = read_knapsack(file)

    @classmethod
    def from_launch(cls, file: Path, options: dict[str, Any]) -> Self:
        return cls(file)

    def evolve(self, **options: Any) -> Result:
        return solve_knapsack(self._instance, **options)

    def describe_solution(self, result: Result) -> tuple[dict[str, object], dict[str, str]]:
        instance = self._instance
        solution = KnapsackSolution.from_genome(instance, result.best.genome)
        fields = {
            "value": to_int_or_float(solution.value),
            "weight": to_int_or_float(solution.weight),
            "capacity": to_int_or_float(instance.capacity),
            "items": solution.items,
        }
        lines = {
            "items": format_integers(solution.items),
            "value": f"{solution.value:f}",
            "weight": f"{solution.weight:f} of {instance.capacity:f}, "
            f"with {len(solution.items):,} of {len(instance.values):,} items",
        }
        return fields, lines


def solve_knapsack(instance: KnapsackInstance, **options: Any) -> Result:
    """Solve `instance` with the keywords of `maximize`. Genomes follow the order of the file."""
    problem = _SortedKnapsack(instance)
    core = KnapsackCore(problem)
    algorithm = GA(
        selection=Tournament(3),
        crossover=Uniform(),
        mutation=BreakItemMutation(core),
        crossover_rate=0.5,
        elites=1,
        repair=GreedyRepair(problem, core),
    )
    options = apply_default_termination(options, MAX_STALL_GENERATIONS)
    island_count = options.pop("islands", DEFAULT_ISLAND_COUNT)
    islands = Islands(island_count, every=MIGRATION_INTERVAL, migrants=1)
    population_size = options.get("population", DEFAULT_POPULATION_SIZE)
    greedy_solutions = create_greedy_solutions(problem)[: islands.count * population_size]
    defaults = {
        "algorithm": algorithm,
        "population": population_size,
        "initial": greedy_solutions[:, problem.space.sorted_positions],
    }
    objectives = {KnapsackSolver.objective_name: "max"}
    options = defaults | options | {"objectives": objectives, "islands": islands}
    return launch_evolution(problem, problem.space, **options)


class _SortedKnapsack(Knapsack):
    """An instance scaled to integers, with its items in descending order of efficiency."""

    space: SortedBits

    def __init__(self, instance: KnapsackInstance) -> None:
        value_unit, integer_values = scale_to_integers(instance.values)
        integer_weights, capacity = _scale_weights(instance)
        values = np.array(integer_values, np.float64)
        weights = np.array(integer_weights, np.float64)
        # Items that can never fit are sorted last.
        efficiencies = np.where(weights > capacity, -1, compute_efficiencies(values, weights))
        sort_order = np.argsort(-efficiencies, kind="stable")
        super().__init__(values[sort_order], weights[sort_order], capacity)
        checksum = zlib.crc32(np.r_[values, weights, float(capacity)].tobytes())
        self.space = SortedBits(sort_order, checksum)
        self._value_scale = float(1 / value_unit)

    def compute_fitness(self, genomes: Array, out: Array) -> None:
        super().compute_fitness(genomes, out)
        out /= self._value_scale


def _scale_weights(instance: KnapsackInstance) -> tuple[list[int], int]:
    """Return the weights and the capacity as integers whose float64 sums are exact.

    Excess digits round the weights up and the capacity down, so that a solution that is feasible
    after scaling is also feasible for `instance`.
    """
    weight_unit, weights = scale_to_integers(instance.weights)
    capacity = int(EXACT_DECIMAL_CONTEXT.divide(instance.capacity, weight_unit))
    weights = [min(weight, capacity + 1) for weight in weights]
    total_weight = sum(weights)
    divisor = 10 ** max(0, len(str(total_weight)) - _FLOAT64_EXACT_DIGITS)
    weights = [-(-weight // divisor) for weight in weights]
    if total_weight <= capacity:
        return weights, sum(weights)
    return weights, capacity // divisor
