"""The settings of CMA-ES, their defaults for a task, and IPOP restarts.

References:
    Auger and Hansen (2005), "A restart CMA evolution strategy with increasing population size".
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from skerry.coordinator.algorithms.cmaes_lazy import LazyCMAESStrategy
from skerry.coordinator.algorithms.cmaes_noisy import NoisyCMAESStrategy
from skerry.coordinator.algorithms.cmaes_strategy import CMAESStrategy
from skerry.coordinator.algorithms.one_hot import OneHotCodec, OneHotStrategy, create_one_hot_codec
from skerry.coordinator.algorithms.restarts import (
    MAX_GENES_PER_GENERATION,
    RestartInfo,
    RestartStrategy,
)
from skerry.shared.algorithm import AS_GIVEN, Algorithm, RestartableAlgorithm, SamplingTraits
from skerry.shared.algorithm_task import Task, round_to_concurrency
from skerry.shared.errors import InputError
from skerry.shared.lazy_genomes import MIN_LAZY_GENES
from skerry.shared.population import Array
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import Integers, NumericSpace, Reals
from skerry.shared.validation import (
    PositiveFloat,
    StrictBool,
    error_context,
    format_value,
    report_expected,
    validated_dataclass,
)

INITIAL_STEP_FRACTION = 0.17
"""The default initial standard deviation, as a fraction of each gene's range."""
DIAGONAL_GENE_THRESHOLD = 200
"""The gene count above which the covariance matrix is diagonal by default."""
MAX_FULL_COVARIANCE_GENES = 10_000
MAX_POPULATION_GROWTH = 512
"""The factor by which restarts may increase the population size."""
NOISY_SIZE_FACTOR, SHARED_NOISE_SIZE_FACTOR = 3, 1.5
"""The factors by which noise increases the default population size."""

MAX_SURROGATE_GENES = 50
MAX_SURROGATE_EVALUATIONS_PER_GENE = 1000
"""The budget up to which a surrogate justifies its computation time."""
MAX_SURROGATE_POPULATION_SIZE = 60
"""A larger population is for a rugged fitness, which a local model cannot predict."""


@validated_dataclass
class CMAES:
    """The covariance matrix adaptation evolution strategy, for `Reals`, `Integers` and dicts.

    It takes one objective, and a population of at least 4.

    Args:
        sigma: The initial standard deviation in the units of the genes: one number, or one for
            each gene. The default is a sixth of each range, and less for many genes or a small
            budget.
        start: The initial mean, as a genome. The default is the center of the bounds.
        restarts: Whether to restart with twice the population size after convergence. A noisy run
            never restarts.
        diagonal: Whether to adapt only the variance of each gene, in linear time and memory. The
            default is True above 200 genes. A full covariance matrix allows up to 10,000.
        surrogate: Whether to evaluate only the offspring that a local model ranks best. It requires
            at most 50 genes, a full covariance matrix, and no noise or constraints. It is the
            default for up to 1,000 evaluations per gene, unless `population` is set.
        shared_noise: Whether all offspring of a generation get the same `rng`, and so the same
            episodes. It is the default with `noisy=True`, if the fitness function has `rng`.
            The search then treats the fitness as noisy.

    Raises:
        InputError: If an argument is invalid or, when the run starts, does not fit the space.
    """

    sigma: Annotated[
        PositiveFloat | tuple[PositiveFloat, ...] | None,
        report_expected("a number above 0, or one for each gene"),
    ] = None
    start: object = None
    restarts: StrictBool = True
    diagonal: StrictBool | None = None
    surrogate: StrictBool | None = None
    shared_noise: StrictBool | None = None

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Reals, Integers, least=4)
        if codec := create_one_hot_codec(task):
            config = _expand_config(self, task, codec)
            task = replace(task, space=codec.expanded_space, allows_lazy_genomes=False)
            return OneHotStrategy(config.build(task), codec)
        is_shared_by_default = task.noisy and not task.has_legacy_cmaes
        shares_noise = task.has_rng and (
            is_shared_by_default if self.shared_noise is None else self.shared_noise
        )
        task = replace(task, noisy=task.noisy or shares_noise)
        factory = CMAESFactory.from_config(self, task)
        is_large = factory.is_diagonal and factory.space.size >= MIN_LAZY_GENES
        allows_lazy = task.allows_lazy_genomes and not task.has_legacy_cmaes
        if is_large and allows_lazy and not factory.space.is_integer:
            factory = replace(factory, is_lazy=True)
        if shares_noise or (task.noisy and factory.is_lazy):
            return _create_noisy_strategy(factory, shares_noise)
        if self.restarts and not task.noisy:
            schedule, sampling = _IPOPSchedule(factory), SamplingTraits(is_lazy=factory.is_lazy)
            return RestartStrategy(
                factory.initial_size, AS_GIVEN, schedule, reports_mean=True, sampling=sampling
            )
        return factory.create_strategy(factory.base_size, seed=None)


