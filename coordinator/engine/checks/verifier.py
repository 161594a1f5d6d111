"""Repeating known evaluations, to find out whether the fitness function reproduces them.

A check runs concurrently with the search. If its result differs, the same worker repeats it.
Repeats that differ from each other show noise. Repeats that agree show which of the first two
results was the exception, and so the cause: a changed function, a node or concurrency.
"""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.selection import ranking
from skerry.shared.population import STATUS, Array
from skerry.shared.tasks import (
    EvaluationTask,
    FusedTask,
    PoolEvent,
    TaskCompleted,
    TaskResult,
    VerificationTask,
    WorkerJoined,
    WorkerLost,
)

STORE_ORIGIN = "store"
"""The origin of a reference that an earlier call evaluated."""
LONG_EVALUATION_SECONDS = 2.0
"""Evaluations this long get fewer checks and repeats."""
MAX_EXCLUSIVE_SECONDS = 0.5
"""Up to this duration, other workers always wait while a mismatch is repeated."""

_RELATIVE_TOLERANCE = 1e-9
_CROSS_PLATFORM_TOLERANCE = 1e-4
"""For another CPU type, or another batch size in float32."""
_SYSTEMATIC_RATIO = 10
"""A difference is systematic if it exceeds the range of the repeats by this factor."""
_PASSES_AFTER_AN_OUTLIER = 8


@dataclass(frozen=True)
class Mismatch:
    """A known result that was not reproduced, for a reason other than noise.

    Attributes:
        node: The node whose results are invalid. STORE_ORIGIN means all results of this call.
        expected: The reference's score row.
        actual: The score row that differs, or None if the evaluation failed with `failure_cause`.
        files: The files that several evaluations overwrite.
    """

    category: Literal["changed", "node", "concurrency"]
    node: str
    expected: Array | None = None
    actual: Array | None = None
    failure_cause: str | None = None
    files: Sequence[str] = ()


class MismatchError(Exception):
    """Ends a run whose results cannot be trusted. `workers` holds the node of each worker whose
    results are invalid."""

    def __init__(self, mismatch: Mismatch, workers: dict[str, str]) -> None:
        self.mismatch, self.workers = mismatch, workers


@dataclass
class _Check:
    """The check of one reference, and its repeats.

    Attributes:
        origin: The node that evaluated the reference, or None if that is unknown.
        was_concurrent: Whether other evaluations may have run beside the reference.
        is_overlapped: Whether other evaluations ran beside this check.
    """

    reference: ReferenceEvaluation
    origin: str | None
    was_concurrent: bool
    worker: str = ""
    is_overlapped: bool = False
    failure_count: int = 0
    failure: str | None = None
    mismatched_scores: Array | None = None
    repeats: list[Array] = field(default_factory=list)
    files: set[str] = field(default_factory=set)


