"""Mutation of bit strings. Their crossovers are in discrete_crossover.py."""

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import MUTATE, Stream, derive_substream, sample_next_position
from skerry.shared.spaces.bits import Bits, flip_bit
from skerry.shared.validation import Probability, validated_dataclass
from skerry.workers.operators.base import Mutation, compute_log_miss_probability


@validated_dataclass
class BitFlip(Mutation):
    """Bit-flip mutation for `Bits`: every bit is inverted independently.

    Args:
        rate: The probability per bit. The default is 1 / size, and at most 0.5.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    supported_spaces = (Bits,)
    rate: Probability | None = None

    def mutate(self, space: Bits, genomes: Array, stream: Stream) -> None:
        log_miss = compute_log_miss_probability(self.rate, space.size)
        _flip_bits(genomes, space.size, log_miss, stream.derive_key(MUTATE))


@kernel
def _flip_bits(genomes: Array, size: int, log_miss: float, key: int) -> None:
    """Flip bits of `genomes`, (n, word_count) uint64, treated as one string of n * size bits."""
    stream = derive_substream(key, 0)
    draw = 0
    position = sample_next_position(stream, draw, -1, log_miss)
    while position < len(genomes) * size:
        flip_bit(genomes[position // size], position % size)
        draw += 1
        position = sample_next_position(stream, draw, position, log_miss)
