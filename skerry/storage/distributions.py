"""The distributions from which a store's lazy genomes are rebuilt.

The row of a lazy genome has no genome, and its key names its sample. The table of distributions
exists only in a store that has such rows.
"""

import functools
import itertools
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import DTypeLike

from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.shared.distribution import Distribution
from skerry.shared.lazy_genomes import MAX_EXPANDED_BYTES, LazyGenomes, Sample, parse_cache_key
from skerry.shared.population import Array
from skerry.shared.tasks import TaskResult
from skerry.storage import format_v1
from skerry.storage.database import Database

if TYPE_CHECKING:
    from skerry.storage.writer import StoreWriter

MAX_RECENT_BYTES = 200_000_000
"""The size of the latest distributions that a store retains, besides the permanent ones."""
MAX_DISTRIBUTION_BYTES = 900_000_000
"""SQLite limits a row to 1 GB."""
BYTES_PER_SECOND = 1_000_000
"""A distribution is permanent if one of its evaluations took a second for each this many bytes."""
_MAX_KNOWN_DIGESTS = 10_000


class DistributionWriter:
    """Saves the distribution of each sample that is evaluated, once."""

    def __init__(self, writer: "StoreWriter") -> None:
        self._writer = writer
        self._known_digests: set[bytes] = set()

    def save_distribution(self, distribution: Distribution, seconds: float | None) -> None:
        """Queue its write, unless that was done. `seconds` is the duration of one evaluation."""
        if distribution.digest in self._known_digests:
            return
        if len(self._known_digests) >= _MAX_KNOWN_DIGESTS:
            self._known_digests.clear()
        self._known_digests.add(distribution.digest)
        self._writer.enqueue_task(functools.partial(self._write_row, distribution, seconds or 0))

    def _write_row(self, distribution: Distribution, seconds: float) -> None:
        data, query = distribution.to_bytes(), self._writer.database.query
        if len(data) > MAX_DISTRIBUTION_BYTES:
            return
        is_permanent = len(data) <= seconds * BYTES_PER_SECOND
        query(format_v1.DISTRIBUTIONS_SCHEMA)
        # This precedes the insertion, which can then reuse the pages.
        query(
            "DELETE FROM distributions WHERE NOT permanent "
            "AND id <= (SELECT max(id) FROM distributions) - ?",
            max(MAX_RECENT_BYTES // len(data) - 1, 1),
        )
        query(
            "INSERT OR IGNORE INTO distributions (digest, permanent, data) VALUES (?, ?, ?)",
            *(distribution.digest, is_permanent, data),
        )


class _LazyRecord(EvaluationRecord):
    """A record whose `genome` is only a placeholder for `sample`."""

    sample: Sample

    def to_result(self, genome_dtype: DTypeLike) -> TaskResult:
        result = super().to_result(genome_dtype)
        gene_count = len(self.sample.distribution.mean)
        result.genomes = cast(Array, LazyGenomes([self.sample], gene_count))
        return result


class DistributionReader:
    """Rebuilds the genomes of a store's rows from the distributions that it retains."""

    def __init__(self, database: Database) -> None:
        self._database = database
        has_table = database.query("SELECT 1 FROM sqlite_master WHERE name = 'distributions'")
        rows = database.query("SELECT digest FROM distributions") if has_table else ()
        self._digests = {digest for (digest,) in rows}
        self._read_distribution = functools.lru_cache(maxsize=8)(self._query_distribution)

    def attach_sample(self, record: EvaluationRecord) -> EvaluationRecord:
        """Return `record`, with a lazy genome if it has none and its distribution is retained."""
        if record.genome is not None or not (sample := self._find_sample(record.key)):
            return record
        lazy_record = _LazyRecord(*record._replace(genome=record.key))
        lazy_record.sample = sample
        return lazy_record

    def rebuild_genomes(self, row_count: int) -> dict[int, bytes]:
        """Return the best lazy genomes of the first `row_count` rows, by row index.

        Their size is limited to `MAX_EXPANDED_BYTES`.
        """
        if not self._digests:
            return {}
        rows = enumerate(self._database.read_evaluations("key, score, genome IS NULL"))
        candidates = sorted(
            (np.frombuffer(score).tolist(), index, key)
            for index, (key, score, is_missing) in itertools.islice(rows, row_count)
            if is_missing and parse_cache_key(key)[0] in self._digests
        )
        genomes: dict[int, bytes] = {}
        for _, index, key in candidates:
            if sample := self._find_sample(key):
                genomes[index] = sample.compute_genome().tobytes()
                if (len(genomes) + 1) * len(genomes[index]) > MAX_EXPANDED_BYTES:
                    break
        return genomes

    def _find_sample(self, key: bytes) -> Sample | None:
        digest, sample_index = parse_cache_key(key)
        distribution = self._read_distribution(digest) if digest in self._digests else None
        return Sample(distribution, sample_index) if distribution else None

    def _query_distribution(self, digest: bytes) -> Distribution | None:
        """A run in progress may have deleted the row."""
        rows = self._database.query("SELECT data FROM distributions WHERE digest = ?", digest)
        return Distribution.from_bytes(rows[0][0]) if rows else None
