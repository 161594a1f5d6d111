"""A steady-state algorithm with the interface of a model-based one, which early stopping wraps."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.replacement import insert_offspring
from skerry.shared.algorithm import (
    AS_GIVEN,
    Algorithm,
    Proposal,
    State,
    StoredMemory,
    TypedMemory,
    decode_memory,
    is_built_in,
    validate_created_genomes,
)
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import SAMPLE, Stream
from skerry.shared.spaces.base import Space


@dataclass(frozen=True)
class SteadyStateSearch:
    """Breeds on the coordinator. Each result competes for a row of the population on arrival."""

    algorithm: Algorithm
    space: Space
    batch_size: int

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.algorithm.size

    def start(self, empty: Population) -> State:
        return self.algorithm.start(empty)

    def restore_memory(self, stored: StoredMemory) -> TypedMemory | StoredMemory:
        return decode_memory(self.algorithm, stored)

    def observe(self, state: State, offspring: Population, constraint_values: Array) -> State:
        return insert_offspring(self.algorithm, state, offspring, None)

    def propose_batch(
        self, state: State, stream: Stream, count: int, pending: Array
    ) -> tuple[State, Proposal]:
        """Return a random part of one generation, in which random genomes replace the repeats."""
        population, space, variation = state.population, self.space, self.algorithm.variation
        genomes = space.allocate_genomes(count)
        space.sample(stream, genomes)
        variation.improve_initial_genomes(space, genomes, stream)
        if len(population) >= self.size and ranking.are_measured(population.scores).any():
            proposal = self.algorithm.propose(state, stream)
            offspring = space.allocate_genomes(len(proposal))
            variation.breed(space, proposal, stream, offspring)
            genomes = np.vstack([stream.generator(SAMPLE).permutation(offspring), genomes])
        variation.repair(space, genomes, stream)
        if not is_built_in(self.algorithm):
            validate_created_genomes(space, genomes)
        known_keys = set(map(space.get_cache_key, np.vstack([population.genomes, pending])))
        is_repeat = np.ones(len(genomes), bool)
        for row, key in enumerate(map(space.get_cache_key, genomes)):
            is_repeat[row] = key in known_keys
            known_keys.add(key)
        return state, Proposal.given(genomes[is_repeat.argsort(kind="stable")], count)
