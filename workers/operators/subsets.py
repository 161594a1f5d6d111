"""Crossover and mutation for `Subset`. Every result is a sorted row of distinct items."""

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    CROSS,
    MUTATE,
    Stream,
    derive_substream,
    random_int,
    sample_next_position,
)
from skerry.shared.spaces.subset import Subset, find_absent_item, replace_item
from skerry.shared.validation import Probability, validated_dataclass
from skerry.workers.operators.base import Crossover, Mutation, compute_log_miss_probability


@validated_dataclass
class SubsetCrossover(Crossover):
    """Crossover for `Subset`: both offspring keep the items that the parents have in common.

    The other items of the parents are divided between the offspring uniformly at random.
    """

    supported_spaces = (Subset,)

    def cross(self, space: Subset, genomes: Array, rows: Array, stream: Stream) -> None:
        _divide_items(genomes.copy(), rows, stream.derive_key(CROSS), genomes)


@validated_dataclass
class Exchange(Mutation):
    """Exchange mutation for `Subset`: a selected item is replaced by a random unselected one.

    Args:
        rate: The probability per selected item. The default is 1 / count, and at most 0.5.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    supported_spaces = (Subset,)
    rate: Probability | None = None

    def mutate(self, space: Subset, genomes: Array, stream: Stream) -> None:
        if space.count < space.size:
            log_miss = compute_log_miss_probability(self.rate, space.count)
            key = stream.derive_key(MUTATE)
            _exchange_items(genomes.copy(), space.size, log_miss, key, genomes)


@kernel
def _divide_items(parents: Array, rows: Array, key: int, out: Array) -> None:
    """Cross the pairs that start at `rows` of `parents` into `out`. Both are (n, count) int32."""
    count = parents.shape[1]
    for row in rows:
        first, second = parents[row], parents[row + 1]
        unshared_count, j = 2 * count, 0
        for item in first:
            while j < count and second[j] < item:
                j += 1
            if j < count and second[j] == item:
                unshared_count -= 2
        # A merge of the parents, with selection sampling of the first offspring's half.
        stream, first_quota = derive_substream(key, row), unshared_count // 2
        i = j = first_length = second_length = 0
        while i < count or j < count:
            is_in_first = j == count or (i < count and first[i] <= second[j])
            is_in_second = i == count or (j < count and second[j] <= first[i])
            item = first[i] if is_in_first else second[j]
            i, j = i + is_in_first, j + is_in_second
            if is_in_first != is_in_second:
                is_in_first = random_int(stream, unshared_count, unshared_count) < first_quota
                is_in_second = not is_in_first
                first_quota -= is_in_first
                unshared_count -= 1
            if is_in_first:
                out[row, first_length] = item
                first_length += 1
            if is_in_second:
                out[row + 1, second_length] = item
                second_length += 1


@kernel
def _exchange_items(parents: Array, size: int, log_miss: float, key: int, out: Array) -> None:
    """Replace items in `out`, which starts as a copy of the (n, count) int32 `parents`."""
    count = parents.shape[1]
    for row in range(len(out)):
        stream, genome = derive_substream(key, row), out[row]
        position = sample_next_position(stream, 0, -1, log_miss)
        while position < count:
            gene = 0  # earlier replacements have moved the item
            while genome[gene] != parents[row, position]:
                gene += 1
            rank = random_int(stream, 2 * position + 1, size - count)
            replace_item(genome, count, gene, find_absent_item(genome, count, rank))
            position = sample_next_position(stream, 2 * position + 2, position, log_miss)
