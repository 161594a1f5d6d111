"""The parts of a fit that are specific to a target of two classes, coded as 0 and 1."""

import numpy as np

from skerry.regression.data.training_data import hash_rows
from skerry.regression.search.builtin_losses import LogisticLoss
from skerry.shared.population import Array

LOG_LOSS = "log_loss"


def create_logistic_loss(inputs: Array, target: Array, weights: Array) -> LogisticLoss:
    """Count the samples in a table. Integer weights are counts, and other weights are relative."""
    is_used = weights > 0
    distinct_count = len(np.unique(hash_rows(inputs, target)[is_used]))
    sample_count = is_used.sum() if (weights % 1).any() else weights[is_used].sum()
    return LogisticLoss(samples_per_row=float(sample_count / distinct_count))
