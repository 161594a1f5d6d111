"""Reseeding the random generators in each copy of a fitness function.

A copy starts with the original's generator states, so all copies would draw the same samples.
However, a generator that defines constant data must keep its state. Examples are a lazily drawn
data set, and an estimator's `random_state` that is only cloned.
"""

import pickle
import random
from collections.abc import Callable

import numpy as np

from skerry.workers.inspection.dependencies import find_generators
from skerry.workers.packaging.global_generators import get_global_generators

WATCHED_CALL_COUNT = 3

_Generator = np.random.Generator | np.random.RandomState | random.Random


def reseed_generators(function: Callable[..., object]) -> Callable[..., object]:
    """Reseed the generators that each call draws from, and return the function to call instead."""
    dependencies = find_generators(function)
    if dependencies.is_pure:
        return function
    watcher = _GeneratorWatcher(function)
    if not dependencies.has_state:
        sampled = [generator for generator, is_sampled in dependencies.generators if is_sampled]
        for generator in (*sampled, *get_global_generators()):
            watcher.reseed_generator(generator)
    watcher.reseed_advanced_generators()
    return watcher


class _GeneratorWatcher:
    """Wraps a function, and reseeds each generator that one of its first calls advances."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._remaining_call_count = WATCHED_CALL_COUNT
        self._initial_states: dict[int, tuple[_Generator, bytes | None]] = {}
        """By id: the generator, so that its id is not reused, and its state; None once reseeded."""

    def __call__(self, *args: object, **kwargs: object) -> object:
        if not self._remaining_call_count:
            return self._function(*args, **kwargs)
        self._remaining_call_count -= 1
        try:
            return self._function(*args, **kwargs)
        finally:
            self.reseed_advanced_generators()

    def reseed_generator(self, generator: _Generator) -> None:
        """Reseed from the operating system's entropy, and stop watching the generator."""
        self._initial_states[id(generator)] = generator, None
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)().state
        else:
            generator.seed()

    def reseed_advanced_generators(self) -> None:
        """Reseed each generator whose state has changed since it was first seen."""
        reachable = [generator for generator, _ in find_generators(self._function).generators]
        for generator in (*reachable, *get_global_generators()):
            if isinstance(generator, random.SystemRandom):  # it has no state
                continue
            state = pickle.dumps(generator)
            _, initial_state = self._initial_states.setdefault(id(generator), (generator, state))
            if initial_state is not None and initial_state != state:
                self.reseed_generator(generator)
