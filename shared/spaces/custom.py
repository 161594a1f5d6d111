"""Genomes of any JSON-serializable structure, encoded as JSON text padded with zero bytes."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from pydantic_core import from_json, to_json

from skerry.shared.errors import InputError, call_operator
from skerry.shared.json_utils import make_json_fallback
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.validation import PositiveInt, error_context, format_value, validated_dataclass

_STRING_OR_NEGATIVE_ZERO = re.compile(rb"""("(?:[^"\\]|\\.)*+")|-(0\.0)(?!\d)""")
"""Matches strings too, so that a "-0.0" inside one is skipped."""

_JSON_FALLBACK = make_json_fallback()
"""Converts numpy values. It rejects other types, which would not decode intact."""


@validated_dataclass
class Custom(Space, PortablePickle):
    """The space of JSON-serializable genomes that a user's functions create and vary.

    It needs user-defined operators, as in `GA(crossover=..., mutation=...)`. The fitness function
    and the operators receive a genome after a round trip through JSON, so a tuple or a NumPy array
    arrives as a list.

    Args:
        create: A function `create(rng)` that returns a random genome. `rng` is a
            `numpy.random.Generator`.
        max_bytes: The maximum length of a genome's JSON. Every genome occupies this much memory.

    Raises:
        InputError: If `create` is not callable, or `max_bytes` is not a positive integer.
    """

    create: Callable[..., object]
    max_bytes: PositiveInt = 4096

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`. The result cannot sample, because `create` is not stored."""
        return cls(create=NotImplementedError, max_bytes=description["size"])

    @property
    def size(self) -> int:
        """The length of an encoded genome, which is `max_bytes`."""
        return self.max_bytes

    def allocate_genomes(self, count: int) -> Array:
        return np.zeros((count, self.size), np.uint8)

    def sample(self, stream: Stream, out: Array) -> None:
        for row in range(len(out)):
            genome = call_operator("create", self.create, stream.advance(row).generator(SAMPLE))
            with error_context("create"):
                out[row] = self.encode([genome])[0]

    def decode(self, genomes: Array) -> Array:
        decoded = (from_json(_strip_padding(genome)) for genome in genomes)
        return np.fromiter(decoded, object, len(genomes))

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        if isinstance(genomes, str) or not isinstance(genomes, Sequence | np.ndarray):
            raise InputError(f"expected a list of genomes, got {format_value(genomes)}")
        encoded = self.allocate_genomes(len(genomes))
        buffer = encoded.ravel().data
        for start, genome in zip(range(0, encoded.size, self.size), genomes, strict=True):
            try:
                # `to_json` is fast but lenient, so initial genomes also get a strict check.
                if not clip:
                    json.dumps(genome, default=_JSON_FALLBACK)
                text = to_json(genome, fallback=_JSON_FALLBACK)
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(
                    f"expected a JSON-serializable genome, got {format_value(genome)}: {error}"
                ) from None
            if len(text) > self.size:
                raise InputError(
                    f"a genome's JSON has {len(text):,} bytes, but max_bytes is {self.size:,}"
                )
            buffer[start : start + len(text)] = text
        return encoded

    def get_cache_key(self, genome: Array) -> bytes:
        text = _strip_padding(genome)
        return _STRING_OR_NEGATIVE_ZERO.sub(rb"\1\2", text) if b"-0.0" in text else text


def _strip_padding(genome: Array) -> bytes:
    return genome.tobytes().partition(b"\0")[0]
