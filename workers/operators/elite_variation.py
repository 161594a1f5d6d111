"""The variation of `MAPElites`.

References:
    Vassiliades and Mouret (2018), "Discovering the Elite Hypervolume by Leveraging Interspecies
    Correlation".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    CROSS,
    MUTATE,
    SAMPLE,
    Stream,
    derive_substream,
    random_normal,
    random_uniform,
)
from skerry.shared.spaces.base import Space
from skerry.workers.operators.mating import Mating

# The columns of `mates`: a parent, three elites of nearby cells, and an elite of any cell.
PARENT, NEIGHBOR, DISTANT, MATE_COUNT = 0, 1, 4, 5

# The operators for reals. An offspring of emitter i has the operator OPERATOR_COUNT + i.
DISTANT_LINE, NEIGHBOR_LINE, CENTROID, DIFFERENCE, GENE_COPY, GAUSSIAN, OPERATOR_COUNT = range(7)

_MAX_EXTRA_MUTATIONS = 4


@dataclass(frozen=True)
class RealEliteVariation(Variation):
    """Creates each offspring by the operator that the context has for its offspring index.

    The context holds the generation's `operators`, the emitters' `means` and `transforms`, and
    `units`, the step size of each gene.
    """

    mating: Mating
    """Only its repair is used."""

    def breed(self, space: Any, proposal: Proposal, stream: Stream, out: Array) -> None:
        context, start = proposal.context, stream.offspring_index
        operators = context["operators"][start : start + len(out)]
        generation = Stream(stream.root_key)
        keys = stream.derive_key(CROSS), generation.derive_key(SAMPLE), start
        _apply_operators(proposal.parents, proposal.mates, operators, context["units"], keys, out)
        # The offspring of an emitter are consecutive, and now hold standard normal vectors.
        for index, transform in enumerate(context["transforms"]):
            if len(rows := np.flatnonzero(operators == OPERATOR_COUNT + index)):
                block = out[rows[0] : rows[-1] + 1]
                block[:] = block @ transform.T if len(transform) > 1 else block * transform
                block += context["means"][index]
        out.clip(space.low, space.high, out=out)

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        self.mating.repair(space, genomes, stream)


@dataclass(frozen=True)
class DistinctMating(Variation):
    """Mutates an offspring again while it equals a parent, whose cell it could not improve."""

    mating: Mating

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        self.mating.breed(space, proposal, stream, out)
        rows = np.arange(len(out))
        for _ in range(_MAX_EXTRA_MUTATIONS):
            parents = proposal.parents[proposal.mates[rows]]
            rows = rows[(parents == out[rows, None]).all(axis=2).any(axis=1)]
            if not len(rows):
                return
            copies, stream = out[rows], Stream(stream.derive_key(MUTATE))
            self.mating.mutation.mutate(space, copies, stream)
            out[rows] = copies

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        self.mating.repair(space, genomes, stream)


@kernel
def _apply_operators(
    parents: Array,
    mates: Array,
    operators: Array,
    units: Array,
    keys: tuple[int, int, int],
    out: Array,
) -> None:
    """Fill `out`, without clipping. An emitter's offspring get mirrored standard normal vectors.

    parents:   (parent_count, gene_count) float64
    mates:     (n, MATE_COUNT) int64 rows of `parents`
    operators: (n,) int64
    units:     (gene_count,) float64
    keys:      the key of row 0, that of the generation, and the offspring index of row 0
    out:       (n, gene_count) float64
    """
    row_key, generation_key, first_index = keys
    for row in range(len(out)):
        operator, child, index = operators[row], out[row], first_index + row
        if operator >= OPERATOR_COUNT:
            stream = derive_substream(generation_key, index // 2)  # a pair can span two batches
            for gene in range(len(child)):
                if index % 2 and row:
                    child[gene] = -out[row - 1, gene]
                else:
                    child[gene] = (1 - 2 * (index % 2)) * random_normal(stream, 2 * gene)
            continue
        stream = derive_substream(row_key, row)
        normal, uniform = random_normal(stream, 0), random_uniform(stream, 2)
        parent, distant = parents[mates[row, PARENT]], parents[mates[row, DISTANT]]
        first, second = parents[mates[row, NEIGHBOR]], parents[mates[row, NEIGHBOR + 1]]
        third = parents[mates[row, NEIGHBOR + 2]]
        # Both are log-uniform: from one gene to half of them, and over two orders of magnitude.
        copy_rate, gaussian_scale = 0.5 * (len(child) / 2) ** -uniform, 3 * 0.01**uniform
        for gene in range(len(child)):
            value = parent[gene]
            if operator == DISTANT_LINE:
                value += 0.2 * normal * (distant[gene] - value)
            elif operator == NEIGHBOR_LINE:
                value += 0.7 * normal * (first[gene] - value)
            elif operator == CENTROID:  # the mean cancels the elites' independent errors
                value = (value + first[gene] + second[gene] + third[gene]) / 4
                value += 0.15 * normal * (distant[gene] - value)
            elif operator == DIFFERENCE:
                value += 0.5 * normal * (first[gene] - second[gene])
            elif operator == GAUSSIAN:
                value += gaussian_scale * units[gene] * random_normal(stream, 3 + 2 * gene)
            elif random_uniform(stream, 3 + gene) < copy_rate:
                value = distant[gene]
            child[gene] = value
