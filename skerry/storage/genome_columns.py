"""Decoding of stored genomes by columns, without the dict that a space creates for each genome."""

import numpy as np
import pandas as pd

from skerry.results.decoding import get_search_genes, get_space
from skerry.results.tables import tabulate_genomes, tabulate_values
from skerry.shared.population import Array
from skerry.shared.spaces.log_scale import decode_logarithms
from skerry.shared.spaces.mixed import Component, MixedSpace
from skerry.shared.spaces.parameters import Parameter, Real
from skerry.storage.space_codec import StoredSpaceDecoder


def tabulate_stored_genomes(
    genomes: Array, decoder: StoredSpaceDecoder, keeps_arrays: bool = False
) -> pd.DataFrame:
    """Return the table that `tabulate_genomes` would give for the decoded `genomes`."""
    space = get_space(decoder)
    if not isinstance(space, MixedSpace):
        return tabulate_genomes(decoder.decode(genomes), (), keeps_arrays)
    genes = get_search_genes(decoder, genomes)
    are_active = space.find_active_genes(genes)
    parent_names = space.condition_graph.parent_names if space.condition_graph else ()
    columns = {}
    for name, component in space.parameters.items():
        indices = space.get_columns(name)
        is_active = are_active[:, indices[0]]
        own_genes = genes[:, indices][is_active]
        if name in parent_names and isinstance(component, Parameter):  # as `decode` does
            own_genes = component.quantize_genes(own_genes)
        columns[name] = _tabulate_component(component, own_genes, is_active)
    return pd.DataFrame(columns)


def _tabulate_component(component: Component, genes: Array, is_active: Array) -> pd.Series:
    """Return the (n,) column of a component, from the genes of the rows where it is active."""
    if isinstance(component, Real) and not component.step and len(genes):
        column = np.full(len(is_active), np.nan)
        reals = decode_logarithms(genes[:, 0]) if component.log else genes[:, 0]
        column[is_active] = reals.clip(component.low, component.high)
        return pd.Series(column)
    if isinstance(component, Parameter):  # each distinct value is decoded once
        codes, distinct_genes = pd.factorize(component.quantize_genes(genes[:, 0]))
        values = list(component.decode_genes(distinct_genes.tolist()))
    else:
        codes = np.arange(len(genes))
        values = [row["array"] for row in MixedSpace({"array": component}).decode(genes)]
    all_codes = np.full(len(is_active), len(values))
    all_codes[is_active] = codes
    distinct_values = tabulate_values(values, missing_count=int(not is_active.all()))
    return distinct_values.take(all_codes).reset_index(drop=True)
