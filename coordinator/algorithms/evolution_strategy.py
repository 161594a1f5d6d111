"""An evolution strategy that estimates a gradient from antithetic samples, for very many genes.

A generation is pairs of samples `mean + sigma * noise` and `mean - sigma * noise`, followed by the
mean. The differences of their centered ranks weight the noise into a gradient for Adam. With an
even population size, one sample has no pair and no weight.

References:
    Salimans, Ho, Chen, Sidor and Sutskever (2017), "Evolution strategies as a scalable alternative
    to reinforcement learning".
    Kingma and Ba (2015), "Adam: a method for stochastic optimization".
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.start_guard import StartGuard
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    AS_GIVEN,
    Algorithm,
    Proposal,
    SamplingTraits,
    State,
    StoredMemory,
)
from skerry.shared.algorithm_task import Task
from skerry.shared.distribution import Distribution, compact_genes
from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.lazy_genomes import MIN_LAZY_GENES, compare_rows, create_lazy_genomes
from skerry.shared.perturbations import MEAN_INDEX, sum_noise
from skerry.shared.population import OBJECTIVE, OK, STATUS, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.mixed import is_continuous
from skerry.shared.spaces.numeric import Reals
from skerry.shared.spaces.wide_bounds import narrow_space
from skerry.shared.validation import PositiveFloat, StrictBool, validated_dataclass

SIGMA_FRACTION = 0.05
"""The default sigma for up to 100 genes, as a fraction of each gene's range."""
MAX_LEARNING_RATE_RATIO = 0.5
"""The largest default learning rate, relative to sigma."""
BETA_1, BETA_2 = 0.5, 0.99
"""Adam's decay rates. With few generations, the usual 0.9 for the first one overshoots."""


