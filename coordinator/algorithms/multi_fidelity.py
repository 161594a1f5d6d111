"""Early stopping: a search at a low fidelity, whose best genomes are promoted to the full fidelity.

The screening search runs at one low fidelity. A second search learns from the full evaluations,
and proposes direct ones, which are not screened. Its share of the budget grows with the distrust
in the low fidelity, so that a run recovers if that ranks genomes poorly.

A batch has one fidelity, so that the workers of a synchronous run finish at the same time.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.steady_state_search import SteadyStateSearch
from skerry.coordinator.algorithms.surrogate_assisted import Surrogate
from skerry.coordinator.selection import ranking
from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.shared.algorithm import (
    AS_GIVEN,
    AlgorithmConfig,
    ModelBasedAlgorithm,
    Proposal,
    State,
    StoredMemory,
    decode_memory,
    encode_memory,
    is_built_in,
    is_model_based,
    learns_from_any_batch,
    supports_steady_state,
    validate_created_genomes,
)
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.fidelity import Fidelity, select_screening_fidelity
from skerry.shared.population import OBJECTIVE, Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.fidelity_space import COST_TOLERANCE, append_fidelity, remove_fidelity
from skerry.shared.spaces.numeric import MIN_RANGE, NumericSpace

FIRST_PROMOTION_COST = 3
"""The cost for each worker after which a run gets its first result."""
FULL_SHARE_GROWTH = 0.01
"""Screening has diminishing returns, so the share of the budget for full evaluations grows by
this for each full evaluation's worth of a worker's time."""
MAX_PLANNED_FULL_SHARE, MAX_FULL_SHARE = 0.5, 0.9
"""The limit of that growth, and the share with complete distrust."""
MIN_DIRECT_SHARE, MAX_DIRECT_SHARE = 0.33, 0.85
"""The fraction of the full evaluations that are direct."""
MIN_DIRECT_TRAINING_SIZE = 4
"""The full evaluations that precede the first direct one."""
ELITE_COUNT = 4
"""The best full evaluations, of which the direct ones raise the distrust."""
MIN_CORRELATION_SIZE = 4
MIN_FINAL_COUNT, MAX_FINAL_SHARE = 2, 1 / 2
"""The limits on the full evaluations that end the budget, of which each worker gets one."""
FRONT_FINAL_SHARE = 1 / 3
"""Their least share with several objectives, because each point of the front needs one."""
MIN_PROMOTION_DISTANCE = 0.12
"""The root mean square difference of the genes, as fractions of their ranges, below which a genome
is not promoted. Next to a better one, it would probably give the same result."""
SPREAD_CANDIDATE_COUNT = 100
MIN_STARTING_COUNT = 4
"""The least number of genomes with which prior evaluations of other fidelities start a run."""


def build_multi_fidelity_strategy(
    algorithm_config: AlgorithmConfig, task: Task, fidelity: Fidelity
) -> "MultiFidelityStrategy":
    """Return the strategy for one island. `task.budget` is in full evaluations."""
    assert isinstance(task.space, NumericSpace)
    screening_fidelity = select_screening_fidelity(fidelity)
    screening_budget = (1 - FRONT_FINAL_SHARE) * task.budget * fidelity.high / screening_fidelity
    screening_search = _build_search(algorithm_config, replace(task, budget=screening_budget))
    full_task = task
    if screening_fidelity < fidelity.high:
        full_task = replace(task, is_warm_start=True)  # the promotions are its starting points
        if isinstance(screening_search, SteadyStateSearch):  # they are too few for a population
            algorithm_config = Surrogate()
    full_search = _build_search(algorithm_config, full_task)
    concurrency = task.population or task.concurrency
    final_count = max(MIN_FINAL_COUNT, concurrency)
    if task.objectives > 1 and task.budget < math.inf:
        final_count = max(final_count, int(FRONT_FINAL_SHARE * task.budget))
    return MultiFidelityStrategy(
        space=task.space,
        screening_fidelity=screening_fidelity,
        full_fidelity=fidelity.high,
        screening_search=screening_search,
        full_search=full_search,
        concurrency=concurrency,
        final_count=int(max(min(final_count, MAX_FINAL_SHARE * task.budget), 1)),
    )


def _build_search(algorithm_config: AlgorithmConfig, task: Task) -> ModelBasedAlgorithm:
    algorithm = algorithm_config.build(task)
    if is_model_based(algorithm):
        return algorithm
    algorithm = algorithm_config.build(replace(task, asynchronous=True))
    if learns_from_any_batch(algorithm) or not supports_steady_state(algorithm):
        raise InputError(
            "algorithm: expected Surrogate, GA, DE, NSGA2 or another algorithm that accepts one "
            f"result at a time with fidelity, got {type(algorithm_config).__name__}"
        )
    return SteadyStateSearch(algorithm, task.space, task.population or task.concurrency)


@dataclass(frozen=True, slots=True)
class Stage:
    """One fidelity's evaluations and search. Their genomes have no fidelity gene."""

    archive: Archive
    state: State

    def observe(
        self, search: ModelBasedAlgorithm, offspring: Population, constraint_values: Array
    ) -> "Stage":
        if not len(offspring):
            return self
        archive = self.archive.append(offspring, constraint_values[:, :0])
        return Stage(archive, search.observe(self.state, offspring, constraint_values))

    def find_rows(self, genomes: Array) -> Array:
        """Return the first row of `archive` that holds each of `genomes`, or -1."""
        return self.archive.find_rows(compute_keys(self.archive.space.quantize_genes(genomes)))

    def find_known(self, genomes: Array, pending: Array) -> Array:
        """Return an (n,) mask of the `genomes` that are evaluated or pending."""
        quantize_genes = self.archive.space.quantize_genes
        pending_keys = set(compute_keys(quantize_genes(pending)))
        is_pending = [key in pending_keys for key in compute_keys(quantize_genes(genomes))]
        is_known: Array = (self.find_rows(genomes) >= 0) | np.array(is_pending, bool)
        return is_known

    def to_stored(self, prefix: str) -> StoredMemory:
        memory = encode_memory(self.state.memory)
        return {
            f"{prefix} evaluated genomes": self.archive.genomes,
            f"{prefix} evaluated scores": self.archive.scores,
            f"{prefix} population genomes": self.state.population.genomes,
            f"{prefix} population scores": self.state.population.scores,
            **{f"{prefix} memory {name}": value for name, value in memory.items()},
        }

    @classmethod
    def from_stored(
        cls, stored: StoredMemory, prefix: str, space: NumericSpace, search: ModelBasedAlgorithm
    ) -> "Stage":
        evaluations, population = (
            Population(stored[f"{prefix} {name} genomes"], stored[f"{prefix} {name} scores"])
            for name in ("evaluated", "population")
        )
        memory = {
            name.removeprefix(f"{prefix} memory "): value
            for name, value in stored.items()
            if name.startswith(f"{prefix} memory ")
        }
        return cls(
            _create_archive(space, evaluations), State(population, decode_memory(search, memory))
        )


