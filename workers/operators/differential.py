"""The variation of differential evolution: differential mutation and binomial crossover.

Storn and Price (1997), "Differential Evolution - A Simple and Efficient Heuristic for Global
Optimization over Continuous Spaces".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, MUTATE, Stream, derive_substream, random_uint64

_NO_CONTROL_PARAMETERS = np.empty((0, 2))
_MAX_UINT16 = 65535

_BASE_CATEGORY_PROBABILITY = 0.6
"""A crossed categorical gene comes from the base if a uniform variate is below this; else r1."""
_MAX_CATEGORY_RESET_PROBABILITY = 0.1


@dataclass(frozen=True)
class DifferentialVariation(Variation):
    """Creates one trial vector per row of `proposal.mates`, which is (target, base, r1, r2).

    If `proposal.context` has "control_parameters", (offspring_count, 2), its rows are each trial's
    F and CR. Otherwise every trial draws them uniformly from the two ranges.

    Attributes:
        scale_range: The range of the scale factor F.
        crossover_rate_range: The range of the crossover rate CR.
        starts_from_target: If True, the mutant is target + F * (base - target) + F * (r1 - r2),
            as in current-to-pbest/1. If False, it is base + F * (r1 - r2).
    """

    scale_range: tuple[float, float] = (0.0, 1.0)
    crossover_rate_range: tuple[float, float] = (0.0, 1.0)
    starts_from_target: bool = True

    def breed(self, space: Any, proposal: Proposal, stream: Stream, out: Array) -> None:
        min_scale, max_scale = self.scale_range
        min_crossover_rate, max_crossover_rate = self.crossover_rate_range
        # A trial consumes size + 4 random uint16 values, and a word holds four.
        random_words = np.empty((len(out), (out.shape[1] + 7) // 4), np.uint64)
        settings = _NO_CONTROL_PARAMETERS
        if proposal.context:
            settings = proposal.context.get("control_parameters", settings)[
                stream.offspring_index :
            ]
        _create_trials(
            proposal.parents,
            proposal.mates,
            space.low,
            space.high,
            min_scale,
            max_scale,
            min_crossover_rate,
            max_crossover_rate,
            settings,
            self.starts_from_target,
            stream.derive_key(CROSS),
            random_words,
            out,
        )
        if space.is_integer:
            np.rint(out, out=out)
        if space.category_counts is not None and space.category_counts.any():
            _vary_categorical_genes(space.category_counts, proposal, stream, out)


def _vary_categorical_genes(
    category_counts: Array, proposal: Proposal, stream: Stream, out: Array
) -> None:
    """Replace categorical genes, whose differences are meaningless, by inherited or random ones."""
    genes = np.flatnonzero(category_counts)
    target, base, r1, _ = proposal.parents[proposal.mates.T[..., None], genes]
    variates = stream.generator(MUTATE).random((len(out), len(genes), 2))
    u_source, u_category = variates[..., 0], variates[..., 1]
    donor = np.where(u_source < _BASE_CATEGORY_PROBABILITY, base, r1)
    inherited = np.where(out[:, genes] == target, target, donor)
    is_reset = u_source < min(_MAX_CATEGORY_RESET_PROBABILITY, 1 / len(genes))
    out[:, genes] = np.where(is_reset, u_category * category_counts[genes] - 0.5, inherited)


@kernel
def _create_trials(
    parents: Array,
    mates: Array,
    low: Array,
    high: Array,
    min_scale: float,
    max_scale: float,
    min_crossover_rate: float,
    max_crossover_rate: float,
    settings: Array,
    starts_from_target: bool,
    key: int,
    random_words: Array,
    out: Array,
) -> None:
    """Fill `out` with trial vectors.

    parents:        (parent_count, size) float64
    mates:          (n, 4) int64 rows of `parents`: target, base, r1, r2
    low, high:      (size,) float64
    settings:       (n or more, 2) float64 F and CR, or no rows
    random_words:   (n, word_count) uint64 scratch. As uint16, a row has one value per gene, then
                    one for F, one for CR and two for j_rand.
    out:            (n, size) float64
    """
    stream = derive_substream(key, 0)
    size = len(low)
    flat_words = random_words.reshape(-1)
    for word in range(len(flat_words)):
        flat_words[word] = random_uint64(stream, word)
    random_uint16s = random_words.view(np.uint16)
    for row in range(len(out)):
        variates = random_uint16s[row]
        scale = min_scale + (max_scale - min_scale) * (variates[size] * 2.0**-16)
        crossover_threshold = np.uint16(
            min_crossover_rate * _MAX_UINT16
            + (max_crossover_rate - min_crossover_rate) * variates[size + 1]
        )
        if len(settings):
            scale = settings[row, 0]
            crossover_threshold = np.uint16(_MAX_UINT16 * settings[row, 1])
        base_weight = scale if starts_from_target else 1.0
        # Gene j_rand always comes from the mutant.
        random_uint32 = np.int64(variates[size + 2]) * 2**16 + np.int64(variates[size + 3])
        j_rand = (random_uint32 * size) >> 32
        variates[j_rand] = 0
        target, base = parents[mates[row, 0]], parents[mates[row, 1]]
        r1, r2 = parents[mates[row, 2]], parents[mates[row, 3]]
        trial = out[row]
        for gene in range(size):
            x, lower, upper = target[gene], low[gene], high[gene]
            mutant = x + base_weight * (base[gene] - x) + scale * (r1[gene] - r2[gene])
            # Move halfway to a violated bound, because clipping would accumulate genomes on it.
            mutant = (x + lower) * 0.5 if mutant < lower else mutant
            mutant = (x + upper) * 0.5 if mutant > upper else mutant
            trial[gene] = mutant if variates[gene] <= crossover_threshold else x
