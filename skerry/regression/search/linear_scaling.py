"""The slope and offset that map a tree's outputs to predictions, for each built-in loss.

These parameters recur:

    outputs:     the address of the tree's float32 output on each row
    targets:     the address of one float32 target per row
    row_weights: the address of one float32 weight per row, which is 0 for padding
    byte_count:  the length of each of these arrays

Reference:
    Keijzer (2003), "Improving Symbolic Regression with Interval Arithmetic and Linear Scaling".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.regression.search.loss_functions import (
    CLIPPED_MEAN_SQUARE,
    HUBER,
    LOGISTIC,
    KernelLoss,
    expand_loss,
    update_threshold,
)
from skerry.regression.search.simd import (
    VECTOR_BYTES,
    absolute,
    fma,
    load,
    select_if_less,
    splat,
    sum_lanes,
)
from skerry.shared.jit import inline_kernel_helper, kernel_helper

_MIN_RELATIVE_VARIANCE = 1e-9
_MIN_VARIANCE = 1e-30
_MIN_THRESHOLD = 1e-7
"""The resolution of a standardized target in float32."""
_MAX_PASS_COUNT = 12
_TOLERANCE = 1e-3
"""The relative change of the error at which Newton's method has converged."""
_BACKTRACKING_FACTOR = 0.3
_MAX_INITIAL_SEPARATION = 16.0
"""Between the classes' mean log-odds. Newton's method fails where the probabilities saturate."""
_TYPICAL_LOG_ODDS = 10.0
"""The mean magnitude of the log-odds with which a wide margin separates the classes."""

_update_threshold = inline_kernel_helper(update_threshold)


class LinearScaling(NamedTuple):
    """The prediction `offset + slope * (output - output_mean)`, and its mean loss `error`.

    `threshold` is that of the absolute and Huber losses.
    """

    error: float
    slope: float
    output_mean: float
    offset: float
    threshold: float


NO_SCALING = LinearScaling(np.inf, 0.0, 0.0, 0.0, 0.0)


@inline_kernel_helper
def fit_least_squares_scaling(
    outputs: int, targets: int, row_weights: int, byte_count: int, intercept_factor: float
) -> LinearScaling:
    """With an `intercept_factor` of 0 in place of 1, the line passes through the origin."""
    weight_sums = output_sums = target_sums = splat(0.0)
    for i in range(0, byte_count, VECTOR_BYTES):
        weight = load(row_weights + i)
        weight_sums = weight_sums + weight
        output_sums = fma(weight, load(outputs + i), output_sums)
        target_sums = fma(weight, load(targets + i), target_sums)
    total_weight = sum_lanes(weight_sums)
    output_mean = sum_lanes(output_sums) / total_weight * intercept_factor
    target_mean = sum_lanes(target_sums) / total_weight * intercept_factor

    square_sums = product_sums = splat(0.0)
    for i in range(0, byte_count, VECTOR_BYTES):
        deviation = load(outputs + i) - output_mean
        weighted_deviation = deviation * load(row_weights + i)
        square_sums = fma(weighted_deviation, deviation, square_sums)
        product_sums = fma(weighted_deviation, load(targets + i) - target_mean, product_sums)
    # An output that varies only by rounding errors is treated as a constant.
    min_variance = _MIN_RELATIVE_VARIANCE * output_mean * output_mean + _MIN_VARIANCE
    has_variance = sum_lanes(square_sums) > total_weight * min_variance
    slope = sum_lanes(product_sums) / sum_lanes(square_sums) if has_variance else 0.0

    error_sums = splat(0.0)
    for i in range(0, byte_count, VECTOR_BYTES):
        residual = fma(load(outputs + i) - output_mean, slope, target_mean - load(targets + i))
        error_sums = fma(residual * load(row_weights + i), residual, error_sums)
    error = sum_lanes(error_sums) / total_weight
    error = error if error < np.inf else np.inf  # replaces NaN
    return LinearScaling(error, slope, output_mean, target_mean, 0.0)


@inline_kernel_helper
def estimate_loss_scaling(least_squares: LinearScaling, loss: KernelLoss) -> LinearScaling:
    """Derive a starting point for `refine_scaling` from the least-squares scaling."""
    variance, slope, output_mean, mean, _ = least_squares
    if loss.kind != LOGISTIC:
        threshold = loss.threshold or max(math.sqrt(variance / CLIPPED_MEAN_SQUARE), _MIN_THRESHOLD)
        return LinearScaling(np.inf, slope, output_mean, mean, threshold)
    # Linear discriminant analysis, which is exact if each class has Gaussian outputs.
    mean = min(max(mean, 1e-6), 1 - 1e-6)
    total_variance = mean * (1 - mean)
    variance = max(variance, 0.1 * total_variance)
    explained_fraction = max(1 - variance / total_variance, 0.0)
    variance = max(variance, explained_fraction / _MAX_INITIAL_SEPARATION)
    offset = math.log(mean / (1 - mean)) + (mean - 0.5) * explained_fraction / variance
    return LinearScaling(np.inf, slope / variance, output_mean, offset, 0.0)


