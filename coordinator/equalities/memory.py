"""The variables of the search on equality constraints, and their stored form."""

from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.equalities import newton
from skerry.coordinator.equalities.bands import Bands, ValueStatistics
from skerry.coordinator.equalities.projection import UnitBox
from skerry.coordinator.equalities.sqp import allocate_searches
from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array, Population

_PREFIX = "equality "
_EVOLUTION_PREFIX = "equality evolution "


@dataclass(slots=True)
class EqualityMemory:
    """The columns of the constraint values are those of functions, then those of limits.

    Only a new copy is modified, by assigning its attributes.

    Attributes:
        repairs: See `NewtonRepair`, as for the next five.
        anchors: Finished feasible repairs, latest first, whose Jacobians new repairs start from.
        searches: The unfinished SQP searches, by ascending id.
        population: The population of the evolution.
        evolution_memory: Its other variables.
        immigrants: Feasible genomes of other sources, which the evolution has not yet received.
        proposal_count: The number of genomes that were proposed.
        local_count: The part of them that SQP has requested.
        accepted_count: `proposal_count` when the evolution last received offspring.
        search_count: The number of searches that were started.
        success_rate: The fraction of recent steps whose repair has succeeded.
    """

    function_statistics: ValueStatistics
    output_statistics: ValueStatistics
    repairs: Array
    requests: Array
    next_id: int
    difference_index: int
    is_calibrated: bool
    fold_test_counts: Array
    anchors: Array
    searches: Array
    population: Population
    evolution_memory: StoredMemory
    immigrants: Population
    proposal_count: int = 0
    local_count: int = 0
    accepted_count: int = 0
    search_count: int = 0
    success_rate: float = 1.0

    @classmethod
    def create(cls, empty: Population, evolution_memory: StoredMemory) -> "EqualityMemory":
        shape = 0, empty.genomes.shape[1], 0, empty.scores.shape[1]
        return cls(
            function_statistics=ValueStatistics.create(0),
            output_statistics=ValueStatistics.create(0),
            repairs=newton.allocate_repairs(*shape),
            requests=newton.allocate_requests(*shape),
            next_id=1,
            difference_index=0,
            is_calibrated=False,
            fold_test_counts=np.zeros(0),
            anchors=newton.allocate_repairs(*shape),
            searches=allocate_searches(*shape),
            population=empty,
            evolution_memory=evolution_memory,
            immigrants=empty,
        )

    @property
    def function_count(self) -> int:
        return len(self.function_statistics.minima)

    @property
    def output_count(self) -> int:
        return len(self.output_statistics.minima)

    @property
    def has_equality(self) -> bool:
        return self.function_statistics.has_equality or self.output_statistics.has_equality

    def get_bands(self) -> Bands:
        return self.function_statistics.bands.append_columns(self.output_statistics.bands)

    def resize_columns(self, function_count: int, output_count: int) -> "EqualityMemory":
        """Return a copy for these column counts, without the repairs and searches."""
        memory = replace(self)
        if function_count != self.function_count:
            memory.function_statistics = ValueStatistics.create(function_count)
        if output_count != self.output_count:
            memory.output_statistics = ValueStatistics.create(output_count)
        memory.repairs = memory.anchors = newton.allocate_repairs(0, *memory._shape)
        memory.fold_test_counts = np.zeros(function_count + output_count)
        memory.requests = newton.allocate_requests(0, *memory._shape)
        memory.searches = allocate_searches(0, *memory._shape)
        return memory

    def create_newton_repair(self, box: UnitBox) -> newton.NewtonRepair:
        return newton.NewtonRepair(
            box,
            self.get_bands(),
            self.repairs.copy(),
            self.requests.copy(),
            self.next_id,
            self.difference_index,
            self.is_calibrated,
            self.fold_test_counts.copy(),
        )

    def with_newton_repair(self, repair: newton.NewtonRepair) -> "EqualityMemory":
        return replace(
            self,
            repairs=repair.repairs,
            requests=repair.requests,
            next_id=repair.next_id,
            difference_index=repair.difference_index,
            is_calibrated=repair.is_calibrated,
            fold_test_counts=repair.fold_test_counts,
        )

    def create_repairs(self, genomes: Array, box: UnitBox) -> Array:
        """Return a repair for each genome, linearized at the nearest anchor."""
        repairs = newton.allocate_repairs(len(genomes), *self._shape)
        if len(self.anchors):
            positions = (self.anchors["genome"] - genomes[0]) / box.ranges
            products = ((genomes - genomes[0]) / box.ranges) @ positions.T
            rows = ((positions**2).sum(axis=1) - 2 * products).argmin(axis=1)
            for name in ("genome", "values", "jacobians"):
                repairs[name] = self.anchors[name][rows]
        return repairs

    def add_anchors(self, repairs: Array, max_count: int) -> None:
        if len(repairs):
            self.anchors = newton.append_records(repairs, self.anchors)[:max_count]

    def add_search(self, weights: Array) -> np.void:
        """Append a search, and return a view of it."""
        self.searches = newton.append_records(self.searches, allocate_searches(1, *self._shape))
        self.search_count += 1
        search: np.void = self.searches[-1]
        search["weights"] = weights
        return search

    @property
    def _shape(self) -> tuple[int, int, int]:
        column_count = self.function_count + self.output_count
        return self.population.genomes.shape[1], column_count, self.population.scores.shape[1]

    def to_stored(self) -> StoredMemory:
        stored = {
            **_store_statistics("function", self.function_statistics),
            **_store_statistics("output", self.output_statistics),
            "repairs": self.repairs,
            "requests": self.requests,
            "next id": self.next_id,
            "difference index": self.difference_index,
            "is calibrated": self.is_calibrated,
            "fold test counts": self.fold_test_counts,
            "anchors": self.anchors,
            "searches": self.searches,
            "genomes": self.population.genomes,
            "scores": self.population.scores,
            "immigrant genomes": self.immigrants.genomes,
            "immigrant scores": self.immigrants.scores,
            "proposal count": self.proposal_count,
            "local count": self.local_count,
            "accepted count": self.accepted_count,
            "search count": self.search_count,
            "success rate": self.success_rate,
        }
        return {_PREFIX + key: value for key, value in stored.items()} | {
            _EVOLUTION_PREFIX + key: value for key, value in self.evolution_memory.items()
        }

    @classmethod
    def from_stored(cls, all_stored: StoredMemory) -> "EqualityMemory | None":
        """Invert `to_stored`, or return None if `all_stored` has none of its keys."""
        stored = _select_keys(all_stored, _PREFIX)
        if not stored:
            return None
        return cls(
            function_statistics=_restore_statistics("function", stored),
            output_statistics=_restore_statistics("output", stored),
            repairs=stored["repairs"],
            requests=stored["requests"],
            next_id=stored["next id"],
            difference_index=stored["difference index"],
            is_calibrated=stored["is calibrated"],
            fold_test_counts=stored["fold test counts"],
            anchors=stored["anchors"],
            searches=stored["searches"],
            population=Population(stored["genomes"], stored["scores"]),
            evolution_memory=_select_keys(all_stored, _EVOLUTION_PREFIX),
            immigrants=Population(stored["immigrant genomes"], stored["immigrant scores"]),
            proposal_count=stored["proposal count"],
            local_count=stored["local count"],
            accepted_count=stored["accepted count"],
            search_count=stored["search count"],
            success_rate=stored["success rate"],
        )


def _select_keys(stored: StoredMemory, prefix: str) -> StoredMemory:
    return {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}


def _store_statistics(name: str, statistics: ValueStatistics) -> StoredMemory:
    return {
        f"{name} samples": statistics.samples,
        f"{name} minima": statistics.minima,
        f"{name} floor counts": statistics.floor_counts,
        f"{name} count": statistics.count,
        f"{name} has tolerance": statistics.has_tolerance,
    }


def _restore_statistics(name: str, stored: StoredMemory) -> ValueStatistics:
    keys = ("samples", "minima", "floor counts", "count", "has tolerance")
    return ValueStatistics(*(stored[f"{name} {key}"] for key in keys))
