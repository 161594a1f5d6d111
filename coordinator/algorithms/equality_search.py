"""The search on equality constraints: evolution of repaired offspring, and restarted SQP.

SQP has the first evaluations, because it reaches a feasible local optimum soonest. Later it has a
share of them, and starts from random genomes and from the evolution's best ones.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skerry.coordinator.algorithms.lshade import LSHADEMemory
from skerry.coordinator.algorithms.steady_state_evolution import (
    NO_TARGET,
    EvolutionState,
    SteadyStateEvolution,
)
from skerry.coordinator.equalities import newton
from skerry.coordinator.equalities.bands import MAX_SAMPLE_COUNT, MIN_SAMPLE_COUNT
from skerry.coordinator.equalities.memory import EqualityMemory
from skerry.coordinator.equalities.projection import UnitBox, find_continuous_genes
from skerry.coordinator.equalities.sqp import FeasibleSQP
from skerry.coordinator.selection import ranking
from skerry.coordinator.surrogates.archive import compute_keys
from skerry.shared.algorithm import State
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import Reals
from skerry.shared.spaces.wide_bounds import narrow_space

MAX_GENE_COUNT = 300
MAX_FUNCTION_COLUMN_COUNT = 128
"""Further values of the constraint functions are represented by their maximum."""
LOCAL_SHARE, FRONT_LOCAL_SHARE = 0.25, 0.1
"""SQP's share of the evaluations after its exclusive phase, for one and for several objectives."""
EXCLUSIVE_SHARE, FRONT_EXCLUSIVE_SHARE = 0.7, 0.3
EXCLUSIVE_EVALUATIONS_PER_GENE = 100
"""The exclusive phase ends at this count, or at that share of the budget."""
ANCHOR_COUNT = 100
_MAX_SEARCH_COUNT = 64
_ATTEMPT_COUNT = 3
"""How often repairs are started to replace those that the constraint functions never accept."""
_SUFFICIENT_SUCCESS_RATE, _MIN_REPAIR_RATE = 0.25, 0.02
_SUCCESS_RATE_DECAY = 0.995
_REJECTION_OFFSET = 1e100
"""Ranks a rejected genome below any that has a fitness."""


def create_equality_search(task: Task) -> "EqualitySearch | None":
    """Return None unless `task` has constraints, and continuous genes with which to meet them."""
    space = task.space
    if not (task.constrained and isinstance(space, Reals)) or task.has_fidelity:
        return None
    is_suitable = space.size <= MAX_GENE_COUNT and find_continuous_genes(space).any()
    return EqualitySearch(task) if is_suitable else None


