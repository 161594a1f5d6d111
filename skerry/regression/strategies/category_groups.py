"""The groups of rows within which every constant of a formula is a number."""

import numpy as np

from skerry.regression.data.noise_model import reweight_rows
from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.categories.scoring import ScoredFit
from skerry.regression.postprocessing.categories.selection import CategorySelector
from skerry.regression.postprocessing.categories.significance import compute_wald_statistic

MIN_GROUP_ROWS = 8
"""The fewest rows on which a search within one group runs."""
_MIN_RELATIVE_EFFECT = 1e-3
"""A column whose constants explain less than this, relative to another's, splits no group."""
_MIN_Z_SCORE = 3.5


@np.errstate(all="ignore")
def find_grouping_columns(
    best: ScoredFit, selector: CategorySelector, needs_evidence: bool
) -> list[int]:
    """Return the categorical columns that seem to change a constant, the most important first.

    A formula of the wrong form may gain too little from a column to pay for its constants,
    although the gain is significant. Without `needs_evidence`, the last resort is all columns.
    """
    effects = [
        (compute_wald_statistic(best, indices), constant.column)
        for indices, constant in best.fit.category_constants
    ]
    if effects:
        effects.sort(reverse=True)
        min_effect = _MIN_RELATIVE_EFFECT * effects[0][0]
        return list(dict.fromkeys(column for effect, column in effects if effect >= min_effect))
    tests = sorted(selector.list_score_tests(best), key=lambda test: -test.z_score)
    if tests and tests[0].z_score > _MIN_Z_SCORE:
        return [tests[0].column]
    return [] if needs_evidence else list(dict.fromkeys(test.column for test in tests))


def select_group(data: TrainingData, columns: list[int], rank: int) -> TrainingData | None:
    """Return the rows of one combination of categories, or None if all have too few rows.

    Args:
        data: All rows.
        columns: The categorical columns. The last ones are ignored if they leave no large group.
        rank: Of the group, cyclically. The target varies most, relative to the noise, at rank 0.
    """
    if not columns:
        return None
    groups = np.unique(data.columns[columns], axis=1, return_inverse=True)[1].ravel()
    means = np.bincount(groups, data.weights * data.target) / np.bincount(groups, data.weights)
    squares = np.bincount(groups, data.weights * (data.target - means[groups]) ** 2)
    is_eligible = (np.bincount(groups) >= MIN_GROUP_ROWS) & (squares > data.min_error)
    ranked = [group for group in np.argsort(-squares, kind="stable") if is_eligible[group]]
    if not ranked:
        return select_group(data, columns[:-1], rank)
    return reweight_rows(data, data.weights * (groups == ranked[rank % len(ranked)]))
