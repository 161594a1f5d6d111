"""Resampling a random fitness. The best single sample is biased, so a mean is reported instead."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from skerry.coordinator.engine.distribution_means import list_means
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.replacement import replace_scores
from skerry.shared.algorithm import State, get_sampling_traits, is_model_based
from skerry.shared.lazy_genomes import convert_to_lazy, is_lazy
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.tasks import EvaluationTask, TaskResult

OutOfBandEvaluator = Callable[[Sequence[tuple[int, EvaluationTask]]], list[TaskResult]]
"""Evaluates (generation, task) pairs between two epochs."""

NO_ISLAND = -1
"""The island index under which these samples are stored."""
MAX_FINALIST_COUNT = 4
OUTLIER_MARGIN, SMALL_SAMPLE_SIZE = 2.5, 30
"""In interquartile ranges of the last generation, the lead over its best that is not luck.
Below that sample size, the range is unreliable, and the margin grows quadratically."""
TARGET_SAMPLE_COUNTS = (4, 12)
"""A genome has reached the target if its mean does after each of these batches of samples."""


def confirm_best(run_state: RunState, sample_count: int, evaluate: OutOfBandEvaluator) -> None:
    """Select among the best few genomes with half of the samples, and measure the winner's mean."""
    count = max(1, min(MAX_FINALIST_COUNT, sample_count // 4))
    earlier = _list_earlier_genomes(run_state)[: min(max(count // 2, 1), sample_count // 4)]
    latest = _select_finalists(run_state, max(1, count - len(earlier)))
    finalists = np.array(list({row.tobytes(): row for row in (*latest, *earlier)}.values()))
    winner, selection_count = finalists[0], 0
    if len(finalists) > 1:
        repeat_count = sample_count // 2 // len(finalists)
        samples = _draw_samples(run_state, finalists, repeat_count, evaluate)
        scores_by_finalist = samples.population.scores.reshape(len(finalists), repeat_count, -1)
        means = np.array([_compute_mean(scores) for scores in scores_by_finalist])
        winner = finalists[ranking.find_best_row(means)]
        selection_count = len(samples.genomes)
    remaining_count = sample_count - selection_count
    samples = _draw_samples(run_state, winner[None], remaining_count, evaluate, index_offset=2**32)
    estimate = _estimate_fitness(samples)
    if estimate.best_score[STATUS] == OK:
        _report_as_best(run_state, estimate)


def confirm_target(run_state: RunState, evaluate: OutOfBandEvaluator) -> bool:
    """Return whether the best genome's mean reaches the target. The mean replaces its score."""
    genome, target = run_state.stats.best_genome, run_state.termination.target
    assert genome is not None and target is not None
    batches: list[TaskResult] = []
    for batch_size in TARGET_SAMPLE_COUNTS:
        sample_count = int(min(batch_size, run_state.remaining_evaluations))
        if sample_count > 0:
            batches.append(_draw_samples(run_state, genome[None], sample_count, evaluate))
            estimate = _estimate_fitness(TaskResult.join(batches))
        if not ranking.reaches_target(estimate.best_score, target):
            for island in run_state.islands:
                _apply_estimate(run_state, island, estimate, TaskResult.join(batches))
            return False
    _report_as_best(run_state, estimate)
    return True


def select_by_mean(samples_by_genome: Iterable[Sequence[TaskResult]]) -> RunStatistics:
    """Return statistics whose best genome is the one with the best upper confidence bound.

    A genome is sampled again because its first sample was good, so its mean leaves that one out.
    """
    estimates = [
        _estimate_fitness(TaskResult.join(samples[1:] or samples)) for samples in samples_by_genome
    ]
    variances = [
        estimate.sample_count * estimate.standard_error**2
        for estimate in estimates
        if estimate.standard_error
    ]
    deviation = math.sqrt(statistics.median(variances)) if variances else 0.0

    def compute_bound(estimate: RunStatistics) -> tuple[float, ...]:
        margin = 2 * deviation / math.sqrt(max(estimate.sample_count, 1))
        return (*estimate.best_score[:OBJECTIVE], estimate.best_score[OBJECTIVE] + margin)

    return min(estimates, key=compute_bound)


def _list_earlier_genomes(run_state: RunState) -> list[Array]:
    """Return the genomes that may be better than a distribution that has moved away from them.

    These are a sample that is far better than the last generation, and the initial genomes.
    """
    islands = run_state.islands
    if not list_means(islands):
        return []
    genomes = list(run_state.engine_config.first_generation_genomes[0][:MAX_FINALIST_COUNT])
    memories = [island.state.memory for island in islands]
    if samples := [memory.best_sample for memory in memories if hasattr(memory, "best_sample")]:
        best = min(samples, key=lambda sample: ranking.find_best_score(sample.scores))
        scores = np.concatenate([island.state.population.scores for island in islands])
        if _is_outlier(best.scores, scores):
            genomes.insert(0, best.genomes[0])
    return genomes


def _is_outlier(sample_scores: Array, scores: Array) -> bool:
    """Return whether the one row of `sample_scores` is better than `scores` beyond their noise."""
    values = scores[ranking.are_feasible(scores), OBJECTIVE]
    if not (len(values) and ranking.are_feasible(sample_scores)[0]):
        return False
    lowest, lower, upper = np.quantile(values, [0, 0.25, 0.75], method="nearest").tolist()
    margin = OUTLIER_MARGIN * max(SMALL_SAMPLE_SIZE / len(values), 1) ** 2
    return bool(sample_scores[0, OBJECTIVE] < lowest - margin * (upper - lower))


def _select_finalists(run_state: RunState, count: int) -> Array:
    """Return up to `count` distinct genomes, best first.

    A distribution's mean is better than its luckiest samples, but it may be infeasible or fail.
    """
    stats = run_state.stats
    assert stats.best_genome is not None
    best = Population(stats.best_genome[None], np.array([stats.best_score]))
    candidates = Population.join([*(island.state.population for island in run_state.islands), best])
    ranked = candidates.genomes[ranking.best(candidates.scores, 8 * MAX_FINALIST_COUNT)]
    space, means = run_state.engine_config.space, []
    algorithms = run_state.engine_config.algorithms
    if isinstance(space, NumericSpace) and get_sampling_traits(algorithms[0]).evaluates_mean:
        means = [space.clip_genomes(mean) for mean in list_means(run_state.islands)[:count]]
    has_only_means = len(means) == min(count, len(algorithms))
    if has_only_means and ranking.are_feasible(candidates.scores).all():
        return np.array(means)
    distinct: dict[bytes, Array] = {}
    for genome in itertools.chain(means[: count // 2], ranked):
        distinct.setdefault(genome.tobytes(), genome)
        if len(distinct) == count:
            break
    return np.array(list(distinct.values()))


def _draw_samples(
    run_state: RunState,
    genomes: Array,
    repeat_count: int,
    evaluate: OutOfBandEvaluator,
    index_offset: int = 0,
) -> TaskResult:
    """Evaluate each genome `repeat_count` times, and count that on island 0, up to the budget.

    `index_offset` separates their random streams from those of samples beyond the budget.
    """
    if is_lazy(run_state.islands[0].state.population.genomes):
        genomes = convert_to_lazy(genomes)
    genomes, stats = genomes.repeat(repeat_count, axis=0), run_state.stats
    stream = Stream.from_seed(run_state.engine_config.seed, NO_ISLAND, stats.generation)
    stream = stream.advance(stats.evaluation_count + index_offset)
    (samples,) = evaluate([(stats.generation, EvaluationTask(NO_ISLAND, stream, genomes))])
    island = run_state.islands[0]
    counted = int(min(len(genomes), run_state.remaining_evaluations))
    island.stats = island.stats._replace(
        evaluation_count=island.stats.evaluation_count + counted,
        failures_by_status=island.add_failures(samples),
    )
    return samples


def _compute_mean(scores: Array) -> Array:
    """Return the mean of the rows that did not fail; or, if all did, the first row."""
    successes = scores[scores[:, STATUS] == OK]
    scale = 2.0**-10  # exact, and keeps a sum of huge penalties from overflowing
    mean: Array = (successes * scale).mean(axis=0) / scale if len(successes) else scores[0]
    return mean


def _estimate_fitness(samples: TaskResult) -> RunStatistics:
    """Return statistics whose best is the one genome of `samples`, with its mean score."""
    scores = samples.population.scores
    is_success = scores[:, STATUS] == OK
    values = scores[is_success, OBJECTIVE]
    # One violation makes the mean infeasible, so the extra values are those of the largest.
    worst_row = int(np.where(is_success, scores[:, VIOLATION], -1).argmax())
    standard_error = None
    if len(values) > 1 and (np.abs(values) < 1e150).all():
        standard_error = float(values.std(ddof=1)) / math.sqrt(len(values))
    return RunStatistics(
        best_score=tuple(_compute_mean(scores).tolist()),
        sample_count=len(values),
        standard_error=standard_error,
        best_extras=samples.get_extras(worst_row),
        best_genome=samples.genomes[0],
    )


def _apply_estimate(
    run_state: RunState, island: Island, estimate: RunStatistics, samples: TaskResult
) -> None:
    """Give the genome of `samples` its mean score, wherever `island` holds it."""
    genome, best_genome = estimate.best_genome, island.stats.best_genome
    assert genome is not None
    if is_model_based(run_state.engine_config.algorithms[island.index]):
        run_state.observe_result(island, samples.copy())
    else:
        mean = Population(genome[None], np.array([estimate.best_score]))
        population, _ = replace_scores(island.state.population, mean)
        island.state = State(population, island.state.memory)
    if best_genome is not None and np.array_equal(best_genome, genome):
        island.stats = island.stats.replace_best(estimate)


def _report_as_best(run_state: RunState, estimate: RunStatistics) -> None:
    for island in run_state.islands:
        island.stats = island.stats.replace_best(estimate)
