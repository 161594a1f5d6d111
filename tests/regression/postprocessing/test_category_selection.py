import dataclasses

import numpy as np
import pytest

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.categories.rewriting import list_category_constants
from skerry.regression.postprocessing.categories.selection import CategorySelector
from skerry.regression.postprocessing.expressions import Call, Sum, Term, make_multiple
from skerry.regression.search import opcodes as ops
from skerry.regression.strategies.category_groups import find_grouping_columns, select_group

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(0.2, 5, 400), RNG.normal(size=400)
CODES, OTHER_CODES = np.arange(400) % 20, RNG.integers(3, size=400)
CONSTANT = Sum((Term(1.0),))


def create_selector(target):
    inputs = np.column_stack([X, OTHER_CODES, CODES])
    categories = {1: tuple("abc"), 2: tuple(map(str, range(20)))}
    data = TrainingData.from_arrays(inputs, target, np.ones(400), None, categories)
    return CategorySelector(data, FunctionSet.parse(None), lambda _: True)


def test_fit_each_category_finds_distant_frequencies_and_offsets():
    frequencies, offsets = np.linspace(0.6, 3, 20), np.tile([1.0, 5.0], 10)
    selector = create_selector(np.cos(frequencies[CODES] * X) + offsets[CODES])
    cosine = make_multiple(Call(ops.COS, (make_multiple(0, 1.2),)))
    fit = selector.fit_each_category(Sum((*cosine.terms, Term(3.0))), column=2)
    fitted_frequencies, _ = list_category_constants(
        selector.optimize(fit.expression).fit.expression
    )
    np.testing.assert_allclose(fitted_frequencies.values, frequencies, rtol=1e-6)


def test_score_test_is_unchanged_by_redundant_parameter():
    selector = create_selector(np.log(X) + 0.02 * CODES + 0.1 * NOISE)
    logarithm = make_multiple(Call(ops.LOG, (make_multiple(0, 1.5),)))
    fit = selector.optimize(Sum((Term(0.1), *logarithm.terms)))
    offset_test = next(test for test in selector.list_score_tests(fit) if test.column == 2)

    def compute_squares(*columns):
        design = np.column_stack([np.log(selector.data.columns[0]), *columns])
        return np.linalg.lstsq(design, selector.data.target)[1][0]

    indicators = np.eye(20)[selector.data.columns[2].astype(int)]
    expected = 400 * (1 - compute_squares(indicators) / compute_squares(np.ones(400)))
    assert offset_test.statistic == pytest.approx(expected, rel=1e-4)


def test_selector_adds_no_constant_after_deadline():
    selector = create_selector(CODES + NOISE)
    start = selector.optimize(CONSTANT)
    assert len(selector.add_constants(start)) == 1
    assert dataclasses.replace(selector, deadline=-np.inf).add_constants(start) == []


@pytest.mark.parametrize(("effect", "expected"), [(0.0, []), (0.08, [2])])
def test_grouping_uses_significant_column_that_bic_rejects(effect, expected):
    selector = create_selector(effect * CODES + NOISE)
    fit = selector.optimize(CONSTANT)
    assert selector.add_constants(fit) == []
    assert find_grouping_columns(fit, selector, needs_evidence=True) == expected


def test_select_group_skips_categories_with_constant_target():
    data = create_selector(X * (CODES == 7)).data
    assert {*select_group(data, [2], rank=3).columns[2]} == {7}
