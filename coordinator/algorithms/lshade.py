"""L-SHADE: success-history adaptive differential evolution with a linearly shrinking population.

Each trial draws F and CR around one entry of the histories M_F and M_CR, which record the values of
successful trials. skerry deviates from the paper as follows:

- The archive keeps the most recently replaced parents, not a random subset, and is smaller.
- M_CR has no terminal value.
- A small budget reduces the initial population size.
- It restarts when the budget is spent or all scores are equal.

References:
    Tanabe and Fukunaga (2014), "Improving the search performance of SHADE using linear population
    size reduction".
"""

import math
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.restarts import (
    MAX_GENES_PER_GENERATION,
    RestartInfo,
    RestartStrategy,
)
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_one_to_one
from skerry.shared.algorithm import (
    Algorithm,
    Proposal,
    RestartableAlgorithm,
    State,
    StoredMemory,
    Variation,
)
from skerry.shared.algorithm_task import MAX_UNROUNDED_CONCURRENCY, Task, round_to_concurrency
from skerry.shared.jit import kernel
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import (
    SELECT,
    Stream,
    derive_substream,
    random_int,
    random_normal,
    random_uniform,
)
from skerry.shared.spaces.numeric import Integers, Reals
from skerry.shared.validation import StrictBool, validated_dataclass
from skerry.workers.operators.differential import DifferentialVariation

HISTORY_SIZE = 6
"""H, the length of M_F and M_CR."""
PBEST_FRACTION = 0.11
"""p, the fraction of best genomes from which a base is drawn."""
ARCHIVE_RATE = 1.4
"""The archive's capacity, relative to the population size."""
MIN_POPULATION_SIZE = 4


@validated_dataclass
class LSHADE:
    """Differential evolution that adapts F and CR, for `Reals`, `Integers` and dicts.

    It takes one objective, and a population of at least 4.

    Args:
        shrink: Whether the population shrinks linearly over the budget of `evaluations`, to 4 or
            to `concurrency`. A run that is extended beyond that budget restarts.

    Raises:
        InputError: If `shrink` is not a bool.
    """

    shrink: StrictBool = True

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Reals, Integers, least=MIN_POPULATION_SIZE)
        if self.shrink and task.budget < math.inf:
            stage = create_shrinking_lshade(task, task.budget)
        else:
            size = task.resolve_population_size(task.compute_default_population_size())
            stage = LSHADEStrategy(size, DifferentialVariation(), math.inf, final_size=size)
        return RestartStrategy(stage.size, stage.variation, _ConstantSchedule(stage))


def create_shrinking_lshade(task: Task, budget: float) -> "LSHADEStrategy":
    """Return a strategy that shrinks over `budget`, from `task.population` or a default size."""
    gene_count = task.space.size
    default_size = min(18 * gene_count, budget / 120, MAX_GENES_PER_GENERATION / gene_count, 1000)
    size = task.resolve_population_size(max(round(default_size), 12))
    return LSHADEStrategy(size, DifferentialVariation(), budget, concurrency=task.concurrency)


@dataclass(frozen=True)
class _ConstantSchedule:
    algorithm: RestartableAlgorithm

    def __call__(self, restart_info: RestartInfo) -> RestartableAlgorithm:
        return self.algorithm


