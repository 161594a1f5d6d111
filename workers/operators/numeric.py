"""Arithmetic crossover and mutation, for `Reals`, `Integers` and dict spaces.

Every result is clipped to the bounds, and rounded for `Integers`.
"""

import math
from typing import ClassVar

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    CROSS,
    MUTATE,
    Stream,
    derive_substream,
    random_normal,
    random_uint64,
    random_uniform,
    sample_next_position,
)
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import ONE, find_lowest_set_bit
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.numeric import (
    Integers,
    NumericSpace,
    Reals,
    clip_to_bounds,
    scale_to_bounds,
)
from skerry.shared.validation import (
    NonNegativeFloat,
    PositiveFloat,
    Probability,
    validated_dataclass,
)
from skerry.workers.operators.base import Crossover, Mutation, compute_log_miss_probability
from skerry.workers.operators.categories import reset_categories

# The distributions of a mutation. All share one kernel, which is compiled once.
_GAUSSIAN, _POLYNOMIAL, _RANDOM_RESET, _CREEP, _MULTI_SCALE = range(5)

_MULTI_SCALE_ETA = 20.0
_LOG_UNIFORM_PROBABILITY = 0.4
_MIN_LOG_UNIFORM_STEP = 0.001
"""As a fraction of the gene's range."""
_MIN_SBX_BASE = 1e-18
"""Keeps the spread factor finite, whose exponent can be negative."""


@validated_dataclass
class Blend(Crossover):
    """Blend crossover (BLX-alpha) for `Reals`, `Integers` and dict spaces.

    Every offspring gene is uniform on the interval between the parents' genes, extended at both
    ends by `alpha` times its length.

    Eshelman and Schaffer (1993), "Real-Coded Genetic Algorithms and Interval-Schemata".

    Args:
        alpha: The extension of the interval. With 0, offspring lie between their parents.

    Raises:
        InputError: If `alpha` is negative or not a finite number.
    """

    supported_spaces = (Reals, Integers)
    alpha: NonNegativeFloat = 0.5

    def cross(self, space: NumericSpace, genomes: Array, rows: Array, stream: Stream) -> None:
        key = stream.derive_key(CROSS)
        _apply_blx(genomes, rows, space.low, space.high, space.is_integer, self.alpha, key)


@validated_dataclass
class SimulatedBinary(Crossover):
    """Simulated binary crossover (SBX) for `Reals`, `Integers` and dict spaces.

    Every gene is crossed with probability 0.5. The two offspring genes are symmetric about the
    parents' mean, and their distance is the parents' distance times a random spread factor.

    Deb and Agrawal (1995), "Simulated Binary Crossover for Continuous Search Space".

    Args:
        eta: The distribution index. A larger value keeps offspring closer to their parents.

    Raises:
        InputError: If `eta` is negative or not a finite number.
    """

    supported_spaces = (Reals, Integers)
    eta: NonNegativeFloat = 15.0

    def cross(self, space: NumericSpace, genomes: Array, rows: Array, stream: Stream) -> None:
        key = stream.derive_key(CROSS)
        _apply_sbx(genomes, rows, space.low, space.high, space.is_integer, self.eta, key)


class GeneMutation(Mutation):
    """Mutates every gene independently with probability `rate`."""

    supported_spaces: ClassVar[tuple[type[Space], ...]] = (Reals, Integers)
    rate: float | None

    def _get_distribution(self) -> tuple[int, float]:
        """Return the distribution's constant and its one parameter."""
        raise NotImplementedError

    def mutate(self, space: NumericSpace, genomes: Array, stream: Stream) -> None:
        distribution, parameter = self._get_distribution()
        log_miss = compute_log_miss_probability(self.rate, space.size)
        key = stream.derive_key(MUTATE)
        _mutate_genes(
            genomes, space.low, space.high, space.is_integer, distribution, parameter, log_miss, key
        )


