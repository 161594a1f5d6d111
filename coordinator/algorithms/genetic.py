"""The generational genetic algorithm (GA) with elitism, and the default operators of each space.

References:
    Goldberg (1989), "Genetic algorithms in search, optimization, and machine learning".
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator

from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.parents import Tournament, resolve_selection
from skerry.shared.algorithm import Algorithm, Proposal, Selection, State, Variation
from skerry.shared.algorithm_task import MAX_UNROUNDED_CONCURRENCY, Task, round_to_concurrency
from skerry.shared.errors import InputError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import SELECT, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.custom import Custom
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import Integers, Reals
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.validation import (
    NonNegativeInt,
    Probability,
    reject_class,
    report_expected,
    validated_dataclass,
)
from skerry.workers.operators.base import Crossover, Mutation, NoOpOperator, Operator, Repair
from skerry.workers.operators.bits import BitFlip
from skerry.workers.operators.discrete_crossover import Uniform
from skerry.workers.operators.mating import Mating
from skerry.workers.operators.mixed import adapt_operators
from skerry.workers.operators.numeric import Creep, Polynomial, RandomReset, SimulatedBinary
from skerry.workers.operators.permutations import Inversion, OrderCrossover
from skerry.workers.operators.subsets import Exchange, SubsetCrossover
from skerry.workers.operators.user_defined import (
    CrossoverFunction,
    MutationFunction,
    RepairFunction,
)

SelectionArgument = Annotated[
    Selection | Callable[..., object],
    AfterValidator(reject_class),
    report_expected("a selection such as Tournament(3), or a function"),
]
CrossoverArgument = Annotated[
    Crossover | Callable[..., object] | Literal[False] | None,
    AfterValidator(reject_class),
    report_expected("a crossover such as Uniform(), or a function, or False for none"),
]
MutationArgument = Annotated[
    Mutation | Callable[..., object] | Literal[False] | None,
    AfterValidator(reject_class),
    report_expected("a mutation such as BitFlip(rate=0.01), or a function, or False for none"),
]
RepairArgument = Annotated[Repair | Callable[..., object] | None, report_expected("a function")]

_DEFAULT_OPERATORS: dict[type[Space], tuple[type[Crossover], type[Mutation]]] = {
    Custom: (NoOpOperator, NoOpOperator),
    Bits: (Uniform, BitFlip),
    Reals: (SimulatedBinary, Polynomial),
    Integers: (Uniform, Creep),
    Permutation: (OrderCrossover, Inversion),
    Categories: (Uniform, RandomReset),
    Subset: (SubsetCrossover, Exchange),
}


@validated_dataclass
class GA:
    """A generational genetic algorithm, for every space except `Trees`.

    The elites are copied to the next generation, and offspring replace the other genomes.

    Args:
        selection: The parent selection: `Tournament`, `Roulette`, `Rank`, or a function
            `selection(fitness, count, rng)` that returns `count` indices into `fitness`, in which
            higher is always better. Consecutive indices form a pair of parents.
        crossover: A crossover operator, a function `crossover(a, b, rng) -> (c, d)`, or False for
            no crossover. The default is `Uniform` for bits, integers and categories,
            `SimulatedBinary` for reals and dicts, `OrderCrossover` for permutations, and
            `SubsetCrossover` for subsets.
        mutation: A mutation operator, a function `mutation(genome, rng) -> genome`, or False for no
            mutation. The default is `BitFlip` for bits, `Creep` for integers, `RandomReset` for
            categories, `Polynomial` for reals and dicts, `Inversion` for permutations, and
            `Exchange` for subsets. A `Custom` space requires `crossover` or `mutation`.
        crossover_rate: The probability that a pair of parents is crossed, and not copied. Mutation
            applies in both cases.
        elites: The number of best genomes that survive unchanged, below the population size.
        repair: A repair operator such as `TwoOpt`, or a function `repair(genome) -> genome`, which
            may have a parameter `rng`. It is applied to every genome before its evaluation.

    Raises:
        InputError: If an argument is invalid or, when the run starts, does not fit the space.
    """

    selection: SelectionArgument = Tournament()
    crossover: CrossoverArgument = None
    mutation: MutationArgument = None
    crossover_rate: Probability = 0.9
    elites: NonNegativeInt = 1
    repair: RepairArgument = None

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        default_size = task.compute_default_population_size()
        size, initial_size = resolve_generational_sizes(task, default_size, self.elites)
        mating = create_mating(
            task,
            algorithm_name=type(self).__name__,
            crossover=self.crossover,
            crossover_rate=self.crossover_rate,
            mutation=self.mutation,
            repair=self.repair,
        )
        selection = resolve_selection(self.selection)
        return GenerationalStrategy(
            size, mating, selection, elite_count=self.elites, initial_size=initial_size
        )


def resolve_generational_sizes(
    task: Task, default_size: int, elite_count: int, variation_rate: float = 1.0
) -> tuple[int, int]:
    """Return the sizes of the population and of generation 0.

    Elites and copies are not evaluated, so it is the offspring that must fill `task.concurrency`.
    `variation_rate` is the fraction of the other genomes that are offspring.
    """
    size = task.population or default_size
    if elite_count >= size:
        raise InputError(f"elites: expected fewer than the population of {size}, got {elite_count}")
    if task.concurrency <= MAX_UNROUNDED_CONCURRENCY:
        return size, size
    if task.noisy and elite_count == 1 and variation_rate == 1:  # reevaluation includes the elite
        size = task.resolve_population_size(size)
        return size, size
    offspring_count = max(1, round((size - elite_count) * variation_rate))
    offspring_count = round_to_concurrency(offspring_count, task.concurrency)
    return elite_count + round(offspring_count / variation_rate), offspring_count


def create_mating(
    task: Task,
    *,
    algorithm_name: str,
    crossover: CrossoverArgument,
    crossover_rate: float,
    mutation: MutationArgument,
    repair: RepairArgument,
) -> Mating:
    """Combine the user's operators or functions with the default operators of the space."""
    space = task.space
    default_crossover, default_mutation = _get_default_operators(space, algorithm_name)
    if default_mutation is NoOpOperator and not (crossover or mutation):
        raise InputError(
            "algorithm: a Custom space has no default operators; "
            "pass crossover or mutation, as in GA(mutation=...)"
        )
    if crossover is False and mutation is False and repair is None:
        raise InputError("algorithm: expected crossover, mutation or repair, got none of them")
    crossover = NoOpOperator() if crossover is False else crossover or default_crossover()
    mutation = NoOpOperator() if mutation is False else mutation or default_mutation()
    _check_operator_space("crossover", crossover, space)
    _check_operator_space("mutation", mutation, space)
    _check_operator_space("repair", repair, space)
    if not isinstance(crossover, Crossover):
        crossover = CrossoverFunction(crossover)
    if not isinstance(mutation, Mutation):
        mutation = MutationFunction(mutation)
    if repair is not None and not isinstance(repair, Repair):
        repair = RepairFunction(repair)
    if isinstance(space, MixedSpace) and not task.has_ordered_choices:
        crossover, mutation = adapt_operators(space, crossover, mutation)
    return Mating(crossover, crossover_rate, mutation, repair)


