"""The results of an asynchronous run that await `RunState.tell`, joined into few calls of it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from skerry.coordinator.engine.batch import Batch, Origin
from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.shared.algorithm import Proposal, is_archive_based, is_built_in, is_model_based
from skerry.shared.tasks import EvaluationMetadata, TaskResult

BufferedResult = tuple[Batch, int, TaskResult | EvaluationRecord]
"""A batch, an offspring index in it, and the results from there on. A record is a success."""

_NO_PARENTS = np.empty(0)


class ResultBuffer:
    """Groups the results that one call of an algorithm can take, in their order of arrival."""

    def __init__(self, engine_config: EngineConfig) -> None:
        self.result_count = 0
        self._groups: dict[Hashable, list[BufferedResult]] = {}
        # Of a proposal, these read only the mates or, with a model, the explicit genomes.
        self._takes_joined_batches = [
            is_built_in(algorithm) and not (is_archive_based(algorithm) or engine_config.fidelity)
            for algorithm in engine_config.algorithms
        ]
        self._has_model = list(map(is_model_based, engine_config.algorithms))

    def add_results(self, results: Iterable[BufferedResult]) -> None:
        joined_groups: dict[Batch, list[BufferedResult]] = {}
        for entry in results:
            batch = entry[0]
            group = joined_groups.get(batch)
            if group is None and self._can_join(batch):
                key = batch.island.index, batch.origin, batch.proposal.is_initial
                group = joined_groups[batch] = self._groups.setdefault(key, [])
            elif group is None:
                group = self._groups[self.result_count] = []
            group.append(entry)
            self.result_count += 1

    def take_groups(self) -> list[list[BufferedResult]]:
        """Remove the results. `join_results` takes any part of one group."""
        groups, self._groups, self.result_count = self._groups, {}, 0
        return list(groups.values())

    def release_parents(self, batch: Batch) -> None:
        """Free the copy of the population from which `batch` was bred, unless `tell` needs it."""
        if self._can_join(batch):
            batch.proposal = Proposal(_NO_PARENTS, batch.proposal.mates.copy())

    def _can_join(self, batch: Batch) -> bool:
        index = batch.island.index
        return (
            self._takes_joined_batches[index]
            and batch.origin is not Origin.REEVALUATION
            and not (batch.needs_variation and self._has_model[index])
        )


def join_results(entries: Sequence[BufferedResult]) -> tuple[Batch, TaskResult]:
    """Return the arguments of `RunState.tell` for results of one group."""
    first, index, result = entries[0]
    if len(entries) == 1:
        row = index - first.stream.offspring_index
        if isinstance(result, EvaluationRecord):
            result = _join_records(first, [result])
        if len(result.genomes) == len(first.proposal):
            return first, result
        proposal = first.proposal.get_slice(row, row + len(result.genomes))
        return replace(first, stream=first.stream.advance(row), proposal=proposal), result
    results, records, result_rows, record_rows = [], [], [], []
    for batch, index, part in entries:
        row = index - batch.stream.offspring_index
        if isinstance(part, EvaluationRecord):
            records.append(part)
            record_rows.append((batch.proposal, row))
        else:
            results.append(part)
            result_rows += [(batch.proposal, row + step) for step in range(len(part.genomes))]
    if records:
        results.append(_join_records(first, records))
    rows, parents = result_rows + record_rows, _NO_PARENTS
    if not first.needs_variation:
        parents = np.array([proposal.parents[row] for proposal, row in rows])
    mates = np.concatenate([proposal.mates[row] for proposal, row in rows])
    mates = mates.reshape(len(rows), first.proposal.mates.shape[1])
    return replace(first, proposal=Proposal(parents, mates)), TaskResult.join(results)


def _join_records(batch: Batch, records: Sequence[EvaluationRecord]) -> TaskResult:
    dtype, count = batch.island.state.population.genomes.dtype, len(records)
    genomes = np.frombuffer(bytearray().join([record.genome or b"" for record in records]), dtype)
    scores = np.frombuffer(bytearray().join([record.score for record in records]))
    metadata = {
        row: EvaluationMetadata(None, record.extras)
        for row, record in enumerate(records)
        if record.extras
    }
    return TaskResult(genomes.reshape(count, -1), scores.reshape(count, -1), metadata)
