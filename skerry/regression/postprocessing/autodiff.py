"""Float64 evaluation of an expression, with reverse-mode derivatives by its parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS, ArrayFunction
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Sum,
    Term,
)
from skerry.shared.population import Array

_RELATIVE_DIFFERENCE_STEP = 1e-7

Backward = Callable[[Array, Array], None]
"""`backward(adjoint, jacobian)` writes the rows of `jacobian` of a subexpression's parameters.

`adjoint`, (n_rows,), is the derivative of the output by the subexpression. `jacobian` has the shape
(n_parameters, n_rows). A `CategoryConstant` writes only the row of its first value, with each
table row's derivative by the value of its own category.
"""

_Parameters = Iterator[tuple[int, float]]
"""The index and value of each parameter not yet consumed, in the order of `iterate_parameters`."""


class _Evaluation(NamedTuple):
    value: Array | float
    backward: Backward


@dataclass(frozen=True)
class ExpressionEvaluator:
    """Evaluates one expression for different values of its parameters.

    Attributes:
        expression: The structure. Its parameter values are ignored.
        columns: (n_columns, n_rows).
        function_set: The implementation of each opcode.
        is_free: (n_parameters,) bool. The derivative by a fixed exponent is not computed.
    """

    expression: Sum
    columns: Array
    function_set: FunctionSet
    is_free: Array

    def evaluate(self, parameters: Array) -> tuple[Array, Backward]:
        """Return the prediction, (n_rows,), and the function that computes its Jacobian."""
        value, backward = self._evaluate_node(self.expression, enumerate(parameters.tolist()))
        return self._broadcast(value), backward

    def _broadcast(self, value: Array | float) -> Array:
        return value if isinstance(value, np.ndarray) else np.full(self.columns.shape[1], value)

    def _evaluate_node(self, node: Expression, parameters: _Parameters) -> _Evaluation:
        if isinstance(node, int):
            return _Evaluation(self.columns[node], lambda adjoint, jacobian: None)
        if isinstance(node, Call):
            return self._evaluate_call(node, parameters)
        if isinstance(node, CategoryConstant):
            return self._evaluate_category_constant(node, parameters)
        terms = [self._evaluate_term(term, parameters) for term in node.terms]

        def backward(adjoint: Array, jacobian: Array) -> None:
            for term in terms:
                term.backward(adjoint, jacobian)

        return _Evaluation(sum(term.value for term in terms), backward)

    def _evaluate_category_constant(
        self, constant: CategoryConstant, parameters: _Parameters
    ) -> _Evaluation:
        indices, values = zip(*islice(parameters, len(constant.values)), strict=True)

        def backward(adjoint: Array, jacobian: Array) -> None:
            jacobian[indices[0]] = adjoint

        return _Evaluation(np.array(values)[self.columns[constant.column].astype(int)], backward)

    def _evaluate_term(self, term: Term, parameters: _Parameters) -> _Evaluation:
        coefficient_index, coefficient = next(parameters)
        exponents, bases, powers = [], [], []
        for factor in term.factors:
            exponent_index, exponent = next(parameters)
            base = self._evaluate_node(factor.base, parameters)
            exponents.append((exponent_index, exponent))
            bases.append(base)
            powers.append(base.value if exponent == 1 else np.power(base.value, exponent))
        # products[i] is the product of the first i powers.
        products: list[Array | float] = [1.0]
        for power in powers:
            products.append(np.multiply(products[-1], power))

        def backward(adjoint: Array, jacobian: Array) -> None:
            jacobian[coefficient_index] = adjoint * products[-1]
            adjoint = adjoint * coefficient
            for index in reversed(range(len(bases))):
                exponent_index, exponent = exponents[index]
                x = bases[index].value
                if self.is_free[exponent_index]:
                    jacobian[exponent_index] = adjoint * products[index + 1] * np.log(x)
                if not isinstance(term.factors[index].base, int):  # a column has no parameters
                    derivative = 1.0 if exponent == 1 else exponent * np.power(x, exponent - 1)
                    bases[index].backward(adjoint * products[index] * derivative, jacobian)
                adjoint = adjoint * powers[index]

        return _Evaluation(coefficient * products[-1], backward)

    def _evaluate_call(self, call: Call, parameters: _Parameters) -> _Evaluation:
        operands = [self._evaluate_node(argument, parameters) for argument in call.arguments]
        arguments = [self._broadcast(operand.value) for operand in operands]
        function = self.function_set.get_function(call.opcode)
        builtin = BUILTIN_FUNCTIONS.get(call.opcode)
        result = function(*arguments)

        def backward(adjoint: Array, jacobian: Array) -> None:
            if builtin and builtin.derivatives:
                derivatives = builtin.derivatives(*arguments, result)
            else:
                derivatives = _estimate_derivatives(function, arguments, result)
            for operand, derivative in zip(operands, derivatives, strict=True):
                operand.backward(adjoint * derivative, jacobian)

        return _Evaluation(result, backward)


def _estimate_derivatives(
    function: ArrayFunction, arguments: Sequence[Array], result: Array
) -> list[Array]:
    """Return the forward difference by each argument. `result` is the value at `arguments`."""
    derivatives = []
    for index, x in enumerate(arguments):
        step = _RELATIVE_DIFFERENCE_STEP * (np.abs(x) + np.abs(x).mean())
        perturbed = function(*arguments[:index], x + step, *arguments[index + 1 :])
        derivatives.append((perturbed - result) / step)
    return derivatives
