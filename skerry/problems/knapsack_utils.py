"""Item ordering, core sampling and exact arithmetic for the two knapsack problems.

The terms efficiency, break item and core follow Kellerer, Pferschy and Pisinger (2004), "Knapsack
Problems".
"""

import decimal
import math
from decimal import Decimal

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import random_uniform
from skerry.shared.spaces.bits import Bits

EXACT_DECIMAL_CONTEXT = decimal.Context(prec=400)
"""Has more digits than any number that the readers accept, so sums are not rounded."""


class SortedBits(Bits):
    """One bit per item, encoded in sorted order and decoded in the order of the file.

    Args:
        sort_order: (n_items,) the file index of the item at each encoded position.
        checksum: Identifies the instance, so that a store rejects a changed file.

    Attributes:
        sorted_positions: (n_items,) the encoded position of each item of the file.
    """

    sorted_positions: Array
    checksum: int

    def __init__(self, sort_order: Array, checksum: int) -> None:
        super().__init__(len(sort_order))
        # `Bits` is a frozen dataclass.
        object.__setattr__(self, "sorted_positions", np.argsort(sort_order))
        object.__setattr__(self, "checksum", checksum)

    def decode(self, genomes: Array) -> Array:
        return super().decode(genomes)[:, self.sorted_positions]

    def describe(self) -> dict[str, object]:
        return {
            "the checksum of the file's items and capacity": self.checksum,
            "type": "Bits",
            "size": self.size,
            "places": self.sorted_positions.tolist(),
        }

    def _encode(self, values: Array, clip: bool) -> Array:
        return super()._encode(values[:, np.argsort(self.sorted_positions)], clip)


def compute_efficiencies(values: Array, weights: Array) -> Array:
    """Return each item's value per unit of weight, which is infinite for a weight of 0."""
    efficiencies = np.full(len(values), np.inf)
    np.divide(values, weights, out=efficiencies, where=weights > 0)
    return efficiencies


def scale_to_integers(numbers: list[Decimal]) -> tuple[Decimal, list[int]]:
    """Return a power of ten of at most 1, and `numbers` as integer multiples of it."""
    exponents = (number.normalize(EXACT_DECIMAL_CONTEXT).as_tuple().exponent for number in numbers)
    decimal_places = max(0, -min(map(int, exponents)))
    multiples = [int(number.scaleb(decimal_places, EXACT_DECIMAL_CONTEXT)) for number in numbers]
    return Decimal(10) ** -decimal_places, multiples


@kernel
def sample_core_item(items: Array, stream: np.uint64, draw: int) -> int:
    """Draw one of `items`, (n,) int, with a probability that decreases as 1 / rank."""
    rank = int(2 * math.exp(random_uniform(stream, draw) * math.log(len(items) / 2 + 1))) - 2
    return int(items[min(rank, len(items) - 1)])
