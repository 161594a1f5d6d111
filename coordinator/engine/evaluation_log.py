"""The first evaluations of an island, from which a result's tables and plots are computed.

An inexpensive evaluation has no record in the cache or the store. The log keeps a fixed number of
evaluations whatever they cost, so that the analysis of a short run does not depend on timing.
"""

from dataclasses import dataclass, replace

from skerry.shared.tasks import TaskResult

MAX_LOGGED_EVALUATIONS = 10_000
MAX_LOGGED_BYTES = 1_000_000
"""Both limits are for all islands together. Every checkpoint holds the log."""
_MAX_UNJOINED_COUNT = 64


@dataclass(slots=True)
class EvaluationLog:
    """A sequence of results. It is never modified, so checkpoints and results can share it.

    Attributes:
        remaining_count: The number of evaluations that the log still accepts.
        remaining_bytes: Their maximum size.
    """

    remaining_count: int = 0
    remaining_bytes: int = 0
    joined: tuple[TaskResult, ...] = ()
    unjoined: tuple[TaskResult, ...] = ()

    @classmethod
    def create(cls, island_count: int) -> "EvaluationLog":
        """Return the empty log of one of `island_count` islands."""
        return cls(MAX_LOGGED_EVALUATIONS // island_count, MAX_LOGGED_BYTES // island_count)

    @property
    def results(self) -> tuple[TaskResult, ...]:
        return self.joined + self.unjoined

    def add_result(self, result: TaskResult) -> "EvaluationLog":
        """Return the log with a copy of as many rows of `result` as its limits allow."""
        assert result.scores is not None
        count, byte_count = len(result.scores), result.genomes.nbytes + result.scores.nbytes
        if result.metadata:
            byte_count += sum(len(entry.extras_json or "") for entry in result.metadata.values())
        remaining_count = self.remaining_count - count
        if remaining_count < 0 or byte_count > self.remaining_bytes:
            kept_count = min(self.remaining_count, count * self.remaining_bytes // byte_count)
            result, remaining_count = result.get_slice(0, kept_count), 0
        joined, unjoined = self.joined, (*self.unjoined, result.copy())
        if len(unjoined) > _MAX_UNJOINED_COUNT:
            joined, unjoined = (*joined, TaskResult.join(unjoined)), ()
        return EvaluationLog(remaining_count, self.remaining_bytes - byte_count, joined, unjoined)

    def create_continuation(self) -> "EvaluationLog":
        """Return an empty log with the remaining limits, for an island that is sent to a worker."""
        return EvaluationLog(self.remaining_count, self.remaining_bytes)

    def add_continuation(self, continuation: "EvaluationLog") -> "EvaluationLog":
        """Return the log followed by the results of a log from `create_continuation`."""
        return replace(continuation, joined=self.results + continuation.joined)
