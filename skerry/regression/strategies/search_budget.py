"""The division of a limit on generations or seconds among consecutive searches."""

import math
from collections.abc import Mapping
from typing import Any

from skerry.shared.jit import read_work_clock
from skerry.shared.random_streams import Stream

MIN_GENERATIONS = 8
MIN_SECONDS = 0.05
"""A shorter search would hardly get past its random start."""


class SearchBudget:
    """Holds the keywords of `run_search`, whose time limit counts from now."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._start_time = read_work_clock()
        self._search_count = 0

    def can_divide(self, fraction: float) -> bool:
        """Return whether `fraction` of the budget is enough for a search."""
        has_generations = fraction * self._options.get("generations", math.inf) >= MIN_GENERATIONS
        return bool(
            has_generations and fraction * self._options.get("seconds", math.inf) >= MIN_SECONDS
        )

    def take_options(self, end_fraction: float, used_generation_count: int) -> dict[str, Any]:
        """Return the keywords, with a new seed, of a search that ends at `end_fraction`."""
        options = dict(self._options)
        if self._search_count:
            options["seed"] = Stream.from_seed(options["seed"], 0, self._search_count).root_key
        self._search_count += 1
        if "generations" in options:
            end_generation = round(end_fraction * options["generations"])
            options["generations"] = end_generation - used_generation_count
        if "seconds" in options:
            seconds = end_fraction * options["seconds"] - (read_work_clock() - self._start_time)
            options["seconds"] = max(seconds, 0.01 * options["seconds"])
        return options
