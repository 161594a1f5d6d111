"""The default of `concurrency`, and the warning about workers that a run leaves idle.

A step is `concurrency` simultaneous evaluations. A search learns between steps only, so a wider one
reaches a worse result for the same budget, and the default leaves a minimum number of steps.
"""

import logging
import math
import os
from dataclasses import dataclass

from skerry.api.config import RunConfig
from skerry.api.pool_factory import count_available_workers, uses_auto_pool
from skerry.coordinator.engine.config import EngineConfig
from skerry.shared.algorithm import AnyAlgorithm, is_model_based, supports_steady_state
from skerry.shared.errors import InputError
from skerry.shared.problem import Problem
from skerry.storage.restored_values import RestoredValues

MIN_STEPS = 4
"""The steps that the default leaves, if the user asked for workers or for a cluster."""
FIDELITY_BUDGET_FACTOR = 2
"""With early stopping, a budget pays for at least this many times as many evaluations."""
AUTO_WIDTH_FACTOR = 0.75
"""Under `workers="auto"`, the limit is this times the cube root of `evaluations`, so that a larger
machine does not give a clearly worse result. docs/performance.md has the cost of width."""
MAX_OPEN_ENDED_AUTO_CONCURRENCY = 8
"""The limit under "auto" with neither `evaluations` nor `seconds`. Such a run ends after a number
of generations, so that wider ones would make an inexpensive run slower."""
CONCURRENCY_VARIABLE = "SKERRY_CONCURRENCY"
"""The environment variable that replaces the default."""

_MIN_BUSY_FRACTION = 0.75
"""Below this expected fraction of busy workers, the run warns."""
_MIN_GENERATION_SIZE = 2

_log = logging.getLogger("skerry")


@dataclass(frozen=True)
class ConcurrencyPlan:
    concurrency: int
    cause: str
    """The reason for this value, as a clause for the warning."""


def plan_concurrency(
    fitness: object, config: RunConfig, restored: RestoredValues
) -> ConcurrencyPlan:
    """Return the keyword, or else the stored value, or else the default."""
    if config.concurrency:
        return ConcurrencyPlan(config.concurrency, f"concurrency is {config.concurrency}")
    if stored := restored.concurrency:
        return ConcurrencyPlan(stored, f"the stored run has concurrency={stored}")
    # Workers take whole batches or islands of a built-in problem. A vectorized function is usually
    # fastest in large batches, so it is divided only among workers that the user asked for.
    keeps_batches = config.vectorized and (config.workers == 0 or uses_auto_pool(config))
    if config.population or keeps_batches or isinstance(fitness, Problem):
        return ConcurrencyPlan(1, "concurrency is 1")
    if text := os.environ.get(CONCURRENCY_VARIABLE):
        if not (text.isdecimal() and int(text)):
            raise InputError(f"{CONCURRENCY_VARIABLE}: expected a positive integer, got {text!r}")
        return ConcurrencyPlan(int(text), f"{CONCURRENCY_VARIABLE} is {text}")
    limit, cause = _compute_limit(config)
    worker_count = max(count_available_workers(config), 1) if limit > 1 else math.inf
    if worker_count <= limit:
        return ConcurrencyPlan(int(worker_count), f"it started with concurrency={worker_count}")
    return ConcurrencyPlan(int(limit), f"{cause} limits the default concurrency to {limit}")


def compute_auto_limit(budget: int) -> int:
    """Return the highest default concurrency under `workers="auto"`."""
    return round(AUTO_WIDTH_FACTOR * math.cbrt(budget))


def _compute_limit(config: RunConfig) -> tuple[float, str]:
    """Return the highest default concurrency, and the setting from which it follows."""
    is_auto = uses_auto_pool(config)
    if config.evaluations:
        budget = config.evaluations * (FIDELITY_BUDGET_FACTOR if config.fidelity else 1)
        limit = compute_auto_limit(budget) if is_auto else budget // MIN_STEPS
        return max(limit, 1), f"evaluations={config.evaluations}"
    if is_auto and config.seconds is None:
        return MAX_OPEN_ENDED_AUTO_CONCURRENCY, 'workers="auto" without evaluations'
    return math.inf, ""


class IdleWorkerReporter:
    """Warns once if a run has more workers than its search can occupy."""

    def __init__(
        self, config: RunConfig, engine_config: EngineConfig, plan: ConcurrencyPlan
    ) -> None:
        self._config = config
        self._engine_config = engine_config
        self._plan = plan
        self._has_warned = False

    def on_capacity(self, worker_count: int) -> None:
        busy_count = self._count_simultaneous_tasks()
        if self._has_warned or busy_count >= _MIN_BUSY_FRACTION * worker_count:
            return
        self._has_warned = True
        _log.warning(
            "skerry can keep only about %d of %d workers busy, because %s",
            busy_count,
            worker_count,
            self._describe_remedy(worker_count),
        )

    def _count_simultaneous_tasks(self) -> float:
        engine_config = self._engine_config
        if engine_config.is_asynchronous:
            return math.inf
        batch_size = engine_config.required_batch_size or 1
        sizes = map(self._get_generation_size, engine_config.algorithms)
        return sum(math.ceil(size / batch_size) for size in sizes)

    def _get_generation_size(self, algorithm: AnyAlgorithm) -> int:
        if is_model_based(algorithm):
            return algorithm.batch_size
        if self._config.population or self._config.vectorized or supports_steady_state(algorithm):
            return algorithm.size
        # The generations of CMA-ES with a surrogate, and of L-SHADE, shrink to this.
        island_count = len(self._engine_config.algorithms)
        return max(math.ceil(self._plan.concurrency / island_count), _MIN_GENERATION_SIZE)

    def _describe_remedy(self, worker_count: int) -> str:
        config = self._config
        if batch_size := self._engine_config.required_batch_size:
            return (
                f"a worker takes a whole batch of up to {batch_size} genomes. Pass a smaller "
                "batch_size, or a larger population."
            )
        if config.population:
            return f"population is {config.population}. Omit population, or raise it."
        return (
            f"{self._plan.cause}. Pass concurrency={worker_count} to use them all: the run ends "
            "sooner, but makes less progress per evaluation."
        )
