"""Case-control sampling of a table of two classes, in which the rarer class is overrepresented."""

import numpy as np

from skerry.shared.population import Array

MIN_RARE_FRACTION = 0.125
"""The rarer class fills this fraction of a sample, if it has enough rows."""


def select_class_sample(target: Array, count: int) -> Array:
    """Return a mask, (n_rows,), of up to `count` rows: the first rows of each class."""
    is_rare = target == (target.mean() < 0.5)
    rare_count = max(is_rare[:count].sum(), min(is_rare.sum(), int(MIN_RARE_FRACTION * count)))
    is_sampled: Array = np.where(
        is_rare, is_rare.cumsum() <= rare_count, (~is_rare).cumsum() <= count - rare_count
    )
    return is_sampled


def compute_enrichment(target: Array, is_sampled: Array) -> float:
    """Return the factor by which a sample overrepresents the rarer class, or else 1.

    That class limits the evidence, so the sample is worth a random one that is so much larger.
    """
    is_rare = target == (target.mean() < 0.5)
    return max(float(is_rare[is_sampled].mean() / is_rare.mean()), 1.0) if is_rare.any() else 1.0


def arrange_class_sample(target: Array, weights: Array, is_sampled: Array) -> tuple[Array, Array]:
    """Return the sampled rows' indices, and weights that keep the total weight of each class.

    The classes are interleaved evenly, so that every range of the indices is a sample too.
    """
    rows = np.flatnonzero(is_sampled)
    positions, sample_weights = np.empty(len(rows)), weights[rows]
    for label in np.unique(target[rows]):
        is_member = target[rows] == label
        positions[is_member] = (np.arange(is_member.sum()) + 0.5) / is_member.sum()
        sample_weights[is_member] *= (
            weights[target == label].sum() / sample_weights[is_member].sum()
        )
    sort_order = positions.argsort(kind="stable")
    return rows[sort_order], sample_weights[sort_order]
