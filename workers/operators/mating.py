"""The variation of a genetic algorithm: crossover of pairs of parents, mutation and repair."""

from dataclasses import dataclass

import numpy as np

from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import PAIR, Stream, derive_substream, random_uniform
from skerry.shared.spaces.base import Space
from skerry.workers.operators.base import Crossover, Mutation, Repair


@dataclass(frozen=True)
class Mating(Variation):
    """Creates the offspring 2i and 2i + 1 of a batch from the two parents in `mates[2i]`.

    A pair is crossed with probability `crossover_rate` and otherwise copied, and is then mutated.
    """

    storage_name = "Breeding"

    crossover: Crossover
    crossover_rate: float
    mutation: Mutation
    repair_operator: Repair | None = None

    def get_stored_fields(self) -> dict[str, object]:
        fields: dict[str, object] = {
            "crossover": self.crossover,
            "crossover_rate": self.crossover_rate,
            "mutation": self.mutation,
        }
        if self.repair_operator is not None:
            fields["repairer"] = self.repair_operator
        return fields

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        count = len(out)
        # With an odd count, the second offspring of the last pair is discarded.
        pairs = space.allocate_genomes(count + 1) if count % 2 else out
        crossover_rows = np.empty(len(pairs) // 2, np.int64)
        key = stream.derive_key(PAIR)
        crossover_count = _copy_parent_pairs(
            proposal.parents, proposal.mates, self.crossover_rate, key, pairs, crossover_rows
        )
        self.crossover.cross(space, pairs, crossover_rows[:crossover_count], stream)
        if pairs is not out:
            out[:] = pairs[:count]
        self.mutation.mutate(space, out, stream)

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        if self.repair_operator:
            self.repair_operator.repair(space, genomes, stream)


@kernel
def _copy_parent_pairs(
    parents: Array,
    mates: Array,
    crossover_rate: float,
    key: int,
    pairs: Array,
    crossover_rows: Array,
) -> int:
    """Copy the parents into `pairs`, select the pairs to cross, and return their number.

    parents:        (parent_count, width)
    mates:          (n, 2) int64 rows of `parents`
    pairs:          (2 * pair_count, width) output
    crossover_rows: (pair_count,) int64 output, which starts with the first row of each such pair
    """
    crossover_count = 0
    for row in range(0, len(pairs), 2):
        for side in range(2):
            parent, child = parents[mates[row, side]], pairs[row + side]
            for gene in range(len(child)):
                child[gene] = parent[gene]
        crossover_rows[crossover_count] = row
        crossover_count += random_uniform(derive_substream(key, row), 0) < crossover_rate
    return crossover_count
