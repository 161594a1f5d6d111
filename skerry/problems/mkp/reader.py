"""The reader of multidimensional knapsack files in OR-Library's "mknap" format.

A file is a sequence of numbers. The first is the number of problems. Each problem then has a header
`item_count constraint_count optimum`, its values, its weights by constraint, and its capacities.
"""

from dataclasses import dataclass
from pathlib import Path

from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.text_files import parse_numbers, read_text
from skerry.shared.validation import error_context

MAX_CHARACTERS = 64_000_000

_HEADER_LENGTH = 3


@dataclass(frozen=True)
class MKPInstance:
    """One problem of a file.

    Attributes:
        values: (n_items,) float64.
        weights: (n_constraints, n_items) float64.
        capacities: (n_constraints,) float64.
    """

    values: Array
    weights: Array
    capacities: Array


def read_mknap(path: Path, index: int | None) -> MKPInstance:
    """Read the problem at the 0-based `index`, which can be None if the file has only one."""
    with error_context(path):
        instances = parse_mknap(read_text(path, MAX_CHARACTERS))
        if index is None and len(instances) == 1:
            return instances[0]
        if index is None or not 0 <= index < len(instances):
            raise InputError(
                f"--index: expected a problem index from 0 to {len(instances) - 1}, "
                f"got {'none' if index is None else index}"
            )
        return instances[index]


def parse_mknap(text: str) -> list[MKPInstance]:
    numbers = parse_numbers(text)
    if (numbers < 0).any():
        raise InputError(f"expected no negative number, got {numbers.min():g}")
    instances = []
    offset = 1
    for index in range(_parse_count(numbers, 0, "problems")):
        with error_context(f"problem {index}"):
            instance, offset = _parse_instance(numbers, offset)
        instances.append(instance)
    if offset < len(numbers):
        raise InputError(
            f"expected the end of the file after problem {len(instances) - 1}, the last that it "
            f"declares, got {len(numbers) - offset:,} more numbers"
        )
    return instances


def _parse_instance(numbers: Array, offset: int) -> tuple[MKPInstance, int]:
    """Return the problem whose header is at `offset`, and the offset of the next."""
    item_count = _parse_count(numbers, offset, "items")
    constraint_count = _parse_count(numbers, offset + 1, "constraints")
    values_start = offset + _HEADER_LENGTH
    weights_start = values_start + item_count
    capacities_start = weights_start + constraint_count * item_count
    stop = capacities_start + constraint_count
    if stop > len(numbers):
        raise InputError(f"expected {stop - len(numbers):,} more numbers, got the end of the file")
    instance = MKPInstance(
        values=numbers[values_start:weights_start],
        weights=numbers[weights_start:capacities_start].reshape(constraint_count, item_count),
        capacities=numbers[capacities_start:stop],
    )
    return instance, stop


def _parse_count(numbers: Array, offset: int, description: str) -> int:
    if offset >= len(numbers):
        raise InputError(f"expected the number of {description}, got the end of the file")
    count = numbers[offset]
    if count < 1 or count % 1:
        raise InputError(f"expected the number of {description}, got {count:g}")
    return int(count)
