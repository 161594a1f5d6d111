"""Gaussian noise vectors that any process rebuilds from a key and an index.

Each block of a vector is the product of a window of a table of normal quantiles and a window of a
table of signs, both at random offsets. That compiles to SIMD code, and is many times faster than
drawing variates. Stores hold samples by their index, so these numbers are part of the format.

References:
    Salimans, Ho, Chen, Sidor and Sutskever (2017), "Evolution strategies as a scalable alternative
    to reinforcement learning", which takes windows of one large table.
"""

import functools
import statistics

import numpy as np

from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform

MEAN_INDEX = -1
"""The index of the sample that has no noise."""

_TABLE_SIZE = 2**14
_BLOCK_SIZE = 512


@functools.cache
def get_noise_tables() -> Array:
    """Return a float32 row of shuffled quantiles and one of signs. Each repeats its first block."""
    compute_quantile = statistics.NormalDist().inv_cdf
    lower = np.array([compute_quantile((i + 0.5) / _TABLE_SIZE) for i in range(_TABLE_SIZE // 2)])
    quantiles = np.concatenate([lower, -lower])
    sort_keys = np.empty((2, _TABLE_SIZE))
    _fill_uniform(sort_keys)
    orders = sort_keys.argsort(axis=1, kind="stable")
    tables = np.array([quantiles[orders[0]], np.sign(quantiles)[orders[1]]], np.float32)
    return np.hstack([tables, tables[:, :_BLOCK_SIZE]])


@kernel
def _fill_uniform(out: Array) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = random_uniform(derive_substream(0, row), column)


@kernel_helper
def _find_offsets(key: int, noise_index: int, start: int) -> tuple[int, int]:
    """Return the offsets in the two tables of the block that begins at gene `start`."""
    stream = derive_substream(key, noise_index)
    return random_int(stream, start, _TABLE_SIZE), random_int(stream, start + 1, _TABLE_SIZE)


@kernel
def fill_sample(
    tables: Array,
    key: int,
    noise_index: int,
    sign: float,
    mean: Array,
    scale: Array,
    low: Array,
    high: Array,
    out: Array,
) -> None:
    """Fill `out` with `mean + sign * scale * noise`, clipped to the bounds.

    mean, out: (n,) float64
    scale:     (n,) float64, or (1,) for all genes
    low, high: both (n,) float64, or both (1,)
    """
    for start in range(0, len(mean), _BLOCK_SIZE):
        stop = min(start + _BLOCK_SIZE, len(mean))
        first, second = _find_offsets(key, noise_index, start)
        # LLVM vectorizes a loop only if its indices cannot be negative, hence the slices.
        quantiles, signs = tables[0][first:], tables[1][second:]
        block, center = out[start:stop], mean[start:stop]
        if len(scale) == 1:
            factor = sign * scale[0]
            for gene in range(len(block)):
                block[gene] = center[gene] + factor * (quantiles[gene] * signs[gene])
        else:
            factors = scale[start:stop]
            for gene in range(len(block)):
                block[gene] = center[gene] + sign * factors[gene] * (quantiles[gene] * signs[gene])
        if len(low) == 1:
            lowest, highest = low[0], high[0]
            for gene in range(len(block)):
                block[gene] = min(max(block[gene], lowest), highest)
        else:
            lows, highs = low[start:stop], high[start:stop]
            for gene in range(len(block)):
                block[gene] = min(max(block[gene], lows[gene]), highs[gene])


def sum_noise(key: int, weights: Array, gene_count: int, is_squared: bool = False) -> Array:
    """Return the (gene_count,) float64 sum of `weights[i]` times noise vector i, or its square."""
    total = np.zeros(gene_count, np.float32)
    _add_noise(get_noise_tables(), key, weights.astype(np.float32), is_squared, total)
    return total.astype(np.float64)


@kernel
def _add_noise(tables: Array, key: int, weights: Array, is_squared: bool, total: Array) -> None:
    """Add to the (n,) float32 `total` by blocks, each of which stays in the CPU cache."""
    for start in range(0, len(total), _BLOCK_SIZE):
        block = total[start : start + _BLOCK_SIZE]
        for noise_index in range(len(weights)):
            weight = weights[noise_index]
            first, second = _find_offsets(key, noise_index, start)
            quantiles = tables[0][first:]
            factors = quantiles if is_squared else tables[1][second:]
            for gene in range(len(block)):
                block[gene] += weight * quantiles[gene] * factors[gene]
