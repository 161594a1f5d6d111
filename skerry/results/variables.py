"""The scalar variables of a space, as columns of numbers for models and plots."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skerry.results.decoding import Decoder, get_search_genes, get_space
from skerry.results.tables import MAX_GENE_COLUMNS
from skerry.shared.errors import SkerryError
from skerry.shared.population import Array
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import Component, MixedSpace
from skerry.shared.spaces.parameters import Choice, Parameter, is_categorical
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset


class Variable(NamedTuple):
    """A parameter, an element of an array, or an objective.

    Attributes:
        values: (n,) float64 numbers, or indices of `labels`. NaN where it is inactive.
        labels: The text of each value of a `Choice`, an `Ordinal` or `Categories`.
    """

    name: str
    values: Array
    is_log: bool = False
    is_categorical: bool = False
    labels: tuple[str, ...] = ()


def list_variables(decoder: Decoder, genomes: Array) -> list[Variable]:
    """Split (n, ...) encoded genomes into variables.

    Raises:
        SkerryError: The genomes are not a fixed number of at most `MAX_GENE_COLUMNS` values.
    """
    space, genes = get_space(decoder), get_search_genes(decoder, genomes)
    is_array = decoder.decode(genomes[:1]).ndim == 2 and not isinstance(space, Permutation)
    if not (is_array or isinstance(space, MixedSpace)):
        raise SkerryError(
            "space: expected a dict of parameters or an array of numbers for an analysis by "
            "parameter, got permutations, programs or custom genomes"
        )
    variable_count = space.size if isinstance(space, Subset) else genes.shape[1]
    if variable_count > MAX_GENE_COLUMNS:
        raise SkerryError(
            f"space: expected at most {MAX_GENE_COLUMNS:,} genes for an analysis by parameter, "
            f"got {variable_count:,}"
        )
    if isinstance(space, MixedSpace):
        genes = np.where(space.find_active_genes(genes), space.quantize_genes(genes), np.nan)
        variables: list[Variable] = []
        for name, component in space.parameters.items():
            variables += _split_component(name, component, genes[:, len(variables) :])
        return variables
    if isinstance(space, Categories):
        names = [f"x{index}" for index in range(space.size)]
        return list(_split_categories(names, space, genes.astype(float)))
    if isinstance(space, Subset):
        is_selected = np.zeros((len(genes), space.size))
        np.put_along_axis(is_selected, genes, 1, axis=1)
        return [Variable(f"item {item}", column) for item, column in enumerate(is_selected.T)]
    decoded = decoder.decode(genomes)
    return [Variable(f"x{index}", column) for index, column in enumerate(decoded.T.astype(float))]


def _split_component(name: str, component: Component, genes: Array) -> Iterator[Variable]:
    """Yield a variable for each gene of `component`, whose genes are the first of `genes`."""
    if isinstance(component, Choice):
        labels = tuple(map(_format_choice, component.values))
        yield Variable(name, genes[:, 0], is_categorical=is_categorical(component), labels=labels)
    elif isinstance(component, Parameter):
        is_log = getattr(component, "log", False)
        yield Variable(name, np.exp(genes[:, 0]) if is_log else genes[:, 0], is_log)
    elif isinstance(component, Categories):
        names = [f"{name}[{index}]" for index in range(component.size)]
        yield from _split_categories(names, component, genes)
    else:
        scale = component.size if isinstance(component, Permutation) else 1
        for index in range(component.size):
            yield Variable(f"{name}[{index}]", genes[:, index] * scale)


def _split_categories(names: list[str], space: Categories, genes: Array) -> Iterator[Variable]:
    labels = tuple(map(_format_choice, space.values))
    for index, name in enumerate(names):
        yield Variable(name, genes[:, index], is_categorical=True, labels=labels)


def _format_choice(value: object) -> str:
    return str(getattr(value, "__name__", value))
