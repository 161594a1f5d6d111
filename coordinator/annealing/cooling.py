"""The cooling schedule: cycles of growing length, each from a high temperature to a low one.

Temperatures are relative to quantiles of the differences that random moves make, so they do not
depend on the unit of the fitness, and huge penalties do not affect them.
"""

import math
from dataclasses import dataclass

from skerry.shared.population import Array

FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.1, 0.06
FIRST_QUANTILE, LAST_QUANTILE = 0.9, 0.06
HALF_HEAT_SWEEPS = 7.0
"""A cycle with this many evaluations for each possible move runs at half of these temperatures.
A shorter one could not recover from more heat."""
MIN_CYCLE_LENGTH = 1000
PLANNED_CYCLE_GROWTH = 8
"""The early cycles give a good result to a run that stops early, for an eighth of the budget."""
FINAL_PHASE = 0.85
"""The progress in a cycle at which the search returns to the best genome."""
_REFERENCE_QUANTILE, _MAX_MAGNITUDE_RATIO = 0.15, 100


def get_typical_magnitude(sorted_magnitudes: Array, quantile: float) -> float:
    """Return a quantile of a sample, limited to a multiple of a low one to leave out penalties."""
    count = len(sorted_magnitudes)
    limit = _MAX_MAGNITUDE_RATIO * float(sorted_magnitudes[int(_REFERENCE_QUANTILE * count)])
    return min(float(sorted_magnitudes[int(quantile * count)]), limit)


@dataclass(frozen=True)
class CoolingSchedule:
    """The last planned cycle ends with the budget. Without or beyond one, each cycle doubles."""

    budget: float
    move_count: float

    def find_cycle(self, evaluation_count: int) -> tuple[float, float]:
        """Return the evaluation counts at which the current cycle starts and ends."""
        end = self.budget if self.budget < math.inf else 2 * MIN_CYCLE_LENGTH
        if evaluation_count >= end:
            start = end * 2 ** math.floor(math.log2(evaluation_count / end))
            return start, 2 * start
        while (start := end / PLANNED_CYCLE_GROWTH) >= MIN_CYCLE_LENGTH:
            if start <= evaluation_count:
                return start, end
            end = start
        return 0, end

    def find_next_return(self, evaluation_count: int) -> float:
        """Return the next evaluation count at which the search returns to the best genome."""
        start, end = self.find_cycle(evaluation_count)
        final_start = start + FINAL_PHASE * (end - start)
        return final_start if evaluation_count < final_start else end

    def compute_temperature(self, evaluation_count: int, sorted_magnitudes: Array) -> float:
        """Return the temperature, given a sample of absolute differences that is not empty."""
        start, end = self.find_cycle(evaluation_count)
        progress = (evaluation_count - start) / (end - start)
        quantile = FIRST_QUANTILE + progress * (LAST_QUANTILE - FIRST_QUANTILE)
        magnitude = get_typical_magnitude(sorted_magnitudes, quantile)
        heat = (end - start) / (end - start + HALF_HEAT_SWEEPS * self.move_count)
        cooling = math.pow(LAST_TEMPERATURE / FIRST_TEMPERATURE, progress)
        return heat * FIRST_TEMPERATURE * cooling * magnitude
