"""Model-guided evolution: Gaussian processes of all evaluations select which offspring to evaluate.

Modeling costs far more than a cheap fitness function, so its total is bounded. As the budget grows,
one model fit serves more genomes, and a growing share of the genomes is bred without a model.

References:
    Emmerich, Giannakoglou and Naujoks (2006), "Single- and multiobjective evolutionary
    optimization assisted by Gaussian random field metamodels".
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from skerry.coordinator.algorithms.archive_evolution import (
    EvolutionMemory,
    FrontEvolution,
    ScalarEvolution,
)
from skerry.coordinator.algorithms.archive_line_search import (
    LineSearchMemory,
    propose_line_search_genomes,
)
from skerry.coordinator.algorithms.brent_step import suits_brent_step
from skerry.coordinator.algorithms.equality_search import EqualitySearch, create_equality_search
from skerry.coordinator.equalities.memory import EqualityMemory
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_best_distinct
from skerry.coordinator.surrogates.archive import Archive
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.coordinator.surrogates.candidates import CandidateFactory
from skerry.coordinator.surrogates.convergence import Convergence
from skerry.coordinator.surrogates.effort import compute_local_budget, plan_effort
from skerry.coordinator.surrogates.local_memory import LocalSearchMemory
from skerry.coordinator.surrogates.search_memory import GlobalSearchMemory
from skerry.coordinator.surrogates.training_set import select_cell_representatives
from skerry.shared.algorithm import AS_GIVEN, ModelBasedAlgorithm, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import Integers, NumericSpace, Reals
from skerry.shared.validation import PositiveInt, validated_dataclass

if TYPE_CHECKING:
    from skerry.coordinator.surrogates.global_search import GlobalSearch
    from skerry.coordinator.surrogates.local_search import LocalSearch

MIN_DEFAULT_POPULATION_SIZE = 10
MAX_DEFAULT_FRONT_SIZE = 100
REFILLS_PER_WIDTH = 6
"""How often the queue is refilled while all pending genomes get their results."""

_MemoryT = TypeVar("_MemoryT")
_Search = Callable[
    [Archive, CandidateFilter, int, np.random.Generator, _MemoryT], tuple[Array, _MemoryT]
]


@validated_dataclass
class Surrogate:
    """Model-guided evolution, for `Reals`, `Integers` and dicts.

    Gaussian processes model each objective, each constraint on a returned value, and failures. They
    screen many offspring of the best genomes, and only those with the highest expected improvement
    are evaluated. No genome is evaluated twice, or proposed if a constraint function rejects it,
    while another can be found. Once it detects an equality constraint, SQP and the repair of
    offspring replace the models. Beyond about 1,000 evaluations, a growing share of the offspring
    comes from L-SHADE or NSGA-II without a model. It takes any number of objectives, and a
    population of at least 2.

    Args:
        batch: The number of evaluations per generation. The default is `population` if that is set,
            and otherwise a multiple of `concurrency` that grows with the budget.

    Raises:
        InputError: If `batch` is not a positive integer.
    """

    batch: PositiveInt | None = None

    def build(self, task: Task) -> ModelBasedAlgorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        # It imports scipy, which is slow, but must be loaded before the run limits BLAS threads.
        from skerry.coordinator.surrogates.global_search import GlobalSearch
        from skerry.coordinator.surrogates.local_search import create_local_search

        task.require(self, Reals, Integers, least=2, supports_multi_objective=True)
        batch_size = self.batch or task.population
        task = replace(task, concurrency=batch_size or task.concurrency)
        if not batch_size:
            multiple = plan_effort(task).refill_size // task.concurrency
            batch_size = task.concurrency * max(multiple, 1)
        min_size = MIN_DEFAULT_POPULATION_SIZE
        if task.objectives > 1:
            min_size = max(min_size, int(min(MAX_DEFAULT_FRONT_SIZE, 2 * task.budget**0.5)))
        assert isinstance(task.space, NumericSpace)
        factory = CandidateFactory(task.space)
        return SurrogateAssistedStrategy(
            size=task.population or batch_size * math.ceil(min_size / batch_size),
            batch_size=batch_size,
            task=task,
            space=task.space,
            global_search=GlobalSearch(task, factory),
            local_search=create_local_search(task),
            evolution=FrontEvolution(task)
            if task.objectives > 1
            else ScalarEvolution(task, factory),
            equality_search=create_equality_search(task),
        )


@dataclass(frozen=True, slots=True)
class SurrogateMemory:
    archive: Archive
    queue: Array
    """Genomes that were selected, and not yet proposed."""
    model_deficit: float
    """The number of genomes by which the models are behind their share."""
    global_search: GlobalSearchMemory
    local_search: LocalSearchMemory | None
    line_search: LineSearchMemory | None
    evolution: EvolutionMemory
    equality_search: EqualityMemory | None

    def to_stored(self) -> StoredMemory:
        return {
            "genomes": self.archive.genomes,
            "scores": self.archive.scores,
            "constraint values": self.archive.constraint_values,
            "prior count": self.archive.prior_count,
            "queue": self.queue,
            "model credit": self.model_deficit,
            **self.global_search.to_stored(),
            **(self.local_search.to_stored() if self.local_search else {}),
            **(self.line_search.to_stored() if self.line_search else {}),
            **self.evolution.to_stored(),
            **(self.equality_search.to_stored() if self.equality_search else {}),
        }


@dataclass(frozen=True)
class SurrogateAssistedStrategy:
    """Divides each batch among its searches. Its population is the best of the archive."""

    size: int
    batch_size: int
    task: Task
    space: NumericSpace
    global_search: "GlobalSearch"
    local_search: "LocalSearch | None"
    evolution: FrontEvolution | ScalarEvolution
    equality_search: EqualitySearch | None
    """It replaces the other searches while it detects an equality, which they would not hit."""

    variation = AS_GIVEN

    def start(self, empty: Population) -> State[SurrogateMemory]:
        return State(empty, self._create_memory(empty))

    def restore_memory(self, stored: StoredMemory) -> SurrogateMemory:
        evaluations = Population(stored["genomes"], stored["scores"])
        if "queue" not in stored:  # the first release stored only its training set
            return self._create_memory(evaluations)
        return SurrogateMemory(
            archive=Archive.create(
                self.space, evaluations, stored["constraint values"], stored.get("prior count", 0)
            ),
            queue=stored["queue"],
            model_deficit=stored["model credit"],
            global_search=GlobalSearchMemory.from_stored(stored),
            local_search=LocalSearchMemory.from_stored(stored),
            line_search=LineSearchMemory.from_stored(stored),
            evolution=EvolutionMemory.from_stored(stored),
            equality_search=EqualityMemory.from_stored(stored),
        )

    def propose_batch(
        self, state: State[SurrogateMemory], stream: Stream, count: int, pending: Array
    ) -> tuple[State[SurrogateMemory], Proposal]:
        memory, queue = state.memory, state.memory.queue
        if self.equality_search and memory.equality_search:
            genomes, equality_memory = self.equality_search.propose_if_detected(
                memory.equality_search, state.population, stream, count, pending
            )
            memory = replace(memory, equality_search=equality_memory)
            if len(genomes):
                memory = replace(memory, global_search=GlobalSearchMemory.create(self.space.size))
                return State(state.population, memory), Proposal.given(genomes, len(genomes))
        if len(queue):  # a genome of another island or of the user may equal a queued one
            queue = queue[CandidateFilter(memory.archive, pending, None).find_new_rows(queue)]
        if len(queue) < count:
            pending = np.vstack([pending, queue])
            rng = stream.generator(MUTATE)
            genomes, memory = self._create_genomes(memory, pending, count - len(queue), rng)
            queue = np.vstack([queue, genomes])
        state = State(state.population, replace(memory, queue=queue[count:]))
        return state, Proposal.given(queue, count)

    def observe(
        self, state: State[SurrogateMemory], offspring: Population, constraint_values: Array
    ) -> State[SurrogateMemory]:
        archive = state.memory.archive
        if self.task.prior_count and not len(archive):
            rows = np.arange(len(offspring))
            if not self.task.noisy:
                rows = select_cell_representatives(self.space, offspring)
            archive = Archive.create(
                self.space, offspring.take(rows), constraint_values[rows], len(rows)
            )
        else:
            archive = archive.append(offspring, constraint_values)
        candidates = Population.join([state.population, offspring])
        search = state.memory.global_search
        # With noise, the best samples are the lucky ones, so the model's estimates replace them.
        estimates = Population(archive.genomes[search.denoised_rows], search.denoised_scores)
        if len(estimates) and _get_least_violation(estimates) <= _get_least_violation(candidates):
            candidates = estimates
        population = select_best_distinct(candidates, self.size)
        memory = state.memory.equality_search
        if self.equality_search and memory:
            memory = self.equality_search.observe(memory, offspring, constraint_values)
        return State(population, replace(state.memory, archive=archive, equality_search=memory))

    def _create_memory(self, evaluations: Population) -> SurrogateMemory:
        search = self.equality_search
        return SurrogateMemory(
            archive=Archive.create(self.space, evaluations, np.empty((len(evaluations), 0))),
            queue=evaluations.genomes[:0],
            model_deficit=0.0,
            global_search=GlobalSearchMemory.create(self.space.size),
            local_search=None,
            line_search=None,
            evolution=EvolutionMemory.create(self.space.size),
            equality_search=search.start(evaluations[:0]) if search else None,
        )

    def _create_genomes(
        self, memory: SurrogateMemory, pending: Array, min_count: int, rng: np.random.Generator
    ) -> tuple[Array, SurrogateMemory]:
        """Return at least `min_count` genomes. Further ones amortize the cost of this call."""
        archive = memory.archive
        candidate_filter = CandidateFilter(archive, pending, self.task.compute_rejections)
        effort = plan_effort(self.task, archive.new_count, archive.constraint_values.shape[1])
        count = min_count
        if len(archive) or len(pending):  # the first batch may be replaced by `initial`
            count = max(count, len(pending) // REFILLS_PER_WIDTH)
            count *= max(effort.refill_size // count, 1)

        batch = _BatchBuilder(archive, candidate_filter, rng, pending[:0])
        line_search, local_search = memory.line_search, memory.local_search
        convergence = Convergence(archive, self.task)
        if self.local_search:
            if suits_brent_step(self.task):
                line_search = batch.add_genomes(propose_line_search_genomes, count, line_search)
            share = 1 if archive.new_count < compute_local_budget(self.task) else effort.model_share
            size = int(share * count + rng.random())
            propose_local = partial(self.local_search.propose_genomes, convergence=convergence)
            local_search = batch.add_genomes(propose_local, size, local_search)
        missing_count = count - len(batch.genomes)
        deficit = memory.model_deficit + effort.model_share * missing_count
        is_fit_due = deficit >= min(missing_count, effort.fit_size)
        model_count = min(missing_count, int(deficit)) if is_fit_due else 0
        size = len(batch.genomes) + model_count
        propose_global = partial(self.global_search.propose_genomes, convergence=convergence)
        global_search = batch.add_genomes(propose_global, size, memory.global_search)
        evolution = batch.add_genomes(self.evolution.propose_genomes, count, memory.evolution)
        genomes = batch.genomes
        if len(genomes) < count:
            others = self.global_search.create_unscreened_genomes(
                archive, candidate_filter, count - len(genomes), rng
            )
            genomes = np.vstack([genomes, others])
        return genomes, replace(
            memory,
            model_deficit=deficit - model_count,
            global_search=global_search,
            local_search=local_search,
            line_search=line_search,
            evolution=evolution,
        )


@dataclass(slots=True)
class _BatchBuilder:
    """Collects genomes from several searches, in order of precedence."""

    archive: Archive
    candidate_filter: CandidateFilter
    rng: np.random.Generator
    genomes: Array

    def add_genomes(self, propose: _Search[_MemoryT], size: int, memory: _MemoryT) -> _MemoryT:
        """Offer a search the rows that are missing from `size`, and return its next memory."""
        if len(self.genomes) < size:
            count = size - len(self.genomes)
            genomes, memory = propose(self.archive, self.candidate_filter, count, self.rng, memory)
            self.genomes = np.vstack([self.genomes, genomes])
        return memory


def _get_least_violation(population: Population) -> ranking.Score:
    return ranking.find_best_score(population.scores)[:OBJECTIVE]
