"""Known laws, and noisy samples of them, for the benchmarks of symbolic regression."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy

MAX_FEYNMAN_VARIABLE_COUNT = 10

# Laws of at most 12 nodes in two or three variables, each of which is uniform on [1, 5].
_SIMPLE_FORMULAS = """
x0*x1; x0*x1/x2; x0*x1**2/2; 3*x0/x1**2; 2*pi*sqrt(x0/x1); x0*sqrt(x1); x0*x1*x2/4; x0**3/x1;
2*x0*exp(-0.5*x1); 8*x0*exp(-3/x1); x0*x1/(x1 + 2); x0*x1/(x0 + x1); 2*x0 + 5*x1; x0*(x1 + x2);
x0*log(2*x1); x0*sin(x1); x0*x1**1.5; x0*cos(x1)/x2; x0**2 + x1**2; x0*(x1 - x2); x0/(x1 + x2);
x0*x1 + 3*x2; 4*x0**0.75/x1; x0*exp(-x1/x2); x0*x1/x2**2
"""


class Law(NamedTuple):
    """An expression in x0, x1 and so on, with the (n_columns,) bounds of those variables."""

    name: str
    expression: sympy.Expr
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray

    def sample_inputs(self, rng: np.random.Generator, row_count: int) -> np.ndarray:
        return rng.uniform(
            self.lower_bounds, self.upper_bounds, (row_count, len(self.lower_bounds))
        )

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        symbols = sympy.symbols(f"x:{inputs.shape[1]}")
        return sympy.lambdify(symbols, self.expression)(*inputs.T)


class LawSample(NamedTuple):
    law: Law
    inputs: np.ndarray
    target: np.ndarray


def read_feynman_laws(data_directory: Path) -> Iterator[Law]:
    """Yield the equations of Udrescu and Tegmark's AI Feynman."""
    with (data_directory / "feynman" / "FeynmanEquations.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["Filename"]]
    for row in rows:
        numbers = [n for n in range(1, MAX_FEYNMAN_VARIABLE_COUNT + 1) if row[f"v{n}_name"]]
        symbols = {row[f"v{n}_name"]: sympy.Symbol(f"x{n - 1}") for n in numbers}
        yield Law(
            row["Filename"],
            sympy.sympify(row["Formula"], symbols | {"arcsin": sympy.asin}),
            np.array([float(row[f"v{n}_low"]) for n in numbers]),
            np.array([float(row[f"v{n}_high"]) for n in numbers]),
        )


def sample_with_additive_noise(law: Law, noise: float, seed: int) -> LawSample:
    """Return 1,000 rows. As in SRBench, `noise` is relative to the target's root mean square."""
    rng = np.random.default_rng(seed)
    inputs = law.sample_inputs(rng, 1000)
    target = law.evaluate(inputs)
    deviation = noise * np.sqrt(np.mean(target**2))
    return LawSample(law, inputs, target + rng.normal(0, deviation, len(target)))


def sample_with_irrelevant_columns(index: int) -> LawSample:
    """Return 300 rows of a simple law with 10% relative noise, and four irrelevant columns.

    Consecutive indices have different laws, which repeat with new rows after 25.
    """
    formulas = _SIMPLE_FORMULAS.split(";")
    formula = formulas[index % len(formulas)].strip()
    expression = sympy.sympify(formula, rational=True)
    rng, column_count = np.random.default_rng([1, index]), len(expression.free_symbols) + 4
    symbols = sympy.symbols(f"x:{column_count}")
    shuffled = dict(zip(symbols, rng.permutation(symbols), strict=True))
    bounds = np.full(column_count, 1.0), np.full(column_count, 5.0)
    law = Law(formula, expression.xreplace(shuffled), *bounds)
    inputs = law.sample_inputs(rng, 300)
    return LawSample(law, inputs, law.evaluate(inputs) * rng.normal(1, 0.1, len(inputs)))


def sample_short_curve(index: int) -> LawSample:
    """Return 10 to 20 rows of a saturation, power or exponential law, with 2% relative noise."""
    rng, x = np.random.default_rng([2, index]), sympy.Symbol("x0")

    def sample_constant(low: float, high: float) -> sympy.Rational:
        return sympy.Rational(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.1e}")

    amplitude, span = sample_constant(0.5, 500), sample_constant(2, 200)
    half_saturation = sample_constant(0.05 * float(span), 0.4 * float(span))
    rate = sample_constant(1.5 / float(span), 4 / float(span))
    name, expression = [
        ("saturation", amplitude * x / (x + half_saturation)),
        ("power", amplitude * x ** (sample_constant(0.3, 2.8) * int(rng.choice([1, 1, -1])))),
        ("exponential", amplitude * sympy.exp(rate * int(rng.choice([1, -1])) * x)),
    ][index % 3]
    low, high = 0.03 * float(span), float(span)
    space_points = np.geomspace if rng.random() < 0.5 else np.linspace
    inputs = space_points(low, high, rng.integers(10, 21))[:, None]
    law = Law(name, expression, np.array([low]), np.array([high]))
    return LawSample(law, inputs, law.evaluate(inputs) * rng.normal(1, 0.02, len(inputs)))
