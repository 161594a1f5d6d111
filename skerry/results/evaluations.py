"""The distinct genomes that a run has evaluated and retained, with their scores."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.fidelity_budget import are_pruned
from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.selection import ranking
from skerry.results.decoding import Decoder, get_fidelity, get_search_genes, get_space
from skerry.shared.fidelity import Fidelity
from skerry.shared.lazy_genomes import count_expandable_rows, is_lazy
from skerry.shared.population import OBJECTIVE, OK, STATUS, Array, Population
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.tasks import PRIOR_WORKER


@dataclass(frozen=True)
class DistinctEvaluations:
    """One row for each genome that neither failed nor was pruned. Row 0 is the run's best genome.

    Attributes:
        population: The encoded genomes, and the mean of each one's scores.
        sample_counts: (n,) the number of scores in each mean.
        extras: The JSON of the other values that one evaluation of each genome returned.
    """

    population: Population
    sample_counts: Array
    extras: list[str | None]

    def select_best_rows(self, count: int) -> Array:
        """Return the indices of the best rows, best first."""
        scores = self.population.scores
        if scores.shape[1] > OBJECTIVE + 1:
            return np.lexsort([*scores.T[::-1], ranking.compute_front_indices(scores)])[:count]
        # With noise, another row can be better by chance. The reported best was sampled again.
        return np.append(0, np.lexsort(scores[1:].T[::-1]) + 1)[:count]


class _Source(NamedTuple):
    """Evaluations, and the JSON of each one's other values."""

    population: Population
    extras: list[str | None]


def collect_evaluations(summary: RunSummary, decoder: Decoder) -> DistinctEvaluations:
    """Merge the evaluations of `summary`, which must have a best genome.

    Its sources overlap, so a genome has the samples of the first source that holds it.
    """
    stats = summary.stats
    assert stats.best_genome is not None
    best = Population(stats.best_genome[None], np.array([stats.best_score]))
    archived = [chunk for archive in summary.archives for chunk in archive.chunks]
    survivors = Population.join([best[:0], *summary.populations, *archived])
    if is_lazy(survivors.genomes):
        count = count_expandable_rows(survivors.genomes)
        survivors = survivors.take(ranking.best(survivors.scores, count))
    sources = [
        _Source(best, [stats.best_extras]),
        *_list_retained_sources(summary, best[:0]),
        *_list_elite_sources(summary),
        _Source(survivors, [None] * len(survivors)),
    ]
    merged = Population.join([source.population for source in sources])
    merged.genomes = np.asarray(merged.genomes)
    source_indices = np.repeat(np.arange(len(sources)), [len(part.extras) for part in sources])
    is_included = merged.scores[:, STATUS] == OK
    if fidelity := get_fidelity(decoder):
        is_included &= ~are_pruned(merged.genomes, merged.scores, fidelity)
    rows = np.flatnonzero(is_included)
    # A converged population holds copies of one evaluation, which are not further samples.
    is_sample = source_indices[rows] < len(sources) - 1

    group_by_key: dict[Hashable, int] = {}
    keys = _compute_keys(get_space(decoder), get_search_genes(decoder, merged.genomes[rows]))
    groups = np.array([group_by_key.setdefault(key, len(group_by_key)) for key in keys])
    first_rows = rows[np.unique(groups, return_index=True)[1]]
    is_sample &= source_indices[rows] == source_indices[first_rows][groups]
    is_sample |= rows == first_rows[groups]
    distinct = merged.take(first_rows)
    sample_counts = np.ones(len(distinct), int)
    if summary.is_random:
        sample_counts = np.bincount(groups[is_sample])
        samples, groups = merged.scores[rows[is_sample]], groups[is_sample]
        distinct.scores[:] = 0
        np.add.at(distinct.scores, groups, samples / sample_counts[groups, None])
        sample_counts[0] = stats.sample_count
    all_extras = [text for source in sources for text in source.extras]
    extras = [all_extras[row] for row in first_rows.tolist()]
    return DistinctEvaluations(distinct, sample_counts, extras)


def collect_pruned_evaluations(summary: RunSummary, fidelity: Fidelity) -> Population:
    """Return the evaluations that succeeded below the full fidelity. Only records hold them."""
    sources = _list_retained_sources(summary, empty=summary.populations[0][:0])
    population = Population.join([source.population for source in sources])
    is_pruned = are_pruned(population.genomes, population.scores, fidelity)
    return population.take(np.flatnonzero(is_pruned))


def _list_elite_sources(summary: RunSummary) -> list[_Source]:
    """Return every island's elites, with their descriptors as extra values."""
    results = [archive.take_result(np.arange(len(archive))) for archive in summary.elite_archives]
    return [
        _Source(result.population, list(map(result.get_extras, range(len(result.genomes)))))
        for result in results
    ]


def _list_retained_sources(summary: RunSummary, empty: Population) -> list[_Source]:
    """Return the islands' logs and the records, with the more complete of the two first."""
    results = [result for log in summary.logs for result in log.results]
    logged = _Source(
        Population.join([empty, *(result.population for result in results)]),
        [result.get_extras(row) for result in results for row in range(len(result.genomes))],
    )
    records = [record for record, _ in summary.records.iterate_records() if record.genome]
    evaluation_count = summary.stats.evaluation_count
    is_inexpensive = summary.records.total_count + summary.cache_hit_count < evaluation_count / 2
    if is_inexpensive and any(log.results and not log.remaining_count for log in summary.logs):
        # Pauses of the process decide which of these evaluations have a record.
        records = [record for record in records if record.worker == PRIOR_WORKER]
    genomes = b"".join(record.genome or b"" for record in records)
    scores = b"".join(record.score for record in records)
    population = Population(
        np.frombuffer(genomes, empty.genomes.dtype).reshape(-1, *empty.genomes.shape[1:]),
        np.frombuffer(scores).reshape(-1, empty.scores.shape[1]),
    )
    recorded = _Source(population, [record.extras or None for record in records])
    return [recorded, logged] if len(records) >= len(logged.extras) else [logged, recorded]


def _compute_keys(space: Decoder, genomes: Array) -> Sequence[Hashable]:
    """Return values that are equal for genomes that decode to the same value."""
    if isinstance(space, MixedSpace):  # its cache keys would decode each genome
        quantized = np.ascontiguousarray(space.quantize_genes(genomes) + 0.0)
        keys: list[bytes] = quantized.view(f"V{quantized.itemsize * space.size}").ravel().tolist()
        return keys
    if isinstance(space, Space):
        return list(map(space.get_cache_key, genomes))
    decoded = space.decode(genomes)
    return [genome.tobytes() if decoded.ndim == 2 else repr(genome) for genome in decoded]
