"""An `Optimizer` whose genomes are identified by another library's trial IDs."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from skerry.api.builder import parse_space
from skerry.api.optimizer import Optimizer
from skerry.api.signatures import Objectives
from skerry.shared.errors import SkerryError

Genome = dict[str, Any]


class TrialSearch:
    """The results of a host's trials, and an `Optimizer` that has been told them.

    The results are the only state that is pickled. Where the `Optimizer` cannot follow, as after
    a cancelled trial, a new one is created and is told all of them.

    Args:
        space: The parameters, by name.
        objectives: The direction of each objective.
        seed: The seed of the first `Optimizer`, from which those of later ones are derived.
        **options: The other keywords of `Optimizer`.

    Attributes:
        pending: The genome of each trial that was asked for, and has no result.
        results: The genome and the fitness of each finished trial.

    Raises:
        InputError: If `Optimizer` rejects an argument.
    """

    def __init__(
        self, space: Mapping[str, Any], objectives: Objectives, seed: int, **options: Any
    ) -> None:
        self.pending: dict[Hashable, Genome] = {}
        self.results: dict[Hashable, tuple[Genome, object]] = {}
        self._space = parse_space(space)
        self._objectives = objectives
        self._seed = seed
        self._options = options
        self._is_noisy = bool(options.get("noisy"))
        self._pending_keys: dict[Hashable, bytes] = {}
        self._told_keys: set[bytes] = set()
        self._optimizer: Optimizer | None = self._create_optimizer()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_optimizer": None}

    def ask(self, trial_id: Hashable) -> Genome | None:
        """Return a genome for the trial, or None if no new one is available at present."""
        optimizer = self._get_optimizer()
        reserved_keys = set(self._pending_keys.values())
        known_count = len(self._told_keys) + len(reserved_keys - self._told_keys)
        if known_count >= self._space.get_cardinality() and not self._is_noisy:
            return None  # `Optimizer` would draw thousands of duplicates to find this out
        while True:
            try:
                genome: Genome = optimizer.ask()
            except SkerryError:  # the space is exhausted, or a whole generation is pending
                return None
            # A recreated optimizer does not know the earlier pending trials.
            if self._is_noisy or self._compute_key(genome) not in reserved_keys:
                self.add_pending(trial_id, genome)
                return genome

    def add_pending(self, trial_id: Hashable, genome: Genome) -> None:
        """Assign a genome to a trial. Raise `InputError` if it is not in the space."""
        self._pending_keys[trial_id] = self._compute_key(genome)
        self.pending[trial_id] = genome

    def tell(self, trial_id: Hashable, fitness: object) -> None:
        """Record the result of a pending trial, or replace that of a finished one."""
        if trial_id in self.pending:
            genome = self.pending.pop(trial_id)
            del self._pending_keys[trial_id]
        else:
            genome, _ = self.results[trial_id]
            self._optimizer = None
        if self._optimizer:
            self._tell_optimizer(self._optimizer, genome, fitness)
        self.results[trial_id] = genome, fitness

    def cancel(self, trial_id: Hashable) -> None:
        """Remove a pending trial whose genome was not evaluated."""
        del self.pending[trial_id], self._pending_keys[trial_id]
        self._optimizer = None

    def set_objectives(self, objectives: Objectives) -> None:
        """Replace the objectives. Every recorded fitness must match the new ones."""
        if objectives != self._objectives:
            self._objectives, self._optimizer = objectives, None

    def _get_optimizer(self) -> Optimizer:
        if self._optimizer is None:
            self._seed = derive_seed(self._seed, len(self.results))
            self._optimizer = self._create_optimizer()
        return self._optimizer

    def _create_optimizer(self) -> Optimizer:
        optimizer = Optimizer(self._space, self._objectives, seed=self._seed, **self._options)
        self._told_keys = set()
        # Of two results for one genome the first counts, so failures go last.
        for genome, fitness in sorted(self.results.values(), key=lambda item: item[1] is None):
            self._tell_optimizer(optimizer, genome, fitness)
        return optimizer

    def _tell_optimizer(self, optimizer: Optimizer, genome: Genome, fitness: object) -> None:
        key = self._compute_key(genome)
        if self._is_noisy or key not in self._told_keys:
            optimizer.tell(genome, fitness)
            self._told_keys.add(key)

    def _compute_key(self, genome: Genome) -> bytes:
        return self._space.get_cache_key(self._space.encode([genome])[0])


def derive_seed(seed: int | None, *counters: int) -> int:
    """Return a seed that is a function of `seed` and `counters`, or a random one for None."""
    return int(np.random.SeedSequence(seed, spawn_key=counters).generate_state(1)[0])