@validated_dataclass
class Gaussian(GeneMutation):
    """Gaussian mutation for `Reals`, `Integers` and dict spaces: it adds normal noise to a gene.

    Args:
        rate: The probability per gene. The default is 1 / size, and at most 0.5.
        sigma: The standard deviation, as a fraction of the gene's range `high - low`.

    Raises:
        InputError: If `rate` is not between 0 and 1, or `sigma` is not a positive number.
    """

    rate: Probability | None = None
    sigma: PositiveFloat = 0.1

    def _get_distribution(self) -> tuple[int, float]:
        return _GAUSSIAN, self.sigma


@validated_dataclass
class Polynomial(GeneMutation):
    """Polynomial mutation for `Reals`, `Integers` and dict spaces.

    It adds `delta * (high - low)` to a gene, where `delta` in [-1, 1] has a density proportional
    to `(1 - abs(delta)) ** eta`.

    Deb and Goyal (1996), "A Combined Genetic Adaptive Search (GeneAS) for Engineering Design".

    Args:
        rate: The probability per gene. The default is 1 / size, and at most 0.5.
        eta: The distribution index. A larger value gives smaller steps.

    Raises:
        InputError: If `rate` is not between 0 and 1, or `eta` is negative.
    """

    rate: Probability | None = None
    eta: NonNegativeFloat = 20.0

    def _get_distribution(self) -> tuple[int, float]:
        return _POLYNOMIAL, self.eta


@validated_dataclass
class MultiScale(GeneMutation):
    """A mixture of polynomial and log-uniform mutation, for `Reals`, `Integers` and dict spaces.

    60% of the steps are those of `Polynomial(eta=20)`. The others have a log-uniform length from
    0.001 to 1 times the gene's range: small ones refine a solution, and large ones restore
    diversity.

    Args:
        rate: The probability per gene. The default is 1 / size, and at most 0.5.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    rate: Probability | None = None

    def _get_distribution(self) -> tuple[int, float]:
        return _MULTI_SCALE, _MULTI_SCALE_ETA


@validated_dataclass
class RandomReset(GeneMutation):
    """Random resetting for `Reals`, `Integers`, `Categories` and dict spaces.

    A gene is resampled uniformly. For `Categories`, it always gets another value.

    Args:
        rate: The probability per gene. The default is 1 / size, and at most 0.5.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    supported_spaces = (Reals, Integers, Categories)
    rate: Probability | None = None

    def _get_distribution(self) -> tuple[int, float]:
        return _RANDOM_RESET, 0.0

    def mutate(self, space: NumericSpace | Categories, genomes: Array, stream: Stream) -> None:
        if isinstance(space, Categories):
            log_miss = compute_log_miss_probability(self.rate, space.size)
            reset_categories(genomes, space.value_count, log_miss, stream.derive_key(MUTATE))
        else:
            super().mutate(space, genomes, stream)


@validated_dataclass
class Creep(GeneMutation):
    """Creep mutation for `Integers`: a gene moves up or down by at least 1.

    The length of the step is log-uniform, from 1 to the distance to the bound in its direction.

    Args:
        rate: The probability per gene. The default is 1 / size, and at most 0.5.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    supported_spaces = (Integers,)
    rate: Probability | None = None

    def _get_distribution(self) -> tuple[int, float]:
        return _CREEP, 0.0


@kernel
def _apply_blx(
    genomes: Array, rows: Array, low: Array, high: Array, is_integer: bool, alpha: float, key: int
) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, size) float64. Bounds are (size,)."""
    scale = (1 + 2 * alpha) * 2.0**-32  # maps an int32 onto ±(0.5 + alpha)
    for row in rows:
        stream = derive_substream(key, row)
        a, b = genomes[row], genomes[row + 1]
        for gene in range(len(low)):
            difference = b[gene] - a[gene]
            midpoint = a[gene] + difference / 2
            word = random_uint64(stream, gene)  # one half for each offspring
            offset_a = np.int32(word) * scale * difference
            offset_b = np.int32(word >> np.uint64(32)) * scale * difference
            a[gene] = clip_to_bounds(midpoint + offset_a, low[gene], high[gene], is_integer)
            b[gene] = clip_to_bounds(midpoint + offset_b, low[gene], high[gene], is_integer)


