"""The local search for one objective on reals: an evolution strategy that runs on a model.

An evolution strategy needs many generations however large they are, so workers alone do not speed
it up. Here each batch trains a model, and the distribution then runs generations on that model for
as long as the model can rank its offspring. One batch thus does the work of several generations.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.coordinator.surrogates.convergence import Convergence
from skerry.coordinator.surrogates.effort import (
    MAX_FULL_EFFORT_GENES,
    compute_local_fit_interval,
    suits_local_search,
)
from skerry.coordinator.surrogates.features import compute_distances, compute_gene_steps
from skerry.coordinator.surrogates.local_distribution import Distribution
from skerry.coordinator.surrogates.local_memory import LocalSearchMemory
from skerry.coordinator.surrogates.local_model import LocalModel, fit_local_model
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.wide_bounds import narrow_space

MIN_GENE_COUNT = 2
GLOBAL_WEIGHT = 2
"""The global search's weight in a batch, where each gene gives the local search a weight of 1."""
INITIAL_DEVIATION, PRIOR_DEVIATION = 0.2, 0.1
"""The standard deviation at a start, and at the best prior evaluation, relative to each range."""
TRAINING_SIZE_PER_GENE, MIN_TRAINING_SIZE, MAX_TRAINING_SIZE = 25, 50, 250
MAX_WIDE_TRAINING_SIZE = 400
MAX_RELATIVE_NORM = 1e3
"""Within wide bounds, a genome can be too distant for any model that fits the median one."""
METRIC_RETENTION = 0.7
"""The part of the last model's metric from which the next fit starts."""

MAX_GENERATION_COUNT = 25
INFLATION = 1.5
"""Applied before each update, so that directions grow unless the model says that they are steep."""
CONTRACTION_DAMPING = 0.35
"""The part of an update's loss of size that is undone, because a model is overconfident."""
UNCERTAINTY_SAMPLE_COUNT = 32
GREEDY_GENERATION_COUNT, GREEDY_FRACTION = 10, 0.15
"""This part of a batch comes from further generations, which trust the model completely."""
MIN_DISTANCE = 0.02
"""A genome closer to a known one, in standard deviations of its distribution, is a duplicate."""

STALL_UPDATE_COUNT = 12
NARROW_DEVIATION, NARROW_STALL_UPDATE_COUNT = 1e-6, 2
"""A distribution within this fraction of the range ends sooner: its samples are nearly equal."""
REPEAT_RADIUS = 0.01
"""A descent ends within this fraction of the range from a genome that cannot be refined."""
RELATIVE_TOLERANCE = 1e-13
LOCAL_OPTIMUM_TOLERANCE = 1e-2
"""A descent ends if its recent progress is less than this fraction of its gap to the best."""
MAX_CONDITION_NUMBER = 1e9
MIN_LOG_SIZE = -80.0


