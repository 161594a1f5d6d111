import numpy as np

from skerry.service.analysis.causes import number_failure_groups
from skerry.service.analysis.columns import Column


def test_failure_groups_ignore_numbers_paths_and_retained_directories():
    causes = [
        "timestep too small at 1e-9 in /tmp/a/x.cir\nExit status 1.",
        "singular matrix\nExit status 1. The evaluation's directory is retained as failed/a.",
        "note\ntimestep too small at 2.5 in /tmp/b/x.cir\nExit status 1.",
        "singular matrix\nExit status 1.",
    ]
    cause = Column("cause", "cause", "text", np.array([0, 1, 2, 3, 3, np.nan]), causes)
    status = Column("status", "status", "text", np.array([0, 0, 0, 0, 1, 0.0]))
    assert number_failure_groups(status, cause, np.ones(6, bool)).tolist() == [1, 2, 1, 2, 3, 4]
