"""Adapters that apply arithmetic operators to dict spaces with categories or conditions.

Arithmetic on the index of a `Choice` would treat adjacent values as similar, and a change to an
inactive parameter would be wasted.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, MUTATE, Stream
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.storage_names import is_skerry_definition
from skerry.workers.operators.base import Crossover, Mutation
from skerry.workers.operators.numeric import Blend, GeneMutation, SimulatedBinary


def adapt_operators(
    space: MixedSpace, crossover: Crossover, mutation: Mutation
) -> tuple[Crossover, Mutation]:
    """Wrap the built-in arithmetic operators, if `space` needs it. Others are returned as given."""
    if not (space.has_categories or space.condition_graph):
        return crossover, mutation
    if isinstance(crossover, Blend | SimulatedBinary):
        crossover = MixedCrossover(crossover)
    if isinstance(mutation, GeneMutation) and is_skerry_definition(type(mutation)):
        operator: Any = mutation
        mutation = MixedMutation(replace(operator, rate=1.0), mutation.rate)
    return crossover, mutation


def _create_generator(stream: Stream, purpose: int) -> np.random.Generator:
    """Return a generator that is independent of the wrapped operator's random numbers."""
    return Stream(stream.derive_key(purpose)).generator(purpose)


@dataclass(frozen=True)
class MixedCrossover(Crossover):
    """Exchanges categorical genes uniformly, and applies `operator` to the others.

    A gene that is active in only one parent goes to both offspring, so an offspring that activates
    it has a value that was selected.
    """

    operator: Crossover

    def cross(self, space: MixedSpace, genomes: Array, rows: Array, stream: Stream) -> None:
        pair_rows = np.stack([rows, rows + 1])
        parents = genomes[pair_rows]
        self.operator.cross(space, genomes, rows, stream)
        is_swapped = _create_generator(stream, CROSS).random(parents.shape[1:]) < 0.5
        exchanged = np.where(is_swapped, parents[::-1], parents)
        offspring = np.where(space.category_counts > 0, exchanged, genomes[pair_rows])
        if space.condition_graph:
            is_active = space.find_active_genes(np.vstack([*parents])).reshape(parents.shape)
            offspring = np.where(
                is_active[0] != is_active[1], np.where(is_active[0], *parents), offspring
            )
        genomes[pair_rows] = offspring


@dataclass(frozen=True)
class MixedMutation(Mutation):
    """Mutates active genes: a categorical one to another random category, others by `operator`.

    Attributes:
        operator: A mutation that changes every gene.
        rate: The probability per active gene. None is 1 / their number, and at most 0.5.
    """

    operator: Mutation
    rate: float | None

    def mutate(self, space: MixedSpace, genomes: Array, stream: Stream) -> None:
        is_active = space.find_active_genes(genomes)
        default_rates = 1 / np.maximum(is_active.sum(axis=1, keepdims=True), 2)
        rng = _create_generator(stream, MUTATE)
        is_mutated = rng.random(genomes.shape) < (default_rates if self.rate is None else self.rate)
        mutants = genomes.copy()
        self.operator.mutate(space, mutants, stream)
        genes = np.flatnonzero(space.category_counts)
        counts = space.category_counts[genes]
        shifts = 1 + np.floor(rng.random((len(genomes), len(genes))) * (counts - 1))
        mutants[:, genes] = (genomes[:, genes].round().clip(0, counts - 1) + shifts) % counts
        np.copyto(genomes, mutants, where=is_mutated & is_active)
