"""Steps onto linearized constraints."""

import numpy as np

from skerry.coordinator.equalities.bands import Bands
from skerry.coordinator.equalities.projection import compute_projection_steps


def test_projection_satisfies_band_inequality_and_limits():
    is_narrow, is_false = np.array([True, False]), np.zeros(2, bool)
    bands = Bands(np.ones(2), np.array([1e-6, np.inf]), is_narrow, is_false, is_false)
    values = np.array([[-1.0, -0.1], [-5e-7, -1.0]])
    jacobians = np.tile([[1.0, 1.0, 1.0], [0.0, 1.0, 0.0]], (2, 1, 1))
    upper = np.tile([0.2, 1.0, 1.0], (2, 1))
    steps = compute_projection_steps(values, jacobians, -upper, upper, bands)
    assert 1 - 1e-6 < steps[0].sum() < 1
    assert steps[0, 0] == 0.2
    assert 0 < steps[0, 1] < 0.1
    assert not steps[1].any()
