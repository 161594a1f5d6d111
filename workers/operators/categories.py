"""The mutation of `Categories`, for `RandomReset`. The crossovers are in discrete_crossover.py."""

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, sample_next_position


@kernel
def reset_categories(genomes: Array, value_count: int, log_miss: float, key: int) -> None:
    """Give other values to genes of the (n, size) `genomes`, treated as one row of n * size."""
    size, stream, draw = genomes.shape[1], derive_substream(key, 0), 0
    position = sample_next_position(stream, draw, -1, log_miss)
    while position < len(genomes) * size:
        row, gene = position // size, position % size
        shift = 1 + random_int(stream, draw + 1, value_count - 1)
        genomes[row, gene] = (genomes[row, gene] + shift) % value_count
        draw += 2
        position = sample_next_position(stream, draw, position, log_miss)
