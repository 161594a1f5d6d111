"""The values that a resumed run takes from its store.

Every run imports this module, so it must not import SQLite.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RestoredValues:
    """Values from an earlier call that a resumed run must keep. None means that none is stored.

    Attributes:
        has_results: Whether the store holds a result. Until then, it fixes only the seed.
        seed: The seed, which may have been drawn at random.
        population: The keyword `population`.
        concurrency: The concurrency of the latest call.
        algorithm: The stored text of the algorithm, which may have been a default.
        planned_budget: The number of evaluations for which the algorithm and the population size
            were chosen; infinity if there was no limit.
        initial_count: The number of genomes in the keyword `initial`.
        prior_count: The number of usable prior evaluations.
        prior_digest: The digest of their genomes and scores.
        rejection_scale: The unit of the stored constraint violations.
        isolation_seconds: How long evaluations run in a subprocess, because one may have crashed
            an earlier call.
        has_ordered_choices: As in `Task`.
        has_legacy_cmaes: As in `Task`.
    """

    has_results: bool = False
    seed: int | None = None
    population: int | None = None
    concurrency: int | None = None
    algorithm: str | None = None
    planned_budget: float | None = None
    initial_count: int | None = None
    prior_count: int = 0
    prior_digest: str | None = None
    rejection_scale: float | None = None
    isolation_seconds: float = 0.0
    has_ordered_choices: bool = False
    has_legacy_cmaes: bool = False


NOTHING_RESTORED = RestoredValues()
