"""Predicates on a score in its stored form, which are faster than decoding each row."""

import numpy as np

from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION

_COLUMN_BYTES = 8
_OK_BYTES = np.float64(OK).tobytes()
_ZERO_BYTES = np.float64(0).tobytes()
_INFINITY_BYTES = np.float64(np.inf).tobytes()


def is_success(score: bytes) -> bool:
    return score.startswith(_OK_BYTES, _COLUMN_BYTES * STATUS)


def is_measured(score: bytes) -> bool:
    """Return `ranking.are_measured` for one stored score."""
    is_feasible = score.startswith(_ZERO_BYTES, _COLUMN_BYTES * VIOLATION)
    is_infinite = score.startswith(_INFINITY_BYTES, _COLUMN_BYTES * OBJECTIVE)
    return is_success(score) and (is_feasible or not is_infinite)
