"""Brent-STEP as one of several sources of genomes, whose results it reads from their archive."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.brent_step import BrentSTEPMemory, BrentSTEPStrategy
from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.shared.algorithm import Proposal, State, StoredMemory
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream


@dataclass(frozen=True, slots=True)
class LineSearchMemory:
    brent_step: BrentSTEPMemory
    generation: Array
    """The genomes whose results Brent-STEP needs next."""

    def to_stored(self) -> StoredMemory:
        return {**self.brent_step.to_stored(), "line search generation": self.generation}

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "LineSearchMemory | None":
        """Return None if the search has not started."""
        if "line search generation" not in stored:
            return None
        return cls(BrentSTEPMemory.from_stored(stored), stored["line search generation"])


def propose_line_search_genomes(
    archive: Archive,
    candidate_filter: CandidateFilter,
    count: int,
    rng: np.random.Generator,
    memory: LineSearchMemory | None,
) -> tuple[Array, LineSearchMemory]:
    """Accept and return up to `count` genomes, or none if the fitness is not separable."""
    strategy, empty = BrentSTEPStrategy(archive.space), archive.evaluations[:0]
    if memory is None:
        state = strategy.start(empty)
        proposal = strategy.propose(state, Stream(int(rng.integers(2**62))))
        memory = LineSearchMemory(state.memory, proposal.parents)
    while not memory.brent_step.is_finished:
        genomes = memory.generation
        rows = archive.find_rows(compute_keys(archive.space.quantize_genes(genomes)))
        if (rows < 0).any():
            return candidate_filter.accept_genomes(genomes, count), memory
        offspring = Population(genomes, archive.scores[rows])
        proposal = Proposal.given(genomes, len(genomes))
        state = strategy.accept(State(empty, memory.brent_step), proposal, offspring)
        if not state.memory.is_finished:
            genomes = strategy.propose(state, Stream(0)).parents  # only the test is random
        memory = LineSearchMemory(state.memory, genomes)
    return empty.genomes, memory
