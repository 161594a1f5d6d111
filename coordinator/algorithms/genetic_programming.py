"""Tree-based genetic programming (GP), with subtree crossover and subtree mutation.

Unlike in the book, the rates are exact fractions of each generation, and not probabilities.

References:
    Koza (1992), "Genetic programming: on the programming of computers by means of natural
    selection".
"""

from skerry.coordinator.algorithms.genetic import (
    GenerationalStrategy,
    SelectionArgument,
    resolve_generational_sizes,
)
from skerry.coordinator.selection.parents import Tournament, resolve_selection
from skerry.shared.algorithm import Algorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.spaces.trees import Trees
from skerry.shared.validation import NonNegativeInt, Probability, validated_dataclass
from skerry.workers.operators.trees import SubtreeVariation

MAX_DEFAULT_POPULATION_SIZE = 500


@validated_dataclass
class GP:
    """Tree-based genetic programming, for `Trees`.

    The three rates are fractions of the next generation without its elites, and add up to 1.

    Args:
        crossover_rate: The fraction that results from two parents exchanging random subtrees.
        mutation_rate: The fraction that results from replacing a random subtree with a new one.
        reproduction_rate: The fraction that is copied, and not evaluated again. The default is the
            remainder.
        selection: The parent selection: `Tournament`, `Roulette`, `Rank`, or a function as for
            `GA`.
        elites: The number of best genomes that survive unchanged, below the population size.

    Raises:
        InputError: If an argument is invalid, the rates do not add up to 1, or `crossover_rate`
            and `mutation_rate` are both 0.
    """

    crossover_rate: Probability = 0.8
    mutation_rate: Probability = 0.01
    reproduction_rate: Probability | None = None
    selection: SelectionArgument = Tournament(7)
    elites: NonNegativeInt = 0

    def __post_init__(self) -> None:
        variation_rate = self.crossover_rate + self.mutation_rate
        if self.reproduction_rate is None:
            total = max(variation_rate, 1.0)
        else:
            total = variation_rate + self.reproduction_rate
        if abs(total - 1) > 1e-9:
            raise InputError(
                "expected crossover_rate, mutation_rate and reproduction_rate to add up to 1, "
                f"got {total:g}"
            )
        if variation_rate == 0:
            raise InputError("expected crossover_rate or mutation_rate above 0, got 0 for both")

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Trees, supports_multi_objective=True)
        default_size = task.compute_default_population_size(MAX_DEFAULT_POPULATION_SIZE)
        variation_rate = self.crossover_rate + self.mutation_rate
        size, initial_size = resolve_generational_sizes(
            task, default_size, self.elites, variation_rate
        )
        non_elite_count = size - self.elites
        offspring_count = max(1, round(non_elite_count * variation_rate))
        mutation_count = round(non_elite_count * self.mutation_rate)
        return GenerationalStrategy(
            size=size,
            variation=SubtreeVariation(crossover_count=offspring_count - mutation_count),
            selection=resolve_selection(self.selection),
            elite_count=self.elites,
            copy_count=non_elite_count - offspring_count,
            initial_size=initial_size,
        )
