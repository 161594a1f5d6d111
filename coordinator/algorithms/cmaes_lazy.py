"""Diagonal CMA-ES whose offspring are lazy genomes, which workers rebuild from seeds.

The update needs only two weighted sums of the noise vectors, so no generation is ever an array. It
omits the rescaling of each negative weight by `n / |z|^2`, which is near 1 for so many genes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skerry.coordinator.algorithms.cmaes_kernels import update_paths
from skerry.coordinator.algorithms.cmaes_strategy import (
    CMAESMemory,
    CMAESParameters,
    CMAESStrategy,
    set_diagonal_covariance,
)
from skerry.shared.algorithm import SamplingTraits
from skerry.shared.distribution import Distribution, compact_genes
from skerry.shared.lazy_genomes import create_lazy_genomes
from skerry.shared.perturbations import MEAN_INDEX, sum_noise
from skerry.shared.population import Array
from skerry.shared.random_streams import MUTATE, Stream


class _LazySteps(NamedTuple):
    key: int
    starts_with_mean: bool


@dataclass(frozen=True)
class LazyCMAESStrategy(CMAESStrategy):
    sampling = SamplingTraits(is_lazy=True)

    @cached_property
    def _bounds(self) -> Array:
        return compact_genes(np.array([self.space.low, self.space.high]))

    def sample_offspring(self, memory: CMAESMemory, stream: Stream) -> tuple[Array, _LazySteps]:
        steps = _LazySteps(stream.derive_key(MUTATE), self._starts_with_mean(memory))
        deviations = memory.sigma * memory.scale * memory.sqrt_covariance
        distribution = Distribution(memory.mean, deviations, self._bounds, steps.key)
        first_index = MEAN_INDEX if steps.starts_with_mean else 0
        return create_lazy_genomes(distribution, [first_index, *range(1, self.size)]), steps

    def _adapt_to_steps(
        self, memory: CMAESMemory, parameters: CMAESParameters, steps: Any, sort_order: Array
    ) -> tuple[float, Array, Array]:
        n, weights = self.space.size, np.empty(self.size)
        weights[sort_order] = parameters.weights
        if steps.starts_with_mean:
            weights[0] = 0
        mean_noise = sum_noise(steps.key, weights.clip(min=0), n)[None]
        mean_step = np.zeros(n)
        # The paths are linear in the steps, so their weighted mean can stand for all of them.
        sigma_factor, decay = update_paths(
            memory.sqrt_covariance * mean_noise,
            mean_noise,
            *parameters[1:],
            memory.update_count,
            np.ones(1),
            memory.paths,
            mean_step,
        )
        factors = sum_noise(steps.key, parameters.c_mu * weights, n, is_squared=True)
        factors += decay + parameters.c_mu * (1 - weights.sum())
        variances = factors * memory.covariance + parameters.c_1 * memory.paths[0] ** 2
        return sigma_factor, mean_step, set_diagonal_covariance(memory, variances)
