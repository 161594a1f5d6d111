"""The grid that divides the descriptors of a quality-diversity search into cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skerry.shared.population import Array

Axis = tuple[float, float, int]
"""The low, high and bin count of one descriptor."""


@dataclass(frozen=True)
class DescriptorGrid:
    """Equal bins along each descriptor. Cells are numbered in row-major order."""

    axes: Mapping[str, Axis]

    @classmethod
    def from_stored(cls, stored: Sequence[tuple[str, float, float, int]]) -> "DescriptorGrid":
        """Invert `to_stored`."""
        return cls({name: (low, high, bin_count) for name, low, high, bin_count in stored})

    def to_stored(self) -> list[list[object]]:
        return [[name, *axis] for name, axis in self.axes.items()]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(bin_count for *_, bin_count in self.axes.values())

    @cached_property
    def cell_count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def axis_table(self) -> Array:
        """(descriptor_count, 3) float64 rows of low, high and bin count, for kernels."""
        return np.array(list(self.axes.values()), np.float64)

    def compute_edges(self, name: str) -> Array:
        """Return the (bin_count + 1,) boundaries of one descriptor's bins."""
        low, high, bin_count = self.axes[name]
        return np.linspace(low, high, bin_count + 1)
