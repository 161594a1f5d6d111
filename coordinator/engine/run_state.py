"""The ask/tell core, which advances every type of algorithm.

The scheduler, `sk.Optimizer` and the replay of a store all call `RunState.ask` for a batch of
genomes, and `RunState.tell` with its scores. Only `GenerationLoop` calls an algorithm itself, for
generations to which none of the cases here applies.

In a synchronous run, a batch is one island's whole generation. In an asynchronous (steady-state)
run, it is a few offspring, many batches are pending at once, and a generation is only a count: as
many evaluations as all the populations have rows.

A model-based algorithm observes every result, whatever its origin, and nothing else changes its
population. In an asynchronous run, `RunState.ask_many` gets several batches from one model fit.

With `noisy=True`, a quarter of the evaluations sample the population again. A new sample replaces
the old score, and only a new sample of the population's best genome is reported as the best result:
that genome was selected by its old sample, so the new one is unbiased. An algorithm that evaluates
its mean in every generation reports that sample instead.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from skerry.coordinator.engine import fidelity_budget
from skerry.coordinator.engine.batch import Batch, Origin
from skerry.coordinator.engine.batch_factory import BatchFactory
from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.constraint_values import compute_constraint_values
from skerry.coordinator.engine.evaluation_log import EvaluationLog
from skerry.coordinator.engine.history import HistoryBuffer
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.migration import MigrationRecord
from skerry.coordinator.engine.statistics import FitnessSummary, RunStatistics, merge_stats
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.equal_genomes import find_equal_rows
from skerry.coordinator.selection.replacement import (
    insert_offspring,
    replace_scores,
)
from skerry.shared.algorithm import (
    Proposal,
    State,
    get_sampling_traits,
    is_archive_based,
    is_model_based,
)
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.errors import OperatorError
from skerry.shared.population import OBJECTIVE, OK, STATUS, Array, Population
from skerry.shared.tasks import TaskResult
from skerry.shared.thread_limits import limit_threads
from skerry.shared.validation import format_value


class RunState:
    """The islands of a run, its history and its remaining budget.

    Attributes:
        last_recorded_generation: The last generation that was offered to `history`.
        is_random: Whether the fitness is treated as random.
        reserved_evaluations: The part of the user's budget that `termination` leaves out, to
            resample the best genome of a random fitness at the end.
    """

    def __init__(
        self, engine_config: EngineConfig, termination: TerminationCriteria, islands: list[Island]
    ) -> None:
        self.engine_config = engine_config
        self.termination = termination
        self.islands = islands
        self.history = HistoryBuffer()
        self.last_recorded_generation = -1
        self.last_migration: MigrationRecord | None = None
        self.is_random = False
        self.reserved_evaluations = 0
        self._keeps_results = engine_config.has_model and len(engine_config.algorithms) > 1
        self._generation_offset = 0
        self._batch_factory = BatchFactory(engine_config)

    @classmethod
    def create(
        cls, engine_config: EngineConfig, termination: TerminationCriteria, empty: Population
    ) -> "RunState":
        """Return the state before generation 0. `empty` has the run's dtypes and no rows."""
        algorithms = enumerate(engine_config.algorithms)
        log = EvaluationLog.create(len(engine_config.algorithms))
        islands = [Island(index, item.start(empty), log=log) for index, item in algorithms]
        if grid := engine_config.objective_spec.grid:
            for island in islands:
                island.elites = EliteArchive.create(grid, empty.genomes)
        return cls(engine_config, termination, islands)

    @property
    def stats(self) -> RunStatistics:
        """The statistics of all islands together."""
        return merge_stats([island.stats for island in self.islands])

    @property
    def evaluation_budget(self) -> float:
        """An estimate of the maximum evaluation count, without the reserved evaluations."""
        return self.termination.compute_evaluation_budget(self.engine_config.total_population_size)

    @property
    def remaining_evaluations(self) -> float:
        """What is left of the user's `evaluations`, with the reserved evaluations."""
        budget = self.termination.max_evaluations + self.reserved_evaluations
        return max(budget - self.stats.evaluation_count, 0)

    def mark_random(self) -> None:
        """Treat the fitness as random from now on."""
        if not self.is_random and self.engine_config.objective_count == 1:
            self.termination, self.reserved_evaluations = self.termination.reserve_samples()
        self.is_random = True
        for island in self.islands:
            if not island.is_random:
                island.is_random, island.best_observed_score = True, ranking.NO_SCORE
                generation = max(island.stats.generation, 0)
                island.stats = island.stats._replace(best_generation=generation)

    def ask(self, island: Island, max_count: float) -> Batch:
        """Return the next batch of `island`, which counts as 1 to `max_count` evaluations.

        In a synchronous run, the island's previous batch must have been told. In an asynchronous
        run, a model-based algorithm needs `ask_many` instead.
        """
        if self.engine_config.is_asynchronous:
            return self._batch_factory.create_offspring_batch(island, int(max_count))
        if fidelity := self.engine_config.fidelity:
            budget = max_count + island.prepaid_cost
            is_last = island.stats.generation + 1 >= self.termination.max_generations
            batch = self._batch_factory.create_generation(island, budget, is_last)
            genomes = batch.proposal.parents
            max_count = fidelity_budget.count_affordable_rows(genomes, budget, fidelity)
        else:
            batch = self._batch_factory.create_generation(island)
        if max_count < len(batch.proposal.mates):
            batch.proposal = batch.proposal.get_slice(0, int(max_count))
        return batch

    def ask_many(
        self, island: Island, count: int, pending: Iterable[tuple[int, Array]], batch_size: int = 1
    ) -> list[Batch]:
        """Return batches of 1 to `count` genomes in all, for an asynchronous model-based island.

        Args:
            island: The island, which adopts the state that `propose_batch` returns.
            count: The number of genomes.
            pending: The island index and (n, ...) genomes of each batch that was not yet told.
            batch_size: The maximum number of genomes in a batch.
        """
        is_joint, budget = self.engine_config.has_joint_models, math.inf
        if fidelity := self.engine_config.fidelity:
            pending = list(pending)
            remaining_count, prepaid_costs = fidelity_budget.compute_remaining_budgets(
                self.islands, pending, self.evaluation_budget, fidelity
            )
            if remaining_count > 0:  # an `Optimizer` can exceed its planned budget
                budget = remaining_count + prepaid_costs[island.index]
        genomes = [rows for index, rows in pending if is_joint or index == island.index]
        if is_joint:  # the island observes these only at the next migration
            others = (other for other in self.islands if other is not island)
            genomes += [result.genomes for other in others for result in other.recent_results]
        return self._batch_factory.create_model_batches(island, count, genomes, batch_size, budget)

    def ask_random(self, island: Island) -> Batch:
        """Return a batch of one random genome for an asynchronous island."""
        return self._batch_factory.create_next_batch(island, Proposal.fresh(1), Origin.SAMPLING)

    def tell(self, batch: Batch, result: TaskResult, proposed_genomes: Array | None = None) -> bool:
        """Apply the scores of a batch, and return whether that completed a generation.

        Args:
            batch: A batch from `ask` or `Batch.from_external`.
            result: One row for each genome of `batch`. Its arrays may be overwritten.
            proposed_genomes: The genomes of a whole generation before the user rounded them. An
                algorithm such as CMA-ES learns only from the genomes that it proposed.
        """
        island, origin, engine_config = batch.island, batch.origin, self.engine_config
        if self._keeps_results:
            island.recent_results += (result.copy(),)
        if origin is Origin.REEVALUATION or self._is_sample_of_best(batch, result):
            self._tell_reevaluation(batch, result)
        elif island.elites is not None:
            self._tell_archive(batch, result, island.elites)
        elif origin is Origin.ALGORITHM and not engine_config.is_asynchronous:
            self._tell_generation(batch, result, proposed_genomes)
        else:
            self._tell_offspring(batch, result)
        if engine_config.is_asynchronous:
            return self._finish_generation_by_count()
        if origin is Origin.EXTERNAL:
            return False
        island.finish_generation(batch.generation, engine_config.has_callback)
        return True

    def observe_result(self, island: Island, result: TaskResult) -> None:
        """Pass evaluations to the island's model-based algorithm, without counting them."""
        algorithm = self.engine_config.algorithms[island.index]
        assert is_model_based(algorithm)
        constraint_values, island.constraint_element_counts = compute_constraint_values(
            self.engine_config.objective_spec, result, island.constraint_element_counts
        )
        with limit_threads():  # an evaluation may have more
            state = algorithm.observe(island.state, result.population, constraint_values)
        island.state = _validate_state(state, "observe")

    def tell_partial_generation(self, island: Island, results: Iterable[TaskResult]) -> None:
        """Count the results of a generation that is not complete, with no call to the algorithm."""
        results = list(results)
        for result in results:
            self.count_offspring(island, result)
        if results and not len(island.state.population):  # so that there is one to report
            joined, fidelity = TaskResult.join(results), self.engine_config.fidelity
            if fidelity:
                joined = fidelity_budget.remove_pruned_rows(joined, fidelity)
            population = joined.population
            island.state = State(population, island.state.memory)
            summary = FitnessSummary.from_scores(population.scores)
            generation = max(island.stats.generation, 0)  # earlier ones can all have been pruned
            island.stats = island.stats._replace(generation=generation, fitness_summary=summary)

    def preview_island(self, island: Island, results: Iterable[TaskResult]) -> Island:
        """Return a copy of `island` whose statistics include results that are not yet told."""
        preview = replace(island, archive_limit=0)
        for result in results:
            self.count_offspring(preview, result)
        return preview

    def continue_generation_count(self) -> None:
        """Let a restored asynchronous run count on, if its earlier generations were smaller."""
        stats = self.stats
        if stats.generation > 0:
            offset = stats.generation - self._count_generations(stats.evaluation_count)
            self._generation_offset = max(offset, 0)

    def finish_first_generation(self) -> None:
        """Give an asynchronous run that ends within generation 0 a generation to report."""
        if self.islands[0].stats.generation < 0:
            for island in self.islands:
                island.finish_generation(0, self.engine_config.has_callback)

    def _tell_generation(
        self, batch: Batch, result: TaskResult, proposed_genomes: Array | None
    ) -> None:
        island, offspring = batch.island, result.population
        algorithm = self.engine_config.algorithms[island.index]
        if is_model_based(algorithm):
            assert batch.state
            previous_pruned_count = island.pruned_count
            self.count_offspring(island, result)
            if island.pruned_count > previous_pruned_count:  # it cannot improve the best genome
                best_generation = min(island.stats.best_generation + 1, batch.generation)
                island.stats = island.stats._replace(best_generation=best_generation)
            island.state = batch.state
            self.observe_result(island, result)
            return
        assert not is_archive_based(algorithm)
        is_start = island.has_only_failures or island.has_prior_population
        state = self._batch_factory.restart_algorithm(island) if is_start else island.state
        self.count_offspring(island, result)  # before `accept`, which may overwrite the arrays
        if self.engine_config.is_noisy and get_sampling_traits(algorithm).evaluates_mean:
            _report_mean_sample(island, result, algorithm.size - 1)
        if proposed_genomes is not None:
            offspring = Population(proposed_genomes.copy(), offspring.scores)
        proposal = batch.proposal
        if island.has_prior_population and proposal.is_initial:
            offspring = Population.join([offspring, self._batch_factory.get_prior_rows(island)])
            proposal = Proposal.given(
                offspring.genomes.copy(), len(offspring), proposal.local_state
            )
        island.state = _validate_state(algorithm.accept(state, proposal, offspring), "accept")
        if proposed_genomes is not None:
            island.state = _replace_genomes(island.state, proposed_genomes, result.genomes)

    def _count_batch(self, batch: Batch, result: TaskResult) -> None:
        island = batch.island
        # No reevaluation may follow an external genome, so any sample of it counts.
        if batch.origin is Origin.EXTERNAL and self.engine_config.is_noisy:
            island.count_result(result)
        else:
            self.count_offspring(island, result)
        if batch.origin is not Origin.ALGORITHM or self.engine_config.is_asynchronous:
            island.consecutive_failures = 0  # it counts over whole generations

    def _tell_archive(self, batch: Batch, result: TaskResult, old_elites: EliteArchive) -> None:
        island = batch.island
        self._count_batch(batch, result)
        algorithm = self.engine_config.algorithms[island.index]
        assert is_archive_based(algorithm) and island.elites is not None
        island.state = algorithm.accept_result(
            island.state, batch.stream, batch.proposal, result, (old_elites, island.elites)
        )

    def _tell_offspring(self, batch: Batch, result: TaskResult) -> None:
        island = batch.island
        self._count_batch(batch, result)
        algorithm = self.engine_config.algorithms[island.index]
        assert not is_archive_based(algorithm)
        if is_model_based(algorithm):
            self.observe_result(island, result)
            self._observe_unrounded(batch, result)
            return
        proposal = batch.proposal if batch.origin is Origin.ALGORITHM else None
        island.state = insert_offspring(algorithm, island.state, result.population, proposal)

    def _observe_unrounded(self, batch: Batch, result: TaskResult) -> None:
        """Give a rounded genome's score to its proposal too, which would else be proposed again."""
        island, genomes = batch.island, batch.proposal.parents
        if len(genomes) == len(result.genomes) and not np.array_equal(genomes, result.genomes):
            population = island.state.population  # which holds only genomes that were evaluated
            self.observe_result(island, replace(result, genomes=genomes))
            island.state = State(population, island.state.memory)

    def _tell_reevaluation(self, batch: Batch, result: TaskResult) -> None:
        island, samples, row = batch.island, result.population, batch.best_row
        best = island.stats
        if row < len(samples) and samples.scores[row, STATUS] == OK:
            best = _create_best(result, row)
        if island.elites is not None:
            island.elites = island.elites.replace_objectives(result)
        island.count_result(result)
        island.stats = island.stats.replace_best(best)
        is_steady_state = self.engine_config.is_asynchronous or batch.origin is Origin.EXTERNAL
        if is_steady_state:
            island.consecutive_failures = 0
        if is_model_based(self.engine_config.algorithms[island.index]):
            self.observe_result(island, result)
            return
        population = island.state.population
        if is_steady_state:
            population, _ = replace_scores(population, samples)  # rows may have moved since `ask`
        else:
            population = Population.join([samples, population[len(samples) :]])
        island.state = State(population, island.state.memory)

    def _is_sample_of_best(self, batch: Batch, result: TaskResult) -> bool:
        """Return whether a noisy run was told another, unrequested score for its best genome."""
        if not (self.engine_config.is_noisy and batch.origin is Origin.EXTERNAL):
            return False
        best_genome = batch.island.stats.best_genome
        return best_genome is not None and np.array_equal(result.genomes, best_genome[None])

    def count_offspring(self, island: Island, result: TaskResult) -> None:
        """Add `result` to the island's statistics, with no call to the algorithm.

        With noise, a first sample replaces the best genome only by a smaller violation.
        """
        if fidelity := self.engine_config.fidelity:
            fidelity_budget.count_weighted_result(island, result, fidelity)
            return
        previous = island.stats
        island.count_result(result)
        if (
            self.engine_config.is_noisy
            and previous.generation >= 0
            and island.stats.best_score[:OBJECTIVE] == previous.best_score[:OBJECTIVE]
        ):
            island.stats = island.stats.replace_best(previous)

    def _count_generations(self, evaluation_count: int) -> int:
        return evaluation_count // self.engine_config.total_population_size - 1

    def _finish_generation_by_count(self) -> bool:
        evaluation_count = sum([island.stats.evaluation_count for island in self.islands])
        generation = self._count_generations(evaluation_count) + self._generation_offset
        if generation <= self.islands[0].stats.generation:
            return False
        for island in self.islands:
            island.finish_generation(generation, self.engine_config.has_callback)
        return True


def _create_best(result: TaskResult, row: int) -> RunStatistics:
    return RunStatistics(
        best_score=tuple(result.population.scores[row].tolist()),
        best_extras=result.get_extras(row),
        best_genome=result.genomes[row].copy(),
    )


def _report_mean_sample(island: Island, result: TaskResult, row: int) -> None:
    """Make the mean the best genome, unless it was not evaluated, failed or is less feasible."""
    scores = result.population.scores
    if row < len(scores) and scores[row, STATUS] == OK:
        best = _create_best(result, row)
        if best.best_score[:OBJECTIVE] <= island.stats.best_score[:OBJECTIVE]:
            island.stats = island.stats.replace_best(best)


def _validate_state(state: object, method_name: str) -> State:
    if not isinstance(state, State):
        raise OperatorError(
            f"The algorithm's {method_name} returned {format_value(state)}, not a State."
        )
    return state


def _replace_genomes(state: State, old_genomes: Array, new_genomes: Array) -> State:
    genomes = state.population.genomes.copy()
    for old_genome, new_genome in zip(old_genomes, new_genomes, strict=True):
        genomes[find_equal_rows(state.population.genomes, old_genome)] = new_genome
    return State(Population(genomes, state.population.scores), state.memory)
