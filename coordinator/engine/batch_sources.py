"""Which island is asked next and when an epoch ends: the interface, and synchronous runs."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.tasks import TaskResult


class BatchSource(ABC):
    """The scheduler's access to `RunState.ask` and `RunState.tell`."""

    is_epoch_done = True

    def __init__(self, run_state: RunState, cost_model: CostModel) -> None:
        self.run_state = run_state
        self._cost_model = cost_model

    @abstractmethod
    def start_epoch(self) -> None: ...

    @abstractmethod
    def ask(self, idle_count: int) -> Batch | None:
        """Return the next batch, or None if none can start now. `idle_count` workers wait."""

    @abstractmethod
    def tell(self, batch: Batch, result: TaskResult) -> None: ...

    @abstractmethod
    def abort_epoch(self, partial_results: Sequence[tuple[Batch, TaskResult]]) -> None:
        """End the epoch now. The pending batches are never told, and have these results so far."""

    @abstractmethod
    def on_evaluations_reserved(self) -> None:
        """Shorten the current epoch by the evaluations that `RunState.mark_random` reserved."""

    def count_ready_offspring(self) -> int:
        """Estimate the offspring of whole generations that could start now."""
        return 0


class GenerationalSource(BatchSource):
    """Asks each island for one generation at a time, until its termination criteria are met.

    An active island is in exactly one state: ready, waiting for its batch, or offloaded.
    """

    def __init__(self, run_state: RunState, cost_model: CostModel) -> None:
        super().__init__(run_state, cost_model)
        self.ready_islands: deque[Island] = deque()
        self._active_count = 0

    def start_epoch(self) -> None:
        islands = self.run_state.islands
        self.ready_islands = deque([island for island in islands if not island.is_epoch_done])
        self._active_count = len(self.ready_islands)
        self.is_epoch_done = not self._active_count

    def ask(self, idle_count: int) -> Batch | None:
        if not self.ready_islands:
            return None
        island = self.ready_islands.popleft()
        budget = island.termination.max_evaluations - island.stats.evaluation_count
        return self.run_state.ask(island, budget)

    def tell(self, batch: Batch, result: TaskResult) -> None:
        self.run_state.tell(batch, result)
        self.release_island(batch.island)

    def release_island(self, island: Island) -> None:
        """Make an active island ready again, unless it has reached the end of its epoch."""
        if self._should_continue(island):
            self.ready_islands.append(island)
        else:
            self._active_count -= 1
            self.is_epoch_done = not self._active_count

    def abort_epoch(self, partial_results: Sequence[tuple[Batch, TaskResult]]) -> None:
        self.ready_islands.clear()
        self._active_count, self.is_epoch_done = 0, True
        for batch, result in partial_results:
            self.run_state.tell_partial_generation(batch.island, [result])

    def on_evaluations_reserved(self) -> None:
        islands = self.run_state.islands
        reduction = math.ceil(self.run_state.reserved_evaluations / len(islands))
        for island in islands:
            limit = island.termination.max_evaluations
            # A ready island is asked for at least one genome.
            reduced = max(limit - reduction, island.stats.evaluation_count + 1)
            island.termination = replace(island.termination, max_evaluations=min(reduced, limit))

    def count_ready_offspring(self) -> int:
        if not self.ready_islands:
            return 0
        algorithm = self.run_state.engine_config.algorithms[self.ready_islands[0].index]
        return len(self.ready_islands) * algorithm.size

    def _should_continue(self, island: Island) -> bool:
        return not island.is_epoch_done
