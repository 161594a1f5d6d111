"""Symbolic regression of a law's sample by skerry, Operon and RILS-ROLS, with equal time limits."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy

import skerry as sk
from benchmarks.comparison import SUBSETS, fit_operon_front, select_operon_model
from benchmarks.law_recovery import is_recovered
from benchmarks.laws import LawSample
from benchmarks.report import Measurement

SECONDS = 5


class LawFit(NamedTuple):
    """The formula that a library selected for a sample, and its other formulas."""

    sample: LawSample
    formula: str
    front: Sequence[str]
    adds_intercept: bool = False
    """Whether the library adds an intercept to every formula. The law then counts without it."""

    @property
    def is_recovered(self) -> bool:
        return self._matches_law(self.formula)

    @property
    def is_on_front(self) -> bool:
        return any(map(self._matches_law, self.front))

    @property
    def uses_irrelevant_column(self) -> bool:
        return bool(
            sympy.sympify(self.formula).free_symbols - self.sample.law.expression.free_symbols
        )

    def _matches_law(self, formula: str) -> bool:
        law, variants = self.sample.law, [formula]
        if self.adds_intercept:
            variants.append(str(sympy.sympify(formula).as_coeff_Add()[1]))
        inputs = law.sample_inputs(np.random.default_rng(0), 100)
        return any(is_recovered(variant, law.expression, inputs) for variant in variants)


Solver = Callable[[LawSample, int], LawFit]
"""Fits a sample with a seed."""


def fit_skerry(sample: LawSample, seed: int, **options: object) -> LawFit:
    model = sk.SymbolicRegressor(seconds=SECONDS, random_state=seed, **options)
    model.fit(sample.inputs, sample.target)
    print(f"  {sample.law.name}: {model.formula_}", file=sys.stderr)
    return LawFit(sample, model.formula_, [formula.formula for formula in model.front_])


def list_peer_solvers() -> dict[str, Solver]:
    """RILS-ROLS is included if it is installed; docs/performance.md has the commands."""
    has_rils_rols = importlib.util.find_spec("rils_rols")
    return {"Operon": _fit_operon} | ({"RILS-ROLS": _fit_rils_rols} if has_rils_rols else {})


def count_by_subset(label: str, outcomes: Sequence[bool], **targets: int | None) -> Measurement:
    """Count the true outcomes, with the count of each half as the detail."""
    detail = ", ".join(f"{name} {sum(outcomes[subset])}" for name, subset in SUBSETS.items())
    return Measurement(label, sum(outcomes), unit=f"of {len(outcomes)}", detail=detail, **targets)


def _fit_operon(sample: LawSample, seed: int) -> LawFit:
    model = fit_operon_front(sample.inputs, sample.target, seconds=SECONDS, seed=seed)
    names = [f"x{index}" for index in range(sample.inputs.shape[1])]
    selected = select_operon_model(model, "bayesian_information_criterion")
    trees = [selected, *(entry["tree"] for entry in model.pareto_front_)]
    formulas = [model.get_model_string(tree, precision=12, names=names) for tree in trees]
    return LawFit(sample, formulas[0], formulas[1:], adds_intercept=True)


def _fit_rils_rols(sample: LawSample, seed: int) -> LawFit:
    from rils_rols.rils_rols import RILSROLSRegressor

    with contextlib.redirect_stdout(sys.stderr):
        model = RILSROLSRegressor(max_fit_calls=10**9, max_time=SECONDS, random_state=seed + 1)
        model.fit(sample.inputs, sample.target)
    formula = str(model.model_string())
    return LawFit(sample, formula, [formula], adds_intercept=True)
