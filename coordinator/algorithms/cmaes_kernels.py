"""The compiled parts of CMA-ES. Matrix products and the eigendecomposition are NumPy's."""

import math

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.spaces.numeric import clip_to_bounds

MAX_MEAN_OVERSHOOT = 2.0
"""Standard deviations by which the mean may exceed a bound, so that the interior is sampled."""


@kernel
def scale_eigenvectors(eigenvalues: Array, eigenvectors: Array, out: Array) -> float:
    """Fill the (2, n, n) `out` with the columns times and over the roots of their eigenvalues.

    The ascending (n,) `eigenvalues` become those roots. Return the last over the first.
    """
    floor = max(eigenvalues[-1] * 1e-16, 1e-200)
    for column in range(len(eigenvalues)):
        eigenvalues[column] = math.sqrt(max(eigenvalues[column], floor))
    for row in range(len(eigenvalues)):
        for column in range(len(eigenvalues)):
            out[0, row, column] = eigenvectors[row, column] * eigenvalues[column]
            out[1, row, column] = eigenvectors[row, column] / eigenvalues[column]
    return float(eigenvalues[-1] / eigenvalues[0])


@kernel
def add_covariance_terms(
    previous: Array, decay: float, p_c: Array, c_1: float, covariance: Array, variances: Array
) -> None:
    """Complete `covariance`, which holds the rank-mu update, and fill `variances` from it.

    previous, covariance: (n, n)
    p_c, variances:       (n,)
    """
    for row in range(len(p_c)):
        for column in range(len(p_c)):
            increment = covariance[row, column] + c_1 * p_c[row] * p_c[column]
            covariance[row, column] = decay * previous[row, column] + increment
        variances[row] = max(covariance[row, row], 1e-300)


@kernel
def apply_steps(
    steps: Array, mean: Array, scale: Array, low: Array, high: Array, is_integer: bool, out: Array
) -> None:
    """Fill `out` with clipped genomes. `steps` and `out` are (size, n), and the others (n,)."""
    for row in range(len(steps)):
        for gene in range(len(mean)):
            value = mean[gene] + scale[gene] * steps[row, gene]
            out[row, gene] = clip_to_bounds(value, low[gene], high[gene], is_integer)


@kernel
def update_paths(
    steps: Array,
    whitened_steps: Array,
    mu: int,
    mu_eff: float,
    c_sigma: float,
    d_sigma: float,
    c_c: float,
    c_1: float,
    c_mu: float,
    update_count: int,
    weights: Array,
    paths: Array,
    mean_step: Array,
) -> tuple[float, float]:
    """Update the last three arguments, and return the factors of sigma and of the covariance.

    steps, whitened_steps: (size, n), best first
    weights: (size,) recombination weights, which become the coefficients of the rank-mu update
    paths: (2, n), p_c and p_sigma
    mean_step: (n,) zeros, which become the weighted mean of the best `mu` steps
    """
    n = len(mean_step)
    p_c, p_sigma = paths[0], paths[1]
    decay = 1.0
    p_sigma_gain = math.sqrt(c_sigma * (2 - c_sigma) * mu_eff)
    for gene in range(n):
        p_sigma[gene] *= 1 - c_sigma
    for row in range(len(steps)):
        weight = weights[row]
        weights[row] *= c_mu
        decay -= weights[row]
        if row < mu:
            for gene in range(n):
                mean_step[gene] += weight * steps[row, gene]
                p_sigma[gene] += p_sigma_gain * weight * whitened_steps[row, gene]
        else:
            weights[row] *= n / (_compute_squared_norm(whitened_steps[row]) + 1e-9)

    # The norm of p_sigma, relative to the expected norm of a standard normal vector.
    relative_norm = math.sqrt(_compute_squared_norm(p_sigma) / n) / (1 - 0.25 / n + 1 / 21 / n**2)
    bias_correction = 1 - (1 - c_sigma) ** (2.0 * update_count)
    h_sigma = 1.0 if relative_norm**2 / bias_correction < 2 + 4 / (n + 1) else 0.0
    p_c_gain = h_sigma * math.sqrt(c_c * (2 - c_c) * mu_eff)
    for gene in range(n):
        p_c[gene] = (1 - c_c) * p_c[gene] + p_c_gain * mean_step[gene]
    decay -= c_1 * (1 - (1 - h_sigma) * c_c * (2 - c_c))
    return math.exp(min(1.0, c_sigma / d_sigma * (relative_norm - 1))), decay


@kernel
def _compute_squared_norm(vector: Array) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total


@kernel
def move_distribution(
    low: Array,
    high: Array,
    is_integer: bool,
    old_sigma: float,
    sigma: float,
    variances: Array,
    mean_step: Array,
    mean: Array,
    scale: Array,
) -> None:
    """Step `mean` and keep it near the bounds, and limit each standard deviation through `scale`.

    A standard deviation is at most a third of the range, and large enough to change an integer.
    All arrays are (n,).
    """
    min_deviation = 0.3 / (1 + len(low) / 30) ** 0.25 if is_integer else 0.0
    min_width = 2.0 if is_integer else 0.0
    for gene in range(len(low)):
        mean[gene] += old_sigma * scale[gene] * mean_step[gene]
        unscaled_deviation = max(sigma * math.sqrt(variances[gene]), 1e-300)
        deviation = max(scale[gene] * unscaled_deviation, min_deviation)
        width = max(high[gene] - low[gene], min_width)
        if width > 0:
            deviation = min(deviation, width / 3)
            scale[gene] = deviation / unscaled_deviation
        overshoot = MAX_MEAN_OVERSHOOT * deviation
        mean[gene] = min(max(mean[gene], low[gene] - overshoot), high[gene] + overshoot)
