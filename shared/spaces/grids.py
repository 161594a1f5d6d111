"""The enumeration of every genome of a finite space."""

import itertools

import numpy as np

from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.parameters import IndexedParameter
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.storage_names import is_skerry_definition


def is_enumerable(space: Space) -> bool:
    """Return whether `enumerate_genomes` applies. A user's subclass may have other genomes."""
    components = space.parameters.values() if isinstance(space, MixedSpace) else ()
    is_built_in = all(is_skerry_definition(type(item)) for item in [space, *components])
    has_vectors = isinstance(space, Bits | NumericSpace | Permutation | Subset | Categories)
    return is_built_in and has_vectors and space.get_cardinality() < np.inf


def enumerate_genomes(space: Space) -> Array:
    """Return (cardinality, ...) encoded genomes that all decode to different values."""
    if isinstance(space, Categories):
        return _enumerate_arrays(space).astype(space.allocate_genomes(0).dtype)
    if not isinstance(space, MixedSpace):
        return space.encode(_enumerate_arrays(space))
    names, graph = list(space.parameters), space.condition_graph
    genomes = space.default_genes[None]
    for name in sorted(names, key=graph.count_ancestors) if graph else names:
        genes = _enumerate_genes(space.parameters[name])
        columns = space.get_columns(name)
        is_active = space.find_active_genes(genomes)[:, columns[0]]
        expanded = genomes[is_active].repeat(len(genes), axis=0)
        expanded[:, columns] = np.tile(genes, (is_active.sum(), 1))
        genomes = np.vstack([genomes[~is_active], expanded])
    bounded: Array = genomes.clip(space.low, space.high)
    return bounded


def _enumerate_genes(component: object) -> Array:
    """Return (cardinality, gene_count) the genes of one component of a dict space."""
    if isinstance(component, IndexedParameter):
        return component.compute_genes(np.arange(component.get_cardinality(), dtype=float))[:, None]
    assert isinstance(component, Space)
    arrays = _enumerate_arrays(component)
    if isinstance(component, Subset):
        genes = np.zeros((len(arrays), component.size))
        np.put_along_axis(genes, arrays, 1, axis=1)
        return genes
    # Random keys are ranks, and the ranks of all permutations are again all permutations.
    return arrays / component.size if isinstance(component, Permutation) else arrays


def _enumerate_arrays(space: Space) -> Array:
    """Return (cardinality, gene_count) decoded genomes, or for `Categories` their indices."""
    if isinstance(space, Permutation):
        return np.array(list(itertools.permutations(range(space.size))))
    if isinstance(space, Subset):
        return np.array(list(itertools.combinations(range(space.size), space.count)))
    if isinstance(space, NumericSpace):
        low, value_counts = space.low, (space.high - space.low + 1).astype(np.int64)
    else:
        value_count = space.value_count if isinstance(space, Categories) else 2
        low, value_counts = np.zeros(space.size), np.full(space.size, value_count)
    periods = value_counts.cumprod()
    digits = np.arange(periods[-1])[:, None] % periods // (periods // value_counts)
    arrays: Array = low + digits
    return arrays
