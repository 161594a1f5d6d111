"""The selection of a batch, by evolving candidates on the acquisition function.

The batch is selected in rounds, and each round conditions the acquisition on the earlier ones. In a
wide batch a round selects several candidates, which must be distant from each other.
"""

import numpy as np

from skerry.coordinator.surrogates.acquisition import Acquisition
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.coordinator.surrogates.candidates import CandidateFactory
from skerry.coordinator.surrogates.effort import FitEffort
from skerry.coordinator.surrogates.features import compute_distances, get_category_counts
from skerry.coordinator.surrogates.refinement import refine_point
from skerry.coordinator.surrogates.training_set import TrainingSet
from skerry.shared.population import Array
from skerry.shared.spaces.mixed import has_conditions

POOL_SIZE = 16
"""The least number of candidates that survive a pass."""
INITIAL_OFFSPRING_COUNT = 200
OFFSPRING_COUNT = 60
FIRST_PASS_COUNT = 3
"""The generations of candidates in the first round. Later rounds inherit them, and have one."""
RANDOM_FRACTION = 0.2
"""The number of random candidates in a round's first pass, relative to its offspring."""
NEIGHBOR_COUNT = 5
"""The search scale is the distance from the center to this many of the training points."""
MIN_SEPARATION = 0.003
"""A candidate nearer than this many search scales to a known point is a near-duplicate."""
ROUND_SEPARATION = 0.7
"""Within a round, a candidate's least distance to the others, relative to that to known points."""
MAX_CONTINUOUS_STEP = 0.04
"""A gene whose step is below this fraction of its range is refined as if it were real."""
MAX_REFINED_GENES = 24
CHECK_COUNT = 24
"""The least number of candidates of a pass that the constraint functions see, once they reject."""


