"""Quality scores from 0 to about 1, as curves over the evaluations of a run.

`compute_curve` takes minimized objective values of shape (evaluations, objectives), with infinity
in the rows that are infeasible, and returns the score after each evaluation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np


@dataclass(frozen=True)
class HypervolumeScore:
    """The hypervolume relative to that of a reference front.

    Attributes:
        ideal: The reference front's best value of each objective.
        reference_point: The point that bounds the hypervolume.
        hypervolume: The reference front's, with `ideal` scaled to 0 and `reference_point` to 1.
    """

    ideal: Sequence[float]
    reference_point: Sequence[float]
    hypervolume: float

    def compute_curve(self, values: np.ndarray) -> np.ndarray:
        points = (values - self.ideal) / np.subtract(self.reference_point, self.ideal)
        curve = np.zeros(len(points))
        front = points[:0]
        for index in np.flatnonzero((points < 1).all(axis=1)):
            point = points[index]
            if not (front <= point).all(axis=1).any():
                front = np.vstack([front[(front < point).any(axis=1)], point])
                curve[index] = moocore.hypervolume(front, ref=1)
        return np.maximum.accumulate(curve) / self.hypervolume


@dataclass(frozen=True)
class TargetScore:
    """The fraction of log-spaced targets that the gap to the optimum has reached.

    Attributes:
        optimum: The best known value.
        max_gap: The easiest target.
        decade_count: The orders of magnitude from the easiest target to the hardest.
        targets_per_decade: The resolution of the score.
    """

    optimum: float
    max_gap: float
    decade_count: int
    targets_per_decade: int = 20

    def compute_curve(self, values: np.ndarray) -> np.ndarray:
        target_count = self.decade_count * self.targets_per_decade + 1
        targets = self.max_gap * np.logspace(0, -self.decade_count, target_count)
        gaps = np.minimum.accumulate(values[:, 0]) - self.optimum
        return (gaps[:, None] <= targets).mean(axis=1)
