"""The reader of knapsack files: a line `item_count capacity`, then `value weight` per item."""

import itertools
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from skerry.shared.errors import InputError
from skerry.shared.text_files import read_text
from skerry.shared.validation import error_context

MAX_ITEM_COUNT = 1_000_000
MAX_CHARACTERS = 64_000_000

_NUMBER = re.compile(r"\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class KnapsackInstance:
    """The numbers of a file as decimals, so that weights compare with the capacity exactly."""

    values: list[Decimal]
    weights: list[Decimal]
    capacity: Decimal


class _Line(NamedTuple):
    number: int
    text: str


def read_knapsack(path: Path) -> KnapsackInstance:
    """Read a knapsack file, or raise an `InputError` that names the invalid line."""
    with error_context(path):
        stripped_lines = map(str.strip, read_text(path, MAX_CHARACTERS).split("\n"))
        numbered_lines = enumerate(stripped_lines, start=1)
        return _parse_lines(_Line(number, text) for number, text in numbered_lines if text)


def _parse_lines(lines: Iterator[_Line]) -> KnapsackInstance:
    header = next(lines, None)
    if header is None:
        raise InputError(
            "expected a first line with the number of items and the capacity, got an empty file"
        )
    declared_count, capacity = _parse_pair(header, "the number of items and the capacity")
    if not 1 <= declared_count <= MAX_ITEM_COUNT or declared_count % 1:
        raise InputError(
            f"line {header.number}: expected an integer item count from 1 to {MAX_ITEM_COUNT:,}, "
            f"got {declared_count}"
        )
    item_count = int(declared_count)
    values: list[Decimal] = []
    weights: list[Decimal] = []
    for line in itertools.islice(lines, item_count):
        value, weight = _parse_pair(line, f"the value and the weight of item {len(values) + 1}")
        values.append(value)
        weights.append(weight)
    if len(values) < item_count:
        raise InputError(
            f"expected the {item_count} items that line {header.number} declares, got {len(values)}"
        )
    # Published instances can end with their solution, which is ignored.
    for index, line in enumerate(lines):
        if index > 0 or not _is_solution(line.text, item_count):
            raise InputError(
                f"line {line.number}: expected the end of the file after the {item_count} items "
                f"that line {header.number} declares, got {reprlib.repr(line.text)}"
            )
    return KnapsackInstance(values=values, weights=weights, capacity=capacity)


def _is_solution(text: str, item_count: int) -> bool:
    fields = text.split(maxsplit=item_count)
    return len(fields) == item_count and set(fields) <= {"0", "1"}


def _parse_pair(line: _Line, description: str) -> tuple[Decimal, Decimal]:
    fields = line.text.split(maxsplit=2)
    if len(fields) != 2 or not all(map(_NUMBER.fullmatch, fields)):
        raise InputError(
            f"line {line.number}: expected {description} as two non-negative numbers separated "
            f"by whitespace, got {reprlib.repr(line.text)}"
        )
    return Decimal(fields[0]), Decimal(fields[1])
