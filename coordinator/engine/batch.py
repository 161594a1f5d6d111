"""The unit of the ask/tell core: genomes of one island, from their proposal to their scores."""

import enum
from dataclasses import dataclass

from skerry.coordinator.engine.island import Island
from skerry.shared.algorithm import Proposal, State
from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import EvaluationTask, FusedTask


class Origin(enum.Enum):
    """Where the genomes of a batch come from."""

    ALGORITHM = enum.auto()
    SAMPLING = enum.auto()
    """Initial or random genomes, for an asynchronous island that has no parents yet."""
    REEVALUATION = enum.auto()
    EXTERNAL = enum.auto()
    """Genomes that `ask` did not return: a user's own, or those of an earlier process."""


@dataclass(slots=True, eq=False)
class Batch:
    """Genomes to create and evaluate. `stream.offspring_index` is the index of the first."""

    island: Island
    generation: int
    stream: Stream
    proposal: Proposal
    origin: Origin
    best_row: int = 0
    """In a reevaluation, the row of the genome with the best old score."""
    state: State | None = None
    """In a synchronous run, the state from `propose_batch`, which the island adopts at `tell`."""
    needs_variation: bool = True
    """False if `proposal.parents` are exactly the genomes to evaluate."""

    @property
    def has_final_genomes(self) -> bool:
        """Whether `proposal.parents` are evaluated as they are, as lazy genomes always are."""
        return not self.needs_variation or is_lazy(self.proposal.parents)

    def create_task(self) -> EvaluationTask | FusedTask:
        """Return the task that scores the whole batch."""
        if not self.has_final_genomes:
            return FusedTask(self.island.index, self.stream, self.proposal)
        return EvaluationTask(self.island.index, self.stream, self.proposal.parents)

    @classmethod
    def from_external(cls, island: Island, genomes: Array) -> "Batch":
        """Return a batch of unrequested genomes, at a position that no offspring has."""
        stream = Stream(0, island.stats.evaluation_count)
        return cls(island, -1, stream, Proposal.given(genomes, len(genomes)), Origin.EXTERNAL)
