"""CMA-ES for a noisy fitness, which evaluates its mean and never resamples its population.

Noise makes the mean wander about the optimum, so a running average of it is reported.

References:
    Shamir and Zhang (2013), "Stochastic gradient descent for non-smooth optimization", for the
    polynomial-decay average.
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.cmaes_strategy import CMAESMemory, CMAESStrategy
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import AS_GIVEN, Proposal, SamplingTraits, State, StoredMemory
from skerry.shared.lazy_genomes import create_lazy_genomes, is_lazy
from skerry.shared.perturbations import MEAN_INDEX
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream

AVERAGE_DECAY = 6
"""The average covers about the last 1 / AVERAGE_DECAY of the generations."""
MAX_AVERAGE_LAG = 3.0
"""Standard deviations by which the average may differ from a mean that is still converging."""


@dataclass(frozen=True, slots=True)
class NoisyCMAESMemory:
    cmaes: CMAESMemory
    reported_mean: Array
    """(n,) the running average of the mean."""

    def to_stored(self) -> StoredMemory:
        return {**self.cmaes.to_stored(), "average": self.reported_mean}


@dataclass(frozen=True)
class NoisyCMAESStrategy:
    """Appends the mean to each generation of `cmaes`."""

    cmaes: CMAESStrategy
    sampling: SamplingTraits
    is_warm_start: bool

    variation = AS_GIVEN

    @property
    def size(self) -> int:
        return self.cmaes.size + 1

    def start(self, empty: Population) -> State[NoisyCMAESMemory]:
        memory = self.cmaes.start(empty).memory
        return State(empty, NoisyCMAESMemory(memory, memory.mean))

    def restore_memory(self, stored: StoredMemory) -> NoisyCMAESMemory:
        return NoisyCMAESMemory(self.cmaes.restore_memory(stored), stored["average"])

    def propose(self, state: State[NoisyCMAESMemory], stream: Stream) -> Proposal:
        proposal = self.cmaes.propose(State(state.population, state.memory.cmaes), stream)
        samples, (memory, *_) = proposal.parents, proposal.local_state
        if is_lazy(samples):
            mean = create_lazy_genomes(samples.samples[0].distribution, [MEAN_INDEX])
        else:
            mean = self.cmaes.space.clip_genomes(memory.mean[None])
        genomes = np.concatenate([samples, mean])
        if self.is_warm_start and not len(state.population):
            genomes = genomes[-1:]  # the engine replaces it by the initial genomes
        return Proposal.given(genomes, len(genomes), proposal.local_state)

    def accept(
        self, state: State[NoisyCMAESMemory], proposal: Proposal, offspring: Population
    ) -> State[NoisyCMAESMemory]:
        if self.is_warm_start and not len(state.population):
            memory = state.memory.cmaes.copy()
            memory.mean = offspring.genomes[ranking.find_best_row(offspring.scores)].copy()
            return State(offspring, NoisyCMAESMemory(memory, memory.mean))
        inner_state = State(state.population, state.memory.cmaes)
        inner_state = self.cmaes.accept(inner_state, proposal, offspring[: self.cmaes.size])
        population = offspring if len(offspring) == self.size else inner_state.population
        average = _update_average(state.memory.reported_mean, inner_state.memory)
        return State(population, NoisyCMAESMemory(inner_state.memory, average))


def _update_average(average: Array, memory: CMAESMemory) -> Array:
    weight = min(AVERAGE_DECAY / (memory.update_count + AVERAGE_DECAY - 1), 1)
    variances = memory.covariance if memory.covariance.ndim == 1 else memory.covariance.diagonal()
    max_lag = MAX_AVERAGE_LAG * memory.sigma * memory.scale * np.sqrt(np.abs(variances))
    updated: Array = memory.mean + ((1 - weight) * (average - memory.mean)).clip(-max_lag, max_lag)
    return updated