def _get_default_operators(
    space: Space, algorithm_name: str
) -> tuple[type[Crossover], type[Mutation]]:
    for space_type, operators in _DEFAULT_OPERATORS.items():
        if isinstance(space, space_type):
            return operators
    raise InputError(
        f"algorithm: {algorithm_name}'s operators do not work on {type(space).__name__}; use GP"
    )


def _check_operator_space(field: str, operator: object, space: Space) -> None:
    if isinstance(operator, Operator) and not isinstance(space, operator.supported_spaces):
        expected = " or ".join(space_type.__name__ for space_type in operator.supported_spaces)
        raise InputError(
            f"{field}: {type(operator).__name__} works on {expected}, not {type(space).__name__}"
        )


@dataclass(frozen=True)
class GenerationalStrategy:
    """Proposes offspring in consecutive pairs that have the same two parents."""

    size: int
    variation: Variation
    selection: Selection
    elite_count: int
    copy_count: int = 0
    """The number of genomes that `selection` copies to the next generation without evaluation."""
    initial_size: int | None = field(default=None, kw_only=True)
    """The size of generation 0, which is at most `size`. None stands for `size`."""

    def start(self, empty: Population) -> State:
        return State(empty)

    def propose(self, state: State, stream: Stream) -> Proposal:
        population, initial_size = state.population, self.initial_size or self.size
        if len(population.scores) < initial_size:
            return Proposal.fresh(initial_size - len(population))
        offspring_count = self.size - self.elite_count - self.copy_count
        parent_count = offspring_count + offspring_count % 2
        selected = self.selection.select(
            population.scores, parent_count + self.copy_count, stream.derive_key(SELECT)
        )
        mates = selected.take(_get_pair_indices(offspring_count))
        return Proposal(population.genomes, mates, {"copies": selected[parent_count:]})

    def rivals(self, state: State, proposal: Proposal) -> Array:
        return ranking.worst(state.population.scores, len(proposal))

    def accept(self, state: State, proposal: Proposal, offspring: Population) -> State:
        copied_rows = proposal.context.get("copies", ())
        # This exceeds `elite_count` if the end of the budget truncated the generation.
        survivor_count = self.size - len(offspring.scores) - len(copied_rows)
        population = state.population
        if survivor_count == 1 and len(population.scores) and not len(copied_rows):  # the default
            row = ranking.find_best_row(population.scores)
            return State(Population.join([population[row : row + 1], offspring]))
        survivors = ranking.best(population.scores, survivor_count)
        if len(copied_rows):
            survivors = np.append(survivors, copied_rows)
        if not len(survivors):
            return State(offspring)
        return State(Population.join([population.take(survivors), offspring]))


@functools.lru_cache(maxsize=16)
def _get_pair_indices(offspring_count: int) -> Array:
    """Return (offspring_count, 2) indices, whose rows 2i and 2i + 1 are both (2i, 2i + 1)."""
    indices: Array = np.arange(offspring_count)[:, None] // 2 * 2 + np.arange(2)
    return indices
