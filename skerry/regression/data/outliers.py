"""The detection of rows whose target is a measurement error, from the residuals of a prediction.

Large residuals also occur where a formula is inaccurate, and those rows matter most. They are then
the end of a continuous tail, or they lie close together, and no row counts as an outlier. They are
also the events of a skewed or discrete target, whose mean would be biased without them.
"""

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.shared.population import Array

MAX_OUTLIER_FRACTION = 0.25
OUTLIER_SCORE = 4.5
_TAIL_SCORE = 3.0
_MIN_GAP_RATIO = 5.0
"""In a heavy tail, the outliers are the rows beyond a gap of this factor."""
_MIN_EXPLAINED_FRACTION = 0.7
"""Of the other rows' variance. With less, only values far beyond their range are outliers."""
_MIN_EXPLAINED_FRACTION_IF_FAR = 0.1
_FAR_RANGE_MULTIPLE = 10
_MAD_TO_STANDARD_DEVIATION = 1.4826
_CALIBRATION_STEP_COUNT = 6
_NEIGHBOR_COUNT = 5
_REFERENCE_ROW_COUNT = 256
_MAX_NEIGHBOR_QUERIES = 100
_MAX_NEIGHBOR_ROWS = 4096
_SIMILAR_GAP_FRACTION = 0.1
_MIN_CLUSTER_PURITY = 0.4
_NARROW_RANGE_FRACTION = 0.15
_MAX_CLUSTER_P_VALUE = 0.02


def find_outliers(
    data: TrainingData, prediction: Array, scores: Array, is_tentative: bool
) -> Array:
    """Return a mask of the rows that are measurement errors.

    Args:
        data: All rows.
        prediction: (n_rows,).
        scores: (n_rows,) from `compute_z_scores`.
        is_tentative: Whether a later call will review the result. The other rows then need not
            follow `prediction`, which the outliers may have distorted.
    """
    for threshold in _list_thresholds(np.abs(scores)):
        is_outlier: Array = np.abs(scores) > threshold
        for column in data.categories:  # a whole category can only differ in its constants
            codes = data.columns[column].astype(int)
            is_outlier &= (2 * np.bincount(codes, is_outlier) < np.bincount(codes))[codes]
        inliers = data.target[~is_outlier]
        if np.count_nonzero(is_outlier) > MAX_OUTLIER_FRACTION * len(data) or not np.ptp(inliers):
            continue
        explained_fraction = np.corrcoef(inliers, prediction[~is_outlier])[0, 1] ** 2
        if not (is_tentative or explained_fraction >= _MIN_EXPLAINED_FRACTION):  # or it is NaN
            is_outlier &= find_far_values(data.target, inliers)
            is_outlier &= explained_fraction > _MIN_EXPLAINED_FRACTION_IF_FAR
        if is_outlier.any() and not (
            _are_clustered_in_column(data, is_outlier)
            or _have_similar_neighbors(data, scores, is_outlier)
        ):
            return is_outlier
    return np.zeros(len(data), bool)


def _list_thresholds(magnitudes: Array) -> list[float]:
    """Return the scores at which a gap separates the large scores from the others, lowest first."""
    outlier_count = np.count_nonzero(magnitudes > OUTLIER_SCORE)
    tail_count = np.count_nonzero(magnitudes > _TAIL_SCORE) - outlier_count
    is_separated = tail_count <= 0.005 * len(magnitudes) + 0.5 * outlier_count
    largest = np.sort(magnitudes)[-1 - outlier_count :]
    gap_starts: list[float] = largest[:-1][largest[1:] > _MIN_GAP_RATIO * largest[:-1]].tolist()
    return [OUTLIER_SCORE, *gap_starts] if is_separated else gap_starts


def find_far_values(target: Array, inliers: Array) -> Array:
    is_far: Array = np.abs(target - np.median(inliers)) > _FAR_RANGE_MULTIPLE * np.ptp(inliers)
    return is_far


def predict_from_neighbors(data: TrainingData) -> Array:
    """Return the median target of each row's nearest other rows, which no outlier can dominate."""
    rows = _normalize_rows(data)
    references = rows[:_REFERENCE_ROW_COUNT]
    distances = -2 * rows @ references.T
    distances += np.square(references).sum(axis=1)  # the row's own norm does not affect the order
    np.fill_diagonal(distances, np.inf)
    neighbor_targets = []
    for _ in range(_NEIGHBOR_COUNT):  # argpartition would break ties by the processor's type
        nearest = distances.argmin(axis=1)
        distances[np.arange(len(rows)), nearest] = np.inf
        neighbor_targets.append(data.target[nearest])
    medians: Array = np.median(neighbor_targets, axis=0)
    return medians


