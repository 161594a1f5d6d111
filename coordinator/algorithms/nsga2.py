"""NSGA-II: multi-objective optimization by non-dominated sorting of parents and offspring.

Unlike in the paper, duplicates are eliminated, and the last front is truncated one genome at a
time: by hypervolume contribution for two objectives, and by shifted distance for more. Crowding
distance is used in parent selection only.

References:
    Deb, Pratap, Agarwal and Meyarivan (2002), "A fast and elitist multiobjective genetic
    algorithm: NSGA-II".
"""

from skerry.coordinator.algorithms.genetic import (
    CrossoverArgument,
    MutationArgument,
    RepairArgument,
    create_mating,
)
from skerry.coordinator.algorithms.mu_plus_lambda import MuPlusLambdaStrategy
from skerry.coordinator.selection.parents import Tournament
from skerry.coordinator.selection.survival import select_survivors
from skerry.shared.algorithm import Algorithm, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.spaces.numeric import Reals
from skerry.shared.spaces.trees import Trees
from skerry.shared.validation import Probability, validated_dataclass
from skerry.workers.operators.numeric import MultiScale
from skerry.workers.operators.trees import SubtreeVariation


@validated_dataclass
class NSGA2:
    """The multi-objective genetic algorithm NSGA-II, for every space.

    Parents and offspring compete together, and survive in the order of their non-dominated fronts.
    It takes a population of at least 2. `Trees` have the operators of `GP`, and accept no others.

    Args:
        crossover: A crossover operator, or a function `crossover(a, b, rng) -> (c, d)`. The default
            is that of `GA`. False disables it.
        mutation: A mutation operator, or a function `mutation(genome, rng) -> genome`. The default
            is `MultiScale` for reals and dicts, and otherwise that of `GA`. False disables it.
        crossover_rate: The probability that a pair of parents is crossed.
        repair: A repair operator, or a function `repair(genome) -> genome`. It is applied to every
            genome before its evaluation.

    Raises:
        InputError: If an argument is invalid or, when the run starts, does not fit the space.
    """

    crossover: CrossoverArgument = None
    mutation: MutationArgument = None
    crossover_rate: Probability = 0.9
    repair: RepairArgument = None

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, type(task.space), least=2, supports_multi_objective=True)
        min_default_size = int(min(100, task.budget**0.5))
        default_size = max(task.compute_default_population_size(), min_default_size)
        size = task.resolve_population_size(default_size)
        return MuPlusLambdaStrategy(
            size=size,
            variation=self._create_variation(task, size),
            selection=Tournament(2),
            elite_count=0,
            survival=select_survivors,
        )

    def _create_variation(self, task: Task, population_size: int) -> Variation:
        space = task.space
        has_operator = self.crossover or self.mutation or self.repair
        has_no_variation = self.crossover is False and self.mutation is False
        if isinstance(space, Trees) and not (has_operator or has_no_variation):
            rate = 1 if self.mutation is False else self.crossover_rate
            crossover_count = 0 if self.crossover is False else round(population_size * rate)
            return SubtreeVariation(crossover_count=crossover_count)
        mutation = self.mutation
        if isinstance(space, Reals) and mutation is None:
            mutation = MultiScale()
        return create_mating(
            task,
            algorithm_name=type(self).__name__,
            crossover=self.crossover,
            crossover_rate=self.crossover_rate,
            mutation=mutation,
            repair=self.repair,
        )
