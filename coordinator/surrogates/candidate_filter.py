"""The filter of a batch: its genomes must be new, and pass the constraint functions."""

from collections.abc import Callable

import numpy as np

from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.coordinator.surrogates.candidates import CandidateFactory
from skerry.shared.population import Array
from skerry.shared.spaces.numeric import NumericSpace

SEARCH_PASS_COUNT = 60
"""The generations of the search for genomes that the constraint functions accept."""
SEARCH_POPULATION_SIZE = 12
SEARCH_OFFSPRING_COUNT = 36
MAX_SAMPLED_GENES = 1_000_000
"""Limits the sampling that finds the last unevaluated genomes of a discrete space."""


class CandidateFilter:
    """Tracks the genomes of one call to `propose_batch`. It is mutable, and is not stored.

    Attributes:
        pending: (n, gene_count) the quantized genomes that are pending, or were accepted.
    """

    def __init__(
        self, archive: Archive, pending: Array, compute_rejections: Callable[[Array], Array] | None
    ) -> None:
        self._archive, self._compute_rejections = archive, compute_rejections
        self.pending = archive.space.quantize_genes(pending)
        self._pending_keys = set(compute_keys(self.pending))
        self._violations: dict[bytes, float] = {}

    @property
    def has_rejected(self) -> bool:
        """Whether a constraint function has rejected any genome."""
        return any(self._violations.values())

    def compute_violations(self, genomes: Array) -> Array:
        """Return the (n,) results of the constraint functions, which see each genome only once."""
        if self._compute_rejections is None:
            return np.zeros(len(genomes))
        keys = compute_keys(genomes)
        unknown = {key: row for row, key in enumerate(keys) if key not in self._violations}
        if unknown:
            violations = self._compute_rejections(genomes[list(unknown.values())])
            self._violations.update(zip(unknown, violations.tolist(), strict=True))
        return np.array([self._violations[key] for key in keys])

    def find_new_rows(self, genomes: Array) -> Array:
        """Return the rows of the distinct `genomes` that are neither evaluated nor pending."""
        keys = compute_keys(self._archive.space.quantize_genes(genomes))
        first_rows: dict[bytes, int] = {}
        for row in np.flatnonzero(self._archive.find_rows(keys) < 0).tolist():
            if keys[row] not in self._pending_keys:
                first_rows.setdefault(keys[row], row)
        return np.array(list(first_rows.values()), np.int64)

    def accept_rows(self, genomes: Array, count: int) -> Array:
        """Accept the first `count` eligible `genomes`, or all if fewer, and return their rows."""
        rows = self.find_new_rows(genomes)
        accepted = rows[:0]
        while len(rows) and len(accepted) < count:
            checked, rows = np.split(rows, [count - len(accepted)])
            accepted = np.append(accepted, checked[self.compute_violations(genomes[checked]) == 0])
        self._add_pending(genomes[accepted])
        return accepted

    def accept_genomes(self, genomes: Array, count: int) -> Array:
        """Like `accept_rows`, but return the genomes."""
        accepted: Array = genomes[self.accept_rows(genomes, count)]
        return accepted

    def accept_any(
        self, factory: CandidateFactory, region: NumericSpace, count: int, rng: np.random.Generator
    ) -> Array:
        """Return exactly `count` genomes, where a search has not found enough eligible ones.

        They are random if possible. Next in preference are those that a minimization of the
        violation finds, then the least violating, and in an exhausted space repeated ones.
        """
        start = len(self.pending)
        space, sample_count = self._archive.space, 4 * count + 100
        if space.get_cardinality() < 2 * (len(self._archive) + start + count):
            sample_count += int(min(20 * space.get_cardinality(), MAX_SAMPLED_GENES / space.size))
        samples = factory.sample_uniform(region, sample_count, rng)
        genomes = samples[self.find_new_rows(samples)]
        self.accept_rows(genomes, count)
        missing_count = start + count - len(self.pending)
        if missing_count and self.has_rejected:
            genomes = self._minimize_violation(factory, region, genomes, missing_count, rng)
            self._add_pending(genomes[self.find_new_rows(genomes)[:missing_count]])
        return np.vstack([self.pending[start:].clip(space.low, space.high), samples])[:count]

    def _minimize_violation(
        self,
        factory: CandidateFactory,
        region: NumericSpace,
        genomes: Array,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        """Evolve `genomes` until `count` new ones are accepted. Return them by violation."""
        archive = self._archive
        # Earlier searches continue from their results, so each can be shorter.
        pass_count = max(3, SEARCH_PASS_COUNT // (1 + len(archive) // 10))
        known = np.vstack([archive.features[-SEARCH_POPULATION_SIZE:], self.pending[-count:]])
        genomes = np.vstack([known, genomes])
        for _ in range(pass_count):
            violations = self.compute_violations(genomes)
            accepted = genomes[violations == 0]
            if len(self.find_new_rows(accepted)) >= 4 * count:
                return rng.permutation(accepted)
            parent_count = max(SEARCH_POPULATION_SIZE, len(accepted))
            parents = genomes[violations.argsort(kind="stable")[:parent_count]]
            offspring_count = SEARCH_OFFSPRING_COUNT + 2 * count
            offspring = factory.create_offspring(region, parents, offspring_count, rng)
            genomes = np.vstack([parents, offspring[self.find_new_rows(offspring)]])
        sorted_genomes: Array = genomes[self.compute_violations(genomes).argsort(kind="stable")]
        return sorted_genomes

    def _add_pending(self, genomes: Array) -> None:
        quantized = self._archive.space.quantize_genes(genomes)
        self.pending = np.vstack([self.pending, quantized])
        self._pending_keys.update(compute_keys(quantized))