@dataclass(frozen=True)
class EqualitySearch:
    """Proposes genomes, and learns from all evaluations whether there is an equality at all."""

    task: Task

    @cached_property
    def box(self) -> UnitBox:
        assert isinstance(self.task.space, Reals)
        return UnitBox.from_space(self.task.space)

    @cached_property
    def evolution(self) -> SteadyStateEvolution:
        return SteadyStateEvolution(self.task)

    def start(self, empty: Population) -> EqualityMemory:
        return EqualityMemory.create(empty, self.evolution.start(empty).memory.to_stored())

    def _sample_functions(self, memory: EqualityMemory, stream: Stream) -> EqualityMemory:
        """Learn the scales of the constraint functions, if they are not yet known."""
        compute_values = self.task.compute_function_values
        if compute_values is None or memory.function_statistics.count >= MAX_SAMPLE_COUNT:
            return memory
        genomes = self.task.space.allocate_genomes(MAX_SAMPLE_COUNT)
        self.task.space.sample(stream, genomes)
        values = compute_values(genomes)
        if not memory.function_count:
            column_count = min(values.shape[1], MAX_FUNCTION_COLUMN_COUNT)
            memory = memory.resize_columns(column_count, memory.output_count)
        values = _resize_columns(values, memory.function_count)
        return replace(memory, function_statistics=memory.function_statistics.add_values(values))

    def observe(
        self, memory: EqualityMemory, offspring: Population, output_values: Array
    ) -> EqualityMemory:
        """Record results. The repairs advance only when genomes are next needed."""
        requests = memory.requests.copy()
        pending_rows = np.flatnonzero(requests["status"] == newton.PENDING)
        result_rows = _find_rows(requests["genome"][pending_rows], offspring.genomes)
        rows, result_rows = pending_rows[result_rows >= 0], result_rows[result_rows >= 0]
        is_external, is_iterate = np.ones((2, len(offspring)), bool)
        is_external[result_rows] = False
        is_iterate[result_rows] = requests["gene"][rows] == newton.ITERATE
        if output_values.shape[1] > memory.output_count:
            memory = memory.resize_columns(memory.function_count, output_values.shape[1])
            limits = self.task.output_constraints
            has_tolerance = any(math.isinf(low) and high > 0 for _, low, high in limits)
            memory.output_statistics = replace(
                memory.output_statistics, has_tolerance=has_tolerance
            )
        elif len(rows):
            requests["status"][rows] = newton.DONE
            requests["scores"][rows] = offspring.scores[result_rows]
            requests["values"][rows, memory.function_count :] = output_values[result_rows]
            memory = replace(memory, requests=requests)
        if self.task.objectives > 1 and memory.has_equality:
            is_external &= ranking.are_feasible(offspring.scores)
            immigrants = [memory.immigrants, offspring.take(np.flatnonzero(is_external))]
            memory = replace(memory, immigrants=Population.join(immigrants))
        statistics = memory.output_statistics.add_values(output_values[is_iterate])
        return replace(memory, output_statistics=statistics)

    def propose_if_detected(
        self, memory: EqualityMemory, best: Population, stream: Stream, count: int, pending: Array
    ) -> tuple[Array, EqualityMemory]:
        """Like `propose_genomes`, but return no genomes unless there is an equality."""
        memory = self._sample_functions(memory, stream)
        if memory.has_equality:
            # Repairs can reveal an inequality that random genomes rarely satisfy.
            genomes, memory = self.propose_genomes(memory, best, stream, count, pending)
            if memory.has_equality:
                return genomes, memory
        return pending[:0], memory

    def propose_genomes(
        self, memory: EqualityMemory, best: Population, stream: Stream, count: int, pending: Array
    ) -> tuple[Array, EqualityMemory]:
        """Return `count` genomes; or fewer in the exclusive phase of SQP, if `task` permits it.

        Args:
            memory: The current memory.
            best: The best evaluations of the run, from any source.
            stream: The source of random numbers.
            count: The number of genomes.
            pending: (n, gene_count) genomes that were proposed, and have no score yet.
        """
        memory = self._sample_functions(memory, stream)
        step = _ProposalStep(self, memory, best, stream.generator(MUTATE))
        step.cancel_lost_repairs(pending)
        if step.count_queued() < count:
            count = step.fill_queue(count)
        return step.take_genomes(count), step.create_memory()


