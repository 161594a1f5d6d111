import numpy as np

from skerry.coordinator.linkage.costs import scalarize_scores
from skerry.shared.population import OK, RAISED


def test_costs_have_the_order_of_scores():
    objectives = [-1e308, -1e150, -1.0, 0.0, 1e-300, 1e100, 1e150, 1e308]
    scores = [(OK, 0, objective) for objective in [*objectives, np.inf]]
    scores += [(OK, violation, -1e308) for violation in (1e-20, 1e-12, 1.0, 1e300)]
    costs = scalarize_scores(np.array([*scores, (RAISED, np.inf, np.inf)]))
    assert (np.diff(costs) > 0).all()
    assert costs[2:6].tolist() == objectives[2:6]
    assert np.isfinite(1e6 * np.ptp(costs) ** 2)
