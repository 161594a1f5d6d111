"""Inexpensive fitness functions, which are copied into each project as a user's `model.py`."""

import numpy as np


def score_reals(x):
    return np.abs(x - np.sin(np.arange(len(x)))).sum() + 0.1 * (x[1:] @ x[:-1])


def score_noisily(x, rng):
    return score_reals(x) + rng.normal(0, 0.1)


def score_neighbors(genes):
    """A rugged chain, for bits, integers, subsets and permutations."""
    values = genes.astype(np.int64)
    return ((7 * values[1:] + 3 * values[:-1] + np.arange(1, len(values))) % 11).sum()


def score_letters(letters):
    return score_neighbors((letters == "A") + 2 * (letters == "G"))


def score_settings(settings):
    values = [len(value) if isinstance(value, str) else value for value in settings.values()]
    return sum(abs(value - index % 3) for index, value in enumerate(values))


def train(settings):
    loss = score_settings(settings)
    for epoch in range(1, 51):
        yield loss + 3 / epoch


def design_truss(x):
    return {"cost": x.sum(), "stress": 1 / (x[1:] + 2 * x[:-1])}


def balance_flows(x):
    flows = x.reshape(-1, 4)
    return {"cost": score_reals(x), "balance": flows[:, 0] * flows[:, 1] + flows[:, 2:].sum(axis=1)}


def measure_distances(x):
    return {f"f{index}": np.linalg.norm(x - row) for index, row in enumerate(np.eye(8, len(x)))}


def describe_gait(x):
    return {"cost": score_reals(x), "speed": np.sin(x[::2].sum()), "lift": np.cos(x[1::2].sum())}