def calibrate_prediction(prediction: Array, target: Array, row_factors: Array) -> Array:
    """Return the linear function of `prediction` that fits `target` with these row factors."""
    deviations = prediction - prediction.mean()
    design = np.stack([deviations / (np.ptp(deviations) or 1.0), np.ones(len(target))], axis=1)
    residuals = (target - prediction) * row_factors
    correction, *_ = np.linalg.lstsq(design * row_factors[:, None], residuals)
    calibrated: Array = prediction + design @ correction
    return calibrated


def compute_z_scores(
    data: TrainingData, prediction: Array, row_factors: Array, constant_count: int
) -> Array:
    """Return the residuals in standard deviations, shrunk if few rows make that unit uncertain.

    Args:
        data: All rows.
        prediction: (n_rows,), which the outliers may have shifted or scaled.
        row_factors: (n_rows,) the reciprocal of the noise's standard deviation, up to a factor.
        constant_count: The number of constants that were fitted to obtain `prediction`.
    """
    min_deviation = max(data.resolution / 2, 1e4 * data.roundoff)

    def standardize_residuals(calibrated: Array) -> Array:
        residuals = (data.target - calibrated) * row_factors
        deviation = _MAD_TO_STANDARD_DEVIATION * np.median(np.abs(residuals))
        scores: Array = residuals / np.maximum(deviation, min_deviation * row_factors)
        return scores

    scores = standardize_residuals(prediction + np.median(data.target - prediction))
    for _ in range(_CALIBRATION_STEP_COUNT):
        cauchy_row_factors = row_factors / np.hypot(1, scores / 2)
        scores = standardize_residuals(
            calibrate_prediction(prediction, data.target, cauchy_row_factors)
        )
    # A high weight can express importance or repetition, and not a low variance.
    scores *= np.sqrt(np.minimum(np.median(data.weights) / data.weights, 1))
    return scores / (1 + 10 / max(len(data) - constant_count, 1))


def _are_clustered_in_column(data: TrainingData, is_outlier: Array) -> bool:
    """Return whether most outliers lie in a range of one column that few other rows are in."""
    values = np.sort(data.columns[:, is_outlier], axis=1)
    trimmed_count = values.shape[1] // 10
    count = values.shape[1] - 2 * trimmed_count
    low, high = values[:, trimmed_count, None], values[:, -1 - trimmed_count, None]
    row_count = ((low <= data.columns) & (data.columns <= high)).sum(axis=1).min()
    p_value = len(values) * count * (row_count / len(data)) ** (count - 1)
    max_row_count = max(count / _MIN_CLUSTER_PURITY, _NARROW_RANGE_FRACTION * len(data))
    return bool(row_count <= max_row_count and p_value < _MAX_CLUSTER_P_VALUE)


def _have_similar_neighbors(data: TrainingData, scores: Array, is_outlier: Array) -> bool:
    """Return whether the outliers tend to have a neighbor that deviates in the same way.

    A formula can bend to fit that neighbor, so a similar target counts as a similar residual does.
    """
    rows = _normalize_rows(data)[:_MAX_NEIGHBOR_ROWS]
    indices = np.flatnonzero(is_outlier[:_MAX_NEIGHBOR_ROWS])[:_MAX_NEIGHBOR_QUERIES]
    agreement_count = 0
    for index in indices:
        distances = np.square(rows - rows[index]).sum(axis=1)
        distances[index] = np.inf
        neighbors = distances.argsort(kind="stable")[:_NEIGHBOR_COUNT]
        gaps = np.abs(data.target[neighbors] - data.target[index])
        has_similar_target = gaps[:2].min() < _SIMILAR_GAP_FRACTION * np.median(gaps)
        has_similar_score = (scores[neighbors[:2]] * np.sign(scores[index]) > _TAIL_SCORE).any()
        agreement_count += has_similar_target or has_similar_score
    return bool(agreement_count > len(indices) * (0.3 + 2.5 * is_outlier.mean()))


def _normalize_rows(data: TrainingData) -> Array:
    """Return (n_rows, n_columns), in which each column ranges from 0 to 1."""
    rows: Array = (data.columns.T - data.minimums) / np.maximum(
        data.maximums - data.minimums, 1e-300
    )
    return rows
