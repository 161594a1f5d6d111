"""The test of whether a formula is a known law, up to the values of its constants.

The formula's constants are refitted to the law's exact values, and replaced by closed forms. sympy
must then simplify the difference to zero. A constant may not vanish in the refit, so a formula with
a superfluous term or factor does not count, and neither does a close approximation.
"""

import itertools
import math
import signal
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import scipy.linalg
import scipy.optimize
import sympy

MAX_CONSTANT_RATIO = 3
"""The refit may multiply or divide a constant by at most this factor."""
MAX_RELATIVE_RESIDUAL = 1e-11
PROOF_CPU_SECONDS = 10
_ROW_COUNT = 100
_MAX_NODE_COUNT = 100
_IRRATIONALS = [
    sympy.pi ** sympy.Rational(numerator, 2) * root
    for numerator in sorted(range(-8, 9), key=abs)
    for root in (1, sympy.sqrt(2))
]


def is_recovered(formula: str, law: sympy.Expr, inputs: np.ndarray) -> bool:
    """Return whether sympy shows that `formula` is `law` with other constants.

    Args:
        formula: Its variables are x0, x1 and so on, like those of `law`.
        law: An expression with exact constants.
        inputs: (n_rows, n_columns) positive values from the law's domain.
    """
    refitted = refit_constants(formula, law, inputs)
    return refitted is not None and _prove_equality(refitted, law)


def refit_constants(formula: str, law: sympy.Expr, inputs: np.ndarray) -> sympy.Expr | None:
    """Return `formula` with the constants at which it equals `law` on `inputs`, or None."""
    symbols, columns = sympy.symbols(f"x:{inputs.shape[1]}"), inputs[:_ROW_COUNT].T
    expression = sympy.sympify(formula)
    is_too_large = len(list(sympy.preorder_traversal(expression))) > _MAX_NODE_COUNT
    if is_too_large or expression.free_symbols != law.free_symbols:
        return None
    constants: dict[sympy.Symbol, float] = {}
    template = _extract_constants(_remove_abs(expression, symbols, columns), constants)
    function = sympy.lambdify([*symbols, *constants], template)
    expected = sympy.lambdify(symbols, law)(*columns)
    scale = np.abs(expected) + 0.01 * np.abs(expected).mean()
    start = np.array(list(constants.values()))

    def compute_residuals(values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            residuals = (function(*columns, *values) - expected) / scale
        return np.nan_to_num(residuals, nan=1e6).clip(-1e6, 1e6)

    values = _minimize_residuals(compute_residuals, start)
    ratios = values / start
    is_similar = (ratios > 1 / MAX_CONSTANT_RATIO) & (ratios < MAX_CONSTANT_RATIO)
    if not is_similar.all() or np.abs(compute_residuals(values)).max() > MAX_RELATIVE_RESIDUAL:
        return None
    return template.subs(zip(constants, map(_find_closed_form, values), strict=True))


def _remove_abs(expression: sympy.Expr, symbols, columns: np.ndarray) -> sympy.Expr:
    """Remove each Abs whose argument has one sign, because sympy does not know the domain."""

    def replace_abs(argument: sympy.Expr) -> sympy.Expr:
        signs = np.unique(np.sign(sympy.lambdify(symbols, argument)(*columns)))
        return int(signs[0]) * argument if len(signs) == 1 else sympy.Abs(argument)

    with np.errstate(all="ignore"):
        return expression.replace(sympy.Abs, replace_abs)


def _extract_constants(expression: sympy.Expr, constants: dict) -> sympy.Expr:
    """Give each term a coefficient symbol, and each exponent that is not a multiple of 1/4 too."""

    def add_constant(value: sympy.Expr) -> sympy.Symbol:
        symbol = sympy.Symbol(f"c{len(constants)}")
        constants[symbol] = float(value)
        return symbol

    def convert_factor(factor: sympy.Expr) -> sympy.Expr:
        if factor.is_Pow:
            base, exponent = factor.args
            if not exponent.is_number:
                return _extract_constants(base, constants) ** convert_factor(exponent)
            is_exact = float(exponent) * 4 % 1 == 0
            exponent = sympy.nsimplify(exponent) if is_exact else add_constant(exponent)
            return convert_factor(base) ** exponent
        if factor.is_Function:
            return factor.func(*(_extract_constants(item, constants) for item in factor.args))
        return factor if factor.is_Symbol else _extract_constants(factor, constants)

    terms = []
    for term in sympy.Add.make_args(expression):
        coefficient, product = term.as_independent(*term.free_symbols, as_Add=False)
        factors = [] if product == 1 else map(convert_factor, sympy.Mul.make_args(product))
        terms.append(add_constant(coefficient) * sympy.Mul(*factors))
    return sympy.Add(*terms)


def _minimize_residuals(compute_residuals, start: np.ndarray) -> np.ndarray:
    """Fit by least squares. Redundant constants are rounded, so that the others are determined."""
    steps = 1e-5 * np.diag(start)
    jacobian = np.array(
        [compute_residuals(start + s) - compute_residuals(start - s) for s in steps]
    )
    jacobian /= np.linalg.norm(jacobian, axis=1, keepdims=True) + 1e-300
    # Pivoting selects long columns first, so the redundant ones are those nearest to ±1.
    priorities = 1 + np.minimum(np.abs(np.log(np.abs(start))), 1) * 1e3
    r_factor, order = scipy.linalg.qr(jacobian.T * priorities, mode="r", pivoting=True)
    free = order[np.abs(np.diag(r_factor)) > 1e-5 * priorities[order]]
    rounded = np.array([float(f"{value:.1e}") for value in start])

    def build_values(ratios: np.ndarray) -> np.ndarray:
        values = rounded.copy()
        values[free] = start[free] * ratios
        return values

    if not len(free):
        return rounded
    solution = scipy.optimize.least_squares(
        lambda ratios: compute_residuals(build_values(ratios)),
        np.ones(len(free)),
        method="lm",
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
        max_nfev=50 * len(free),
    )
    return build_values(solution.x)


def _find_closed_form(value: float) -> sympy.Expr:
    for max_denominator, irrational in itertools.product((100, 10_000), _IRRATIONALS):
        ratio = value / float(irrational)
        scale = 10 ** max(-math.floor(math.log10(abs(ratio))) - 1, 0)
        fraction = Fraction(ratio * scale).limit_denominator(max_denominator) / scale
        if math.isclose(fraction, ratio, rel_tol=1e-10):
            return sympy.Rational(fraction) * irrational
    return sympy.Float(value)


def _prove_equality(first: sympy.Expr, second: sympy.Expr) -> bool:
    """Simplify within a time limit. The two are known to have the same sign."""
    positive = {symbol: sympy.Symbol(symbol.name, positive=True) for symbol in second.free_symbols}

    def raise_timeout(*_: object) -> None:
        raise TimeoutError

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, PROOF_CPU_SECONDS)
    try:
        differences = _generate_differences(first.subs(positive), second.subs(positive))
        return any(difference == 0 for difference in differences)
    except TimeoutError:
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def _generate_differences(first: sympy.Expr, second: sympy.Expr) -> Iterator[sympy.Expr]:
    """Yield forms of a difference that is zero only if the magnitudes are equal, quickest first."""
    yield sympy.expand(first - second)
    squares = first**2 - second**2
    yield sympy.expand(sympy.numer(sympy.together(sympy.expand(squares.rewrite(sympy.exp)))))
    yield sympy.simplify(first - second)
    yield sympy.simplify(squares)
