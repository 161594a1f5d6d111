"""The selection of the default algorithm. docs/algorithms.md gives the reason for each rule.

Importing every algorithm would slow down the start of a run. So each module is imported on first
use, and a rule tests the type of the space before it calls the module's predicate.
"""

from skerry.coordinator import algorithms
from skerry.coordinator.algorithms.grid import Grid, suits_grid
from skerry.coordinator.surrogates.effort import (
    MAX_FULL_EFFORT_GENES,
    compute_local_budget,
    suits_local_search,
)
from skerry.shared.algorithm import AlgorithmConfig
from skerry.shared.algorithm_task import Task
from skerry.shared.problem import Problem
from skerry.shared.spaces.bits import Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import is_continuous
from skerry.shared.spaces.numeric import Integers, NumericSpace, Reals
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.spaces.trees import Trees

MAX_EXPLICIT_GENES = 10_000
MAX_SURROGATE_BUDGET = 50_000
MAX_SURROGATE_GENES = 200
MAX_SURROGATE_ISLANDS = 16
"""Each island has its own models, and a copy of every evaluation."""
MAX_SURROGATE_BUDGET_WITH_POPULATION = 1000


def select_default_algorithm(
    task: Task, fitness: object, is_exhaustive: bool = False
) -> AlgorithmConfig:
    """Return the algorithm for a run without `algorithm`. The first rule that matches applies.

    `is_exhaustive` means that the run's limits let it evaluate every genome.
    """
    if task.has_fidelity:
        return algorithms.surrogate_assisted.Surrogate()
    if is_exhaustive and suits_grid(task.space):
        return Grid()
    algorithm = _select_search_algorithm(task, fitness)
    is_generational = type(algorithm).__name__ in ("GA", "GP", "NSGA2")
    if isinstance(task.space, NumericSpace) or not is_generational:
        return algorithm
    return algorithms.distinct_offspring.avoid_repeated_offspring(algorithm, task)


def _select_search_algorithm(task: Task, fitness: object) -> AlgorithmConfig:
    space = task.space
    if isinstance(fitness, Problem) and task.objectives == 1:
        specialized = fitness.select_default_algorithm(task)
        if specialized is not None:
            return specialized
    has_integers = isinstance(space, Integers)
    favors_integer_search = has_integers and algorithms.integer_search.outperforms_surrogate(task)
    if _favors_surrogate(task) and not favors_integer_search:
        return algorithms.surrogate_assisted.Surrogate()
    if _is_very_large(task):
        return algorithms.cmaes.CMAES()
    if task.constrained and algorithms.equality_evolution.may_have_equality(task):
        return algorithms.equality_evolution.EqualityEvolution()
    if task.objectives > 1:
        return algorithms.nsga2.NSGA2()
    if isinstance(space, Trees):
        return algorithms.genetic_programming.GP()
    if has_integers and algorithms.integer_search.suits_integer_search(task):
        return algorithms.integer_search.IntegerSearch()
    has_items = isinstance(space, Permutation | Subset)
    if has_items and algorithms.simulated_annealing.suits_annealing(task):
        return algorithms.simulated_annealing.SimulatedAnnealing()
    has_categories = isinstance(space, Bits | Categories)
    if has_categories and algorithms.linkage_search.suits_linkage_search(task):
        return algorithms.linkage_search.LinkageSearch()
    if not isinstance(space, Reals):
        return algorithms.genetic.GA()
    if task.asynchronous:
        return algorithms.differential_evolution.DE()
    if task.constrained or not is_continuous(space):
        return algorithms.lshade.LSHADE(shrink=not task.population)
    return algorithms.cmaes.CMAES() if task.noisy else algorithms.portfolio.Portfolio()


def _is_very_large(task: Task) -> bool:
    """Return whether CMA-ES applies, and populations of whole genomes would be too costly."""
    is_supported = task.objectives == 1 and not task.asynchronous
    return task.space.size > MAX_EXPLICIT_GENES and is_supported and is_continuous(task.space)


def _favors_surrogate(task: Task) -> bool:
    space = task.space
    if not isinstance(space, NumericSpace) or space.size > MAX_SURROGATE_GENES:
        return False
    if task.population:
        is_small = task.budget <= MAX_SURROGATE_BUDGET_WITH_POPULATION
        is_plain = isinstance(space, Reals) and task.objectives == 1 and not task.noisy
        return is_small and is_plain and (task.asynchronous or not is_continuous(space))
    if task.has_generation_limit:  # a generation of `Surrogate` can be a single evaluation
        return False
    if task.total_budget > MAX_SURROGATE_BUDGET or task.island_count > MAX_SURROGATE_ISLANDS:
        return False
    if task.asynchronous or not suits_local_search(task):
        return True
    # Beyond this budget, CMA-ES is as good, in a small fraction of the time.
    return space.size <= MAX_FULL_EFFORT_GENES and task.total_budget <= compute_local_budget(task)
