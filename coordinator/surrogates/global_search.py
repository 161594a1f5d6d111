"""The model-guided search: it fits Gaussian processes to the archive, and selects a batch on them.

A model has a bounded training set, in one of two scopes. The global set covers the whole space. The
local set is the neighborhood of a best genome, so its precision grows as the search converges.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import find_distinct_rows
from skerry.coordinator.surrogates.acquisition import AcquisitionBuilder
from skerry.coordinator.surrogates.archive import Archive
from skerry.coordinator.surrogates.batch_selection import BatchSelector
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.coordinator.surrogates.candidates import CandidateFactory
from skerry.coordinator.surrogates.convergence import Convergence
from skerry.coordinator.surrogates.effort import MIN_TRAINING_SIZE, FitEffort, plan_fit_effort
from skerry.coordinator.surrogates.search_memory import GLOBAL, LOCAL, GlobalSearchMemory
from skerry.coordinator.surrogates.training_set import (
    ELITE_COUNT,
    MAX_ELITE_COUNT,
    TrainingSet,
    TrainingSetSelector,
    find_elite_rows,
)
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.wide_bounds import narrow_space, sample_around

WIDE_BATCH_SIZE = 12
"""A batch of this size is divided between both scopes."""
REFERENCE_MARGINS = (0.2, 0.6, 3.0)
"""Steps take turns: a near reference point fills the front, and a distant one extends it."""
UNPENALIZED_STEP_INTERVAL = 5
"""One step in this many may approach failures, which can be random and must not block a descent."""
MIN_FINITE_COUNT = 3
"""The number of finite evaluations below which there is no model."""
DISTANT_RATE = 0.12
"""With wide bounds, the fraction of genomes that are sampled beyond the narrowed region."""


@dataclass(frozen=True)
class GlobalSearch:
    task: Task
    factory: CandidateFactory

    @cached_property
    def design_size(self) -> int:
        """The number of genomes in the initial design."""
        return int(max(MIN_FINITE_COUNT, min(max(self._space.size + 2, 6), self.task.budget / 5)))

    @property
    def _space(self) -> NumericSpace:
        assert isinstance(self.task.space, NumericSpace)
        return self.task.space

    def propose_genomes(
        self,
        archive: Archive,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
        memory: GlobalSearchMemory,
        convergence: Convergence,
    ) -> tuple[Array, GlobalSearchMemory]:
        """Accept and return `count` genomes, or the whole initial design if that is larger."""
        finite_rows = archive.find_finite_rows()
        elite_rows = finite_rows[find_elite_rows(archive.scores[finite_rows])]
        if len(memory.denoised_rows):
            elite_rows = memory.denoised_rows[:ELITE_COUNT]
        region = self._select_region(
            np.vstack([archive.features[elite_rows], candidate_filter.pending])
        )
        missing_count = self.design_size - len(archive) - len(candidate_filter.pending)
        if missing_count > 0 or len(finite_rows) < MIN_FINITE_COUNT:
            if not self.task.is_warm_start:  # a queued design would ignore `initial`
                count = max(count, missing_count)
            batch = self._create_design(region, archive, candidate_filter, count, rng)
        else:
            batch = archive.genomes[:0]
            if region is not self._space:  # the models have no information outside the region
                centers = archive.features[elite_rows[:1]].repeat(count, axis=0)
                distant = sample_around(self._space, centers, 1.0, rng)
                batch = candidate_filter.accept_genomes(distant, rng.binomial(count, DISTANT_RATE))
            selector = TrainingSetSelector(archive, region, elite_rows)
            is_converged = convergence.genome is not None
            scope_counts = self._divide_batch(archive, count - len(batch), memory, is_converged)
            for scope, scope_count in scope_counts:
                effort = plan_fit_effort(self.task, archive.new_count, scope_count)
                if scope == LOCAL:
                    size = min(max(self._local_size, count), effort.training_size)
                    training_set = selector.select_local_set(size, self.factory.steps, rng)
                else:
                    training_set = selector.select_global_set(effort.training_size, rng)
                genomes, memory = self._search_scope(
                    archive,
                    training_set,
                    scope,
                    candidate_filter,
                    effort,
                    rng,
                    memory,
                    is_converged,
                )
                batch = np.vstack([batch, genomes])
        return self._complete_batch(batch, region, candidate_filter, count, rng), memory

    def create_unscreened_genomes(
        self,
        archive: Archive,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        """Accept and return `count` genomes without a model, by variation of the latest ones."""
        parents = archive.evaluations[-MAX_ELITE_COUNT:]
        genomes = parents.genomes[find_elite_rows(parents.scores)]
        region = self._select_region(genomes)
        if len(archive) >= self.design_size:
            offspring = self.factory.create_offspring(region, genomes, 4 * count, rng)
            genomes = candidate_filter.accept_genomes(offspring, count)
        else:
            genomes = self._create_design(region, archive, candidate_filter, count, rng)
        return self._complete_batch(genomes, region, candidate_filter, count, rng)

    def _complete_batch(
        self,
        batch: Array,
        region: NumericSpace,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        if len(batch) >= count:
            return batch
        others = candidate_filter.accept_any(self.factory, region, count - len(batch), rng)
        return np.vstack([batch, others])

    def _select_region(self, genomes: Array) -> NumericSpace:
        """Return the space, after a warm start with wide bounds moved near the first genome."""
        if self.task.is_warm_start and len(genomes):
            return narrow_space(self._space, genomes[0])
        return self._space

    def _create_design(
        self,
        region: NumericSpace,
        archive: Archive,
        candidate_filter: CandidateFilter,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        # Several islands would all propose the center.
        has_center = len(archive) < self.design_size and self.task.island_count == 1
        center = self.factory.create_center(region)[: int(has_center)]
        center = candidate_filter.accept_genomes(center, 1)
        samples = self.factory.sample_latin_hypercube(region, count - len(center), rng)
        return np.vstack([center, candidate_filter.accept_genomes(samples, len(samples))])

    @cached_property
    def _local_size(self) -> int:
        if self.task.objectives > 1 or self.task.noisy:
            return MIN_TRAINING_SIZE * 3 // 4
        return min(20 + 4 * self._space.size, MIN_TRAINING_SIZE)

    def _divide_batch(
        self, archive: Archive, count: int, memory: GlobalSearchMemory, is_converged: bool
    ) -> list[tuple[int, int]]:
        """Return the scopes to search, each with its number of genomes."""
        if not count:
            return []
        if is_converged or archive.new_count < 1.5 * self._local_size:
            return [(GLOBAL, count)]
        if count >= WIDE_BATCH_SIZE:
            return [(LOCAL, count // 2), (GLOBAL, count - count // 2)]
        return [(memory.step_count % 2, count)]

    def _search_scope(
        self,
        archive: Archive,
        training_set: TrainingSet,
        scope: int,
        candidate_filter: CandidateFilter,
        effort: FitEffort,
        rng: np.random.Generator,
        memory: GlobalSearchMemory,
        is_converged: bool,
    ) -> tuple[Array, GlobalSearchMemory]:
        builder = AcquisitionBuilder(
            archive,
            training_set,
            memory.hyperparameters[scope],
            effort.newton_step_count,
            self.task.noisy,
            # Early on, every step is global, and half of them must refine the best genome.
            is_exploring=scope == GLOBAL and memory.step_count % 2 == 0,
        )
        acquisition = builder.build_acquisition(
            REFERENCE_MARGINS[memory.step_count % len(REFERENCE_MARGINS)]
        )
        if memory.step_count % UNPENALIZED_STEP_INTERVAL == 0:
            acquisition = replace(acquisition, failure_neighbors=None)
        elite_rows = training_set.rows[find_elite_rows(builder.denoised_scores)]
        selector = BatchSelector(
            training_set, acquisition, self.factory, candidate_filter, rng, is_converged
        )
        genomes = selector.select_batch(archive.features[elite_rows], effort)

        hyperparameters = list(memory.hyperparameters)
        hyperparameters[scope] = builder.hyperparameters
        memory = replace(
            memory,
            hyperparameters=(hyperparameters[GLOBAL], hyperparameters[LOCAL]),
            step_count=memory.step_count + 1,
        )
        if self.task.noisy and self.task.objectives == 1:
            scores = builder.denoised_scores
            order = ranking.best(scores, len(scores))
            order = order[np.isfinite(scores[order, OBJECTIVE])]
            order = order[find_distinct_rows(archive.features[training_set.rows[order]])]
            memory = replace(
                memory, denoised_rows=training_set.rows[order], denoised_scores=scores[order]
            )
        return genomes, memory
