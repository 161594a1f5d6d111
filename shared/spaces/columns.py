"""Encoding a table of genomes by columns, which is many times faster than `encode_rows`."""

import contextlib
import math
from typing import TYPE_CHECKING

import numpy as np

from skerry.shared.cells import map_cells
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import Component, MixedSpace
from skerry.shared.spaces.numeric import NumericSpace
from skerry.shared.spaces.parameters import Choice, Parameter, Real
from skerry.shared.spaces.rows import read_choice

if TYPE_CHECKING:
    import pandas as pd


def encode_columns(space: Space, table: "pd.DataFrame") -> tuple[Array, Array]:
    """Encode the rows of `table`, which has only the genome's columns, as `encode_rows` would.

    Returns:
        (n, ...) genomes, and the (n,) mask of the encoded ones. Pass any other row to
        `encode_rows`, which accepts more forms, and explains why a row is invalid.
    """
    genomes, is_encoded = space.allocate_genomes(len(table)), np.zeros(len(table), bool)
    if isinstance(space, MixedSpace):
        if all(isinstance(component, Parameter) for component in space.parameters.values()):
            return _encode_parameters(space, table)
    elif isinstance(space, Categories) and "x0" in table:
        indices = np.column_stack([_encode_cells(space.choice, table[name]) for name in table])
        is_encoded = ~np.isnan(indices).any(axis=1)
        genomes[is_encoded] = indices[is_encoded]
    elif isinstance(space, VectorSpace) and "x0" in table:
        values = table.to_numpy()
        is_valid = np.ones(len(table), bool)
        if isinstance(space, NumericSpace) and values.dtype.kind in "iuf":
            is_valid = ((space.low <= values) & (values <= space.high)).all(axis=1)
        with contextlib.suppress(InputError):
            genomes[is_valid] = space.encode(values[is_valid])
            is_encoded = is_valid
    return genomes, is_encoded


def _encode_parameters(space: MixedSpace, table: "pd.DataFrame") -> tuple[Array, Array]:
    genomes = np.full((len(table), space.size), np.nan)
    for gene, (name, parameter) in enumerate(space.parameters.items()):
        if name in table:
            genomes[:, gene] = _encode_cells(parameter, table[name])
    is_invalid = np.isnan(genomes)
    genomes = np.where(is_invalid, space.default_genes, genomes)
    is_active = space.find_active_genes(genomes)
    return np.where(is_active, genomes, space.default_genes), ~(is_invalid & is_active).any(axis=1)


def _encode_cells(parameter: Component, column: "pd.Series") -> Array:
    """Return (n,) genes, with NaN for a cell that is not a value of `parameter`."""
    assert isinstance(parameter, Parameter)
    is_numeric = column.dtype in (np.float64, np.int64)
    if type(parameter) is Real and not parameter.step and is_numeric:
        values = column.to_numpy(float)
        genes = np.where((parameter.low <= values) & (values <= parameter.high), values, np.nan)
        if parameter.log:  # the last bit of `np.log` can differ from that of `encode_value`
            genes = np.fromiter(map(math.log, genes.tolist()), float)
        return genes + 0.0  # never -0.0

    def encode_cell(cell: object) -> float:
        with contextlib.suppress(InputError):
            value = read_choice(parameter, cell) if isinstance(parameter, Choice) else cell
            return parameter.encode_value(value, clip=False)
        return math.nan

    return np.array(map_cells(encode_cell, column.tolist()), float)
