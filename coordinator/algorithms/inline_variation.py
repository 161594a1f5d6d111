"""Variation on the coordinator, for a wrapper whose inner algorithm has another space."""

from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space


def create_offspring(
    variation: Variation, space: Space, proposal: Proposal, stream: Stream
) -> Array:
    """Return the (len(proposal), ...) encoded genomes that a worker would create."""
    genomes = space.allocate_genomes(len(proposal))
    if not proposal.is_initial:
        variation.breed(space, proposal, stream, genomes)
    elif len(proposal.parents) < len(proposal):
        space.sample(stream, genomes)
    if proposal.is_initial and len(proposal.parents):
        genomes[: len(proposal.parents)] = proposal.parents
    return genomes
