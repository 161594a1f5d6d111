"""The ask half of the ask/tell core: the next genomes of an island. Only `RunState` uses it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from skerry.coordinator.engine.batch import Batch, Origin
from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.island import Island
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    AS_GIVEN,
    Algorithm,
    ModelBasedAlgorithm,
    Proposal,
    State,
    get_sampling_traits,
    is_archive_based,
    is_built_in,
    is_model_based,
    validate_created_genomes,
)
from skerry.shared.errors import OperatorError
from skerry.shared.fidelity import is_multi_fidelity
from skerry.shared.population import STATUS, Array, Population
from skerry.shared.random_streams import Stream
from skerry.shared.thread_limits import limit_threads
from skerry.shared.validation import format_value

REEVALUATION_INTERVAL = 4
"""With `noisy=True`, one generation in this many is a reevaluation; or, in an asynchronous run,
one offspring in this many."""


@dataclass(frozen=True, slots=True)
class BatchFactory:
    """Combines an algorithm's proposals with the user's initial genomes and with reevaluations."""

    engine_config: EngineConfig
    _proposals: dict[int, tuple[int, Array]] = field(default_factory=dict)
    """With joint models, the latest generation and its genomes by island index."""

    def create_model_batches(
        self, island: Island, count: int, pending: Sequence[Array], batch_size: int, budget: float
    ) -> list[Batch]:
        """Implement `RunState.ask_many`."""
        engine_config, population = self.engine_config, island.state.population
        algorithm, start = engine_config.algorithms[island.index], island.next_offspring_index
        assert is_model_based(algorithm)
        initial = engine_config.first_generation_genomes[island.index][start : start + count]
        reevaluation_count = 0
        has_started = island.stats.evaluation_count >= algorithm.size
        if engine_config.is_noisy and has_started and ranking.are_measured(population.scores).any():
            reevaluation_count = (start + count) // REEVALUATION_INTERVAL
            reevaluation_count -= (start + len(initial)) // REEVALUATION_INTERVAL
        parts = [(Proposal.given(initial, len(initial)), Origin.SAMPLING, batch_size)]
        if new_count := count - len(initial) - reevaluation_count:
            _, stream = self._get_position(island, start + len(initial))
            if is_multi_fidelity(algorithm):
                algorithm = algorithm.limit_budget(max(budget - len(initial), 1), is_last=False)
            island.state, proposal = self._propose_batch(
                algorithm, island.state, stream, new_count, [*pending, initial]
            )
            parts.append((proposal, Origin.ALGORITHM, batch_size))
        if reevaluation_count:
            best = population.genomes[ranking.best(population.scores, 1)]
            proposal = Proposal.given(best.repeat(reevaluation_count, axis=0), reevaluation_count)
            parts.append((proposal, Origin.REEVALUATION, 1))
        return [
            self.create_next_batch(island, proposal.get_slice(row, row + size), origin)
            for proposal, origin, size in parts
            for row in range(0, len(proposal), size)
        ]

    def create_generation(
        self, island: Island, budget: float = math.inf, is_last: bool = False
    ) -> Batch:
        """Return a synchronous island's next generation. See `limit_budget` for the arguments."""
        engine_config, generation = self.engine_config, island.stats.generation + 1
        stream = Stream.from_seed(engine_config.seed, island.index, generation)
        algorithm = engine_config.algorithms[island.index]
        has_only_failures = island.has_only_failures
        is_due = engine_config.is_noisy and generation and not generation % REEVALUATION_INTERVAL
        if is_model_based(algorithm):
            if is_multi_fidelity(algorithm):
                algorithm = algorithm.limit_budget(budget, is_last)
            return self._create_model_generation(
                algorithm, island, generation, stream, bool(is_due)
            )
        sampling = get_sampling_traits(algorithm)
        if is_due and not (has_only_failures or sampling.evaluates_mean):
            population = island.state.population
            proposal = Proposal.given(population.genomes, len(population))
            best_row = ranking.find_best_row(population.scores)
            return Batch(island, generation, stream, proposal, Origin.REEVALUATION, best_row)
        if is_archive_based(algorithm):
            assert island.elites is not None
            proposal = algorithm.propose_from_archive(island.state, stream, island.elites)
            if generation == 0 and proposal.is_initial:
                proposal = self._insert_initial_genomes(island, proposal)
            return Batch(island, generation, stream, proposal, Origin.ALGORITHM)
        is_start = has_only_failures or island.has_prior_population
        state = self.restart_algorithm(island) if is_start else island.state
        proposal = _propose_generation(algorithm, state, stream)
        if has_only_failures and proposal.is_initial and not sampling.is_lazy:
            # Uniform sampling finds a small valid region sooner than a local search does.
            proposal = Proposal.given(proposal.parents[:0], len(proposal), proposal.local_state)
        if generation == 0 and proposal.is_initial:
            proposal = self._insert_initial_genomes(island, proposal)
            if island.has_prior_population:  # it takes the last rows
                count = max(len(proposal) - len(self.get_prior_rows(island)), 1)
                proposal = proposal.get_slice(0, count)
        return Batch(island, generation, stream, proposal, Origin.ALGORITHM)

    def _create_model_generation(
        self,
        algorithm: ModelBasedAlgorithm,
        island: Island,
        generation: int,
        stream: Stream,
        is_reevaluation_due: bool,
    ) -> Batch:
        population, count, state = island.state.population, algorithm.batch_size, None
        if is_reevaluation_due and (is_measured := ranking.are_measured(population.scores)).any():
            rows = np.resize(ranking.best(population.scores, min(count, is_measured.sum())), count)
            origin, proposal = Origin.REEVALUATION, Proposal.given(population.genomes[rows], count)
        else:
            origin = Origin.ALGORITHM
            # Islands are asked in order, so these are the same whatever the timing.
            pending = [
                genomes
                for index, (other_generation, genomes) in self._proposals.items()
                if index < island.index and other_generation == generation
            ]
            state, proposal = self._propose_batch(algorithm, island.state, stream, count, pending)
            if generation == 0:
                proposal = self._insert_initial_genomes(island, proposal)
            if self.engine_config.has_joint_models:
                self._proposals[island.index] = generation, proposal.parents.copy()
        needs_variation = self._needs_variation(island, proposal)
        return Batch(island, generation, stream, proposal, origin, 0, state, needs_variation)

    def _propose_batch(
        self,
        algorithm: ModelBasedAlgorithm,
        state: State,
        stream: Stream,
        count: int,
        pending: Sequence[Array],
    ) -> tuple[State, Proposal]:
        space = self.engine_config.space
        pending_genomes = np.concatenate([space.allocate_genomes(0), *pending])
        with limit_threads():
            returned = algorithm.propose_batch(state, stream, count, pending_genomes)
        match returned:
            case (State() as state, Proposal(is_initial=True) as proposal) if len(proposal):
                count = min(count, len(proposal))
            case _:
                raise OperatorError(
                    "The algorithm's propose_batch must return a State and a Proposal.given of 1 "
                    f"or more genomes, got {format_value(returned)}."
                )
        genomes = space.allocate_genomes(min(count, len(proposal.parents)))
        if len(genomes):
            genomes[:] = proposal.parents[:count]
            if not is_built_in(algorithm):
                validate_created_genomes(space, genomes)
        return state, Proposal.given(genomes, count)

    def _insert_initial_genomes(self, island: Island, proposal: Proposal) -> Proposal:
        genomes = self.engine_config.first_generation_genomes[island.index]
        return proposal.with_initial_genomes(genomes) if len(genomes) else proposal

    def _needs_variation(self, island: Island, proposal: Proposal) -> bool:
        """A worker that returned from a variation task could have to wait for a model fit."""
        variation = self.engine_config.algorithms[island.index].variation
        return variation is not AS_GIVEN or len(proposal.parents) < len(proposal)

    def _get_position(self, island: Island, index: int) -> tuple[int, Stream]:
        """Return the generation and the stream of an asynchronous island's offspring `index`."""
        generation, start = divmod(index, self.engine_config.algorithms[island.index].size)
        stream = Stream.from_seed(self.engine_config.seed, island.index, generation)
        return generation, stream.advance(start)

    def create_next_batch(self, island: Island, proposal: Proposal, origin: Origin) -> Batch:
        """Return `proposal` as a batch at the next offspring index of an asynchronous island."""
        generation, stream = self._get_position(island, island.next_offspring_index)
        island.next_offspring_index += len(proposal)
        needs_variation = self._needs_variation(island, proposal)
        return Batch(island, generation, stream, proposal, origin, needs_variation=needs_variation)

    def create_offspring_batch(self, island: Island, max_count: int) -> Batch:
        """Return 1 to `max_count` offspring of an asynchronous island that has no model."""
        engine_config, population = self.engine_config, island.state.population
        algorithm = engine_config.algorithms[island.index]
        assert not is_model_based(algorithm)
        generation, start = divmod(island.next_offspring_index, algorithm.size)
        stream = Stream.from_seed(engine_config.seed, island.index, generation)
        initial = engine_config.first_generation_genomes[island.index][
            island.next_offspring_index :
        ]
        min_parent_count = 1 if is_archive_based(algorithm) else algorithm.size
        has_parents = len(population) >= min_parent_count and not population.scores[:, STATUS].all()
        if engine_config.is_noisy:
            phase = island.next_offspring_index % REEVALUATION_INTERVAL
            count = min(max_count, REEVALUATION_INTERVAL - 1 - phase)
        else:
            count = max_count
        if len(initial) or not has_parents:  # random genomes keep the workers busy meanwhile
            origin = Origin.SAMPLING
            proposal = Proposal.given(initial, min(max_count, algorithm.size - start))
        elif count == 0:
            origin = Origin.REEVALUATION
            proposal = Proposal.given(population.genomes[ranking.best(population.scores, 1)], 1)
        elif is_archive_based(algorithm):
            assert island.elites is not None
            origin = Origin.ALGORITHM
            proposal = algorithm.propose_from_archive(island.state, stream, island.elites)
            proposal = proposal.get_slice(start, start + count)
        else:
            origin = Origin.ALGORITHM
            proposal = algorithm.propose(island.state, stream).get_slice(start, start + count)
        if not len(proposal):  # the remaining indices belong to elites, which are not evaluated
            island.next_offspring_index += algorithm.size - start
            return self.create_offspring_batch(island, max_count)
        island.next_offspring_index += len(proposal)
        return Batch(island, generation, stream.advance(start), proposal, origin)

    def get_prior_rows(self, island: Island) -> Population:
        """Return the priors that complete generation 0, whose size a resume may have changed."""
        return island.state.population[: self.engine_config.get_prior_capacity(island.index)]

    def restart_algorithm(self, island: Island) -> State:
        """Return the algorithm's initial state, because failures alone carry no information."""
        return self.engine_config.algorithms[island.index].start(island.state.population[:0])


def _propose_generation(algorithm: Algorithm, state: State, stream: Stream) -> Proposal:
    proposal = algorithm.propose(state, stream)
    if not (isinstance(proposal, Proposal) and len(proposal.mates)):
        raise OperatorError(
            "The algorithm's propose must return a Proposal of 1 or more offspring."
        )
    return proposal