@validated_dataclass
class EvolutionStrategy:
    """A gradient-estimating evolution strategy, for up to millions of real genes.

    It follows the gradient of the fitness averaged over a Gaussian around `result.mean`, which
    starts at the best genome of `initial`, or else at the center of the bounds. Above 1,000 genes,
    workers rebuild their genomes from seeds. See [Neuroevolution](../neuroevolution.md).

    With `initial` and the default `learning_rate`, a mean that stays worse than the start returns
    to it, and the default step sizes shrink.

    It takes one objective, `Reals` or a dict of real parameters, and a population of at least 3.

    Args:
        sigma: The standard deviation of the perturbations: one number for all genes, in their
            units, or in those of the logarithm with `log=True`. The default is 5% of each range up
            to 100 genes, and falls to 0.5% at a million.
        learning_rate: Adam's step size, in the units of the genes. The default is `3 * sigma`
            times the square root of the pairs of samples per gene, and at most half of `sigma`.
        shared_noise: Whether both samples of a pair get the same `rng`, and so the same episodes.

    Raises:
        InputError: If an argument is invalid or, when the run starts, the space has discrete genes.
    """

    sigma: PositiveFloat | None = None
    learning_rate: PositiveFloat | None = None
    shared_noise: StrictBool = True

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Reals, least=3)
        space = task.space
        assert isinstance(space, Reals)
        if not is_continuous(space):
            raise InputError(
                "algorithm: expected only real parameters without a step for EvolutionStrategy, "
                "got discrete ones; use CMAES"
            )
        size = task.resolve_population_size(2 * max(4, round(2 * math.log(space.size))) + 1)
        center = space.low / 2 + space.high / 2
        if self.sigma is None:
            narrowed = narrow_space(space, center)
            fraction = SIGMA_FRACTION * min(1, 100 / space.size) ** 0.25
            sigma = compact_genes(fraction * (narrowed.high - narrowed.low))
        else:
            sigma = np.array([self.sigma], float)
        # Most of an estimated gradient is noise, which a longer step would turn into a random walk.
        ratio = min(3 * math.sqrt((size - 1) // 2 / space.size), MAX_LEARNING_RATE_RATIO)
        learning_rate = self.learning_rate or ratio * sigma
        return GradientStrategy(
            size=size,
            space=space,
            initial_distribution=Distribution(
                center, sigma, compact_genes(np.array([space.low, space.high])), 0, True
            ),
            learning_rates=np.full(space.size, learning_rate, float),
            is_deterministic=not (task.noisy or task.has_rng),
            is_warm_start=task.is_warm_start,
            guards_start=task.is_warm_start and self.learning_rate is None,
            has_default_sigma=self.sigma is None,
            sampling=SamplingTraits(
                noise_group_size=2 if self.shared_noise else 1,
                evaluates_mean=True,
                is_lazy=task.allows_lazy_genomes and space.size >= MIN_LAZY_GENES,
            ),
        )


@dataclass(frozen=True, slots=True)
class GradientMemory:
    mean: Array
    """(n,) within the bounds."""
    moments: Array
    """(2, n) Adam's moving averages of the gradient and of its square."""
    update_count: int
    best_score: ranking.Score
    best_genome: Array
    """(n,) the genome of `best_score`, or the initial mean."""
    guard: StartGuard | None = None

    @property
    def reported_mean(self) -> Array:
        return self.mean

    @property
    def best_sample(self) -> Population:
        return Population(self.best_genome[None], np.array([self.best_score]))

    def to_stored(self) -> StoredMemory:
        return {
            "mean": self.mean,
            "moments": self.moments,
            "update count": self.update_count,
            "best score": np.array(self.best_score),
            "best genome": self.best_genome,
            **(self.guard.to_stored() if self.guard else {}),
        }


@dataclass(frozen=True, eq=False)
class GradientStrategy:
    """Its population is the latest generation."""

    size: int
    space: Reals
    initial_distribution: Distribution
    learning_rates: Array
    """(n,)"""
    is_deterministic: bool
    """Whether scores of different generations are comparable."""
    is_warm_start: bool
    guards_start: bool
    has_default_sigma: bool
    sampling: SamplingTraits

    variation = AS_GIVEN

    def start(self, empty: Population) -> State[GradientMemory]:
        mean = self.initial_distribution.mean
        moments = np.zeros((2, len(mean)))
        return State(empty, GradientMemory(mean, moments, 0, ranking.NO_SCORE, mean))

    def restore_memory(self, stored: StoredMemory) -> GradientMemory:
        return GradientMemory(
            mean=stored["mean"],
            moments=stored["moments"],
            update_count=stored["update count"],
            best_score=tuple(stored["best score"].tolist()),
            best_genome=stored["best genome"],
            guard=StartGuard.from_stored(stored),
        )

    def propose(self, state: State[GradientMemory], stream: Stream) -> Proposal:
        memory = state.memory
        if self.is_warm_start and not len(state.population):
            # The engine replaces this row by the initial genomes, and appends prior evaluations.
            return Proposal.given(memory.mean[None].copy(), 1, (memory, None, None))
        if self.is_deterministic:  # only a migrant can be better than `best_score`
            memory = _record_best(memory, state.population, moves_mean=True)
        key = stream.derive_key(MUTATE)
        distribution = replace(self.initial_distribution, mean=memory.mean, key=key)
        if memory.guard and self.has_default_sigma:
            distribution = replace(distribution, scale=memory.guard.scale * distribution.scale)
        genomes = create_lazy_genomes(distribution, [*range(self.size - 1), MEAN_INDEX])
        if not self.sampling.is_lazy:
            genomes = np.asarray(genomes)
        return Proposal.given(genomes, self.size, (memory, genomes, key))

    def accept(
        self, state: State[GradientMemory], proposal: Proposal, offspring: Population
    ) -> State[GradientMemory]:
        memory, sampled, key = proposal.local_state
        is_sampled = key is not None and compare_rows(offspring.genomes, sampled).all()
        memory = _record_best(memory, offspring, moves_mean=not is_sampled)
        if not is_sampled:  # initial genomes, or random ones after a generation of failures
            if self.guards_start and ranking.are_feasible(offspring.scores).any():
                value = memory.best_score[OBJECTIVE]
                memory = replace(memory, guard=StartGuard(memory.best_genome, value, value))
            return State(offspring, memory)
        if len(offspring) < self.size:  # the budget is exhausted
            joined = Population.join([state.population, offspring])
            return State(joined[max(len(joined) - self.size, 0) :], memory)
        if memory.guard and ranking.are_feasible(offspring.scores)[-1]:
            guard = memory.guard.observe_mean(memory.mean, float(offspring.scores[-1, OBJECTIVE]))
            if guard.requires_return:
                return State(offspring, _return_to_start(memory, guard))
            memory = replace(memory, guard=guard)
        return State(offspring, self._update_mean(memory, offspring, key))

    def _update_mean(
        self, memory: GradientMemory, offspring: Population, key: int
    ) -> GradientMemory:
        scores = offspring.scores
        ranks = ranking.compute_ranks(scores[: (self.size - 1) // 2 * 2])
        weights = (ranks[1::2] - ranks[::2]) / len(ranks)
        if not weights.any():
            # There is no gradient on a plateau, or at a point of symmetry such as a network whose
            # weights are all 0. If every evaluation failed, return to a genome that did not.
            row = ranking.find_best_row(scores)
            has_success = scores[row, STATUS] == OK
            mean = offspring.genomes[row].copy() if has_success else memory.best_genome
            return replace(memory, mean=mean)
        gradient = sum_noise(key, weights, self.space.size)
        mean, moments = np.empty_like(memory.mean), np.empty_like(memory.moments)
        count = memory.update_count + 1
        rates = memory.guard.scale * self.learning_rates if memory.guard else self.learning_rates
        _apply_adam(gradient, memory.moments, memory.mean, rates, count, moments, mean)
        mean.clip(*self.initial_distribution.bounds, out=mean)
        return GradientMemory(
            mean, moments, count, memory.best_score, memory.best_genome, memory.guard
        )


def _return_to_start(memory: GradientMemory, guard: StartGuard) -> GradientMemory:
    moments, guard = np.zeros_like(memory.moments), guard.shrink_scale()
    return replace(memory, mean=guard.genome, moments=moments, update_count=0, guard=guard)


def _record_best(
    memory: GradientMemory, population: Population, moves_mean: bool
) -> GradientMemory:
    """Return the memory with the best row of `population`, if it is better than `best_score`."""
    score = ranking.find_best_score(population.scores)
    if score >= memory.best_score:
        return memory
    genome = population.genomes[ranking.find_best_row(population.scores)].copy()
    mean = genome if moves_mean else memory.mean
    return GradientMemory(mean, memory.moments, memory.update_count, score, genome, memory.guard)


@kernel
def _apply_adam(
    gradient: Array,
    moments: Array,
    mean: Array,
    learning_rates: Array,
    update_count: int,
    new_moments: Array,
    new_mean: Array,
) -> None:
    """Fill the last two arguments with an ascent step. Moments are (2, n), and the others (n,)."""
    correction = math.sqrt(1 - BETA_2**update_count) / (1 - BETA_1**update_count)
    for gene in range(len(mean)):
        first = BETA_1 * moments[0, gene] + (1 - BETA_1) * gradient[gene]
        second = BETA_2 * moments[1, gene] + (1 - BETA_2) * gradient[gene] ** 2
        new_moments[0, gene], new_moments[1, gene] = first, second
        step = correction * first / (math.sqrt(second) + 1e-12)
        new_mean[gene] = mean[gene] + learning_rates[gene] * step
