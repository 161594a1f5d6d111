"""Executing a batch task. Every pool calls this module, so all pools give the same results."""

import numpy as np

from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.pool import Job
from skerry.shared.population import OBJECTIVE, PENDING, STATUS, VIOLATION, Array, allocate_scores
from skerry.shared.random_streams import Stream
from skerry.shared.shared_noise import GroupedStream
from skerry.shared.tasks import (
    BatchTask,
    EvaluationTask,
    MetadataByRow,
    TaskResult,
    VariationTask,
    pack_outputs,
)

_MAX_EXPANDED_GENES = 2**18
"""Lazy genomes are computed this many genes at a time, unless the evaluator needs whole batches."""
_MALLOC_THRESHOLD_BYTES = 30 * 2**20
"""Just below 32 MiB, the largest block that adjusts glibc's dynamic thresholds."""


def _raise_malloc_thresholds() -> None:
    """Make glibc reuse freed arrays, by allocating and freeing one large block.

    glibc retains freed memory up to twice the size of the largest block freed so far (see the
    dynamic mmap threshold in mallopt(3)). Below that size, it returns each generation's arrays to
    the system and page-faults them in again, which can double the time per generation. The block
    is never written, so it uses no physical memory.
    """
    np.empty(_MALLOC_THRESHOLD_BYTES, np.uint8)


_raise_malloc_thresholds()


def execute_batch_task(job: Job, task: BatchTask) -> TaskResult:
    """Create the task's genomes, evaluate them, or both, in batches of `job.batch_size`."""
    batch_size = job.batch_size
    if isinstance(task, EvaluationTask):
        genomes = task.genomes.copy()  # evaluation may repair them, and the task may be retried
        if is_lazy(genomes) and not job.evaluator.requires_full_batch:
            batch_size = max(_MAX_EXPANDED_GENES // genomes.shape[1], 1)
    else:
        genomes = job.space.allocate_genomes(len(task.proposal.mates))
    count = len(genomes)
    scores = None
    if not isinstance(task, VariationTask):
        scores = allocate_scores(count, job.objective_count + len(job.output_names))
    if count <= batch_size:
        metadata = _execute_batch(job, task, task.stream, genomes, scores)
    else:
        metadata = {}
        for start in range(0, count, batch_size):
            rows = slice(start, start + batch_size)
            batch_scores = None if scores is None else scores[rows]
            # An evaluator that returns early records metadata and leaves its last row PENDING.
            if metadata and scores is not None and scores[start - 1, STATUS] == PENDING:
                scores[rows, STATUS], batch_scores = PENDING, None
            stream = task.stream.advance(start)
            batch_metadata = _execute_batch(job, task, stream, genomes[rows], batch_scores)
            for row, row_metadata in batch_metadata.items():
                metadata[start + row] = row_metadata
    if job.output_names and scores is not None:
        width = OBJECTIVE + job.objective_count
        is_measured = (scores[:, OBJECTIVE, None] < np.inf) | (scores[:, VIOLATION, None] == 0)
        outputs = pack_outputs(np.where(is_measured, scores[:, width:], np.nan), job.output_names)
        return TaskResult(genomes, scores[:, :width].copy(), metadata, outputs)
    return TaskResult(genomes, scores, metadata)


def _execute_batch(
    job: Job, task: BatchTask, stream: Stream, genomes: Array, scores: Array | None
) -> MetadataByRow:
    """Create the task's `genomes` at `stream`, unless it has them, and fill any `scores`."""
    space = job.space
    if not isinstance(task, EvaluationTask):
        variation, proposal = job.variations[task.island], task.proposal
        if len(genomes) < len(proposal.mates):
            start = stream.offspring_index - task.stream.offspring_index
            proposal = proposal.get_slice(start, start + len(genomes))
        if proposal.mates.shape[1]:
            variation.breed(space, proposal, stream, genomes)
        else:
            supplied_count = min(len(proposal.parents), len(genomes))
            if supplied_count < len(genomes):
                space.sample(stream, genomes)
            if supplied_count:
                genomes[:supplied_count] = proposal.parents[:supplied_count]
            variation.improve_initial_genomes(space, genomes, stream)
        variation.repair(space, genomes, stream)
    if scores is None:
        return {}
    if job.noise_group_sizes and task.island >= 0:  # the final samples of a mean are independent
        stream = GroupedStream.from_stream(stream, job.noise_group_sizes[task.island])
    # The conversion computes lazy genomes, and returns an array itself.
    return job.evaluator.evaluate(space, np.asarray(genomes), stream, scores)
