import numpy as np
import pytest

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.categories.normalization import CategoryNormalizer
from skerry.regression.postprocessing.expressions import Call, CategoryConstant, Factor, Sum, Term
from skerry.regression.postprocessing.least_squares import LeastSquaresFit
from skerry.regression.search import opcodes as ops

RNG = np.random.default_rng(0)
INPUTS = np.column_stack([RNG.uniform(1, 2, 60), np.arange(60) % 3, np.arange(60) % 2])
DATA = TrainingData.from_arrays(INPUTS, RNG.normal(size=60), RNG.uniform(1, 2, 60), None)
FUNCTION_SET = FunctionSet.parse(None)
X = 0
A, B = CategoryConstant(1, (0.5, 1.5, 2.0)), CategoryConstant(1, (3.0, 0.7, 1.1))
C = CategoryConstant(2, (2.0, 5.0))


def make_term(coefficient, *bases):
    return Term(coefficient, tuple(Factor(base, 1.0) for base in bases))


def make_sum(*terms):
    return Sum(terms)


def make_call(opcode, *terms):
    return Call(opcode, (Sum(terms),))


def create_fit(expression):
    return LeastSquaresFit(expression, DATA, FUNCTION_SET, lambda _: True)


@pytest.mark.parametrize(
    ("expression", "free_count"),
    [
        (
            make_sum(
                make_term(2, A, B, X),
                make_term(3, X),
                make_term(1, make_call(ops.SIN, make_term(2, A))),
            ),
            6,
        ),
        (make_sum(make_term(2, A, C, X)), 4),
        (make_sum(make_term(2, A), make_term(-1, C), Term(3.0)), 4),
        (
            make_sum(
                make_term(
                    2, make_call(ops.EXP, make_term(1, B, make_sum(make_term(1, X), Term(2.0))))
                )
            ),
            6,
        ),
        (
            make_sum(
                make_term(
                    1, A, make_call(ops.EXP, make_term(1, B, make_call(ops.LOG, make_term(3, X))))
                )
            ),
            7,
        ),
        (
            make_sum(
                Term(-1.0, (Factor(A, 1), Factor(make_sum(make_term(1, B, X), Term(-9.0)), -1)))
            ),
            6,
        ),
        (make_sum(make_term(1, A, X), make_term(1, X, X, make_sum(Term(1.0), Term(-1.0)))), 4),
    ],
)
def test_normalize_preserves_values_and_removes_redundancy(expression, free_count):
    fit = create_fit(CategoryNormalizer(FUNCTION_SET).normalize(expression))
    np.testing.assert_allclose(fit.prediction, create_fit(expression).prediction, rtol=1e-12)
    assert fit.free_count == free_count


def test_normalize_moves_signs_from_frequency_to_amplitude():
    def create_sine(amplitudes, frequencies):
        sine = make_call(ops.SIN, make_term(1, CategoryConstant(1, frequencies), X))
        return make_sum(make_term(1, CategoryConstant(1, amplitudes), sine))

    normalized = CategoryNormalizer(FUNCTION_SET).normalize(create_sine((1, -2, 3), (4, -5, 6)))
    assert normalized == create_sine((1, 2, 3), (4, 5, 6))


def test_sparse_fit_matches_regression_on_indicator_columns():
    fit = create_fit(
        make_sum(make_term(1, A, X), make_term(1, C), make_term(1, make_call(ops.SIN, Term(1.0))))
    )
    fit.is_free[-3:] = False
    leverage = fit.optimize(max_iterations=5).compute_leverage()
    x, first, second = DATA.columns
    design = np.column_stack(
        [x[:, None] * np.eye(3)[first.astype(int)], np.eye(2)[second.astype(int)]]
    )
    sqrt_weights = np.sqrt(DATA.weights)
    q, _ = np.linalg.qr(design * sqrt_weights[:, None])
    expected = q @ q.T @ (DATA.target * sqrt_weights) / sqrt_weights
    np.testing.assert_allclose(fit.prediction, expected, atol=1e-9)
    np.testing.assert_allclose(leverage, np.square(q).sum(axis=1))
