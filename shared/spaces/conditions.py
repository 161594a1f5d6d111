"""The `active_if` conditions of a dict space: their validation, and which parameters they activate.

A *parent* is a parameter that a condition names. Its values are identified by their indices.
"""

import functools
import graphlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.spaces.parameters import Choice, IndexedParameter
from skerry.shared.validation import error_context, format_value, make_unknown_name_error

Condition = dict[str, frozenset[int]]
"""The indices of the values that each parent may have."""


def resolve_conditions(parameters: Mapping[str, object]) -> dict[str, Condition]:
    """Return the condition of each parameter that has `active_if`, or raise `InputError`."""
    conditions: dict[str, Condition] = defaultdict(dict)
    for name, parameter in parameters.items():
        for parent_name, values in (getattr(parameter, "active_if", None) or {}).items():
            with error_context(f"{name}: active_if"):
                if parent_name not in parameters:
                    raise make_unknown_name_error("parameter", parent_name, parameters)
                with error_context(parent_name):
                    conditions[name][parent_name] = _find_indices(parameters[parent_name], values)
    return dict(conditions)


def _find_indices(parent: object, values: object) -> frozenset[int]:
    if not isinstance(parent, IndexedParameter) or math.isinf(parent.get_cardinality()):
        raise InputError(f"expected a Choice, Ordinal, Integer or Real with a step, got {parent!r}")
    is_collection = isinstance(values, list | tuple | range | set | frozenset | np.ndarray)
    if isinstance(values, tuple) and isinstance(parent, Choice):  # such as layer sizes
        is_collection = not any(isinstance(value, tuple) for value in parent.values) or all(
            isinstance(value, tuple) for value in values or [None]
        )
    items = list(values) if is_collection else [values]  # type: ignore[call-overload]
    if not items:
        raise InputError(f"expected at least one value, got {format_value(values)}")
    return frozenset(index for item in items for index in parent.find_indices(item))


class ConditionGraph:
    """The conditions of a space, which form a directed acyclic graph.

    Args:
        conditions: The result of `resolve_conditions`.
        names: All parameters of the space, in order.

    Attributes:
        conditions: The argument.
        parent_names: The parameters that any condition names.

    Raises:
        InputError: If the conditions have a cycle, or one of them can never hold.
    """

    def __init__(self, conditions: dict[str, Condition], names: Sequence[str]) -> None:
        self.conditions = conditions
        self.parent_names = sorted({name for item in conditions.values() for name in item})
        try:
            sorted_names = list(graphlib.TopologicalSorter(conditions).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            raise InputError(f"active_if: expected no cycle, got {cycle}") from None
        # With the conditions of all ancestors merged in, a parent's own activity is irrelevant.
        self._merged: dict[str, Condition] = {}
        for name in sorted_names:
            if name in conditions:
                self._merged[name] = self._merge_with_ancestors(name)
        self._tables = {
            parent: self._tabulate_parent(parent, names) for parent in self.parent_names
        }

    def _tabulate_parent(self, parent: str, names: Sequence[str]) -> tuple[Array, Array]:
        """Return the edges of intervals of its indices, and which of `names` each one allows."""
        allowed = [self._merged.get(name, {}).get(parent) for name in names]
        listed_indices = {index for indices in allowed if indices for index in indices}
        edges = sorted(listed_indices | {index + 1 for index in listed_indices})
        table = [[not indices or edge in indices for indices in allowed] for edge in [-1, *edges]]
        return np.array(edges, float), np.array(table)

    def _merge_with_ancestors(self, name: str) -> Condition:
        merged = dict(self.conditions[name])
        for parent_name in self.conditions[name]:
            for ancestor, indices in self._merged.get(parent_name, {}).items():
                merged[ancestor] = merged.get(ancestor, indices) & indices
                if not merged[ancestor]:
                    raise InputError(
                        f"{name}: active_if: expected a condition that can hold, got one that "
                        f"excludes every value of {ancestor} for which {parent_name} is active"
                    )
        return merged

    def count_ancestors(self, name: str) -> int:
        """Return a sort key by which every parameter follows its parents."""
        return len(self._merged.get(name, ()))

    def is_active(self, name: str, indices: Mapping[str, int]) -> bool:
        """Return whether `name` is active in one genome, given the index of each ancestor."""
        condition = self._merged.get(name, {})
        return all(indices[parent] in allowed for parent, allowed in condition.items())

    def compute_activity(self, indices: Mapping[str, Array]) -> Array:
        """Return (n, parameter_count) bools, from the (n,) indices of each parent."""
        rows = [
            table[edges.searchsorted(indices[parent], "right")]
            for parent, (edges, table) in self._tables.items()
        ]
        return functools.reduce(np.logical_and, rows)

    def count_genomes(self, cardinalities: Mapping[str, float]) -> float:
        """Return the number of distinct genomes, given the number of values of each parameter."""
        if math.inf in cardinalities.values():  # every parameter is active in some genome
            return math.inf
        # Parameters are assigned one by one. Assignments that leave the same ones are summed.
        counts = {frozenset(cardinalities): 1.0}
        while remaining := max(counts, key=len):
            count = counts.pop(remaining)
            roots = [name for name in remaining if remaining.isdisjoint(self._merged.get(name, ()))]
            # The depth-first order keeps the number of distinct remainders small.
            root = max(roots, key=lambda name: (self.count_ancestors(name), name))
            groups = self._group_values(root, cardinalities[root], remaining)
            for inactive_names, value_count in groups.items():
                remainder = remaining - inactive_names - {root}
                counts[remainder] = counts.get(remainder, 0.0) + count * value_count
        return counts[remaining]

    def _group_values(
        self, parent: str, cardinality: float, names: frozenset[str]
    ) -> dict[frozenset[str], float]:
        """Count the values of `parent` by the subset of `names` that they deactivate."""
        allowed = {n: self._merged[n][parent] for n in names if parent in self._merged.get(n, ())}
        listed_indices = frozenset[int]().union(*allowed.values())
        groups: dict[frozenset[str], float] = defaultdict(float)
        for index in listed_indices:
            groups[frozenset(name for name in allowed if index not in allowed[name])] += 1
        if cardinality > len(listed_indices):
            groups[frozenset(allowed)] += cardinality - len(listed_indices)
        return groups
