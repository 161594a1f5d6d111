"""The process-wide random generators, which a pickle refers to by index instead of copying."""

import random

import numpy as np


def get_global_generators() -> tuple[np.random.RandomState, random.Random]:
    """Return the generators behind the functions of `numpy.random` and `random`."""
    return np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]


def get_global_generator(index: int) -> np.random.RandomState | random.Random:
    """Return one of `get_global_generators()`. Unpickling calls this in the receiving process."""
    return get_global_generators()[index]
