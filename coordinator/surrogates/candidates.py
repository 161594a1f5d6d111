"""The creation of candidate genomes, by space-filling sampling and by variation of parents."""

import numpy as np

from skerry.coordinator.surrogates.features import compute_gene_steps, get_category_counts
from skerry.shared.population import Array
from skerry.shared.spaces.mixed import has_conditions
from skerry.shared.spaces.numeric import NumericSpace

MAX_STEP_SIZE = 0.5
"""The largest standard deviation of a mutation, relative to the width of the region."""
CROSSOVER_RATE = 0.25
DIFFERENTIAL_RATE = 0.35
BOUND_RATE = 0.1
"""The fraction of offspring in which a mutation moves one gene to a bound."""


class CandidateFactory:
    """Creates quantized genomes of `space`, within a `region` that is a copy with other bounds.

    Attributes:
        steps: (gene_count,) the mean distances between adjacent values, which are 0 for reals.
    """

    def __init__(self, space: NumericSpace) -> None:
        self._space = space
        self._category_counts = get_category_counts(space)
        self.steps = compute_gene_steps(space)

    def create_center(self, region: NumericSpace) -> Array:
        """Return a (1, gene_count) array."""
        return self.quantize_genomes((region.low + region.high)[None] / 2)

    def sample_latin_hypercube(
        self, region: NumericSpace, count: int, rng: np.random.Generator
    ) -> Array:
        """Return genomes that have, for each gene, one value in each of `count` equal intervals."""
        strata = rng.permuted(np.tile(np.arange(count)[:, None], region.size), axis=0)
        return self._scale_variates(region, (strata + rng.random(strata.shape)) / count)

    def sample_uniform(self, region: NumericSpace, count: int, rng: np.random.Generator) -> Array:
        return self._scale_variates(region, rng.random((count, region.size)))

    def create_offspring(
        self,
        region: NumericSpace,
        parents: Array,
        count: int,
        rng: np.random.Generator,
        min_step_size: float = 0.003,
        selection_pressure: float = 2.0,
    ) -> Array:
        """Apply uniform crossover, differential steps and Gaussian mutation at random scales.

        Args:
            region: The bounds of the offspring, and the unit of step sizes.
            parents: (n, gene_count) genomes, best first.
            count: The number of offspring.
            rng: The source of random numbers.
            min_step_size: The lower limit of the log-uniform step sizes.
            selection_pressure: 1 selects parents uniformly, and higher values favor the first.
        """
        shape, widths = (count, region.size), region.high - region.low
        u_base, u_operator, u_scale, u_rate, u_step, u_bound = rng.random((6, count, 1))
        base_rows = (u_base[:, 0] ** selection_pressure * len(parents)).astype(int)
        is_active = None
        if has_conditions(self._space):
            are_parents_active = self._space.find_active_genes(parents)
            is_active = are_parents_active[base_rows]
            parents = self._fill_inactive_genes(region, parents, are_parents_active, rng)
        bases = parents[base_rows]
        donors, others = parents[rng.integers(len(parents), size=(2, count))]
        is_crossed = (u_operator > 1 - CROSSOVER_RATE) & (rng.random(shape) < u_scale / 2)
        inherited = np.where(is_crossed, donors, bases)

        # Half of the differential steps follow the line through the base and another parent.
        is_differential = (u_operator < DIFFERENTIAL_RATE) & (len(parents) > 2)
        differences = np.where(u_operator < DIFFERENTIAL_RATE / 2, bases, donors) - others
        offspring = inherited + is_differential * (2 * u_scale - 1) * differences

        if is_active is None:
            is_mutated = rng.random(shape) < (1 / region.size) ** u_rate
            forced = np.arange(count), rng.integers(region.size, size=count)
        else:
            rates = (1 / is_active.sum(axis=1, keepdims=True)) ** u_rate
            is_mutated = is_active & (rng.random(shape) < rates)
            forced = np.arange(count), (is_active * rng.random(shape)).argmax(axis=1)
        is_mutated[forced] = True
        is_mutated &= ~is_differential
        step_sizes = MAX_STEP_SIZE * (min_step_size / MAX_STEP_SIZE) ** u_step
        deviations = step_sizes * widths
        if self.steps.any():  # a smaller step would be rounded away
            is_raised = rng.random(shape) * is_mutated.sum(axis=1, keepdims=True) < 1
            deviations = np.maximum(deviations, is_raised * self.steps)
        mutations = rng.standard_normal(shape) * deviations
        mutations[forced] += (
            (u_bound[:, 0] < BOUND_RATE) * np.sign(mutations[forced]) * widths[forced[1]]
        )
        offspring += is_mutated * mutations

        if self._category_counts.any():
            is_reset = is_mutated & (rng.random(shape) * is_mutated.sum(axis=1, keepdims=True) < 1)
            random_categories = np.floor(rng.random(shape) * self._category_counts)
            categories = np.where(is_reset, random_categories, inherited)
            offspring = np.where(self._category_counts > 0, categories, offspring)
        return self.quantize_genomes(np.minimum(np.maximum(offspring, region.low), region.high))

    @staticmethod
    def _fill_inactive_genes(
        region: NumericSpace, parents: Array, is_active: Array, rng: np.random.Generator
    ) -> Array:
        """Give each inactive gene the value of the best parent that has one, or a random value."""
        best_genes = parents[is_active.argmax(axis=0), np.arange(region.size)]
        random_genes = rng.uniform(region.low, region.high, parents.shape)
        return np.where(
            is_active, parents, np.where(is_active.any(axis=0), best_genes, random_genes)
        )

    def _scale_variates(self, region: NumericSpace, variates: Array) -> Array:
        margin = 0.5 * region.is_integer
        widths = region.high - region.low + 2 * margin
        return self.quantize_genomes(region.low - margin + variates * widths)

    def quantize_genomes(self, genomes: Array) -> Array:
        space = self._space
        bounded: Array = np.minimum(
            np.maximum(space.quantize_genes(genomes), space.low), space.high
        )
        return bounded + 0.0  # never -0.0