@kernel_helper
def refine_scaling(
    start: LinearScaling,
    outputs: int,
    targets: int,
    row_weights: int,
    byte_count: int,
    loss: KernelLoss,
    max_error: float,
) -> LinearScaling:
    """Minimize `loss` by Newton's method, unless the error at `start` exceeds `max_error`."""
    _, slope, output_mean, offset, threshold = start
    best = LinearScaling(np.inf, slope, output_mean, offset, threshold)
    for _ in range(_MAX_PASS_COUNT):
        point = LinearScaling(np.inf, slope, output_mean, offset, threshold)
        error, proposal = _take_newton_step(point, outputs, targets, row_weights, byte_count, loss)
        if error < best.error:
            best = LinearScaling(error, slope, output_mean, offset, proposal.threshold)
            if error > max_error or not proposal.error < (1 - _TOLERANCE) * error:
                break
            _, slope, _, offset, threshold = proposal
        elif error > (1 + _TOLERANCE) * best.error:
            slope = best.slope + _BACKTRACKING_FACTOR * (slope - best.slope)
            offset = best.offset + _BACKTRACKING_FACTOR * (offset - best.offset)
        else:
            break
    return best


@inline_kernel_helper
def _take_newton_step(
    scaling: LinearScaling,
    outputs: int,
    targets: int,
    row_weights: int,
    byte_count: int,
    loss: KernelLoss,
) -> tuple[float, LinearScaling]:
    """Return the error at `scaling`, and the next scaling with its predicted error."""
    _, slope, output_mean, offset, threshold = scaling
    has_estimated_threshold = loss.kind != LOGISTIC and loss.threshold == 0
    weight_sums = loss_sums = square_sums = clipped_sums = magnitude_sums = splat(0.0)
    offset_gradients = slope_gradients = splat(0.0)
    offset_curvatures = mixed_curvatures = slope_curvatures = splat(0.0)
    for i in range(0, byte_count, VECTOR_BYTES):
        weight, target = load(row_weights + i), load(targets + i)
        deviation = load(outputs + i) - output_mean
        prediction = fma(deviation, slope, offset)
        row_loss, gradient, curvature = expand_loss(loss.kind, prediction, target, splat(threshold))
        gradient, curvature = gradient * weight, curvature * weight
        weight_sums = weight_sums + weight
        loss_sums = fma(row_loss, weight, loss_sums)
        offset_gradients = offset_gradients + gradient
        slope_gradients = fma(gradient, deviation, slope_gradients)
        offset_curvatures = offset_curvatures + curvature
        mixed_curvatures = fma(curvature, deviation, mixed_curvatures)
        slope_curvatures = fma(curvature * deviation, deviation, slope_curvatures)
        if has_estimated_threshold:
            ratio = (prediction - target) * (1 / threshold)
            square = ratio * ratio
            square_sums = fma(select_if_less(square, 1.0, square, 1.0), weight, square_sums)
            clipped_sums = clipped_sums + select_if_less(square, 1.0, 0.0, weight)
        else:
            magnitude_sums = fma(absolute(prediction), weight, magnitude_sums)

    total_weight = sum_lanes(weight_sums)
    error = sum_lanes(loss_sums) / total_weight
    offset_gradient, offset_curvature = sum_lanes(offset_gradients), sum_lanes(offset_curvatures)
    # Around the curvature-weighted mean of the deviations, the slope and the offset decouple.
    center = sum_lanes(mixed_curvatures) / offset_curvature
    slope_gradient = sum_lanes(slope_gradients) - center * offset_gradient
    slope_curvature = sum_lanes(slope_curvatures) - center * center * offset_curvature
    slope_step = -slope_gradient / slope_curvature if slope and slope_curvature > 0 else 0.0
    offset_step = -offset_gradient / offset_curvature
    gain = -0.5 * (slope_step * slope_gradient + offset_step * offset_gradient) / total_weight
    if gain > error:  # the loss cannot be negative, so the curvature is too low for this step
        step_factor = error / gain
        slope_step, offset_step, gain = step_factor * slope_step, step_factor * offset_step, error
    if has_estimated_threshold:
        mean_square = sum_lanes(square_sums) / total_weight
        clipped_fraction = sum_lanes(clipped_sums) / total_weight
        updated = _update_threshold(threshold, mean_square, clipped_fraction)
        updated = max(updated, _MIN_THRESHOLD)
        gain += 0.25 * (CLIPPED_MEAN_SQUARE - mean_square) * (threshold - updated)
        if loss.kind == HUBER:
            error += 0.5 * CLIPPED_MEAN_SQUARE * threshold
        threshold = updated
    # Of the trees that separate two classes, one with a wider margin needs smaller log-odds.
    magnitude = sum_lanes(magnitude_sums) / total_weight
    min_error = loss.min_total_loss / total_weight * magnitude / (magnitude + _TYPICAL_LOG_ODDS)
    error = min_error if error < min_error else error  # keeps NaN
    offset += offset_step - center * slope_step
    next_error = max(error - gain, min_error)
    return error, LinearScaling(next_error, slope + slope_step, output_mean, offset, threshold)
