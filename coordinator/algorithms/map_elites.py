"""MAP-Elites, which finds the best genome in each cell of a grid of descriptors.

References:
    Mouret and Clune (2015), "Illuminating search spaces by mapping elites".
    Fontaine and Nikolaidis (2023), "Covariance Matrix Adaptation MAP-Annealing".
"""

import math
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import PlainValidator

from skerry.coordinator.algorithms.genetic import (
    CrossoverArgument,
    MutationArgument,
    RepairArgument,
    create_mating,
)
from skerry.coordinator.algorithms.quality_diversity.emitter import EmitterUpdate
from skerry.coordinator.algorithms.quality_diversity.improvement import compute_learning_rate
from skerry.coordinator.algorithms.quality_diversity.strategy import EmitterStrategy, MatingStrategy
from skerry.shared.algorithm import ArchiveAlgorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.descriptors import Axis, DescriptorGrid
from skerry.shared.errors import InputError
from skerry.shared.spaces.mixed import is_continuous
from skerry.shared.spaces.numeric import MAX_REAL, NumericSpace
from skerry.shared.spaces.trees import Trees
from skerry.shared.validation import error_context, format_value, validated_dataclass
from skerry.workers.operators.elite_variation import DistinctMating, RealEliteVariation
from skerry.workers.operators.trees import SubtreeVariation

MAX_CELL_COUNT = 10_000_000
MAX_DESCRIPTOR_COUNT = 30
MIN_DEFAULT_SIZE, MAX_DEFAULT_SIZE, OPEN_ENDED_SIZE = 8, 512, 256
EMITTER_SHARE = 0.5
MAX_EMITTER_SIZE = 64
MIN_EMITTER_UPDATE_SIZE = 8
TREE_CROSSOVER_SHARE = 0.7


def _parse_descriptors(descriptors: object) -> dict[str, Axis]:
    if not (isinstance(descriptors, Mapping) and 1 <= len(descriptors) <= MAX_DESCRIPTOR_COUNT):
        raise InputError(
            f"expected a dict of 1 to {MAX_DESCRIPTOR_COUNT} names, each with (low, high, "
            f"bin_count), got {format_value(descriptors)}"
        )
    axes = {}
    for name, axis in descriptors.items():
        if not isinstance(name, str):
            raise InputError(f"expected strings as names, got {format_value(name)}")
        with error_context(name):
            axes[name] = _parse_axis(axis)
    if (cell_count := DescriptorGrid(axes).cell_count) > MAX_CELL_COUNT:
        raise InputError(
            f"expected at most {MAX_CELL_COUNT:,} cells, the product of the bin counts, "
            f"got {cell_count:,}"
        )
    return axes


def _parse_axis(axis: object) -> Axis:
    values = list(axis) if isinstance(axis, list | tuple | np.ndarray) and np.iterable(axis) else []
    is_numeric = all(np.dtype(type(value)).kind in "iuf" for value in values)
    if len(values) != 3 or not is_numeric:
        raise InputError(f"expected (low, high, bin_count), got {format_value(axis)}")
    low, high, bin_count = values
    if not -MAX_REAL <= low < high <= MAX_REAL:
        raise InputError(f"expected finite bounds with low < high, got {low} and {high}")
    if not 1 <= bin_count < math.inf or bin_count % 1:
        raise InputError(f"bin_count: expected an integer of at least 1, got {bin_count}")
    return float(low), float(high), int(bin_count)


@validated_dataclass
class MAPElites:
    """Quality-diversity search for any space and one objective. See `Result.archive`.

    It divides the descriptors into a grid, and keeps the best feasible genome of each cell. Real
    genes are varied by CMA-MAE's emitters and by combinations of elites. Any other space, or a
    given `crossover` or `mutation`, uses the operators of `GA`, or of `GP` for trees.

    Args:
        descriptors: The `(low, high, bin_count)` of each descriptor, by the name under which the
            fitness function returns it in its dict. A value beyond the range belongs to the
            nearest bin, and NaN fails the evaluation. The grid can have up to 10,000,000 cells.
        crossover: As for `GA`. A `Custom` space requires `crossover` or `mutation`.
        mutation: As for `GA`.
        repair: As for `GA`.

    Raises:
        InputError: If an argument is invalid or, when the run starts, does not fit the space.
    """

    descriptors: Annotated[Mapping[str, Axis], PlainValidator(_parse_descriptors)]
    crossover: CrossoverArgument = None
    mutation: MutationArgument = None
    repair: RepairArgument = None

    @property
    def grid(self) -> DescriptorGrid:
        """The cells of `descriptors`."""
        return DescriptorGrid(self.descriptors)

    def get_stored_fields(self) -> dict[str, object]:
        """Return the arguments that a store compares on resume."""
        operators = {"crossover": self.crossover, "mutation": self.mutation, "repair": self.repair}
        given = {name: operator for name, operator in operators.items() if operator is not None}
        return {"descriptors": tuple(self.descriptors.items()), **given}

    def build(self, task: Task) -> ArchiveAlgorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, type(task.space))
        space, size = task.space, task.resolve_population_size(_compute_default_size(task.budget))
        rate = compute_learning_rate(task.total_budget / self.grid.cell_count)
        has_operators = self.crossover is not None or self.mutation is not None
        if isinstance(space, Trees) and not has_operators and self.repair is None:
            crossover_count = 2 * int(TREE_CROSSOVER_SHARE * size / 2)
            return MatingStrategy(size, SubtreeVariation(crossover_count), task.noisy, rate)
        mating = create_mating(
            task,
            algorithm_name=type(self).__name__,
            crossover=self.crossover,
            crossover_rate=1.0,
            mutation=self.mutation,
            repair=self.repair,
        )
        if has_operators or not (isinstance(space, NumericSpace) and is_continuous(space)):
            return MatingStrategy(size, DistinctMating(mating), task.noisy, rate)
        emitter_count = math.ceil(EMITTER_SHARE * size / MAX_EMITTER_SIZE)
        emitter_size = 2 * round(EMITTER_SHARE * size / emitter_count / 2)
        update = EmitterUpdate.create(space.size, max(emitter_size, MIN_EMITTER_UPDATE_SIZE))
        variation = RealEliteVariation(mating)
        return EmitterStrategy(
            size, variation, task.noisy, rate, space, emitter_count, emitter_size, update
        )


def _compute_default_size(budget: float) -> int:
    if budget == math.inf:
        return OPEN_ENDED_SIZE
    return min(max(round(math.sqrt(budget)), MIN_DEFAULT_SIZE), MAX_DEFAULT_SIZE)