class _ProposalStep:
    """The mutable state of one call to `propose_genomes`."""

    def __init__(
        self,
        search: EqualitySearch,
        memory: EqualityMemory,
        best: Population,
        rng: np.random.Generator,
    ) -> None:
        self._task, self._evolution, self._best, self._rng = (
            search.task,
            search.evolution,
            best,
            rng,
        )
        self._memory = replace(memory, searches=memory.searches.copy())
        self._newton = memory.create_newton_repair(search.box)
        evolution_memory = LSHADEMemory.from_stored(memory.evolution_memory)
        self._evolution_state: EvolutionState = State(memory.population, evolution_memory)
        self._offspring: list[Array] = []
        best_objective = np.inf
        if len(best) and (score := ranking.find_best_score(best.scores))[VIOLATION] == 0:
            best_objective = score[OBJECTIVE]
        self._sqp = FeasibleSQP(self._newton, memory.function_count, best_objective)

    def count_queued(self) -> int:
        return int((self._newton.requests["status"] <= newton.QUEUED).sum())

    def cancel_lost_repairs(self, pending: Array) -> None:
        """Cancel the repairs whose genomes were dropped or replaced before their evaluation."""
        requests = self._newton.requests
        requests = requests[requests["status"] == newton.PENDING]
        lost_ids = requests["repair"][_find_rows(requests["genome"], pending) < 0]
        if len(lost_ids):
            search_ids = self._newton.cancel_repairs(lost_ids)["search"]
            searches = self._memory.searches
            self._memory.searches = searches[~np.isin(searches["id"], search_ids)]

    def fill_queue(self, count: int) -> int:
        """Advance and start repairs, and return how many of `count` genomes to propose."""
        task = self._task
        self._dispatch_repairs(self._newton.apply_results())
        self._accept_offspring()
        is_exclusive = self._is_sqp_exclusive()
        min_count = count
        counts_generations = task.population or task.has_generation_limit or math.isinf(task.budget)
        if task.asynchronous and not is_exclusive:  # to amortize the cost of this call
            min_count = max(count, self._evolution.size // 4)
        elif is_exclusive and not (counts_generations or task.asynchronous):
            min_count = min(task.concurrency, count)
        for _ in range(_ATTEMPT_COUNT):
            self._start_searches(min_count, is_exclusive)
            missing_count = min_count - self.count_queued()
            if missing_count > 0:
                self._start_offspring(missing_count)
            self._screen_requests()
            if self.count_queued() >= min_count:
                break
        self._accept_offspring()
        queued_count = self.count_queued()
        return min(max(queued_count - queued_count % task.concurrency, min_count), count)

    def take_genomes(self, count: int) -> Array:
        """Return `count` genomes, with precedence for the sequential work of SQP."""
        requests, repairs, memory = self._newton.requests, self._newton.repairs, self._memory
        rows = np.flatnonzero(requests["status"] == newton.QUEUED)
        is_local = repairs["search"][repairs["id"].searchsorted(requests["repair"][rows])] > 0
        rows = rows[(~is_local).argsort(kind="stable")[:count]]
        requests["status"][rows] = newton.PENDING
        memory.local_count += min(int(is_local.sum()), count)
        memory.proposal_count += count
        genomes: Array = requests["genome"][rows]
        if len(genomes) < count:  # no repair has satisfied the constraint functions
            state, missing_count = self._evolution_state, count - len(genomes)
            others = self._evolution.breed_offspring(state, missing_count, self._rng)[0]
            genomes = np.vstack([genomes, others])
        return genomes

    def create_memory(self) -> EqualityMemory:
        memory, state = self._memory, self._evolution_state
        memory.population, memory.evolution_memory = state.population, state.memory.to_stored()
        return memory.with_newton_repair(self._newton)

    def _screen_requests(self) -> None:
        """Take the steps that the constraint functions reject, which cost no evaluation."""
        memory, compute_values = self._memory, self._task.compute_function_values
        while len(rows := np.flatnonzero(self._newton.requests["status"] == newton.NEW)):
            requests = self._newton.requests
            requests["status"][rows] = newton.QUEUED
            if not (compute_values and memory.function_count):
                return
            values = compute_values(requests["genome"][rows])
            values = _resize_columns(values, memory.function_count)
            requests["values"][rows, : memory.function_count] = values
            is_iterate = requests["gene"][rows] == newton.ITERATE
            memory.function_statistics = memory.function_statistics.add_values(values[is_iterate])
            self._newton.bands = memory.get_bands()
            excess = values.clip(0, 1e100) / memory.function_statistics.bands.scales
            violations = excess.sum(axis=1)  # NaN where an evaluation must report the failure
            rows, violations = rows[violations > 0], violations[violations > 0]
            if len(rows):
                requests["status"][rows], requests["scores"][rows] = newton.DONE, np.inf
                requests["scores"][rows, STATUS] = OK
                requests["scores"][rows, VIOLATION] = _REJECTION_OFFSET * violations.clip(
                    1e-50, 1e50
                )
                self._dispatch_repairs(self._newton.apply_results())

    def _dispatch_repairs(self, repairs: Array) -> None:
        """Return finished repairs to the searches and to the evolution."""
        if not len(repairs):
            return
        memory = self._memory
        self._record_successes(repairs)
        is_measurement, is_local = repairs["only measures"], repairs["search"] > 0
        is_feasible = ranking.are_feasible(repairs["scores"])
        memory.add_anchors(repairs[is_feasible & (is_measurement | ~is_local)], ANCHOR_COUNT)
        is_front_member = is_feasible & ~is_measurement & (self._task.objectives > 1)
        repairs["trial"][is_local] = NO_TARGET
        self._offspring.append(repairs[~is_local | is_front_member])
        for repair in repairs[is_local]:
            row = memory.searches["id"].searchsorted(repair["search"])
            if not self._sqp.advance_search(memory.searches[row], repair):
                memory.searches = np.delete(memory.searches, row)

    def _accept_offspring(self) -> None:
        memory = self._memory
        parts = [Population(rows["genome"], rows["scores"]) for rows in self._offspring]
        offspring = Population.join([*parts, memory.immigrants])
        if len(offspring):
            records = [rows["trial"] for rows in self._offspring]
            records.append(np.full((len(memory.immigrants), 3), NO_TARGET))
            new_count = memory.proposal_count - memory.accepted_count
            self._evolution_state = self._evolution.accept_offspring(
                self._evolution_state, offspring, np.vstack(records), new_count
            )
            memory.immigrants, memory.accepted_count = offspring[:0], memory.proposal_count
        self._offspring = []

    def _start_offspring(self, count: int) -> None:
        state, memory = self._evolution_state, self._memory
        genomes, records = self._evolution.breed_offspring(state, count, self._rng)
        if self._task.is_warm_start and not len(state.population) and len(self._best):
            rows = ranking.best(self._best.scores, math.ceil(count / 2))
            genomes[: len(rows)] = self._best.genomes[rows]
        repairs = memory.create_repairs(genomes, self._newton.box)
        repairs["trial"], repairs["probe allowance"] = records, 1
        is_repaired = self._rng.random(count) < self._get_repair_rate()
        repairs["step limit"][~is_repaired] = 1
        if is_repaired.any():
            projected = self._newton.project_genomes(repairs, genomes)
            genomes[is_repaired] = projected[is_repaired]
        self._newton.start_repairs(repairs, genomes)

    def _get_repair_rate(self) -> float:
        """Return the fraction of offspring to repair. It is low if Newton's method mostly fails."""
        rate = max(self._memory.success_rate / _SUFFICIENT_SUCCESS_RATE, _MIN_REPAIR_RATE)
        return min(rate, 1) if self._memory.has_equality else 0

    def _record_successes(self, repairs: Array) -> None:
        repairs = repairs[(repairs["step count"] > 1) & ~repairs["only measures"]]
        if step_count := repairs["step count"].sum():
            rate = repairs["step count"] @ ranking.are_feasible(repairs["scores"]) / step_count
            weight = 1 - _SUCCESS_RATE_DECAY**step_count
            self._memory.success_rate += float(weight * (rate - self._memory.success_rate))

    def _can_start_search(self) -> bool:
        has_scales = len(self._best) >= min(MIN_SAMPLE_COUNT, self._task.population or np.inf)
        return has_scales and self._memory.has_equality and not self._task.noisy

    def _is_sqp_exclusive(self) -> bool:
        task = self._task
        share = FRONT_EXCLUSIVE_SHARE if task.objectives > 1 else EXCLUSIVE_SHARE
        limit = min(share * task.budget, EXCLUSIVE_EVALUATIONS_PER_GENE * task.space.size)
        return self._can_start_search() and self._memory.proposal_count < limit

    def _start_searches(self, count: int, is_exclusive: bool) -> None:
        memory = self._memory
        share = FRONT_LOCAL_SHARE if self._task.objectives > 1 else LOCAL_SHARE
        share *= max(self._get_repair_rate(), 0.5)
        if is_exclusive:
            new_count = min(count - self.count_queued(), 1 + count // 2 - len(memory.searches))
        elif self._can_start_search() and memory.local_count < share * memory.proposal_count:
            new_count = min(1 + count // 32, 1 + count // 8 - len(memory.searches))
        else:
            return
        for _ in range(min(new_count, _MAX_SEARCH_COUNT - len(memory.searches))):
            genome, weights = self._select_start()
            search = memory.add_search(weights)
            self._sqp.start_search(search, genome)

    def _select_start(self) -> tuple[Array, Array]:
        """Return the first genome of a search, and the weights of the objectives."""
        task, rng, best = self._task, self._rng, self._best
        population, space = self._evolution_state.population, task.space
        assert isinstance(space, Reals)
        if task.objectives > 1:
            return self._select_front_start()
        genome = best.genomes[ranking.find_best_row(best.scores)]
        # Islands that share their results would all start from the same genome.
        is_first = not self._memory.search_count and (task.is_warm_start or task.island_count == 1)
        if len(population) and self._memory.search_count % 2:
            genome = population.genomes[ranking.find_best_row(population.scores)]
        elif not is_first:
            region = narrow_space(space, genome) if task.is_warm_start else space
            genome = rng.uniform(region.low, region.high)
        return genome, np.ones(1)

    def _select_front_start(self) -> tuple[Array, Array]:
        """Select each objective in turn at first, and then random weights."""
        best, count, index = self._best, self._task.objectives, self._memory.search_count
        objectives = best.scores[:, OBJECTIVE:]
        objectives = objectives[(np.abs(objectives) < 1e100).all(axis=1)]
        ranges = np.ptp(objectives, axis=0) if len(objectives) else np.ones(count)
        weights = np.eye(count)[index] + 1e-3 if index < count else self._rng.dirichlet([1] * count)
        return best.genomes[self._rng.integers(len(best))], weights / np.where(ranges, ranges, 1)


def _find_rows(genomes: Array, others: Array) -> Array:
    """Return the row of each of `genomes` among `others`, or -1."""
    if not len(genomes):
        return np.empty(0, np.int64)
    rows = {key: row for row, key in enumerate(compute_keys(others))}
    return np.array([rows.get(key, -1) for key in compute_keys(genomes)], np.int64)


def _resize_columns(values: Array, count: int) -> Array:
    """Return `count` columns. The last is the maximum of any excess, and missing ones are NaN."""
    if values.shape[1] > count > 0:
        return np.column_stack([values[:, : count - 1], values[:, count - 1 :].max(axis=1)])
    if values.shape[1] < count:
        return np.pad(values, [(0, 0), (0, count - values.shape[1])], constant_values=np.nan)
    return values
