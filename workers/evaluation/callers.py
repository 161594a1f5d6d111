"""Creating the user's fitness function on first use, and calling it in this process."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.extending import is_jitted

from skerry.shared.errors import (
    format_user_traceback,
    make_setup_error,
)
from skerry.shared.random_streams import has_rng_parameter
from skerry.workers.evaluation.reseeding import reseed_generators

_PROCESS_LOCAL_ATTRIBUTES = ("function", "subprocess_runner")


def find_fitness_class(fitness: object) -> type | None:
    """Return the class if `fitness` is a class of callables, or a `functools.partial` of one."""
    target = fitness.func if isinstance(fitness, functools.partial) else fitness
    if inspect.isclass(target) and any("__call__" in vars(base) for base in target.__mro__):
        return target
    return None


def fitness_accepts_rng(fitness: Callable[..., object]) -> bool:
    """Return whether the function, or a fitness class's `__call__`, has an `rng` parameter."""
    fitness_class = find_fitness_class(fitness)
    return has_rng_parameter(fitness_class.__call__ if fitness_class else fitness)


class FitnessCaller:
    """Calls the fitness function in this process.

    Attributes:
        fitness: The user's function, or a class that is instantiated once in each process.
        accepts_rng: Whether the function has an `rng` parameter.
    """

    def __init__(self, fitness: Callable[..., Any]) -> None:
        self.fitness = fitness
        self.accepts_rng = fitness_accepts_rng(fitness)
        self._is_copy = False

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached properties, which each process creates for itself."""
        state = {
            name: value
            for name, value in vars(self).items()
            if name not in _PROCESS_LOCAL_ATTRIBUTES
        }
        return state | {"_is_copy": True}

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The callable that evaluators use in place of `fitness`."""
        return self._create_function()

    def _create_function(self) -> Callable[..., object]:
        function = self.fitness
        if find_fitness_class(self.fitness):
            try:
                function = self.fitness()
            except Exception as error:
                raise make_setup_error(format_user_traceback(error)) from None
        # A compiled function uses numba's generator, which is seeded separately in each process.
        if self._is_copy and not is_jitted(function):
            return reseed_generators(function)
        return function

    def reraise_if_fatal(self, error: BaseException) -> None:
        """Raise an exception from `function` again if it must end the run, not one evaluation."""

    def close(self) -> None:
        """Kill the subprocess, if one was started."""
        if runner := vars(self).get("subprocess_runner"):
            runner.close()
