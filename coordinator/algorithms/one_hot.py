"""Searching unordered categories with an algorithm for real numbers, such as CMA-ES.

The algorithm sees one gene for each value of a `Choice`, and the largest selects the value.
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.inline_variation import create_offspring
from skerry.shared.algorithm import (
    AS_GIVEN,
    Algorithm,
    Proposal,
    SamplingTraits,
    State,
    StoredMemory,
    TypedMemory,
    decode_memory,
    encode_memory,
    get_sampling_traits,
)
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import Reals

_UNSELECTED, _SELECTED = 0.4, 0.6
"""The genes of a known category, in [0, 1]. A search that starts there can still leave it."""


class OneHotCodec:
    """Converts between the genomes of a dict space and those of `expanded_space`.

    Attributes:
        expanded_space: The space in which a `Choice` of over two values has a gene for each.
        gene_indices: (expanded_size,) the gene from which each expanded gene derives.
    """

    def __init__(self, space: MixedSpace) -> None:
        self._widths = np.where(space.category_counts > 2, space.category_counts, 1).astype(int)
        self._starts = self._widths.cumsum() - self._widths
        self.gene_indices = np.arange(space.size).repeat(self._widths)
        self._categories = np.arange(len(self.gene_indices)) - self._starts[self.gene_indices]
        self._is_one_hot = self._widths[self.gene_indices] > 1
        self.expanded_space = Reals(
            np.where(self._is_one_hot, 0, space.low[self.gene_indices]),
            np.where(self._is_one_hot, 1, space.high[self.gene_indices]),
        )

    def expand_genomes(self, genomes: Array) -> Array:
        genes = genomes[:, self.gene_indices]
        indices = genes.round().clip(0, self._widths[self.gene_indices] - 1)
        one_hot = np.where(indices == self._categories, _SELECTED, _UNSELECTED)
        return np.ascontiguousarray(np.where(self._is_one_hot, one_hot, genes))

    def expand_steps(self, steps: Array) -> Array:
        """Convert (size,) step sizes, so that each is the same fraction of its gene's range."""
        expanded: Array = (steps / self._widths)[self.gene_indices]
        return expanded

    def collapse_genomes(self, expanded: Array) -> Array:
        genomes: Array = expanded.take(self._starts, axis=1)
        for gene in np.flatnonzero(self._widths > 1):
            start = self._starts[gene]
            genomes[:, gene] = expanded[:, start : start + self._widths[gene]].argmax(axis=1)
        return genomes


def create_one_hot_codec(task: Task) -> OneHotCodec | None:
    """Return a codec for the task's space, or None if it needs none."""
    space = task.space
    if task.has_ordered_choices or not (isinstance(space, MixedSpace) and space.has_categories):
        return None
    return OneHotCodec(space)


@dataclass(frozen=True, slots=True)
class OneHotMemory:
    expanded_genomes: Array
    """The population as the wrapped algorithm left it."""
    inner: TypedMemory | StoredMemory
    codec: OneHotCodec

    @property
    def reported_mean(self) -> Array | None:
        mean = getattr(self.inner, "reported_mean", None)
        return None if mean is None else self.codec.collapse_genomes(mean[None])[0]

    def to_stored(self) -> StoredMemory:
        return {**encode_memory(self.inner), "expanded genomes": self.expanded_genomes}


@dataclass(frozen=True)
class OneHotStrategy:
    """Runs `inner` on expanded genomes. The engine sees only those of the dict space."""

    inner: Algorithm
    codec: OneHotCodec

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def sampling(self) -> SamplingTraits:
        return get_sampling_traits(self.inner)

    def start(self, empty: Population) -> State[OneHotMemory]:
        expanded = Population(self.codec.expand_genomes(empty.genomes), empty.scores)
        return self._collapse_state(self.inner.start(expanded))

    def restore_memory(self, stored: StoredMemory) -> OneHotMemory:
        return OneHotMemory(
            stored["expanded genomes"], decode_memory(self.inner, stored), self.codec
        )

    def propose(self, state: State[OneHotMemory], stream: Stream) -> Proposal:
        population = self._expand_population(state.population, state.memory.expanded_genomes)
        inner_state = State(population, state.memory.inner)
        proposal = self.inner.propose(inner_state, stream)
        space = self.codec.expanded_space
        expanded = create_offspring(self.inner.variation, space, proposal, stream)
        genomes = self.codec.collapse_genomes(expanded)
        return Proposal.given(genomes, len(genomes), (inner_state, proposal, expanded))

    def accept(
        self, state: State[OneHotMemory], proposal: Proposal, offspring: Population
    ) -> State[OneHotMemory]:
        inner_state, inner_proposal, expanded = proposal.local_state
        if len(offspring) < len(inner_proposal):
            inner_proposal = inner_proposal.get_slice(0, len(offspring))
        offspring = self._expand_population(offspring, expanded)
        return self._collapse_state(self.inner.accept(inner_state, inner_proposal, offspring))

    def _collapse_state(self, state: State) -> State[OneHotMemory]:
        expanded, scores = state.population.genomes, state.population.scores
        population = Population(self.codec.collapse_genomes(expanded), scores)
        return State(population, OneHotMemory(expanded, state.memory, self.codec))

    def _expand_population(self, population: Population, known: Array) -> Population:
        """Restore the rows of `known`, except where a migrant or `initial` has replaced one."""
        expanded = self.codec.expand_genomes(population.genomes)
        known = known[: len(expanded)]
        is_equal = self.codec.collapse_genomes(known) == population.genomes[: len(known)]
        rows = np.flatnonzero(is_equal.all(axis=1))
        expanded[rows] = known[rows]
        return Population(expanded, population.scores)
