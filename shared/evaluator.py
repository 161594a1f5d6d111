"""The interface through which a worker evaluates genomes."""

from abc import ABC, abstractmethod

from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import MetadataByRow


class Evaluator(ABC):
    """Computes the scores of encoded genomes."""

    requires_full_batch = False
    """Whether a score may depend on the other genomes of its call, so that no batch is split."""

    @abstractmethod
    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        """Fill `scores` in place. It may also repair or tune `genomes` in place.

        After a slow evaluation, which has metadata, it may mark all later rows as PENDING.

        Args:
            space: The search space.
            genomes: (n, ...) encoded genomes.
            stream: The random stream of the first genome.
            scores: (n, 2 + objective_count) array from `allocate_scores`.

        Returns:
            Metadata by row, with the cause of at least the first failure.
        """

    def close(self) -> None:  # noqa: B027
        """Terminate any subprocess that an evaluation started."""