@dataclass(frozen=True, eq=False)
class CMAESFactory:
    """The settings of `CMAES` resolved for a task, from which each stage's strategy is created."""

    task: Task
    space: NumericSpace
    base_size: int
    """The population size before any restart, and before rounding to the concurrency."""
    start: Array | None
    initial_scale: Array
    is_diagonal: bool
    uses_surrogate: bool
    narrows_bounds: bool
    is_lazy: bool = False

    @classmethod
    def from_config(cls, config: CMAES, task: Task) -> "CMAESFactory":
        space = task.space
        assert isinstance(space, NumericSpace)
        initial_scale = _resolve_initial_scale(config, task, space)
        start = _encode_start(config, space)
        is_diagonal = _resolve_diagonal(config, space)
        uses_surrogate = _resolve_surrogate(config, task, is_diagonal)
        if uses_surrogate:
            # Slow to import, but it must be loaded before the run limits the BLAS threads.
            import scipy.linalg  # noqa: F401
        default_size = _compute_default_size(space, NOISY_SIZE_FACTOR if task.noisy else 1)
        return cls(
            task=task,
            space=space,
            base_size=task.population or default_size,
            start=start,
            initial_scale=initial_scale,
            is_diagonal=is_diagonal,
            uses_surrogate=uses_surrogate,
            narrows_bounds=config.sigma is None and (task.is_warm_start or start is not None),
        )

    @property
    def initial_size(self) -> int:
        return round_to_concurrency(self.base_size, self.task.concurrency)

    def create_strategy(
        self, size: int, seed: int | None, scale_factor: float = 1.0
    ) -> RestartableAlgorithm:
        """Create one stage. With a `seed`, its mean is random, unless the user set `start`."""
        max_size = min(
            MAX_GENES_PER_GENERATION // self.space.size, MAX_POPULATION_GROWTH * self.base_size
        )
        size = round_to_concurrency(min(size, max(self.base_size, max_size)), self.task.concurrency)
        strategy = (LazyCMAESStrategy if self.is_lazy else CMAESStrategy)(
            size=size,
            space=self.space,
            initial_mean=self._choose_initial_mean(seed),
            initial_scale=scale_factor * self.initial_scale,
            is_diagonal=self.is_diagonal,
            is_deterministic=not self.task.noisy,
            evaluates_initial_mean=self.start is not None,
            # Half of the restarts search the entire range of any wide bounds.
            narrows_bounds=self.narrows_bounds and (seed is None or seed % 2 == 0),
        )
        if not self.uses_surrogate or size > MAX_SURROGATE_POPULATION_SIZE:
            return strategy
        # It imports scipy, which is slow.
        from skerry.coordinator.algorithms.surrogate_cmaes import SurrogateCMAESStrategy

        min_evaluation_count = max(2, size // 4 if self.task.population else size // 10)
        return SurrogateCMAESStrategy(strategy, min_evaluation_count, self.task.concurrency)

    def _choose_initial_mean(self, seed: int | None) -> Array:
        if self.start is not None:
            return self.start
        space = self.space
        fractions: float | Array = 0.5
        if seed is not None:
            fractions = np.random.default_rng(seed).uniform(0.1, 0.9, space.size)
        mean: Array = space.low + fractions * (space.high - space.low)
        return mean


def _compute_default_size(space: NumericSpace, factor: float) -> int:
    return int(factor * (4 + int(3 * math.log(space.size))))


def _create_noisy_strategy(factory: CMAESFactory, shares_noise: bool) -> NoisyCMAESStrategy:
    """Return a strategy whose population size includes the mean."""
    task = factory.task
    factor = SHARED_NOISE_SIZE_FACTOR if shares_noise else NOISY_SIZE_FACTOR
    size = task.resolve_population_size(_compute_default_size(factory.space, factor) + 1)
    strategy = factory.create_strategy(size, seed=None)
    assert isinstance(strategy, CMAESStrategy)
    sampling = SamplingTraits(size if shares_noise else 1, True, factory.is_lazy)
    return NoisyCMAESStrategy(replace(strategy, size=size - 1), sampling, task.is_warm_start)


def _expand_config(config: CMAES, task: Task, codec: OneHotCodec) -> CMAES:
    """Return `config` with `sigma` and `start` for the codec's expanded space."""
    assert isinstance(task.space, NumericSpace)
    sigma, start = config.sigma, _encode_start(config, task.space)
    if sigma is not None:
        scale = _resolve_initial_scale(config, task, task.space)
        sigma = tuple(codec.expand_steps(scale).tolist())
    if start is not None:
        start = codec.expand_genomes(start[None])[0]
    return replace(config, sigma=sigma, start=start)


def _resolve_initial_scale(config: CMAES, task: Task, space: NumericSpace) -> Array:
    gene_count = space.size
    if isinstance(config.sigma, tuple) and len(config.sigma) != gene_count:
        raise InputError(
            f"sigma: expected {gene_count} values, one for each gene, got {len(config.sigma)}"
        )
    if config.sigma is not None:
        return np.full(gene_count, config.sigma, float)
    # With many genes, a large step lands farther from the optimum than the center is, and takes
    # many generations to shrink.
    fraction = INITIAL_STEP_FRACTION * min(1, math.sqrt(40 / gene_count))
    if not task.population:  # with `population`, an extended run must equal one long run
        fraction *= min(1, task.budget / 20 / gene_count) ** 0.25
    widths = space.high - space.low
    return np.where(widths > 0, widths * fraction, 1.0)


def _encode_start(config: CMAES, space: NumericSpace) -> Array | None:
    if config.start is None:
        return None
    expected_shape = () if isinstance(space, MixedSpace) else (space.size,)
    if np.array(config.start, object).shape != expected_shape:
        raise InputError(
            f"start: expected a genome of {space.size} genes, got {format_value(config.start)}"
        )
    with error_context("start"):
        start: Array = space.encode([config.start])[0]
    return start


def _resolve_diagonal(config: CMAES, space: NumericSpace) -> bool:
    if config.diagonal is None:
        return space.size > DIAGONAL_GENE_THRESHOLD
    if not config.diagonal and space.size > MAX_FULL_COVARIANCE_GENES:
        raise InputError(
            f"diagonal: expected at most {MAX_FULL_COVARIANCE_GENES:,} genes for a full "
            f"covariance matrix, got {space.size:,}"
        )
    return config.diagonal


def _resolve_surrogate(config: CMAES, task: Task, is_diagonal: bool) -> bool:
    gene_count = task.space.size
    is_supported = gene_count <= MAX_SURROGATE_GENES and not (
        is_diagonal or task.noisy or task.constrained
    )
    if config.surrogate is None:
        has_small_budget = task.budget <= MAX_SURROGATE_EVALUATIONS_PER_GENE * gene_count
        return is_supported and has_small_budget and not task.population
    if config.surrogate and not is_supported:
        raise InputError(
            f"surrogate: expected at most {MAX_SURROGATE_GENES} genes, diagonal=False, "
            f"noisy=False and no constraints, got {gene_count} genes, diagonal={is_diagonal}, "
            f"noisy={task.noisy} and {'constraints' if task.constrained else 'no constraints'}"
        )
    return config.surrogate


@dataclass(frozen=True, eq=False)
class _IPOPSchedule:
    """Doubles the population size at each restart."""

    factory: CMAESFactory

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def __call__(self, restart_info: RestartInfo) -> RestartableAlgorithm:
        size = self.factory.initial_size * 2 ** min(restart_info.restart_index, 20)
        seed = restart_info.restart_seed if restart_info.restart_index else None
        return self.factory.create_strategy(size, seed)
