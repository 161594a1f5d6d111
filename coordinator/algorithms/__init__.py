"""One module per algorithm, with its public configuration, its memory and its strategy.

A strategy selects parents and survivors on the coordinator. Its `Variation` runs on the workers.
An attribute of this package is a module, which is imported on first use.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING

from skerry.shared.importing import disable_gc

if TYPE_CHECKING:  # the modules that `defaults.py` uses as attributes
    from skerry.coordinator.algorithms import (  # noqa: F401
        cmaes,
        differential_evolution,
        distinct_offspring,
        equality_evolution,
        genetic,
        genetic_programming,
        integer_search,
        linkage_search,
        lshade,
        nsga2,
        portfolio,
        simulated_annealing,
        surrogate_assisted,
    )
else:

    def __getattr__(name: str) -> object:
        if importlib.util.find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with disable_gc():
            return importlib.import_module(f"{__name__}.{name}")
