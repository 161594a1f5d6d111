"""The generations of `LinkageSearch`, each from the search that `Allocation` selects."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skerry.coordinator.linkage import (
    local_search,
    marginal_distribution,
    optimal_mixing,
    term_learning,
)
from skerry.coordinator.linkage.allocation import Allocation, Source
from skerry.coordinator.linkage.costs import MIN_INFEASIBLE_COST
from skerry.coordinator.linkage.jumps import write_jumps
from skerry.coordinator.linkage.memory import SearchMemory
from skerry.coordinator.linkage.polynomial import create_polynomial
from skerry.coordinator.linkage.polynomial_search import minimize_polynomial
from skerry.shared.population import Array

STALL_INTERVAL = 2
"""The evaluations between two calls of `handle_stall`, for each single move."""
MAX_NOISE_RATIO = 0.25
"""The difference between two samples that the searches tolerate, relative to the median loss."""


class Generation(NamedTuple):
    """The labels to evaluate, and what their source needs in order to accept them."""

    genomes: Array
    memory: SearchMemory
    source: Source
    source_count: int
    """The source's rows. Any others are jumps for idle workers or, in local search, a repeat."""
    details: Any = None


@dataclass(frozen=True, eq=False)
class Schedule:
    """The search for one island.

    Attributes:
        value_counts: (gene_count,) int64, each from 1 to 256.
        population_size: The size of a generation of the marginal distribution.
    """

    value_counts: Array
    population_size: int
    allocation: Allocation

    def start_search(self, labels: Array, cost: float, evaluation_count: int) -> SearchMemory:
        local = local_search.start_search(labels, cost, self.value_counts)
        return SearchMemory(local, evaluation_count)

    def adopt_genome(self, memory: SearchMemory, labels: Array, cost: float) -> SearchMemory:
        """Continue the local search from an evaluated genome, if that is better than its best."""
        if cost >= memory.local.best_cost:
            return memory
        return memory._replace(
            local=local_search.adopt_genome(memory.local, labels, cost, self.value_counts)
        )

    def propose_generation(self, memory: SearchMemory, key: int) -> Generation:
        source = self.allocation.select_source(memory)
        if source is Source.LOCAL_SEARCH:
            return self._propose_neighbors(memory, key)
        if source is Source.OPTIMAL_MIXING:
            return self._propose_mixtures(memory, key)
        if source is Source.TERM_LEARNING:
            return self._propose_tests(memory, key)
        if source is Source.POLYNOMIAL:
            return self._propose_minimum(memory, key)
        assert memory.probabilities is not None
        genomes = marginal_distribution.sample_genomes(
            memory.probabilities, self.value_counts, self.population_size, key
        )
        return Generation(genomes, memory, source, len(genomes))

    def accept_generation(self, generation: Generation, costs: Array) -> SearchMemory:
        """Return the memory after the evaluation of a generation's rows, or of the first ones."""
        genomes, memory, source, count, details = generation
        count = min(count, len(costs))
        if source is Source.LOCAL_SEARCH:
            if count < len(costs):
                memory, costs = self._accept_repeat(memory, costs.item(count)), costs[:count]
            return self._accept_neighbors(memory, details, genomes, costs) if count else memory
        if source is Source.TERM_LEARNING:
            assert memory.learning and memory.polynomial
            learning, polynomial = term_learning.accept_tests(
                memory.learning, memory.polynomial, genomes[:count], costs[:count]
            )
            memory = memory._replace(
                learning=learning,
                polynomial=polynomial,
                learning_count=memory.learning_count + count,
            )
        elif source is Source.OPTIMAL_MIXING:
            assert memory.mixing
            memory = memory._replace(
                mixing=optimal_mixing.accept_mixtures(
                    memory.mixing, details, genomes, costs[:count]
                ),
                mixing_count=memory.mixing_count + count,
            )
        elif memory.probabilities is not None:
            probabilities = marginal_distribution.update_distribution(
                memory.probabilities, self.value_counts, genomes, costs
            )
            memory = memory._replace(probabilities=probabilities)
        memory = memory._replace(evaluation_count=memory.evaluation_count + len(costs))
        best_row = costs.argmin()
        return self.adopt_genome(memory, genomes[best_row], costs.item(best_row))

    def _allocate_genomes(self, count: int) -> Array:
        return np.empty((count, len(self.value_counts)), np.uint8)

    def _propose_neighbors(self, memory: SearchMemory, key: int) -> Generation:
        genomes = self._allocate_genomes(self.allocation.compute_width(memory))
        has_repeat = self.allocation.is_repeat_due(memory)
        count = len(genomes) - has_repeat
        details = local_search.propose_genomes(
            memory.local, self.value_counts, key, genomes[:count]
        )
        if has_repeat:
            genomes[count] = memory.local.best_labels
        return Generation(genomes, memory, Source.LOCAL_SEARCH, count, details)

    def _accept_neighbors(
        self,
        memory: SearchMemory,
        proposal: local_search.LocalProposal,
        genomes: Array,
        costs: Array,
    ) -> SearchMemory:
        local = local_search.accept_genomes(
            memory.local, self.value_counts, proposal, genomes, costs
        )
        has_improved = local.best_cost < memory.local.best_cost
        stall_count = 0 if has_improved else memory.stall_count + len(costs)
        interval = STALL_INTERVAL * self.allocation.move_count
        if stall_count // interval > memory.stall_count // interval:
            local = local_search.handle_stall(local, self.value_counts, stall_count // interval)
        return SearchMemory(local, memory.evaluation_count + len(costs), stall_count, *memory[3:])

    def _accept_repeat(self, memory: SearchMemory, cost: float) -> SearchMemory:
        local, count = memory.local, memory.evaluation_count + 1
        memory = memory._replace(evaluation_count=count, repeated_at_count=count)
        losses = np.abs(local.best_losses)
        losses = losses[(losses > 0) & (losses < MIN_INFEASIBLE_COST / 2)]
        if cost >= MIN_INFEASIBLE_COST or not len(losses):
            return memory
        if abs(cost - local.best_cost) <= MAX_NOISE_RATIO * np.median(losses) + 1e-9 * abs(cost):
            return memory
        probabilities = marginal_distribution.create_distribution(
            local.best_labels, self.value_counts
        )
        return memory._replace(probabilities=probabilities)

    def _propose_minimum(self, memory: SearchMemory, key: int) -> Generation:
        assert memory.polynomial and memory.learning
        term_count, genomes = (
            len(memory.polynomial.weights),
            self._allocate_genomes(self.allocation.concurrency),
        )
        work_limit = 1000 * (self.allocation.move_count + term_count)
        if term_learning.is_exact(memory.learning):
            work_limit = max(10 * work_limit, 20 * memory.evaluation_count)
        genomes[0] = minimize_polynomial(
            memory.polynomial, self.value_counts, memory.local.best_labels, work_limit, key
        )
        memory = memory._replace(
            minimized_term_count=term_count, minimized_at_count=memory.evaluation_count
        )
        if np.array_equal(genomes[0], memory.local.best_labels):
            return self.propose_generation(memory, key)
        return self._fill_generation(Generation(genomes, memory, Source.POLYNOMIAL, 1), key)

    def _propose_tests(self, memory: SearchMemory, key: int) -> Generation:
        local, genomes = memory.local, self._allocate_genomes(self.allocation.compute_width(memory))
        polynomial = memory.polynomial or create_polynomial(
            local.best_labels, self.value_counts.max()
        )
        learning = memory.learning or term_learning.start_learning(
            local.best_cost, genomes.shape[1]
        )
        learning, count = term_learning.propose_tests(
            learning, polynomial, self.value_counts, key, genomes
        )
        memory = memory._replace(learning=learning, polynomial=polynomial)
        return self._fill_generation(Generation(genomes, memory, Source.TERM_LEARNING, count), key)

    def _propose_mixtures(self, memory: SearchMemory, key: int) -> Generation:
        mixing = memory.mixing or optimal_mixing.start_mixing(
            self.allocation.compute_mixing_size(), self.value_counts, key
        )
        genomes = self._allocate_genomes(len(mixing.members) + self.allocation.concurrency - 1)
        mixing, indices = optimal_mixing.propose_mixtures(mixing, self.value_counts, key, genomes)
        memory, count = memory._replace(mixing=mixing), len(indices)
        generation = Generation(genomes, memory, Source.OPTIMAL_MIXING, count, indices)
        return self._fill_generation(generation, key)

    def _fill_generation(self, generation: Generation, key: int) -> Generation:
        """Remove the rows after the source's, but keep jumps there to occupy every worker."""
        count, local = generation.source_count, generation.memory.local
        genomes = generation.genomes[: count + -count % self.allocation.concurrency]
        if jump_count := len(genomes) - count:
            labels, losses = local.best_labels, local.best_losses
            write_jumps(labels, losses, self.value_counts, jump_count // 2, key, genomes[count:])
        return generation._replace(genomes=genomes)