@kernel
def _apply_sbx(
    genomes: Array, rows: Array, low: Array, high: Array, is_integer: bool, eta: float, key: int
) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, size) float64. Bounds are (size,)."""
    size = len(low)
    for row in rows:
        stream = derive_substream(key, row)
        a, b = genomes[row], genomes[row + 1]
        for start in range(0, size, 64):
            # The 1 bits select the genes to cross, because a branch per gene would be mispredicted.
            mask = random_uint64(stream, size + start) >> np.uint64(max(start + 64 - size, 0))
            while mask:
                gene = start + find_lowest_set_bit(mask)
                mask &= mask - ONE
                # The magnitude is the paper's u. The sign assigns the two values to the offspring.
                signed_u = 2 * random_uniform(stream, gene) - 1
                u = abs(signed_u)
                is_expanding = np.int64(u > 0.5)
                base = max(2 * min(u, 1 - u), _MIN_SBX_BASE)
                beta = base ** ((1 - 2 * is_expanding) / (eta + 1))
                half_difference = (b[gene] - a[gene]) / 2
                midpoint = a[gene] + half_difference
                offset = math.copysign(beta, signed_u) * half_difference
                a[gene] = clip_to_bounds(midpoint + offset, low[gene], high[gene], is_integer)
                b[gene] = clip_to_bounds(midpoint - offset, low[gene], high[gene], is_integer)


@kernel
def _mutate_genes(
    genomes: Array,
    low: Array,
    high: Array,
    is_integer: bool,
    distribution: int,
    parameter: float,
    log_miss: float,
    key: int,
) -> None:
    """Mutate `genomes`, (n, size) float64, treated as one sequence of genes. Bounds are (size,)."""
    stream = derive_substream(key, 0)
    position = sample_next_position(stream, 0, -1, log_miss)
    draw = 1  # a mutation consumes two draws for its value, and one for the next position
    while position < genomes.size:
        row, gene = divmod(position, len(low))
        value = genomes[row, gene]
        if distribution == _RANDOM_RESET:
            value = scale_to_bounds(random_uniform(stream, draw), low[gene], high[gene], is_integer)
        else:
            to_low, to_high = value - low[gene], high[gene] - value
            value += _sample_step(distribution, parameter, to_low, to_high, stream, draw)
        genomes[row, gene] = clip_to_bounds(value, low[gene], high[gene], is_integer)
        position = sample_next_position(stream, draw + 2, position, log_miss)
        draw += 3


@kernel
def _sample_step(
    distribution: int, parameter: float, to_low: float, to_high: float, stream: np.uint64, draw: int
) -> float:
    """Return a step for a gene at the distances `to_low` and `to_high` from its bounds.

    `parameter` is sigma for `_GAUSSIAN`, and eta for `_POLYNOMIAL` and `_MULTI_SCALE`.
    """
    gene_range = to_low + to_high
    if distribution == _GAUSSIAN:
        return random_normal(stream, draw) * parameter * gene_range if gene_range else 0.0
    u_length = random_uniform(stream, draw)
    u_direction = random_uniform(stream, draw + 1)
    is_upward = u_direction < 0.5
    if distribution == _CREEP:
        is_upward = to_low == 0 or (is_upward and to_high > 0)
        max_length = to_high if is_upward else to_low
        length = float(math.floor((max_length + 1) ** u_length))
    elif distribution == _MULTI_SCALE and abs(u_direction - 0.5) < _LOG_UNIFORM_PROBABILITY / 2:
        length = _MIN_LOG_UNIFORM_STEP**u_length * gene_range
    else:
        length = (1 - u_length ** (1 / (parameter + 1))) * gene_range
    return length if is_upward else -length