def create_local_search(task: Task) -> "LocalSearch | None":
    """Return the local search, or None unless `task` is one objective on unconstrained reals."""
    space = task.space
    assert isinstance(space, NumericSpace)
    if task.noisy or not suits_local_search(task):
        return None
    genes = np.flatnonzero((space.high > space.low) & (compute_gene_steps(space) == 0))
    if not MIN_GENE_COUNT <= len(genes) <= MAX_FULL_EFFORT_GENES:
        return None
    return LocalSearch(task, space, genes, compute_local_fit_interval(task))


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """A series of descents. Each restarts from a random mean when it has converged."""

    task: Task
    space: NumericSpace
    genes: Array
    """(d,) the indices of the genes that are not constant."""
    fit_interval: int

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return self.space.low[self.genes], self.space.high[self.genes]

    def propose_genomes(
        self,
        archive: Archive,
        candidate_filter: CandidateFilter,
        batch_size: int,
        rng: np.random.Generator,
        memory: LocalSearchMemory | None,
        convergence: Convergence,
    ) -> tuple[Array, LocalSearchMemory | None]:
        """Accept and return the local search's share of `batch_size` genomes, or fewer."""
        share = len(self.genes) / (len(self.genes) + GLOBAL_WEIGHT)
        count = int(share * batch_size + rng.random())
        if not count:
            return archive.genomes[:0], memory
        if memory is None:
            if self.task.is_warm_start and not len(archive.find_finite_rows()):
                return archive.genomes[:0], None
            memory = self._start_descent(archive, rng, is_restart=False)
        memory = self._follow_new_best(archive, memory)
        if self._surrounds_converged_genome(convergence, memory.distribution):
            memory = self._start_descent(archive, rng, is_restart=True)
        greedy_distributions: list[Distribution] = []
        rows = self._select_training_rows(archive, memory, count)
        is_fit_due = len(archive) >= memory.archive_size + self.fit_interval
        if is_fit_due and len(rows) > len(self.genes) // 2 + 1:
            memory, greedy_distributions = self._update_distribution(archive, rows, memory, rng)
            if self._has_converged(archive, memory):
                memory, greedy_distributions = self._start_descent(archive, rng, True), []

        known = np.vstack([archive.genomes[rows], candidate_filter.pending])[:, self.genes]
        greedy = _sample_greedy(greedy_distributions, int(GREEDY_FRACTION * count), known, rng)
        samples = memory.distribution.draw_samples(2 * count + 10, rng).clip(*self._bounds)
        if self.task.island_count == 1 and not len(archive):  # islands would all repeat it
            samples[0] = memory.distribution.mean
        samples = samples[_are_distant(samples, known, memory.distribution)]
        genomes = np.tile(self.space.low, (len(greedy) + len(samples), 1))
        genomes[:, self.genes] = np.vstack([greedy, samples]).clip(*self._bounds)
        genomes = candidate_filter.accept_genomes(genomes, count)
        if memory.is_isolated:
            proposals = np.vstack([memory.proposals, genomes])
            capacity = 2 * MAX_WIDE_TRAINING_SIZE + len(candidate_filter.pending)
            memory = replace(memory, proposals=proposals[-capacity:])
        return genomes, memory

    def _start_descent(
        self, archive: Archive, rng: np.random.Generator, is_restart: bool
    ) -> LocalSearchMemory:
        region = self.space
        center = region.low / 2 + region.high / 2
        if self.task.is_warm_start:
            center = archive.genomes[ranking.find_best_row(archive.scores)]
            if not is_restart or rng.random() < 0.5:  # the optimum may be far from `initial`
                region = narrow_space(region, center)
        widths = region.high - region.low
        if is_restart:
            center = region.low + widths * rng.uniform(0.15, 0.85, region.size)
        is_informed = archive.prior_count > len(self.genes) and not is_restart
        factor = (PRIOR_DEVIATION if is_informed else INITIAL_DEVIATION) * np.eye(len(self.genes))
        distribution = Distribution(center[self.genes], widths[self.genes], factor)
        memory = LocalSearchMemory.create(distribution, archive.genomes, is_isolated=is_restart)
        return memory if is_restart else replace(memory, archive_size=0)

    def _follow_new_best(self, archive: Archive, memory: LocalSearchMemory) -> LocalSearchMemory:
        """Move to a new best genome that another source has found far from the distribution."""
        if len(archive) == memory.archive_size:
            return memory
        row = ranking.find_best_row(archive.scores)
        if row < memory.archive_size or not np.isfinite(archive.scores[row, OBJECTIVE]):
            return memory
        distribution, genes = memory.distribution, archive.genomes[:, self.genes]
        gene_count = len(self.genes)
        if np.linalg.norm(distribution.to_points(genes[[row]])) < 4 * math.sqrt(gene_count) + 4:
            return memory
        distances = np.sort(np.linalg.norm((genes - genes[row]) / distribution.scale, axis=1))
        spacing = distances[: gene_count + 1][-1] / (2 * math.sqrt(gene_count))
        stacked = np.vstack([distribution.factor.T, spacing * np.eye(gene_count)])
        factor = np.linalg.qr(stacked).R.T  # adds `spacing` squared to each variance
        moved = Distribution(genes[row], distribution.scale, factor)
        if not memory.is_isolated:
            return replace(memory, distribution=moved)
        started = LocalSearchMemory.create(moved, archive.genomes, is_isolated=False)
        return replace(started, archive_size=memory.archive_size)

    def _select_training_rows(
        self, archive: Archive, memory: LocalSearchMemory, count: int
    ) -> Array:
        """Return the rows that are nearest to the distribution, farthest first."""
        rows = np.arange(len(archive))
        if memory.is_isolated:
            rows = archive.find_rows(compute_keys(self.space.quantize_genes(memory.proposals)))
            rows = rows[rows >= 0]
        size = TRAINING_SIZE_PER_GENE * len(self.genes)
        size = min(max(size, MIN_TRAINING_SIZE), MAX_TRAINING_SIZE)
        size = max(size, min(2 * count, MAX_WIDE_TRAINING_SIZE))
        points = memory.distribution.to_points(archive.genomes[rows][:, self.genes])
        norms = np.linalg.norm(points, axis=1)
        order = norms.argsort(kind="stable")[:size]
        if len(order):
            order = order[norms[order] <= MAX_RELATIVE_NORM * max(np.median(norms[order]), 1)]
        nearest: Array = rows[order[::-1]]
        return nearest

    def _update_distribution(
        self, archive: Archive, rows: Array, memory: LocalSearchMemory, rng: np.random.Generator
    ) -> tuple[LocalSearchMemory, list[Distribution]]:
        """Return the memory after the generations on a new model, and the greedy distributions."""
        start, (low, high) = memory.distribution, self._bounds
        values = archive.scores[rows, OBJECTIVE]
        best_values = np.append(memory.best_values[-STALL_UPDATE_COUNT:], values.min())
        memory = replace(memory, archive_size=len(archive), best_values=best_values)
        model = _fit_model(start.to_points(archive.genomes[rows][:, self.genes]), values, memory)
        distribution = start.scale_deviations(INFLATION, high - low)
        if model is None:  # a plateau, or a region that fails
            return replace(memory, distribution=distribution), []

        def predict(genes: Array) -> Array:
            return model.predict_means(start.to_points(genes))

        for _ in range(MAX_GENERATION_COUNT):
            updated, offspring, predictions = distribution.run_generation(predict, low, high, rng)
            points = start.to_points(offspring[:UNCERTAINTY_SAMPLE_COUNT])
            if predictions.std() <= model.compute_uncertainty(points):
                break
            distribution = updated
        greedy = [distribution]
        for _ in range(GREEDY_GENERATION_COUNT):
            greedy.append(greedy[-1].run_generation(predict, low, high, rng)[0])
        contraction = max(start.log_size - distribution.log_size, 0)
        memory = replace(
            memory,
            distribution=distribution.scale_deviations(
                math.exp(CONTRACTION_DAMPING * contraction), high - low
            ),
            metric_root=model.metric_root @ np.linalg.inv(start.factor),
            hyperparameters=np.array(model.parameters),
        )
        return memory, greedy[1:]

    def _surrounds_converged_genome(
        self, convergence: Convergence, distribution: Distribution
    ) -> bool:
        """Return whether the descent could only find that genome again."""
        radii = REPEAT_RADIUS * distribution.scale
        if (distribution.deviations > radii).any():
            return False
        genome = convergence.genome
        return genome is not None and bool(
            (abs(distribution.mean - genome[self.genes]) < 2 * radii).all()
        )

    def _has_converged(self, archive: Archive, memory: LocalSearchMemory) -> bool:
        distribution, values = memory.distribution, memory.best_values
        resolutions = np.spacing(np.abs(distribution.mean))
        if distribution.log_size < MIN_LOG_SIZE or (distribution.deviations < resolutions).all():
            return True
        if np.linalg.cond(distribution.factor) > MAX_CONDITION_NUMBER:
            return True
        is_narrow = (distribution.deviations < NARROW_DEVIATION * distribution.scale).all()
        recent = values[-NARROW_STALL_UPDATE_COUNT - 1 :]
        if is_narrow and len(recent) > NARROW_STALL_UPDATE_COUNT and (recent == recent[0]).all():
            return True
        if len(values) <= STALL_UPDATE_COUNT:
            return False
        if not np.isfinite(values).all():
            return bool(np.isinf(values).all())
        gap = values.min() / 2 - archive.scores[:, OBJECTIVE].min() / 2
        tolerance = max(RELATIVE_TOLERANCE * abs(values.min()), LOCAL_OPTIMUM_TOLERANCE * gap)
        return bool(values.max() / 2 - values.min() / 2 <= tolerance)


