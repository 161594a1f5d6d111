"""A class inside pickles of `SymbolicRegressor`, which therefore keeps this module and its name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skerry.shared.population import Array


@dataclass(frozen=True)
class PerRow:
    """Applies a scalar function elementwise. Unlike `np.vectorize`, it can be pickled after use."""

    function: Callable[..., object]

    def __call__(self, *arguments: Array) -> Array:
        values: Array = np.vectorize(self.function, otypes=[float])(*arguments)
        return values
