"""The space that a dict of parameters and arrays defines.

Every component is encoded as real genes, so every algorithm for `Reals` applies. An inactive
parameter keeps its genes, which decoding ignores and `quantize_genes` resets to their defaults.
"""

import itertools
import math
import reprlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.json_utils import to_jsonable
from skerry.shared.pickling import make_portable
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.conditions import Condition, ConditionGraph, resolve_conditions
from skerry.shared.spaces.numeric import Integers, NumericSpace, Reals
from skerry.shared.spaces.parameters import (
    Choice,
    IndexedParameter,
    Integer,
    Ordinal,
    Parameter,
    Real,
    is_categorical,
)
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.validation import error_context, format_value

_ArraySpace = Bits | NumericSpace | Permutation | Subset | Categories
Component = Parameter | _ArraySpace

COMPONENT_TYPES: dict[str, type[Real | Integer | Choice | _ArraySpace]] = {
    "Real": Real,
    "Integer": Integer,
    "Ordinal": Ordinal,
    "Choice": Choice,
    "Bits": Bits,
    "Reals": Reals,
    "Integers": Integers,
    "Permutation": Permutation,
    "Subset": Subset,
    "Categories": Categories,
}
"""The classes that the values of the dict can have, by the "type" of their descriptions."""
_FLOAT64 = struct.Struct("d")


class _ArrayParameter:
    """Adapts a space of arrays to the methods of `Parameter`, with one gene per element.

    A permutation is the sort order of its genes: Bean (1994), "Genetic Algorithms and Random Keys
    for Sequencing and Optimization". A subset has a gene for every item, and the largest select.
    """

    def __init__(self, space: _ArraySpace) -> None:
        self._space = space

    def get_gene_bounds(self) -> tuple[Array, Array]:
        space = self._space
        if isinstance(space, NumericSpace):
            margin = 0.5 if space.is_integer else 0.0
            return space.low - margin, space.high + margin
        value_count = space.value_count if isinstance(space, Categories) else 2
        return np.full(space.size, -0.5), np.full(space.size, value_count - 0.5)

    def quantize_genes(self, genes: Array) -> Array:
        space = self._space
        if isinstance(space, Permutation):
            return genes.argsort(kind="stable").argsort() / space.size
        if isinstance(space, Subset):
            return ((-genes).argsort(kind="stable").argsort() < space.count).astype(float)
        if isinstance(space, Bits | Integers | Categories):
            low, high = self.get_gene_bounds()
            genes = genes.round().clip(low + 0.5, high - 0.5) + 0.0  # never -0.0
        return genes

    def decode_genes(self, genes: Array) -> Array:
        space = self._space
        if isinstance(space, Permutation):
            return genes.argsort(kind="stable")
        if isinstance(space, Subset):
            return self.quantize_genes(genes).nonzero()[1].reshape(-1, space.count)
        if isinstance(space, Categories):
            return space.decode(self.quantize_genes(genes).astype(int))
        if isinstance(space, Bits):
            return self.quantize_genes(genes).astype(bool)
        return self.quantize_genes(genes).astype(int if space.is_integer else float)

    def encode_value(self, value: object, clip: bool) -> Array:
        space = self._space
        genomes = space.encode([value], clip=clip)
        if isinstance(space, Subset):
            return np.bincount(genomes[0], minlength=space.size)
        elements: Array = (genomes if isinstance(space, Categories) else space.decode(genomes))[0]
        return elements.argsort() / len(elements) if isinstance(space, Permutation) else elements


class _Field(NamedTuple):
    """One entry of the dict, and the index or slice of its genes in an encoded genome."""

    name: str
    parameter: Parameter | _ArrayParameter
    columns: int | slice


