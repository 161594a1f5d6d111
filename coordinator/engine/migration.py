"""Migration in the island model: the topology, the choice of emigrants, and their replacement."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from skerry.coordinator.selection import ranking
from skerry.shared.errors import InputError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import EMIGRATE, IMMIGRATE, ROUTE, Stream
from skerry.shared.validation import (
    NonNegativeInt,
    PositiveInt,
    report_expected,
    validated_dataclass,
)

MAX_MONITORED_ISLANDS = 32
"""The number of islands that a chart can show."""

Edge = tuple[NonNegativeInt, NonNegativeInt]


def _convert_to_edges(topology: object) -> object:
    graph = getattr(topology, "adj", topology)  # a networkx graph
    if not isinstance(graph, Mapping):
        return topology
    try:  # the keys of a TOML table are strings
        return [(int(source), target) for source in graph for target in graph[source]]
    except TypeError:
        raise ValueError from None


@validated_dataclass
class Islands:
    """The island model: separate populations that periodically exchange genomes.

    Args:
        count: The number of islands, from 1 to 100,000.
        topology: Which islands send to which: "ring" (each to the next), "full" (each to all
            others), "random" (a new ring for each migration), or a directed graph given as
            `{0: [1, 2], 1: [0]}`, as `[(0, 1), (0, 2), (1, 0)]` or as a networkx graph.
        every: The generations between two migrations.
        migrants: The number of genomes that each island sends along each edge, as copies.
        emigrants: Whether an island sends its "best" or "random" genomes.
        replace: Whether immigrants replace the "worst" or "random" genomes. They never replace an
            island's best genome. A model-based algorithm observes its immigrants instead.

    Raises:
        InputError: If an argument is invalid, or an edge names an island that does not exist.
    """

    count: Annotated[
        PositiveInt, Field(le=100_000), report_expected("an integer from 1 to 100,000")
    ]
    topology: Annotated[
        Literal["ring", "full", "random"] | tuple[Edge, ...],
        BeforeValidator(_convert_to_edges),
        report_expected(
            '"ring", "full", "random", a {source: [targets]} table or [source, target] pairs'
        ),
    ] = "ring"
    every: PositiveInt = 25
    migrants: NonNegativeInt = 2
    emigrants: Annotated[Literal["best", "random"], report_expected('"best" or "random"')] = "best"
    replace: Annotated[Literal["worst", "random"], report_expected('"worst" or "random"')] = "worst"

    def __post_init__(self) -> None:
        if isinstance(self.topology, str):
            return
        for source, target in self.topology:
            if max(source, target) >= self.count or source == target:
                raise InputError(
                    f"topology: expected edges between different islands from 0 to "
                    f"{self.count - 1}, got {source} to {target}"
                )

    def list_sources(self, stream: Stream) -> list[list[int]]:
        """Return, for each island, the indices of the islands that send to it."""
        indices = list(range(self.count))
        if self.topology == "full":
            return [indices[:index] + indices[index + 1 :] for index in indices]
        sources: list[list[int]] = [[] for _ in indices]
        if self.topology == "random":
            indices = stream.generator(ROUTE).permutation(self.count).tolist()
        edges: Iterable[tuple[int, int]]
        if isinstance(self.topology, str):
            edges = zip(indices, indices[1:] + indices[:1], strict=True)
        else:
            edges = sorted(set(self.topology))
        for source, target in edges:
            sources[target].append(source)
        return sources

    def select_emigrant_rows(self, scores: Array, stream: Stream) -> Array:
        """Return the indices of the rows that an island sends."""
        if self.emigrants == "best":
            return ranking.best(scores, self.migrants)
        count = min(self.migrants, len(scores))
        return stream.generator(EMIGRATE).choice(len(scores), count, replace=False)

    def insert_immigrants(
        self, population: Population, immigrants: Population, stream: Stream
    ) -> Population:
        """Return a copy of `population` in which `immigrants` have replaced rows."""
        # An island with many sources takes only the best immigrants, to keep half of its genomes.
        size = len(population)
        max_count = max(min(max(self.migrants, size // 2), size - 1), 0)
        if len(immigrants) > max_count:
            immigrants = immigrants.take(ranking.best(immigrants.scores, max_count))
        if not len(immigrants):
            return population
        if self.replace == "worst":
            rows = ranking.worst(population.scores, len(immigrants))
        else:
            rows = stream.generator(IMMIGRATE).choice(size - 1, len(immigrants), replace=False)
            rows += rows >= ranking.best(population.scores, 1)  # skips the best row
        population = Population(population.genomes.copy(), population.scores.copy())
        population.genomes[rows], population.scores[rows] = immigrants.genomes, immigrants.scores
        return population


class MigrationRecord(NamedTuple):
    """One migration, for the dashboard. The scores are those of the monitored islands."""

    generation: int
    policy: Islands
    stream: Stream
    best_scores_before: list[ranking.Score]
    best_scores_after: list[ranking.Score]
