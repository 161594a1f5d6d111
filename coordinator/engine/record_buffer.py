"""The records that a store would hold, kept in memory for a result's tables and plots."""

import itertools
import pickle
from array import array
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skerry.shared.population import Array

if TYPE_CHECKING:
    from skerry.coordinator.engine.evaluation_cache import EvaluationRecord

MAX_RECORD_BYTES = 100_000_000
"""About 150,000 evaluations of 20 genes."""
_RECORD_OVERHEAD_BYTES = 480
_PICKLE_PROTOCOL = 3
"""The last one without frames, which are slower for a short pickle."""

TimedRecord = tuple["EvaluationRecord", float]
"""A record, and its finish time in seconds since the Unix epoch."""


class RecordView(NamedTuple):
    """A `RecordBuffer` at one moment. `total_count` includes the records that were dropped."""

    entries: Sequence[bytes] = ()
    length: int = 0
    total_count: int = 0

    def iterate_records(self) -> Iterator[TimedRecord]:
        # Imported late, because that module imports this one.
        from skerry.coordinator.engine.evaluation_cache import EvaluationRecord

        for fields in map(pickle.loads, itertools.islice(self.entries, self.length)):
            yield EvaluationRecord._make(fields[:-1]), fields[-1]


NO_RECORDS = RecordView()


class RecordBuffer:
    """Records in their order of completion, within `MAX_RECORD_BYTES`.

    When it is full, it keeps its first half, which covers the space, and its best quarter.

    An entry is one `bytes` object. Tuples would trigger garbage collections, which pause the
    coordinator of thousands of workers for over 100 ms.
    """

    def __init__(self) -> None:
        self._entries: list[bytes] = []
        """Only appended to or replaced, because views share it."""
        self._scores = bytearray()
        self._sizes = array("q")
        """The estimated bytes of each record, once it is decoded."""
        self._byte_count = 0
        self._dropped_count = 0

    def add_records(self, records: Sequence["EvaluationRecord"], finish_time: float) -> None:
        sizes = [
            _RECORD_OVERHEAD_BYTES + len(genome or b"") + len(cause or "") + len(extras or "")
            for _, _, _, _, genome, _, cause, extras, _, _ in records
        ]
        self._entries += [
            pickle.dumps((*record, finish_time), _PICKLE_PROTOCOL) for record in records
        ]
        self._scores += b"".join([record.score for record in records])
        self._sizes.fromlist(sizes)
        self._byte_count += sum(sizes)
        while self._byte_count > MAX_RECORD_BYTES:
            self._drop_records()

    def keep_keys(self, keys: Container[bytes]) -> None:
        """Remove the records whose key is not in `keys`."""
        if is_kept := [record.key in keys for record, _ in self.create_view().iterate_records()]:
            self._keep_rows(np.array(is_kept))

    def create_view(self) -> RecordView:
        length = len(self._entries)
        return RecordView(self._entries, length, total_count=length + self._dropped_count)

    def _drop_records(self) -> None:
        count, half = len(self._entries), len(self._entries) // 2
        order = np.lexsort(np.frombuffer(self._scores).reshape(count, -1)[half:].T[::-1])
        is_kept = np.ones(count, np.bool_)
        is_kept[order[half // 2 :] + half] = False
        self._keep_rows(is_kept)
        self._dropped_count += count - len(self._entries)

    def _keep_rows(self, is_kept: Array) -> None:
        scores = np.frombuffer(self._scores).reshape(len(is_kept), -1).compress(is_kept, axis=0)
        sizes = np.asarray(self._sizes)[is_kept]
        self._entries = list(itertools.compress(self._entries, is_kept.tobytes()))
        self._scores, self._sizes = bytearray(scores.tobytes()), array("q", sizes.tobytes())
        self._byte_count = int(sizes.sum())