class Verifier:
    """Decides which checks to send, and what their results mean. It does no I/O.

    Args:
        batch_size: The batch size, if a score can depend on its batch.
        is_random: Whether the fitness is already known to be random.
        compares_nodes: False if results may differ between nodes, as `noisy=True` declares.
        is_pure: Whether the fitness depends only on the genome, so that only stored results
            need a check.
    """

    def __init__(
        self, batch_size: int | None, is_random: bool, compares_nodes: bool, is_pure: bool
    ) -> None:
        self.is_random, self.is_pure = is_random, is_pure
        self.mismatch: Mismatch | None = None
        self.nodes: dict[str, str] = {}
        """The node of each worker that has joined. That of an inline worker is ""."""
        self.has_passed = False
        self._batch_size, self._compares_nodes = batch_size, compares_nodes
        self._live_workers: set[str] = set()
        self._worker_counts: collections.Counter[str] = collections.Counter()
        """The workers that have joined, by node."""
        self.had_concurrency = False
        self._check_seconds = 0.0
        self._node_reference: _Check | None = None
        """The first successful evaluation, which each new node must reproduce."""
        self._queue: list[_Check] = []
        self._running: dict[str, _Check] = {}
        self._diagnosed_check: _Check | None = None
        """The check whose mismatch is being repeated, to find its cause."""
        self._required_passes: dict[str, float] = {}
        """For each node that is not verified yet, the checks that it must still pass."""
        self._has_seen_outlier = False
        self._nodes_with_rewrites: set[str] = set()
        self._scratch_users: dict[tuple[str, str], list[str]] = collections.defaultdict(list)

    @property
    def is_exclusive(self) -> bool:
        """Whether no other task may start, so that a mismatch is repeated without concurrency."""
        check = self._diagnosed_check
        if check is None or not (check.is_overlapped or check.was_concurrent):
            return False
        is_suspect = check.failure_count or check.files or self.has_shared_files
        return bool(is_suspect) or self._check_seconds < MAX_EXCLUSIVE_SECONDS

    @property
    def has_shared_files(self) -> bool:
        return any(len(set(workers)) > 1 for workers in self._scratch_users.values())

    @property
    def is_busy(self) -> bool:
        return bool(self._queue or self._running or self._diagnosed_check)

    @property
    def has_checks(self) -> bool:
        return bool(self._queue or self._diagnosed_check or self._required_passes)

    def raise_for_mismatch(self) -> None:
        if (mismatch := self.mismatch) is None:
            return
        nodes = {mismatch.node}
        if mismatch.category == "concurrency":  # an inline worker shares the local workers' files
            nodes |= {"", *(self._required_passes if mismatch.node else self.nodes.values())}
        workers = {
            worker: node
            for worker, node in self.nodes.items()
            if node in nodes or STORE_ORIGIN in nodes
        }
        raise MismatchError(mismatch, workers)

    def request_check(self, reference: ReferenceEvaluation, origin: str | None = None) -> None:
        was_concurrent = origin != STORE_ORIGIN and self.had_concurrency
        self._queue.append(_Check(reference, origin, was_concurrent))

    def on_event(self, event: PoolEvent) -> None:
        if isinstance(event, WorkerJoined):
            self._on_join(event)
        elif isinstance(event, TaskCompleted):
            if event.file_access:
                for path in event.file_access.scratch_paths:
                    self._on_scratch_file(event.worker, path)
        elif isinstance(event, WorkerLost):
            self._live_workers.discard(event.worker)
            check = self._diagnosed_check
            if check and check.worker == event.worker and event.worker not in self._running:
                self._diagnosed_check = None
                self._queue.append(_Check(check.reference, check.origin, check.was_concurrent))

    def on_result(self, task: EvaluationTask | FusedTask, result: TaskResult, worker: str) -> None:
        if self._node_reference:
            return
        if reference := ReferenceEvaluation.from_result(task, result, self._batch_size):
            was_concurrent = len(self._live_workers) > 1
            self._node_reference = _Check(reference, self.nodes[worker], was_concurrent)

    def on_busy(self, busy_count: int) -> None:
        """Record how many workers have a task now, checks included."""
        if busy_count > 1:
            for check in self._running.values():
                check.is_overlapped |= check is not self._diagnosed_check

    def get_next_check(self, worker: str, busy_count: int) -> VerificationTask | None:
        node, node_reference = self.nodes[worker], self._node_reference
        if self.mismatch:
            return None
        if check := self._diagnosed_check:
            if check.worker != worker or (busy_count and self.is_exclusive):
                return None
        elif self._queue:
            check = self._queue.pop(0)
        elif node_reference and self._needs_node_check(node, node_reference):
            check = _Check(
                node_reference.reference, node_reference.origin, node_reference.was_concurrent
            )
        else:
            return None
        check.worker, self._running[worker] = worker, check
        # Overwritten files matter only if workers can share them.
        return replace(check.reference.task, scans_files=bool(node) or self.had_concurrency)

    def on_check_result(self, worker: str, event: TaskCompleted | None) -> None:
        check, scores = self._running.pop(worker), None
        if event:
            self._check_seconds = event.seconds
            check.files.update(event.file_access.overwritten_paths if event.file_access else ())
            was_measured = ranking.are_measured(check.reference.scores)
            if not event.result.scores[was_measured, STATUS].any():
                scores = event.result.scores
        if scores is None:
            check.failure = event.result.first_failure_cause if event else "Its worker died."
            self._on_failure(check, is_worker_alive=event is not None)
        elif check is self._diagnosed_check:
            self._on_repeat(check, scores)
        elif not self._measure_difference(check.reference.scores, scores).any():
            self._on_pass(check)
        elif self._diagnosed_check is None:
            check.mismatched_scores, check.failure_count, self._diagnosed_check = scores, 0, check
        elif check.origin == STORE_ORIGIN:
            self._queue.append(check)

    def _on_join(self, event: WorkerJoined) -> None:
        self.nodes[event.worker] = event.node_address
        self._live_workers.add(event.worker)
        self.had_concurrency |= len(self._live_workers) > 1
        # The first worker shows whether the node differs, and the second whether they interfere.
        self._worker_counts[event.node_address] += 1
        if event.is_remote and not self.is_pure and self._worker_counts[event.node_address] <= 2:
            self._required_passes[event.node_address] = 2

    def _needs_node_check(self, node: str, node_reference: _Check) -> bool:
        if node not in self._required_passes:
            return False
        if any(self.nodes[worker] == node for worker in self._running):
            return False
        return node_reference.origin != node or len(self._live_workers) > 1

    def _on_scratch_file(self, worker: str, path: str) -> None:
        """Report a mismatch if several workers write `path`, and one of them repeatedly."""
        node = self.nodes.get(worker, "")
        if len(self._scratch_users) > 1000:  # bounds memory if each evaluation uses a new path
            self._scratch_users.clear()
        workers = self._scratch_users[node, path]
        if workers.count(worker) < 2:
            workers.append(worker)
        live_users = set(workers) & self._live_workers
        if len(live_users) > 1 and any(workers.count(user) > 1 for user in live_users):
            self.mismatch = Mismatch("concurrency", node, files=[path])

    def _on_pass(self, check: _Check) -> None:
        self.has_passed = True
        node, is_long = self.nodes[check.worker], self._check_seconds > LONG_EVALUATION_SECONDS
        if node in self._required_passes:
            if check.files and node not in self._nodes_with_rewrites:
                # If evaluations share one of these files, they may collide in it only rarely.
                self._nodes_with_rewrites.add(node)
                self._required_passes[node] += 4 if is_long else 16
            is_conclusive = check.is_overlapped or len(self._live_workers) < 2
            weight = 2 if is_long else 1
            self._required_passes[node] -= weight if is_conclusive else weight / 4
            if self._required_passes[node] <= 0:
                del self._required_passes[node]

    def _on_failure(self, check: _Check, is_worker_alive: bool) -> None:
        """Retry a failed check, and classify the failure once it has reached the retry limit."""
        check.failure_count += 1
        max_failure_count = 12 if self._check_seconds < LONG_EVALUATION_SECONDS else 5
        if check.failure_count < max_failure_count:
            if check is not self._diagnosed_check or not is_worker_alive:
                self._end_diagnosis(check)
                self._queue.append(check)
        elif check.is_overlapped and self._diagnosed_check is None and is_worker_alive:
            self._diagnosed_check = check
        else:
            node = self.nodes[check.worker]
            self._end_diagnosis(check)
            if check.repeats:  # it fails at random
                self._required_passes.pop(node, None)
            elif check.origin == STORE_ORIGIN:
                self.mismatch = Mismatch("changed", STORE_ORIGIN, failure_cause=check.failure)
            elif check.origin not in (node, None):
                self.mismatch = Mismatch("node", node, failure_cause=check.failure)
            else:  # an outage, which the failure monitor detects
                self._required_passes.pop(node, None)

    def _end_diagnosis(self, check: _Check) -> None:
        if check is self._diagnosed_check:
            self._diagnosed_check = None

    def _on_repeat(self, check: _Check, scores: Array) -> None:
        node, expected, first = (
            self.nodes[check.worker],
            check.reference.scores,
            check.mismatched_scores,
        )
        check.repeats.append(scores)
        # More repeats rule out a function that fails at random, or has few distinct values.
        repeat_count = self._get_repeat_count()
        if first is None:  # it fails beside other evaluations, and succeeds alone
            if len(check.repeats) >= repeat_count:
                files = sorted(check.files)
                self.mismatch = Mismatch(
                    "concurrency", node, failure_cause=check.failure, files=files
                )
            return
        difference = self._measure_difference(expected, first)
        repeat_range = np.max(
            [_compute_absolute_difference(scores, other) for other in check.repeats], axis=0
        )
        is_systematic = difference > _SYSTEMATIC_RATIO * repeat_range
        if is_systematic.any() and len(check.repeats) < repeat_count:
            return
        was_exclusive, self._diagnosed_check = self.is_exclusive, None
        if not is_systematic.any():
            self.is_random = True
            self._required_passes.pop(node, None)
            return
        row, column = np.argwhere(is_systematic)[0]
        is_check_wrong = (
            _compute_absolute_difference(scores, expected)[row, column]
            < difference[row, column] / 2
        )
        values = expected[row], (first if is_check_wrong else scores)[row]
        is_concurrent = check.is_overlapped if is_check_wrong else check.was_concurrent
        if is_concurrent and was_exclusive and (check.files or self._has_seen_outlier):
            self.mismatch = Mismatch("concurrency", node, *values, files=sorted(check.files))
        elif check.origin == STORE_ORIGIN and not is_check_wrong:
            self.mismatch = Mismatch("changed", STORE_ORIGIN, *values)
        elif check.origin not in (node, None, STORE_ORIGIN) and not is_check_wrong:
            if self._compares_nodes and not np.allclose(*values, _CROSS_PLATFORM_TOLERANCE, 0):
                self.mismatch = Mismatch("node", node, *values)
            self._required_passes.pop(node, None)
        else:  # a rare outlier, unless it happens again under concurrency
            self.is_random = True
            if is_concurrent:
                self._has_seen_outlier, self._node_reference = True, None
                self._required_passes[node] = _PASSES_AFTER_AN_OUTLIER

    def _get_repeat_count(self) -> int:
        if self._check_seconds < 0.1:
            return 12
        return 5 if self._check_seconds < LONG_EVALUATION_SECONDS else 3

    def _measure_difference(self, expected: Array, actual: Array) -> Array:
        """The absolute difference of each score, or 0 where it is within the tolerance."""
        is_other_batch = self._batch_size and len(expected) == 1
        has_several_nodes = len(self._worker_counts) - ("" in self._worker_counts) > 1
        tolerances = (
            (_CROSS_PLATFORM_TOLERANCE, 1e-9)
            if is_other_batch or has_several_nodes
            else (_RELATIVE_TOLERANCE, 0)
        )
        is_close = np.isclose(actual, expected, *tolerances)
        is_close[~ranking.are_measured(expected)] = True
        return np.where(is_close, 0.0, _compute_absolute_difference(actual, expected))


def _compute_absolute_difference(first: Array, second: Array) -> Array:
    """Infinity is a valid score, so values are clipped first."""
    difference: Array = np.abs(first.clip(-1e300, 1e300) - second.clip(-1e300, 1e300))
    return difference
