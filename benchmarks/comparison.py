"""Symbolic regression by skerry and by Operon on one train/test split."""

import operator
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import sympy

import skerry as sk
from skerry.regression.functions.builtin_functions import DEFAULT_FUNCTION_NAMES

# skerry's defaults were tuned on the tables and equations at even indices, so results are also
# reported for each half.
SUBSETS = {
    "all": slice(None),
    "tuning half": slice(0, None, 2),
    "held-out half": slice(1, None, 2),
}

# How Operon selects one model from its Pareto front. The default criterion assumes noise of
# standard deviation 1, so it selects too short a formula when the target's values are small.
OPERON_CRITERIA = {
    "default selection": "minimum_description_length",
    "selection by BIC": "bayesian_information_criterion",
}


class Split(NamedTuple):
    x_train: np.ndarray
    x_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


class FormulaScore(NamedTuple):
    """Test R² and size of a formula. sympy counts the nodes for both libraries."""

    r2: float
    node_count: int


def format_operon_symbols(function_names: Iterable[str] = DEFAULT_FUNCTION_NAMES) -> str:
    """Return Operon's `allowed_symbols` for a function set, by default skerry's."""
    return ",".join([*function_names, "constant", "variable"])


def score_skerry(split: Split, *, seconds: float, seed: int) -> FormulaScore:
    model = sk.SymbolicRegressor(seconds=seconds, random_state=seed)
    model.fit(split.x_train, split.y_train)
    return _score_formula(model.formula_, model.predict(split.x_test), split.y_test)


def score_operon(split: Split, *, seconds: int, seed: int) -> Iterator[FormulaScore]:
    """Fit Operon once, and yield the score of the model that each of OPERON_CRITERIA selects."""
    model = fit_operon_front(split.x_train, split.y_train, seconds=seconds, seed=seed)
    for criterion in OPERON_CRITERIA.values():
        tree = select_operon_model(model, criterion)
        formula = model.get_model_string(tree, precision=8)
        yield _score_formula(formula, model.evaluate_model(tree, split.x_test), split.y_test)


def fit_operon_front(inputs: np.ndarray, target: np.ndarray, *, seconds: int, seed: int):
    """Return Operon's fitted regressor."""
    from pyoperon.sklearn import SymbolicRegressor as OperonRegressor

    model = OperonRegressor(
        allowed_symbols=format_operon_symbols(),
        optimizer_iterations=5,
        objectives=["r2", "length"],
        max_time=seconds,
        generations=10**6,
        max_evaluations=10**12,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(inputs, target)


def select_operon_model(model, criterion: str):
    """Return the tree of Operon's front with the lowest value of `criterion`."""
    return min(model.pareto_front_, key=operator.itemgetter(criterion))["tree"]


def _score_formula(formula: str, prediction: np.ndarray, target: np.ndarray) -> FormulaScore:
    with np.errstate(all="ignore"):
        r2 = np.nan_to_num(1 - np.mean((prediction - target) ** 2) / target.var(), nan=-np.inf)
    nodes = list(sympy.preorder_traversal(sympy.sympify(formula)))
    return FormulaScore(r2=r2, node_count=len(nodes))
