"""The search for a power of a function."""

import numpy as np
import pytest

from skerry.regression.context import SearchContext
from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.strategies.formula_search import FormulaSearch
from skerry.regression.strategies.outer_power import can_apply_power

INPUTS = np.random.default_rng(0).uniform(1, 2, (50, 3))


def make_data(target):
    return TrainingData.from_arrays(INPUTS, target, np.ones(len(target)), None)


@pytest.mark.parametrize("power", [-1.0, 0.5])
def test_search_with_outer_power_finds_power_of_linear_function_at_once(power):
    data = make_data(-((INPUTS @ [1, 2, 3] + 1) ** power))
    context = SearchContext(data, ["a", "b", "c"], FunctionSet.parse(None), max_size=30)
    search = FormulaSearch(context, outer_power=power)
    search.run({"generations": 1, "seed": 0, "workers": 0, "islands": 1, "progress": False})
    assert any(data.is_exact(each.error) for each in search.list_candidates(is_final=False))


def test_can_apply_power_requires_one_sign_and_the_function():
    assert can_apply_power(make_data(INPUTS[:, 0]), FunctionSet.parse(None), 0.5)
    assert not can_apply_power(make_data(INPUTS[:, 0] - 1.5), FunctionSet.parse(None), 0.5)
    assert not can_apply_power(make_data(INPUTS[:, 0]), FunctionSet.parse(["add", "div"]), 0.5)
