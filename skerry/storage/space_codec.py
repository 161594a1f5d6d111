"""Decoding stored genomes from the description of their space, without the user's code."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from skerry.shared.fidelity import Fidelity
from skerry.shared.population import Array
from skerry.shared.spaces.base import GenomeDecoder
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.custom import Custom
from skerry.shared.spaces.fidelity_space import FidelitySpace
from skerry.shared.spaces.mixed import COMPONENT_TYPES, MixedSpace
from skerry.shared.spaces.trees import Trees

BUILT_IN_TYPES: dict[str, Any] = {
    "Named": MixedSpace,
    **COMPONENT_TYPES,
    "Custom": Custom,
    "Trees": Trees,
}
"""The spaces and parameters by the "type" of their descriptions. A subclass precedes its base.

Every class has a `from_description`. A new space is added here, or to `COMPONENT_TYPES` if a dict
space can contain it.
"""

OPAQUE_TYPE = "Encoded"
"""The "type" of a user's space that derives from no built-in space."""

_COLUMN_ORDER_KEY = "places"
"""An optional entry of a description: the decoded column that each output column comes from."""


class StoredSpaceDecoder:
    """Decodes genomes as their space did, except that a choice is JSON and a program is text.

    Args:
        description: A description in terms of built-in types, from `read_description`.
        fidelity: The run's fidelity, with which an encoded genome has one more gene.

    Attributes:
        space: The rebuilt space, without the user's code.
        empty_genomes: (0, width) array with the dtype of the encoded genomes.
    """

    def __init__(self, description: dict[str, Any], fidelity: Fidelity | None = None) -> None:
        type_name = description["type"]
        space_type = _OpaqueSpace if type_name == OPAQUE_TYPE else BUILT_IN_TYPES[type_name]
        space: Any = space_type.from_description(description)
        self.space: GenomeDecoder = FidelitySpace(space, fidelity) if fidelity else space
        self._column_order: list[int] | None = description.get(_COLUMN_ORDER_KEY)
        self.fidelity = fidelity
        self.empty_genomes = self.space.allocate_genomes(0)
        self._parameters: dict[str, Any] = description.get("parameters", {})

    @cached_property
    def choices(self) -> dict[str, list[Any]]:
        """The values of each column of a `Choice`, an `Ordinal` or non-numeric `Categories`."""
        from skerry.results.tables import MAX_GENE_COLUMNS  # imports pandas

        space = self.space
        if isinstance(space, Categories) and not space.has_numbers:
            column_count = space.size if space.size <= MAX_GENE_COLUMNS else 0
            return {f"x{gene}": space.values for gene in range(column_count)}
        return {
            name: parameter["values"]
            for name, parameter in self._parameters.items()
            if parameter["type"] in ("Choice", "Ordinal")
        }

    def decode(self, genomes: Array) -> Array:
        decoded = self.space.decode(genomes)
        return decoded if self._column_order is None else decoded[:, self._column_order]


class _OpaqueSpace:
    """A space of which only the array layout is known, so that genomes stay encoded."""

    def __init__(self, width: int, dtype: str) -> None:
        self._width = width
        self._dtype = dtype

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        return cls(width=description["size"], dtype=description["dtype"])

    def allocate_genomes(self, count: int) -> Array:
        return np.empty((count, self._width), self._dtype)

    def decode(self, genomes: Array) -> Array:
        return genomes.copy()
