"""`Task`: the description of a run, from which an algorithm derives its sizes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from skerry.shared.errors import InputError
from skerry.shared.objectives import OutputConstraint
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space

MAX_UNROUNDED_CONCURRENCY = 2
"""Up to this concurrency, a generation of any size occupies the workers well enough."""


def round_to_concurrency(count: int, concurrency: int) -> int:
    """Return the nearest multiple of `concurrency` that exceeds three quarters of `count`."""
    if concurrency <= MAX_UNROUNDED_CONCURRENCY:
        return count
    return concurrency * max(round(count / concurrency), 3 * count // (4 * concurrency) + 1)


@dataclass(frozen=True)
class Task:
    """The description of a run, from which an algorithm derives its parameters.

    It holds nothing that depends on timing.

    Attributes:
        space: The search space.
        budget: The evaluations of one island, as first planned; infinity if there is no limit.
        objectives: The number of objectives.
        constrained: Whether the run has constraints.
        asynchronous: Whether results arrive one at a time, and not in whole generations.
        noisy: Whether the user declared the fitness to be random.
        is_warm_start: Whether the user passed `initial` genomes or prior evaluations.
        population: The population size of one island, if the user set it.
        concurrency: The evaluations of one island that can be in flight at once. It is 1 if
            `population` is set, which overrides it.
        has_generation_limit: Whether `generations` can end the run before its budget does.
        has_stall_limit: Whether `patience` can end the run.
        island_count: The number of islands.
        compute_rejections: If the run has constraint functions, a function from (n, ...) encoded
            genomes to their (n,) violations. The fitness function is called only where it is 0.
            It is also 0 where a constraint function fails, so that an evaluation reports the cause.
        prior_count: The evaluations from before the run, which a model-based algorithm observes
            first. They are not part of `budget`.
        has_ordered_choices: Whether the run resumes a store in which GA, NSGA-II and CMA-ES treated
            a `Choice` as ordered, and must continue to.
        has_fidelity: Whether the run stops evaluations early, with the keyword `fidelity`.
        output_constraints: The limits on returned values.
        compute_function_values: If the run has constraint functions, a function from (n, ...)
            encoded genomes to the (n, k) values that they return, which are NaN where one fails.
        initial_count: The genomes from `initial` of one island. If the algorithm's `size` is
            smaller and `population` is not set, it is built again with a `population` that fits.
        has_rng: Whether the fitness function has an `rng` parameter.
        allows_lazy_genomes: Whether no other algorithm receives this one's genomes, so that they
            can be computed on demand.
        has_legacy_cmaes: Whether the run resumes a store in which CMA-ES neither shared noise by
            default nor had lazy genomes, and must continue so.
    """

    space: Space
    budget: float = math.inf
    objectives: int = 1
    constrained: bool = False
    asynchronous: bool = False
    noisy: bool = False
    is_warm_start: bool = False
    population: int | None = None
    concurrency: int = 1
    has_generation_limit: bool = False
    has_stall_limit: bool = False
    island_count: int = 1
    compute_rejections: Callable[[Array], Array] | None = None
    prior_count: int = 0
    has_ordered_choices: bool = False
    has_fidelity: bool = False
    output_constraints: tuple[OutputConstraint, ...] = ()
    compute_function_values: Callable[[Array], Array] | None = None
    initial_count: int = 0
    has_rng: bool = False
    allows_lazy_genomes: bool = False
    has_legacy_cmaes: bool = False

    @property
    def total_budget(self) -> float:
        """The evaluations of all islands."""
        return self.budget * self.island_count

    @property
    def counts_generations(self) -> bool:
        """Whether a limit in generations can end the run, so that they must not be narrow."""
        return self.has_generation_limit or self.has_stall_limit or self.budget == math.inf

    def compute_default_population_size(self, max_size: int = 100) -> int:
        """Return a size of 8 to `max_size`. A small budget needs more and smaller generations."""
        return max(8, round(max_size * min(math.sqrt(self.budget) / 150, 1)))

    def resolve_population_size(self, default_size: int) -> int:
        """Return `population`, or else `default_size` rounded to a multiple of `concurrency`."""
        return self.population or round_to_concurrency(default_size, self.concurrency)

    def fit_initial_genomes(self, size: int) -> int:
        """Return `size`, raised to hold `initial_count` genomes unless `population` is set."""
        if self.population or size >= self.initial_count:
            return size
        if self.concurrency <= MAX_UNROUNDED_CONCURRENCY:
            return self.initial_count
        return self.initial_count + -self.initial_count % self.concurrency

    def require(
        self,
        algorithm: object,
        *space_types: type[Space],
        least: int = 1,
        supports_multi_objective: bool = False,
    ) -> None:
        """Check that an algorithm supports this run.

        Args:
            algorithm: The algorithm, whose class name appears in the error.
            *space_types: The classes of the spaces that it supports.
            least: Its minimum population size.
            supports_multi_objective: Whether it supports more than one objective.

        Raises:
            InputError: If the space, the objective count or the population size is unsupported.
        """
        name = type(algorithm).__name__
        if not isinstance(self.space, space_types):
            expected = " or ".join(space_type.__name__ for space_type in space_types)
            actual = type(self.space).__name__
            raise InputError(f"algorithm: {name} works on {expected}, not {actual}")
        if self.objectives > 1 and not supports_multi_objective:
            raise InputError(f"algorithm: {name} takes one objective; use NSGA2")
        if self.population is not None and self.population < least:
            raise InputError(
                f"population: expected at least {least} for {name}, got {self.population}"
            )
