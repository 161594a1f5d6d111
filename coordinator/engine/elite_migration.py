"""Migration between islands that keep an archive of elites."""

from collections.abc import Sequence

from skerry.coordinator.engine.island import Island
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import Population


def list_elite_archives(islands: Sequence[Island]) -> list[EliteArchive]:
    """Return the archive of each island, or nothing if the run has no descriptors."""
    return [island.elites for island in islands if island.elites is not None]


def merge_archives(archive: EliteArchive, sources: Sequence[EliteArchive]) -> EliteArchive:
    """Return `archive` with all elites of `sources` that improve it.

    A few migrants would leave every island to fill the same cells again.
    """
    for source in sources:
        archive = archive.add_archive(source)
    return archive


def take_best_elite(archive: EliteArchive) -> Population:
    return archive.take_population(archive.objectives.argsort()[:1])
