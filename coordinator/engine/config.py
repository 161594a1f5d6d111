"""The constants of a run, which are enough to evolve any of its islands in any process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from skerry.coordinator.engine.migration import Islands
from skerry.shared.algorithm import (
    Algorithm,
    AnyAlgorithm,
    get_sampling_traits,
    is_built_in,
    is_model_based,
    learns_from_any_batch,
)
from skerry.shared.fidelity import Fidelity
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space


@dataclass(frozen=True)
class EngineConfig:
    """What the engine needs of a run's keywords, with all defaults resolved."""

    seed: int
    space: Space
    objective_spec: ObjectiveSpec
    algorithms: Sequence[AnyAlgorithm]
    """One for each island."""
    migration: Islands
    initial_genomes: Sequence[Array]
    """For each island, its part of the user's `initial` genomes, encoded."""
    first_generation_genomes: Sequence[Array]
    """For each island, `initial_genomes` followed by any random genomes sampled around them."""
    objective_count: int
    batch_size: int
    """The offspring that variation processes in one call."""
    requires_full_batch: bool
    """Whether evaluation must also process whole batches."""
    has_callback: bool
    """Whether a callback needs the best genome of every generation."""
    is_asynchronous: bool = False
    is_noisy: bool = False
    max_consecutive_failures: int | None = None
    concurrency: int = 1
    """The simultaneous evaluations, over all islands, for which `algorithms` were built."""
    fidelity: Fidelity | None = None
    """If it is set, `space` is a `FidelitySpace`, and the budget is in full evaluations."""

    @property
    def required_batch_size(self) -> int | None:
        """The batch size, if evaluation must process whole batches."""
        return self.batch_size if self.requires_full_batch else None

    def get_prior_capacity(self, island_index: int) -> int:
        """Return how many rows of the island's first population can be prior evaluations.

        Those of a converged run are nearly equal, so the other half supplies the diversity.
        """
        free_count = self.algorithms[island_index].size - len(self.initial_genomes[island_index])
        return max(free_count, 0) // 2

    def get_direct_algorithm(self, island_index: int) -> Algorithm | None:
        """Return the island's algorithm if a generation only calls its `propose` and `accept`.

        That excludes a user-defined algorithm, whose return values need validation.
        """
        algorithm = self.algorithms[island_index]
        if self.is_noisy or self.has_model or learns_from_any_batch(algorithm):
            return None
        is_direct = is_built_in(algorithm) and not get_sampling_traits(algorithm).is_lazy
        return algorithm if is_direct and not self.objective_spec.grid else None

    @cached_property
    def has_model(self) -> bool:
        """Whether any island's algorithm is model-based."""
        return any(map(is_model_based, self.algorithms))

    @cached_property
    def has_joint_models(self) -> bool:
        """Whether model-based islands migrate in every generation, and so learn the same model.

        They would also propose the same genomes, so each is told the others' as pending.
        """
        migration = self.migration
        shares_results = migration.count > 1 and migration.every == 1 and migration.migrants > 0
        return shares_results and all(map(is_model_based, self.algorithms))

    @cached_property
    def total_population_size(self) -> int:
        """The sum of the islands' initial population sizes."""
        return sum(algorithm.size for algorithm in self.algorithms)


def get_generation_size(algorithm: AnyAlgorithm) -> int:
    """Return the approximate number of genomes in a synchronous island's first generations."""
    return algorithm.batch_size if is_model_based(algorithm) else algorithm.size
