"""The validation of row weights. `field` is the parameter or flag that an error names."""

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.population import Array


def check_weights(weights: Array, field: str) -> None:
    if (weights < 0).any():
        raise InputError(f"{field}: expected none below zero, got {weights.min():g}")
    if not weights.any():
        raise InputError(f"{field}: expected at least one positive weight, got all zero")


def check_class_weights(weights: Array, target: Array, field: str) -> None:
    if np.ptp(target[weights > 0]) == 0:
        raise InputError(f"{field}: expected a positive weight in both classes, got it in only one")
