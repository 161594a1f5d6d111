"""The conversion of encoded genomes and of scores to the user's form."""

from typing import Protocol

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.shared.fidelity import Fidelity
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import FidelitySpace, remove_fidelity
from skerry.shared.spaces.mixed import MixedSpace


class Decoder(Protocol):
    """The part of a space that converts encoded genomes to the user's form."""

    def decode(self, genomes: Array) -> Array: ...


def get_space(decoder: Decoder) -> Decoder:
    """Return the user's space, or the one that a store's decoder has rebuilt."""
    space = _get_encoded_space(decoder)
    return space.search_space if isinstance(space, FidelitySpace) else space


def get_fidelity(decoder: Decoder) -> Fidelity | None:
    """Return the run's fidelity. If it has one, the last gene of an encoded genome holds it."""
    space = _get_encoded_space(decoder)
    return space.fidelity if isinstance(space, FidelitySpace) else None


def get_search_genes(decoder: Decoder, genomes: Array) -> Array:
    """Return encoded genomes of `get_space(decoder)`."""
    return remove_fidelity(genomes) if get_fidelity(decoder) else genomes


def list_parameter_names(decoder: Decoder) -> tuple[str, ...]:
    """Return the keys of a dict space, and nothing for any other space."""
    space = get_space(decoder)
    return tuple(space.parameters) if isinstance(space, MixedSpace) else ()


def decode_fitness(scores: Array, objective_spec: ObjectiveSpec) -> Array:
    """Convert (n, OBJECTIVE + objective_count) scores to (n, objective_count) fitness values.

    A maximized objective gets its sign back. A failed or skipped evaluation gives NaN.
    """
    is_measured = ranking.are_measured(scores)[:, None]
    return np.where(is_measured, objective_spec.signs * scores[:, OBJECTIVE:], np.nan)


def _get_encoded_space(decoder: Decoder) -> Decoder:
    return decoder if isinstance(decoder, Space) else getattr(decoder, "space", decoder)