def _fit_model(points: Array, values: Array, memory: LocalSearchMemory) -> LocalModel | None:
    """Fit a model in which a failure has the worst value of the nearer half of the successes."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return None
    values = np.where(np.isfinite(values), values, finite_values[len(finite_values) // 2 :].max())
    _, stretches, axes = np.linalg.svd(memory.metric_root @ memory.distribution.factor)
    log_stretches = np.log(stretches) - np.log(stretches).mean()
    log_metric_root = METRIC_RETENTION * (axes.T * log_stretches) @ axes
    return fit_local_model(points, values, memory.hyperparameters, log_metric_root)


def _sample_greedy(
    distributions: list[Distribution], count: int, known: Array, rng: np.random.Generator
) -> Array:
    """Return the model's optimum, and then samples of `distributions`, up to `count` in all."""
    if not distributions:
        return known[:0]
    optimum = distributions[-1].mean[None]
    samples = [optimum[_are_distant(optimum, known, distributions[-1])]]
    for index in range(count - 1):
        samples.append(distributions[index * len(distributions) // count].draw_samples(1, rng))
    return np.vstack(samples)


def _are_distant(genes: Array, known: Array, distribution: Distribution) -> Array:
    """Return which rows of `genes` are not near-duplicates of any row of `known`."""
    distances = compute_distances(distribution.to_points(genes), distribution.to_points(known))
    are_distant: Array = distances.min(axis=1, initial=np.inf) > MIN_DISTANCE
    return are_distant