@dataclass(slots=True)
class LSHADEMemory:
    success_history: Array
    """(HISTORY_SIZE, 2), whose columns are M_F and M_CR."""
    history_index: int
    """The row of `success_history` that is overwritten next."""
    evaluation_count: int
    archive: Array
    """(m, gene_count) replaced parents, latest first."""

    def to_stored(self) -> StoredMemory:
        return {
            "means": self.success_history,
            "turn": self.history_index,
            "spent": self.evaluation_count,
            "archive": self.archive,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "LSHADEMemory":
        return cls(
            success_history=stored["means"],
            history_index=stored["turn"],
            evaluation_count=stored["spent"],
            archive=stored["archive"],
        )


@dataclass(frozen=True)
class LSHADEStrategy:
    """Proposes one trial per row. Its mates are (target, base, r1, r2), and r2 may be archived."""

    size: int
    variation: Variation
    budget: float
    """The number of evaluations over which the population shrinks to `final_size`."""
    final_size: int = MIN_POPULATION_SIZE
    concurrency: int = 1
    """The population size is rounded to a multiple of it."""

    def start(self, empty: Population) -> State[LSHADEMemory]:
        memory = LSHADEMemory(
            success_history=np.full((HISTORY_SIZE, 2), 0.5),
            history_index=0,
            evaluation_count=0,
            archive=empty.genomes,
        )
        return State(empty, memory)

    def restore_memory(self, stored: StoredMemory) -> LSHADEMemory:
        return LSHADEMemory.from_stored(stored)

    def propose(self, state: State[LSHADEMemory], stream: Stream) -> Proposal:
        population, memory = state.population, state.memory
        size = len(population)
        if size < self.final_size or self.concurrency > MAX_UNROUNDED_CONCURRENCY:
            missing_count = self.compute_size(memory.evaluation_count) - size
            if missing_count > 0:  # at the start, and after a resume with a higher concurrency
                return Proposal.fresh(missing_count)
        parents = np.concatenate([population.genomes, memory.archive])
        base_count = max(2, round(PBEST_FRACTION * size))
        base_rows = ranking.select_best_with_ties(population.scores, base_count)
        mates = np.empty((size, 4), np.int64)
        parameters = np.empty((size, 2))
        key = stream.derive_key(SELECT)
        _sample_trials(base_rows, len(parents), memory.success_history, key, mates, parameters)
        return Proposal(parents, mates, {"control_parameters": parameters})

    def accept(
        self, state: State[LSHADEMemory], proposal: Proposal, offspring: Population
    ) -> State[LSHADEMemory]:
        parents, previous = state.population, state.memory
        memory = LSHADEMemory(
            success_history=previous.success_history,
            history_index=previous.history_index,
            evaluation_count=previous.evaluation_count + len(offspring),
            archive=previous.archive,
        )
        if proposal.is_initial:
            return State(select_one_to_one(parents, proposal, offspring), memory)
        size = self.compute_size(memory.evaluation_count)

        count = len(offspring)
        keys = ranking.compute_sort_keys(np.concatenate([parents.scores[:count], offspring.scores]))
        target_keys, trial_keys = keys[:count], keys[count:]
        successes = (trial_keys < target_keys).nonzero()[0]
        if len(successes):
            memory.success_history = memory.success_history.copy()
            means = memory.success_history[memory.history_index]
            parameters = proposal.context["control_parameters"]
            _compute_lehmer_means(successes, target_keys, trial_keys, parameters, means)
            memory.history_index = (memory.history_index + 1) % HISTORY_SIZE
            capacity = round(ARCHIVE_RATE * size)
            replaced = parents.genomes.take(successes[:capacity], axis=0)
            memory.archive = np.concatenate([replaced, memory.archive[: capacity - len(replaced)]])

        population = select_one_to_one(parents, proposal, offspring)
        if size < len(population):
            population = population.take(ranking.best(population.scores, size))
        return State(population, memory)

    def has_converged(self, state: State[LSHADEMemory]) -> bool:
        is_budget_spent = state.memory.evaluation_count >= self.budget
        return is_budget_spent or _are_scores_equal(state.population.scores)

    def compute_size(self, evaluation_count: int) -> int:
        remaining_fraction = max(0.0, 1 - evaluation_count / self.budget)
        size = self.final_size + round((self.size - self.final_size) * remaining_fraction)
        return round_to_concurrency(size, self.concurrency)


@kernel
def _sample_trials(
    base_rows: Array,
    parent_count: int,
    success_history: Array,
    key: int,
    mates: Array,
    parameters: Array,
) -> None:
    """Fill the (n, 4) `mates`, and the (n, 2) `parameters` with each trial's F and CR.

    parent_count: n plus the length of the archive
    success_history: (HISTORY_SIZE, 2)
    """
    size = len(mates)
    for target in range(size):
        stream = derive_substream(key, target)
        r1 = (target + 1 + random_int(stream, 0, size - 1)) % size
        r2 = random_int(stream, 1, parent_count - 2)
        r2 += r2 >= min(target, r1)  # skip the rows of the target and r1
        r2 += r2 >= max(target, r1)
        base = base_rows[random_int(stream, 2, len(base_rows))]
        mates[target, 0], mates[target, 1] = target, base
        mates[target, 2], mates[target, 3] = r1, r2

        history_index = random_int(stream, 3, len(success_history))
        M_F, M_CR = success_history[history_index, 0], success_history[history_index, 1]
        # Inverse transform sampling of a Cauchy distribution that is truncated at 0.
        min_angle = math.atan(-10 * M_F)
        angle = min_angle + random_uniform(stream, 4) * (math.pi / 2 - min_angle)
        F = M_F + 0.1 * math.tan(angle)
        CR = M_CR + 0.1 * random_normal(stream, 5)
        parameters[target, 0] = min(max(F, 0.0), 1.0)
        parameters[target, 1] = min(max(CR, 0.0), 1.0)


@kernel
def _compute_lehmer_means(
    successes: Array, target_keys: Array, trial_keys: Array, parameters: Array, means: Array
) -> None:
    """Fill the (2,) `means` with the Lehmer means of F and CR, weighted by improvement.

    The Lehmer mean favors large values, because small ones succeed often but improve little.

    successes: the rows of successful trials
    target_keys, trial_keys: (n,) sort keys
    parameters: (n, 2)
    """
    for column in range(2):
        numerator, denominator = 0.0, 1e-300
        for row in successes:
            improvement = min(target_keys[row] - trial_keys[row], 1e290)
            weighted = improvement * parameters[row, column]
            numerator += weighted * parameters[row, column]
            denominator += weighted
        means[column] = numerator / denominator


@kernel
def _are_scores_equal(scores: Array) -> bool:
    """Return whether all rows of `scores` are finite, and equal to the first up to rounding."""
    for row in range(len(scores)):
        for column in range(scores.shape[1]):
            first = scores[0, column]
            if not abs(scores[row, column] - first) <= 1e-13 * abs(first) < np.inf:
                return False
    return True
