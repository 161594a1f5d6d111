"""The dashboard's time series of each island's best fitness and diversity."""

import math
from collections.abc import Sequence

import numpy as np

from skerry.coordinator.engine.island import Island
from skerry.coordinator.selection import ranking
from skerry.shared.json_utils import to_finite_or_none
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.storage import format_v1

MAX_SAMPLE_COUNT = 160
DIVERSITY_PAIR_COUNT = 16
"""The number of genome pairs whose mean distance estimates an island's diversity."""
MAX_COMPARED_GENES = 2**20
"""Larger genomes get fewer pairs."""


class IslandSampler:
    """Samples the islands every `stride` generations, and downsamples to bound the series.

    Args:
        space: The search space, which defines the distance between genomes.
        objective_sign: -1 if the first objective is maximized, and 1 if it is minimized.
        stored_detail: The store's entry "detail", whose series a resumed run continues.
    """

    def __init__(
        self, space: Space, objective_sign: float, stored_detail: format_v1.StoredDetail
    ) -> None:
        self.samples = stored_detail.get("samples", [])
        self.stride = stored_detail.get("stride", 1)
        self._space = space
        self._pair_count = min(DIVERSITY_PAIR_COUNT, math.ceil(MAX_COMPARED_GENES / space.size))
        self._objective_sign = objective_sign
        self._random_distance: float | None = None

    def add_sample(self, islands: Sequence[Island], is_final: bool = False) -> None:
        """Add a sample if `stride` generations have passed; if `is_final`, one is enough."""
        generation = min(island.stats.generation for island in islands)
        # A resumed run restarts from a checkpoint, which can be older than the last samples.
        while self.samples and self.samples[-1]["generation"] > generation:
            self.samples.pop()
        stride = 1 if is_final else self.stride
        next_generation = self.samples[-1]["generation"] + stride if self.samples else 0
        if generation < next_generation:
            return
        populations = [island.state.population for island in islands]
        sample: format_v1.StoredSample = {
            "generation": generation,
            "best": [self._find_best_fitness(population.scores) for population in populations],
            "diversity": [
                self._estimate_diversity(population.genomes) for population in populations
            ],
        }
        self.samples.append(sample)
        if len(self.samples) == MAX_SAMPLE_COUNT:
            self._downsample(generation)

    def _downsample(self, generation: int) -> None:
        """Choose a stride that gives about half of the samples, and keep the first per stride."""
        self.stride = max(1, 2 * generation // MAX_SAMPLE_COUNT)
        first_samples: dict[int, format_v1.StoredSample] = {}
        for sample in self.samples:
            first_samples.setdefault(sample["generation"] // self.stride, sample)
        self.samples = list(first_samples.values())

    def _find_best_fitness(self, scores: Array) -> float | None:
        return to_finite_or_none(self._objective_sign * ranking.find_best_score(scores)[OBJECTIVE])

    def _estimate_diversity(self, genomes: Array) -> float | None:
        """Return about 1 for random genomes, 0 for identical ones, and None for fewer than two."""
        if self._random_distance is None:
            self._random_distance = self._estimate_random_distance() or math.inf
        half_size = len(genomes) // 2
        if not half_size:
            return None
        indices = np.arange(0, half_size, math.ceil(half_size / self._pair_count))
        first, second = np.asarray(genomes[indices]), np.asarray(genomes[indices + half_size])
        distance = self._space.compute_mean_distance(first, second)
        return float(f"{distance / self._random_distance:.3g}")

    def _estimate_random_distance(self) -> float:
        genomes = self._space.allocate_genomes(2 * self._pair_count)
        self._space.sample(Stream(0), genomes)
        return self._space.compute_mean_distance(*np.split(genomes, 2))