@dataclass(frozen=True, slots=True)
class MultiFidelityMemory:
    screening: Stage
    full: Stage
    starting_genomes: Array
    """The best prior evaluations of other fidelities, which are screened first. Their values are
    not comparable with those of either stage."""

    def to_stored(self) -> StoredMemory:
        return {
            **self.screening.to_stored("screening"),
            **self.full.to_stored("full"),
            "starting genomes": self.starting_genomes,
        }


@dataclass(frozen=True)
class MultiFidelityStrategy:
    """Proposes genomes of a `FidelitySpace`. Its population has only full evaluations.

    Attributes:
        space: The search space, without the fidelity gene.
        final_count: The full evaluations that end the budget.
        budget: The full evaluations that the next batch and all later ones may cost; at least 1.
    """

    space: NumericSpace
    screening_fidelity: float
    full_fidelity: float
    screening_search: ModelBasedAlgorithm
    full_search: ModelBasedAlgorithm
    concurrency: int
    final_count: int
    budget: float = math.inf

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.full_search.size

    @property
    def batch_size(self) -> int:
        return self.screening_search.batch_size

    def limit_budget(self, budget: float, is_last: bool) -> "MultiFidelityStrategy":
        return replace(self, budget=min(budget, self.final_count) if is_last else budget)

    def start(self, empty: Population) -> State[MultiFidelityMemory]:
        evaluations = Population(remove_fidelity(empty.genomes), empty.scores)
        screening = Stage(
            _create_archive(self.space, evaluations), self.screening_search.start(evaluations)
        )
        full = Stage(_create_archive(self.space, evaluations), self.full_search.start(evaluations))
        return State(empty, MultiFidelityMemory(screening, full, evaluations.genomes))

    def restore_memory(self, stored: StoredMemory) -> MultiFidelityMemory:
        return MultiFidelityMemory(
            screening=Stage.from_stored(stored, "screening", self.space, self.screening_search),
            full=Stage.from_stored(stored, "full", self.space, self.full_search),
            starting_genomes=stored.get("starting genomes", self.space.allocate_genomes(0)),
        )

    def observe(
        self, state: State[MultiFidelityMemory], offspring: Population, constraint_values: Array
    ) -> State[MultiFidelityMemory]:
        fidelities, starting_genomes = offspring.genomes[:, -1], state.memory.starting_genomes
        is_full, is_low = fidelities == self.full_fidelity, fidelities == self.screening_fidelity
        low_rows, full_rows = np.flatnonzero(is_low & ~is_full), np.flatnonzero(is_full)
        if len(other_rows := np.flatnonzero(~(is_low | is_full))):
            starting_genomes = self._select_starting_genomes(offspring.take(other_rows))
        offspring = Population(remove_fidelity(offspring.genomes), offspring.scores)
        screening = state.memory.screening.observe(
            self.screening_search, offspring.take(low_rows), constraint_values[low_rows]
        )
        full = state.memory.full.observe(
            self.full_search, offspring.take(full_rows), constraint_values[full_rows]
        )
        best = full.state.population
        population = Population(append_fidelity(best.genomes, self.full_fidelity), best.scores)
        return State(population, MultiFidelityMemory(screening, full, starting_genomes))

    def propose_batch(
        self, state: State[MultiFidelityMemory], stream: Stream, count: int, pending: Array
    ) -> tuple[State[MultiFidelityMemory], Proposal]:
        memory, is_full = state.memory, pending[:, -1] == self.full_fidelity
        pending_low, pending_full = pending[~is_full, :-1], pending[is_full, :-1]
        screened_rows = memory.screening.find_rows(memory.full.archive.genomes)
        distrust = _estimate_distrust(memory, screened_rows)
        if low_count := self._count_screenings(memory, count, is_full, distrust):
            screening, genomes = self._propose_screenings(memory, stream, low_count, pending_low)
            memory = replace(memory, screening=screening)
            if len(genomes):
                genomes = append_fidelity(genomes, self.screening_fidelity)
                return State(state.population, memory), Proposal.given(genomes, len(genomes))

        count = int(min(count, self.budget + COST_TOLERANCE))
        direct_count = _count_direct(memory, count, pending_full, screened_rows, distrust)
        genomes = self._select_promotions(memory, count - direct_count, pending_full)
        if missing_count := count - len(genomes):
            pending_full = np.vstack([pending_full, genomes])
            full, direct = self._propose_genomes(
                self.full_search, memory.full, stream, missing_count, pending_full
            )
            memory, genomes = replace(memory, full=full), np.vstack([genomes, direct])
        genomes = append_fidelity(genomes, self.full_fidelity)
        return State(state.population, memory), Proposal.given(genomes, len(genomes))

    def _select_starting_genomes(self, priors: Population) -> Array:
        """Return the best uncrowded genomes of each fidelity in turn, from the highest."""
        priors = priors.take(np.flatnonzero(ranking.are_measured(priors.scores)))
        fidelities, ranks = priors.genomes[:, -1], np.empty(len(priors))
        for fidelity in np.unique(fidelities):
            rows = np.flatnonzero(fidelities == fidelity)
            ranks[rows[ranking.best(priors.scores[rows], len(rows))]] = np.arange(len(rows))
        count = max(MIN_STARTING_COUNT, self.concurrency // 2)
        rows = np.lexsort((-fidelities, ranks))[: count + SPREAD_CANDIDATE_COUNT]
        genomes = remove_fidelity(priors.genomes[rows])
        uncrowded: Array = genomes[~_find_crowded(self.space, genomes, genomes[:0], count)]
        return uncrowded[:count]

    def _propose_screenings(
        self, memory: MultiFidelityMemory, stream: Stream, count: int, pending: Array
    ) -> tuple[Stage, Array]:
        """Return the next screening stage, and up to `count` genomes that it does not know."""
        stage, genomes = memory.screening, memory.starting_genomes
        if len(genomes):
            genomes = genomes[~stage.find_known(genomes, pending)][:count]
        if missing_count := count - len(genomes):
            pending = np.vstack([pending, genomes])
            stage, proposed = self._propose_genomes(
                self.screening_search, stage, stream, missing_count, pending
            )
            # A model repeats a genome only if it finds no other, as in a small space.
            genomes = np.vstack([genomes, proposed[~stage.find_known(proposed, pending)]])
        return stage, genomes

    def _count_screenings(
        self, memory: MultiFidelityMemory, count: int, is_pending_full: Array, distrust: float
    ) -> int:
        """Return how many of `count` genomes to screen, or 0 if full evaluations are due."""
        cost = self.screening_fidelity / self.full_fidelity
        if cost == 1:
            return 0
        screened, completed = memory.screening.archive, memory.full.archive
        full_cost = len(completed) + np.count_nonzero(is_pending_full)
        total_cost = full_cost + cost * (len(screened) + np.count_nonzero(~is_pending_full))
        worker_cost = total_cost / self.concurrency
        share = min(FULL_SHARE_GROWTH * worker_cost, MAX_PLANNED_FULL_SHARE)
        share += (MAX_FULL_SHARE - share) * distrust
        is_due = full_cost + count <= share * (total_cost + count)
        is_due |= not full_cost and worker_cost >= FIRST_PROMOTION_COST
        # Shortly before the final promotions, earlier ones would only displace screenings.
        is_due &= self.budget >= self.final_count + 2 * count
        has_only_failures = len(completed) and not ranking.are_measured(completed.scores).any()
        if (is_due or has_only_failures) and ranking.are_measured(screened.scores).any():
            return 0
        return int(np.clip((self.budget - self.final_count) / cost + COST_TOLERANCE, 0, count))

    def _select_promotions(self, memory: MultiFidelityMemory, count: int, pending: Array) -> Array:
        """Return up to `count` of the best screened genomes that have no full evaluation."""
        screened, completed = memory.screening.archive, memory.full.archive
        if not (count and len(screened)):
            return pending[:0]
        candidate_count = len(completed) + len(pending) + count + SPREAD_CANDIDATE_COUNT
        rows = ranking.best(screened.scores, candidate_count)
        rows = rows[ranking.are_measured(screened.scores[rows])]
        rows = rows[memory.screening.find_rows(screened.genomes[rows]) == rows]
        rows = rows[~memory.full.find_known(screened.genomes[rows], pending)]
        rows = rows[: count + SPREAD_CANDIDATE_COUNT]
        if len(rows) and screened.scores.shape[1] == OBJECTIVE + 1:  # a front has its own spread
            promoted = np.vstack([completed.genomes[-SPREAD_CANDIDATE_COUNT:], pending])
            is_crowded = _find_crowded(self.space, screened.genomes[rows], promoted, count)
            if self.budget < self.final_count + 1:  # the best may refine an earlier promotion
                is_crowded[0] &= rows[0] != ranking.find_best_row(screened.scores)
            has_direct = len(completed) >= MIN_DIRECT_TRAINING_SIZE
            rows = rows[~is_crowded] if has_direct else rows[np.argsort(is_crowded, kind="stable")]
        genomes: Array = screened.genomes[rows[:count]]
        return genomes

    def _propose_genomes(
        self, search: ModelBasedAlgorithm, stage: Stage, stream: Stream, count: int, pending: Array
    ) -> tuple[Stage, Array]:
        state, proposal = search.propose_batch(stage.state, stream, count, pending)
        genomes = self.space.allocate_genomes(min(count, len(proposal)))
        explicit = proposal.parents[:count]
        if len(explicit) < len(genomes):
            self.space.sample(stream, genomes)
        if len(explicit):
            genomes[: len(explicit)] = explicit
        if not is_built_in(search):
            validate_created_genomes(self.space, genomes)
        return Stage(stage.archive, state), genomes


def _create_archive(space: NumericSpace, evaluations: Population) -> Archive:
    return Archive.create(space, evaluations, np.empty((len(evaluations), 0)))


def _estimate_distrust(memory: MultiFidelityMemory, screened_rows: Array) -> float:
    """Return 0 to 1: the elites that are direct, or the negated rank correlation of the fidelities.

    `screened_rows` has the screening row of each full evaluation, and -1 for a direct one.
    """
    scores, is_direct = memory.full.archive.scores, screened_rows < 0
    distrust = is_direct[ranking.best(scores, ELITE_COUNT)].sum() / ELITE_COUNT
    if np.count_nonzero(~is_direct) >= MIN_CORRELATION_SIZE:
        pair = memory.screening.archive.scores[screened_rows[~is_direct]], scores[~is_direct]
        ranks = np.array([ranking.compute_ranks(rows) for rows in pair])
        if ranks.std(axis=1).all():
            distrust = max(distrust, -np.corrcoef(ranks)[0, 1])
    return float(distrust)


def _count_direct(
    memory: MultiFidelityMemory, count: int, pending: Array, screened_rows: Array, distrust: float
) -> int:
    """Return how many of `count` full evaluations the second search proposes."""
    if len(screened_rows) < MIN_DIRECT_TRAINING_SIZE:
        return 0
    screened_rows = np.append(screened_rows, memory.screening.find_rows(pending))
    share = min(max(distrust, MIN_DIRECT_SHARE), MAX_DIRECT_SHARE)
    due_count = int(share * (len(screened_rows) + count - MIN_DIRECT_TRAINING_SIZE))
    missing_count = due_count - np.count_nonzero(screened_rows < 0)
    return int(np.clip(missing_count, 0, math.ceil(share * count)))


def _find_crowded(space: NumericSpace, genomes: Array, promoted: Array, count: int) -> Array:
    """Return a mask of the `genomes` close to one of `promoted`, or to an earlier, uncrowded one.

    It is exact up to the first `count` uncrowded rows.
    """
    ranges = np.maximum(space.high - space.low, MIN_RANGE)
    points = (space.quantize_genes(genomes) - space.low) / ranges

    def find_close(point: Array) -> Array:
        is_close: Array = ((points - point) ** 2).mean(axis=1) < MIN_PROMOTION_DISTANCE**2
        return is_close

    is_crowded = np.zeros(len(points), bool)
    for point in (space.quantize_genes(promoted) - space.low) / ranges:
        is_crowded |= find_close(point)
    for row, point in enumerate(points):
        if count and not is_crowded[row]:
            is_crowded[row + 1 :] |= find_close(point)[row + 1 :]
            count -= 1
    return is_crowded