class MixedSpace(Reals):
    """A space of named components. The fitness function receives a dict with the same keys.

    Args:
        parameters: The components, by name.
        conditions: Replaces the components' `active_if`, which a description does not restore.

    Attributes:
        parameters: The components, by name.
        condition_graph: The conditions, or None if every parameter is always active.
    """

    storage_name = "Named"
    category_counts: Array

    def __init__(
        self, parameters: Mapping[str, Component], conditions: dict[str, Condition] | None = None
    ) -> None:
        if not parameters:
            raise InputError("expected at least one parameter")
        self.parameters = dict(parameters)
        self._fields: list[_Field] = []
        category_counts: list[float] = []
        for name, component in parameters.items():
            _validate_component(name, component)
            start = len(category_counts)
            if isinstance(component, Parameter):
                self._fields.append(_Field(name, component, columns=start))
                category_counts.append(_count_categories(component))
            else:
                columns = slice(start, start + component.size)
                self._fields.append(_Field(name, _ArrayParameter(component), columns))
                category_counts += [_count_categories(component)] * component.size
        bounds = [field.parameter.get_gene_bounds() for field in self._fields]
        low, high = zip(*bounds, strict=True)
        super().__init__(np.hstack(low).astype(float), np.hstack(high).astype(float))
        self.category_counts = np.array(category_counts)
        conditions = conditions or resolve_conditions(self.parameters)
        self.condition_graph = ConditionGraph(conditions, list(parameters)) if conditions else None
        self._parents: list[tuple[str, IndexedParameter, int | slice]] = [
            (name, parameter, columns)
            for name, parameter, columns in self._fields
            if isinstance(parameter, IndexedParameter)
            and any(name in condition for condition in conditions.values())
        ]

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`."""
        return cls(
            {
                name: COMPONENT_TYPES[component["type"]].from_description(component)
                for name, component in description["parameters"].items()
            },
            {
                name: {parent: frozenset(entry["indices"]) for parent, entry in condition.items()}
                for name, condition in description.get("conditions", {}).items()
            },
        )

    @cached_property
    def default_genes(self) -> Array:
        """(size,) the quantized center of the bounds: the genes of every inactive parameter."""
        # Not `self.low`, which a narrowed copy of this space replaces.
        centers = [np.add(*field.parameter.get_gene_bounds()) / 2 for field in self._fields]
        genes: Array = self.quantize_all_genes(np.hstack(centers)[None])[0]
        return genes

    @cached_property
    def resolutions(self) -> Array:
        """(size,) the step of each gene's parameter, and at least 1; for a Choice, its length."""
        resolutions = np.ones(self.size)
        for _, parameter, columns in self._fields:
            if isinstance(parameter, Choice):
                resolutions[columns] = parameter.get_cardinality()
            else:
                resolutions[columns] = max(getattr(parameter, "step", None) or 1, 1)
        return resolutions

    @property
    def has_numbers(self) -> bool:
        return False

    @property
    def has_categories(self) -> bool:
        """Whether a categorical gene has over two values, so that their order could matter."""
        return bool((self.category_counts > 2).any())

    def get_columns(self, name: str) -> Array:
        """Return the indices of the genes of the parameter `name`."""
        (columns,) = (field.columns for field in self._fields if field.name == name)
        return np.atleast_1d(np.arange(self.size)[columns])

    def __getstate__(self) -> dict[str, object]:
        # A value in `active_if` can be a lambda, as one of a `Choice` can.
        return make_portable(vars(self)) if self.condition_graph else vars(self)

    def __repr__(self) -> str:
        return repr(self.parameters)

    def find_active_genes(self, genomes: Array) -> Array:
        """Return (n, size) bools: whether each gene of `genomes` belongs to an active parameter."""
        if self.condition_graph is None:
            return np.ones(genomes.shape, bool)
        activity = self._compute_activity(self.condition_graph, genomes)
        return activity.repeat(self._field_widths, axis=1)

    @cached_property
    def _field_widths(self) -> Array:
        return np.array([np.size(field.parameter.get_gene_bounds()[0]) for field in self._fields])

    def _compute_activity(self, graph: ConditionGraph, genomes: Array) -> Array:
        """Return (n, parameter_count) bools."""
        return graph.compute_activity(
            {name: parent.compute_indices(genomes[:, gene]) for name, parent, gene in self._parents}
        )

    def decode(self, genomes: Array) -> Array:
        names = list(self.parameters)
        if self.condition_graph is None:
            dicts = (dict(zip(names, row, strict=True)) for row in self._decode_values(genomes))
            return np.fromiter(dicts, object, len(genomes))
        # A gene halfway between two values must decode to the one that the conditions test.
        genomes = genomes.copy()
        for _, parent, gene in self._parents:
            genomes[:, gene] = parent.quantize_genes(genomes[:, gene])
        activity = self._compute_activity(self.condition_graph, genomes).tolist()
        dicts = (
            dict(itertools.compress(zip(names, row, strict=True), are_active))
            for row, are_active in zip(self._decode_values(genomes), activity, strict=True)
        )
        return np.fromiter(dicts, object, len(genomes))

    def _decode_values(self, genomes: Array) -> Iterator[tuple[object, ...]]:
        """Return the values of all parameters, for each genome."""
        values_by_field = [
            parameter.decode_genes(genomes[:, columns].tolist())
            if isinstance(parameter, Parameter)
            else parameter.decode_genes(genomes[:, columns])
            for _, parameter, columns in self._fields
        ]
        return zip(*values_by_field, strict=True)

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        if not isinstance(genomes, Sequence | np.ndarray):
            raise InputError(f"expected a list of dicts, got {reprlib.repr(genomes)}")
        encoded = self.allocate_genomes(len(genomes))
        for genes, genome in zip(encoded, genomes, strict=True):
            if not (isinstance(genome, Mapping) and self._has_valid_keys(genome)):
                names = ", ".join(self.parameters)
                raise InputError(f"expected a dict of {names}; got {reprlib.repr(genome)}")
            if self.condition_graph:
                self._encode_active_parameters(self.condition_graph, genome, clip, genes)
                continue
            for name, parameter, columns in self._fields:
                with error_context(name):
                    genes[columns] = parameter.encode_value(genome[name], clip)
        return encoded

    def is_conditional(self, name: str) -> bool:
        """Return whether the parameter `name` has a condition."""
        return self.condition_graph is not None and name in self.condition_graph.conditions

    def _has_valid_keys(self, genome: Mapping[str, object]) -> bool:
        missing_names = self.parameters.keys() - genome.keys()
        has_known_keys = len(genome) + len(missing_names) == len(self.parameters)
        return has_known_keys and all(map(self.is_conditional, missing_names))

    def _encode_active_parameters(
        self, graph: ConditionGraph, genome: Mapping[str, object], clip: bool, genes: Array
    ) -> None:
        """Fill the (size,) `genes`. With `clip`, a missing active parameter gets its default."""
        genes[:] = self.default_genes
        indices: dict[str, int] = {}
        for name, parameter, columns in sorted(
            self._fields, key=lambda f: graph.count_ancestors(f.name)
        ):
            if graph.is_active(name, indices):
                with error_context(name):
                    if name in genome:
                        genes[columns] = parameter.encode_value(genome[name], clip)
                    elif not clip:
                        raise InputError(
                            f"missing, although it is active in {format_value(genome)}"
                        )
            if name in graph.parent_names and isinstance(parameter, IndexedParameter):
                indices[name] = int(parameter.compute_indices(genes[columns]))

    def quantize_genes(self, genomes: Array) -> Array:
        quantized = self.quantize_all_genes(genomes)
        if self.condition_graph is None:
            return quantized
        return np.where(self.find_active_genes(genomes), quantized, self.default_genes)

    def quantize_all_genes(self, genomes: Array) -> Array:
        """Like `quantize_genes`, but without resetting the genes of inactive parameters."""
        quantized = np.empty_like(genomes)
        for _, parameter, columns in self._fields:
            quantized[:, columns] = parameter.quantize_genes(genomes[:, columns])
        return quantized

    def get_cache_key(self, genome: Array) -> bytes:
        return self.list_cache_keys(genome[None])[0]

    @cached_property
    def _categorical_names(self) -> set[str]:
        items = self.parameters.items()
        return {name for name, component in items if isinstance(component, Choice | Categories)}

    def list_cache_keys(self, genomes: Array) -> list[bytes]:
        decoded, parts_by_field = self.decode(genomes).tolist(), []
        for name, parameter, columns in self._fields:
            # Categories need not be numbers, so their indices stand for them.
            if name in self._categorical_names:
                values: list[Any] = parameter.quantize_genes(genomes[:, columns]).tolist()
            else:
                values = [entry.get(name) for entry in decoded]
            if self.is_conditional(name):
                default = self.default_genes[columns]
                pairs = zip(values, decoded, strict=True)
                values = [value if name in entry else default for value, entry in pairs]
            if isinstance(parameter, Parameter):  # the addition turns -0.0 into 0.0
                parts_by_field.append([_FLOAT64.pack(value + 0.0) for value in values])
            else:
                parts_by_field.append([(np.asarray(row, float) + 0.0).tobytes() for row in values])
        return list(map(b"".join, zip(*parts_by_field, strict=True)))

    def get_cardinality(self) -> float:
        return self._cardinality

    @cached_property
    def _cardinality(self) -> float:
        counts = {name: float(item.get_cardinality()) for name, item in self.parameters.items()}
        graph = self.condition_graph
        return graph.count_genomes(counts) if graph else math.prod(counts.values())

    def describe(self) -> dict[str, Any]:
        parameters = {name: component.describe() for name, component in self.parameters.items()}
        description = {"type": "Named", "names": list(parameters), "parameters": parameters}
        return description | self.describe_conditions()

    def describe_conditions(self) -> dict[str, Any]:
        """Return the entry "conditions" of the description, or no entry if there are none."""
        if self.condition_graph is None:
            return {}
        parents = {name: parent for name, parent, _ in self._parents}
        conditions = {
            name: {key: _describe_values(parents[key], condition[key]) for key in condition}
            for name, condition in self.condition_graph.conditions.items()
        }
        return {"conditions": conditions}


def _describe_values(parent: IndexedParameter, indices: frozenset[int]) -> dict[str, object]:
    """Return the values for readers, and their indices, since JSON forms can be ambiguous."""
    genes = parent.compute_genes(np.array(sorted(indices), float))
    values = parent.decode_genes(genes.tolist())
    return {"values": list(map(to_jsonable, values)), "indices": sorted(indices)}


def has_conditions(space: Space) -> TypeGuard[MixedSpace]:
    """Return whether any parameter of `space` has a condition."""
    return isinstance(space, MixedSpace) and space.condition_graph is not None


def is_continuous(space: Space) -> bool:
    """Return whether every gene is either real-valued without a step, or a constant scalar."""
    if isinstance(space, MixedSpace):
        return all(map(_is_continuous_component, space.parameters.values()))
    return isinstance(space, Reals)


def _count_categories(component: Component) -> float:
    """Return the number of values of each gene of `component` if they are unordered, or else 0."""
    if isinstance(component, Categories):
        return component.value_count
    if isinstance(component, Bits):
        return 2
    return component.get_cardinality() if is_categorical(component) else 0


def _validate_component(name: object, component: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"expected strings as parameter names, got {format_value(name)}")
    if not isinstance(component, Component):
        *type_names, last_name = COMPONENT_TYPES
        expected = f"{', '.join(type_names)} or {last_name}"
        raise InputError(f"{name}: expected {expected}, got {format_value(component)}")


def _is_continuous_component(component: Component) -> bool:
    if isinstance(component, Parameter):
        return component.get_cardinality() in (1, math.inf)
    return isinstance(component, Reals)
