"""Nonlinear least squares for an expression's parameters, in float64, and their uncertainty.

The method is Levenberg-Marquardt: Marquardt (1963), "An Algorithm for Least-Squares Estimation of
Nonlinear Parameters".
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.autodiff import ExpressionEvaluator
from skerry.regression.postprocessing.expressions import (
    Sum,
    iterate_parameters,
    locate_category_constants,
    replace_parameters,
)
from skerry.regression.postprocessing.sparse_jacobian import SparseJacobian
from skerry.shared.population import Array

_DAMPING_FACTORS = (1e-26, 1e-9, 1e-5, 1e-2)
_MIN_PREDICTED_REDUCTION = 1e-4
"""The iteration stops if a step promises a smaller relative reduction of the squared residuals."""
_MAX_ERROR_RATIO = 0.9999
"""The iteration stops if a step leaves more than this fraction of the error."""
_MIN_SINGULAR_VALUE = 1e-15
_RANK_TOLERANCE = 1e-14
_NORMAL_EQUATIONS_RANK_TOLERANCE = 3e-7
"""The normal equations resolve only half the digits of a singular value."""


@dataclass(frozen=True)
class Linearization:
    """The linear model of a fit around its current parameters, in whitened coordinates `u`.

    At the optimum, adding `basis @ u` to the parameters adds `u @ u` to the squared residuals.

    Attributes:
        residual_sum_of_squares: Weighted, at the current parameters.
        basis: (n_parameters, n_free), with a row of zeros for each fixed parameter.
        step: (n_free,) the Gauss-Newton step, as a `u`.
        singular_values: (n_free,) of the scaled Jacobian, relative to the largest. They measure how
            well the data determine each element of `u`.
        compute_leverage: Returns the influence of each row on its prediction, (n_rows,).
    """

    residual_sum_of_squares: float
    basis: Array
    step: Array
    singular_values: Array
    compute_leverage: Callable[[], Array]


class LeastSquaresFit:
    """An expression with mutable parameters. Use it with numpy's floating-point warnings off.

    Attributes:
        parameters: (n_parameters,) in the order of `iterate_parameters`.
        is_free: (n_parameters,) bool. Clear an element to fix that parameter.
        is_shared: (n_parameters,) bool, False for the values of a `CategoryConstant`.
        category_constants: The indices of the values of each of those, and its initial state.
        prediction: (n_rows,) at the current parameters.
        error: The error of `prediction`.
    """

    def __init__(
        self,
        expression: Sum,
        data: TrainingData,
        function_set: FunctionSet,
        is_bounded: Callable[[Sum], bool],
    ) -> None:
        parameters = list(iterate_parameters(expression))
        self.data = data
        self.parameters = np.array([parameter.value for parameter in parameters], float)
        self.is_free = np.array([parameter.is_free for parameter in parameters], bool)
        self.is_shared = np.array([parameter.owner is None for parameter in parameters], bool)
        self.category_constants = locate_category_constants(parameters)
        self._is_bounded = is_bounded
        self._evaluator = ExpressionEvaluator(expression, data.columns, function_set, self.is_free)
        self.prediction, self._backward = self._evaluator.evaluate(self.parameters)
        self.error = data.compute_error(self.prediction)

    @property
    def expression(self) -> Sum:
        """The expression with the current parameters."""
        return self._build_expression(self.parameters)

    @property
    def free_count(self) -> int:
        return int(self.is_free.sum())

    def predict(self, parameters: Array) -> Array:
        """Return the prediction at other parameters, (n_rows,)."""
        return self._evaluator.evaluate(parameters)[0]

    def try_parameters(self, parameters: Array, max_error: float) -> bool:
        """Adopt `parameters` if they give a bounded expression and an error below `max_error`."""
        prediction, backward = self._evaluator.evaluate(parameters)
        error = self.data.compute_error(prediction)
        if not (error < max_error and self._is_bounded(self._build_expression(parameters))):
            return False
        self.parameters = parameters
        self.prediction, self._backward = prediction, backward
        self.error = error
        return True

    def optimize(self, max_iterations: int) -> Linearization:
        """Run Levenberg-Marquardt, and return the linearization at the final parameters."""
        for _ in range(max_iterations):
            linearization = self.linearize()
            previous_error = self.error
            min_reduction = _MIN_PREDICTED_REDUCTION * linearization.residual_sum_of_squares
            # With another loss, a single row can dominate the squared residuals.
            if not self.data.loss and linearization.step @ linearization.step < min_reduction:
                return linearization
            if not self._try_damped_steps(linearization):
                return linearization
            if self.error > _MAX_ERROR_RATIO * previous_error:
                break
        return self.linearize()

    def compute_jacobian(self) -> tuple[Array, Array]:
        """Return the weighted Jacobian, (n_parameters, n_rows), and the weighted residuals.

        Any loss but the squared error enters as row weights (IRLS).
        """
        weights, residuals = self.data.linearize_loss(self.prediction)
        sqrt_weights = np.sqrt(weights)

        jacobian = np.zeros((len(self.parameters), len(self.data)))
        self._backward(sqrt_weights, jacobian)
        return jacobian, residuals * sqrt_weights

    def compress_jacobian(self, jacobian: Array) -> SparseJacobian:
        shared_indices = np.flatnonzero(self.is_free & self.is_shared)
        return SparseJacobian.from_rows(
            jacobian, shared_indices, self.category_constants, self.data.columns
        )

    def linearize(self) -> Linearization:
        """Factorize the Jacobian."""
        jacobian, residuals = self.compute_jacobian()
        if self.category_constants:
            return self._linearize_sparse(self.compress_jacobian(jacobian), residuals)
        jacobian = np.nan_to_num(jacobian[self.is_free], copy=False, posinf=0, neginf=0)
        scales = np.abs(jacobian).max(axis=1)
        scales[scales < 1e-280] = 1
        jacobian /= scales[:, None]

        # QR avoids the normal equations, which are ill-conditioned if a column has a large offset.
        # The last column of R holds the projected residuals. R is padded if there are few rows.
        free_count = len(jacobian)
        r_factor = np.linalg.qr(np.vstack([jacobian, residuals]).T, mode="r")
        padded_r = np.zeros((free_count + 1, free_count + 1))
        padded_r[: len(r_factor)] = r_factor
        u, s, vt = np.linalg.svd(padded_r[:-1, :-1])
        max_singular_value = s.max(initial=1e-300)
        singular_values = np.maximum(s / max_singular_value, _MIN_SINGULAR_VALUE)
        whitening = vt.T / (singular_values * max_singular_value)
        basis = np.zeros((len(self.parameters), free_count))
        basis[self.is_free] = whitening / scales[:, None]
        is_determined = singular_values > _RANK_TOLERANCE
        return Linearization(
            residual_sum_of_squares=float(residuals @ residuals),
            basis=basis,
            step=u.T @ padded_r[:-1, -1] * is_determined,
            singular_values=singular_values,
            compute_leverage=lambda: np.square(whitening[:, is_determined].T @ jacobian).sum(0),
        )

    def estimate_noise(
        self, linearization: Linearization, degrees_of_freedom: float
    ) -> tuple[float, float]:
        """Return the standard error of an element of `u`, and the error that such a change adds."""
        squares, loss = linearization.residual_sum_of_squares, self.data.loss
        if loss is None:
            return math.sqrt(squares / degrees_of_freedom), self.error / degrees_of_freedom
        variance, increase = loss.estimate_noise(
            squares, self.error, degrees_of_freedom, len(self.data)
        )
        return math.sqrt(variance), increase

    def _linearize_sparse(self, jacobian: SparseJacobian, residuals: Array) -> Linearization:
        """Factorize the normal equations, because QR is slow with one parameter per category."""
        gram = jacobian.compute_gram_matrix()[np.ix_(self.is_free, self.is_free)]
        if not np.isfinite(gram).all():
            raise OverflowError("the normal equations are not finite")
        scales = np.sqrt(gram.diagonal())
        scales[scales == 0] = np.inf  # no row depends on the parameter, so it must not move
        eigenvalues, eigenvectors = np.linalg.eigh(gram / scales / scales[:, None])
        max_eigenvalue = eigenvalues.max(initial=1.0)
        tolerance = _NORMAL_EQUATIONS_RANK_TOLERANCE
        is_determined = eigenvalues > tolerance**2 * max_eigenvalue
        singular_values = np.sqrt(np.maximum(eigenvalues / max_eigenvalue, tolerance**2))
        basis = np.zeros((len(self.parameters), len(gram)))
        whitening = eigenvectors / (singular_values * np.sqrt(max_eigenvalue))
        basis[self.is_free] = whitening / scales[:, None]
        determined_basis = basis * is_determined
        return Linearization(
            residual_sum_of_squares=float(residuals @ residuals),
            basis=basis,
            step=jacobian.multiply_by_category(residuals, 0, 1)[:, 0] @ determined_basis,
            singular_values=singular_values,
            compute_leverage=lambda: jacobian.compute_leverage(determined_basis),
        )

    def _try_damped_steps(self, linearization: Linearization) -> bool:
        """Take the least damped step that lowers the error. Return whether there was one."""
        curvatures = linearization.singular_values**2
        for damping in _DAMPING_FACTORS:
            step = linearization.step * (curvatures / (curvatures + damping))
            if self.try_parameters(self.parameters + linearization.basis @ step, self.error):
                return True
        return False

    def _build_expression(self, parameters: Array) -> Sum:
        return replace_parameters(self._evaluator.expression, iter(parameters.tolist()))