class BatchSelector:
    """Selects one batch. It is mutable, and is not stored."""

    def __init__(
        self,
        training_set: TrainingSet,
        acquisition: Acquisition,
        factory: CandidateFactory,
        candidate_filter: CandidateFilter,
        rng: np.random.Generator,
        is_converged: bool,
    ) -> None:
        self._region, self._encoder = training_set.region, training_set.encoder
        self._factory, self._filter, self._rng = factory, candidate_filter, rng
        self._acquisition, self._known_points = acquisition, training_set.points
        distances = np.unique(np.linalg.norm(training_set.points - training_set.points[0], axis=1))
        scale = distances[min(NEIGHBOR_COUNT, len(distances) - 1)] or 1.0
        if is_converged:  # the points around the best are no measure of a useful distance
            scale = 1.0
        self._min_step_size = float(np.clip(0.03 * scale / np.sqrt(self._region.size), 1e-6, 0.01))
        widths, steps = self._region.high - self._region.low, factory.steps
        is_discrete = (steps > 0) & (widths > 0)
        self._continuous_genes = np.flatnonzero(
            (steps < MAX_CONTINUOUS_STEP * widths) & (get_category_counts(self._region) == 0)
        )
        min_step = (steps[is_discrete] / widths[is_discrete]).min(initial=1.0)
        self._min_separation = max(min(MIN_SEPARATION * scale, 0.1 * min_step, 0.003), 1e-7)
        pending_points = self._encoder.encode_genomes(candidate_filter.pending[::-1])
        self._condition_on(pending_points[np.abs(pending_points).max(axis=1) < 1])

    def select_batch(self, elites: Array, effort: FitEffort) -> Array:
        """Accept and return at most the planned genomes. `elites` are parents, best first."""
        factory, region, rng = self._factory, self._region, self._rng
        pool, batch = elites[:0], elites[:0]
        count, round_count = effort.genome_count, effort.round_count
        for round_index in range(round_count):
            quota = -((len(batch) - count) // (round_count - round_index))
            pool_size = max(POOL_SIZE, 4 * quota)
            offspring_count = max(OFFSPRING_COUNT, 2 * pool_size)
            initial_count = offspring_count + (0 if round_index else INITIAL_OFFSPRING_COUNT)
            offspring = factory.create_offspring(
                region, elites, initial_count, rng, self._min_step_size, selection_pressure=1.5
            )
            samples = factory.sample_uniform(region, int(RANDOM_FRACTION * initial_count), rng)
            candidates = np.vstack([pool, offspring, samples])
            pool, log_values = self._select_pool(pool[:0], np.empty(0), candidates, pool_size)
            for _ in range(1 if round_index else FIRST_PASS_COUNT):
                parents = pool if len(pool) else elites
                offspring = factory.create_offspring(
                    region, parents, offspring_count, rng, self._min_step_size
                )
                pool, log_values = self._select_pool(pool, log_values, offspring, pool_size)
            if len(pool) and round_index < effort.refinement_count:
                refined = self._refine_genome(pool[0])
                pool, log_values = self._select_pool(pool, log_values, refined, pool_size)
            selected = self._filter.accept_genomes(self._select_separated(pool, quota), quota)
            batch = np.vstack([batch, selected])
            if len(batch) < count:
                self._condition_on(self._encoder.encode_genomes(selected))
        return batch

    def _refine_genome(self, genome: Array) -> Array:
        region, genes = self._region, self._continuous_genes
        if has_conditions(region):
            genes = genes[region.find_active_genes(genome[None])[0, genes]]
        if not len(genes):
            return genome[None]
        if len(genes) > MAX_REFINED_GENES:
            genes = self._rng.choice(genes, MAX_REFINED_GENES, replace=False)
        start = self._encoder.encode_genomes(genome[None])
        scale = compute_distances(start, self._known_points).min()
        columns = self._encoder.gene_indices.searchsorted(genes)
        iterates = refine_point(self._acquisition, start[0], columns, np.clip(scale, 0.01, 0.2))
        genomes = np.tile(genome, (len(iterates), 1))
        genomes[:, genes] = region.low[genes] + (iterates + 0.5) * (region.high - region.low)[genes]
        return self._factory.quantize_genomes(genomes)

    def _condition_on(self, points: Array) -> None:
        self._acquisition = self._acquisition.condition_on(points)
        self._known_points = np.vstack([self._known_points, points])

    def _select_pool(
        self, pool: Array, pool_values: Array, candidates: Array, size: int
    ) -> tuple[Array, Array]:
        """Return the best eligible genomes of `pool` and `candidates`, and their log values."""
        genomes = np.vstack([pool, candidates])
        rows = self._filter.find_new_rows(genomes)
        candidates = genomes[rows[rows >= len(pool)]]
        if not len(candidates):
            return pool, pool_values
        points = self._encoder.encode_genomes(candidates)
        log_values = self._acquisition.compute_log_values(points)
        rows = (-log_values).argsort(kind="stable")
        if len(pool) == size:
            rows = rows[log_values[rows] > pool_values[-1]]
        gaps = compute_distances(points[rows], self._known_points).min(axis=1)
        rows = self._filter_rejected(candidates, rows[gaps >= self._min_separation], size)
        log_values = np.append(pool_values, log_values[rows])
        survivors = (-log_values).argsort(kind="stable")[:size]
        return np.vstack([pool, candidates[rows]])[survivors], log_values[survivors]

    def _filter_rejected(self, candidates: Array, rows: Array, size: int) -> Array:
        """Check only the best of the sorted `rows`, until the constraint functions reject one."""
        candidate_filter = self._filter
        candidate_filter.compute_violations(candidates[rows[:1]])
        if not candidate_filter.has_rejected:
            return rows
        check_count = max(CHECK_COUNT, size)
        if len(rows) > check_count:  # the best may all lie beyond a boundary, so lower ranks count
            skipped = np.linspace(0, 1, check_count) ** 3 * (len(rows) - check_count)
            rows = rows[np.arange(check_count) + skipped.astype(int)]
        accepted: Array = rows[candidate_filter.compute_violations(candidates[rows]) == 0]
        return accepted

    def _select_separated(self, pool: Array, quota: int) -> Array:
        """Return the best candidates that are not close to each other, or else the most distant."""
        if quota == 1 or len(pool) < 2:
            return pool
        points = self._encoder.encode_genomes(pool)
        gaps = compute_distances(points, self._known_points).min(axis=1)
        distances = compute_distances(points, points)
        separations = np.full(len(pool), np.inf)
        rows: list[int] = []
        while len(rows) < quota and separations.max() >= self._min_separation:
            ratios = np.where(separations >= self._min_separation, separations / (gaps + 1e-9), -1)
            rows.append(int(np.minimum(ratios, ROUND_SEPARATION).argmax()))
            separations = np.minimum(separations, distances[rows[-1]])
            separations[rows[-1]] = 0
        return pool[rows]
