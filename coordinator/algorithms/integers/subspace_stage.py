"""A stage that runs an algorithm on some genes, or on some values of each gene."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.inline_variation import create_offspring
from skerry.coordinator.algorithms.restarts import IncumbentAwareAlgorithm
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    AS_GIVEN,
    Algorithm,
    Proposal,
    State,
    StoredMemory,
    decode_memory,
    encode_memory,
)
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.numeric import Integers, NumericSpace

_INNER_PREFIX = "inner "


class GeneSubspace:
    """The genomes that equal a base genome except in `genes`, as genomes of `inner_space`."""

    def __init__(self, space: NumericSpace, genes: Array) -> None:
        self.inner_space: Space = Integers(space.low[genes], space.high[genes])
        self._genes = genes

    def find_base(self, incumbent: Array) -> Array:
        return incumbent

    def embed_genomes(self, base: Array, inner_genomes: Array) -> Array:
        genomes = base[None].repeat(len(inner_genomes), axis=0)
        genomes[:, self._genes] = inner_genomes
        return genomes

    def project_genomes(self, base: Array, genomes: Array) -> Array:
        return genomes.take(self._genes, axis=1)


class LabelSubspace:
    """The (size,) `value_counts` consecutive values of each gene from a base genome, as labels."""

    def __init__(self, space: NumericSpace, value_counts: Array) -> None:
        label_count = int(value_counts.max())
        self.inner_space: Space = Categories(range(label_count), space.size)
        self._space = space
        self.value_counts = value_counts
        self._has_equal_counts = bool((value_counts == label_count).all())

    def find_base(self, incumbent: Array) -> Array:
        """Center each gene's values on `incumbent`, as far as the bounds allow."""
        space, counts = self._space, self.value_counts
        return np.asarray((incumbent - counts // 2).clip(space.low, space.high - counts + 1))

    def embed_genomes(self, base: Array, inner_genomes: Array) -> Array:
        offsets = inner_genomes if self._has_equal_counts else inner_genomes % self.value_counts
        return np.asarray(base + offsets)

    def project_genomes(self, base: Array, genomes: Array) -> Array:
        labels = (genomes - base).clip(0, self.value_counts - 1)
        return np.asarray(labels, self.inner_space.allocate_genomes(0).dtype)


@dataclass(frozen=True, slots=True)
class SubspaceMemory:
    base: Array
    best: Population
    """The one best row that the stage has seen, in the whole space."""
    evaluation_count: int
    inner: State

    def to_stored(self) -> StoredMemory:
        inner_memory = encode_memory(self.inner.memory)
        return {
            **{_INNER_PREFIX + key: value for key, value in inner_memory.items()},
            "base": self.base,
            "best genome": self.best.genomes,
            "best score": self.best.scores,
            "evaluations": self.evaluation_count,
            "subspace genomes": self.inner.population.genomes,
            "subspace scores": self.inner.population.scores,
        }


@dataclass(frozen=True, eq=False)
class SubspaceStage:
    """Runs `inner` until it converges, or has used `budget` evaluations.

    The population is the best genome and the latest generation.
    """

    inner: Algorithm
    subspace: GeneSubspace | LabelSubspace
    budget: float
    is_restart: bool = False
    """Whether `inner` starts elsewhere. Otherwise it starts at the incumbent."""

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.inner.size

    def start(self, empty: Population) -> State[SubspaceMemory]:
        raise NotImplementedError("A subspace depends on an incumbent.")

    def start_with_incumbent(
        self, empty: Population, incumbent: Population
    ) -> State[SubspaceMemory]:
        base = self.subspace.find_base(incumbent.genomes[0])
        projected = self._project_population(base, incumbent)
        if self.is_restart and isinstance(self.inner, IncumbentAwareAlgorithm):
            inner_state = self.inner.start_with_incumbent(projected[:0], projected)
        else:
            # Generation 0, truncated to one initial genome whose score is known.
            inner_state = self.inner.start(projected[:0])
            proposal = self.inner.propose(inner_state, Stream(0)).get_slice(0, 1)
            proposal = proposal.with_initial_genomes(projected.genomes)
            inner_state = self.inner.accept(inner_state, proposal, projected)
        return State(incumbent, SubspaceMemory(base, incumbent, 0, inner_state))

    def restore_memory(self, stored: StoredMemory) -> SubspaceMemory:
        inner_stored = {
            key.removeprefix(_INNER_PREFIX): value
            for key, value in stored.items()
            if key.startswith(_INNER_PREFIX)
        }
        population = Population(stored["subspace genomes"], stored["subspace scores"])
        return SubspaceMemory(
            base=stored["base"],
            best=Population(stored["best genome"], stored["best score"]),
            evaluation_count=stored["evaluations"],
            inner=State(population, decode_memory(self.inner, inner_stored)),
        )

    def has_converged(self, state: State[SubspaceMemory]) -> bool:
        has_converged = getattr(self.inner, "has_converged", None)
        is_spent = state.memory.evaluation_count >= self.budget
        return is_spent or bool(has_converged and has_converged(state.memory.inner))

    def propose(self, state: State[SubspaceMemory], stream: Stream) -> Proposal:
        memory = state.memory
        best = _select_better(memory.best, state.population)
        inner_state = memory.inner if best is memory.best else self._insert_migrant(memory, best)
        proposal = self.inner.propose(inner_state, stream)
        inner_space = self.subspace.inner_space
        inner_genomes = create_offspring(self.inner.variation, inner_space, proposal, stream)
        genomes = self.subspace.embed_genomes(memory.base, inner_genomes)
        return Proposal.given(genomes, len(genomes), (best, inner_state, proposal, inner_genomes))

    def accept(
        self, state: State[SubspaceMemory], proposal: Proposal, offspring: Population
    ) -> State[SubspaceMemory]:
        best, inner_state, inner_proposal, inner_genomes = proposal.local_state
        memory, count = state.memory, len(offspring)
        population, best = Population.join([best, offspring]), _select_better(best, offspring)
        if count < len(inner_proposal):
            inner_proposal = inner_proposal.get_slice(0, count)
        inner_offspring = Population(inner_genomes[:count], offspring.scores)
        inner_state = self.inner.accept(inner_state, inner_proposal, inner_offspring)
        evaluation_count = memory.evaluation_count + count
        return State(population, SubspaceMemory(memory.base, best, evaluation_count, inner_state))

    def _project_population(self, base: Array, population: Population) -> Population:
        genomes = self.subspace.project_genomes(base, population.genomes)
        return Population(genomes, population.scores.copy())

    def _insert_migrant(self, memory: SubspaceMemory, migrant: Population) -> State:
        """Replace the inner population's worst row. A migrant outside the subspace must wait."""
        population = memory.inner.population
        projected = self._project_population(memory.base, migrant)
        embedded = self.subspace.embed_genomes(memory.base, projected.genomes)
        if not (len(population) and np.array_equal(embedded, migrant.genomes)):
            return memory.inner
        row = int(ranking.worst(population.scores, 1)[0])
        joined = Population.join([population[:row], projected, population[row + 1 :]])
        return State(joined, memory.inner.memory)


def _select_better(best: Population, population: Population) -> Population:
    """Return `best` itself, or a copy of the best row of `population` if that is better."""
    if ranking.find_best_score(population.scores) < tuple(best.scores[0].tolist()):
        return population.take(ranking.best(population.scores, 1))
    return best
