"""Conversion of the keyword `initial` to the first genomes of each island."""

import os
from collections.abc import Sequence, Sized

import numpy as np

from skerry.api.config import RunConfig
from skerry.api.descriptor_planning import list_descriptor_grids
from skerry.results.archive import Archive
from skerry.results.front import Front
from skerry.results.result import Result
from skerry.results.solutions import FinalPopulation
from skerry.shared.algorithm import AnyAlgorithm, get_sampling_traits
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.rows import encode_rows
from skerry.shared.spaces.wide_bounds import sample_neighbors
from skerry.shared.validation import error_context


def encode_initial_genomes(space: Space, config: RunConfig, island_count: int) -> Array:
    """Return `config.initial` as (n, ...) encoded genomes, where n may be 0."""
    genomes = config.initial
    if isinstance(genomes, str | bytes | os.PathLike):
        raise InputError(
            f"initial: expected a list of genomes, got the text or path {os.fspath(genomes)!r}. "
            "This keyword does not read files: pass initial=pandas.read_csv(path) for an export, "
            "or initial=sk.load(path) for a store; in a spec, write the list itself"
        )
    if isinstance(genomes, Result):
        keeps_elites = bool(list_descriptor_grids(config)) and hasattr(genomes, "archive")
        genomes = genomes.archive if keeps_elites else genomes.population
    if isinstance(genomes, Archive):
        genomes = genomes.genomes
    if isinstance(genomes, FinalPopulation | Front):
        # A population is sorted with the best first, so truncation keeps the best.
        max_count = config.population * island_count if config.population else None
        genomes = genomes.genomes[:max_count]
    if genomes is None or (isinstance(genomes, Sized) and len(genomes) == 0):
        return space.allocate_genomes(0)
    with error_context("initial"):
        return encode_rows(space, genomes)


def extend_with_neighbors(
    space: Space,
    initial: Array,
    initial_by_island: Sequence[Array],
    algorithms: Sequence[AnyAlgorithm],
    seed: int,
) -> list[Array]:
    """Return each island's initial genomes, followed by any that are sampled around `initial`."""
    extended = []
    for index, genomes in enumerate(initial_by_island):
        sampling = get_sampling_traits(algorithms[index])
        if sampling.evaluates_mean or sampling.is_lazy:  # it needs only a mean to start from
            extended.append(genomes if len(genomes) else initial[:1])
            continue
        missing_count = algorithms[index].size - len(genomes)
        neighbors = sample_neighbors(space, initial, missing_count, seed, index)
        extended.append(np.concatenate([genomes, neighbors]))
    return extended
