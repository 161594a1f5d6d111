"""Evidence from the rows' text labels, which only corroborates numbers that already match."""

import re

import numpy as np
import pandas as pd

from skerry.shared.population import Array
from skerry.tables.cell_parsing import iterate_text_columns
from skerry.tables.summaries.statistics import STATISTICS

_MAX_LABEL_LENGTH = 40
_WORD = r"(?i)(?<!\w)({})(?!\w)"
_PATTERNS = [re.compile(_WORD.format(statistic.label_pattern)) for statistic in STATISTICS]
_ANY_PATTERN = re.compile(
    _WORD.format("|".join(statistic.label_pattern for statistic in STATISTICS))
)
_MAX_DISTINCT_LABELS = 10_000
"""Of a column with more, such as one of IDs, only the labels that begin and end it are searched."""


def inspect_labels(frame: pd.DataFrame) -> tuple[Array, Array]:
    """Inspect the columns of `frame` that hold text.

    Returns:
        For each row, a bit mask of the STATISTICS that it names, and whether it is irregular: its
        label is absent, unique or without digits, and most other rows' labels are not.
    """
    named_statistics = np.zeros(len(frame), np.int32)
    is_irregular = np.zeros(len(frame), bool)
    for text in iterate_text_columns(frame):
        codes, labels = pd.factorize(text)  # the code of an empty cell is -1
        masks = np.zeros(len(labels) + 1, np.int32)
        indices = np.arange(len(labels))
        indices = np.union1d(indices[:_MAX_DISTINCT_LABELS], indices[-_MAX_DISTINCT_LABELS:])
        masks[indices] = list(map(_compute_label_mask, labels[indices].tolist()))
        # A label that an adjacent row repeats is a category.
        differs = np.concatenate([[True], codes[1:] != codes[:-1], [True]])
        named_statistics |= np.where(differs[1:] & differs[:-1], masks[codes], 0)
        if np.mean(codes < 0) < 0.5:
            is_unique = np.bincount(codes + 1)[codes + 1] == 1
            has_no_digit = ~text.str.contains("[0-9]", na=False).to_numpy(bool)
            is_irregular |= codes < 0
            for is_exception in (is_unique, has_no_digit):
                is_irregular |= is_exception & (is_exception.mean() < 0.3)
    return named_statistics, is_irregular


def _compute_label_mask(label: str) -> int:
    if len(label) > _MAX_LABEL_LENGTH or not _ANY_PATTERN.search(label):
        return 0
    return sum(1 << index for index, pattern in enumerate(_PATTERNS) if pattern.search(label))
