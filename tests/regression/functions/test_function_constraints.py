"""Costs and nesting limits: their parsing, and their effect on the search and on the front."""

import numpy as np
import pytest
import sympy

import skerry as sk
from skerry.regression.formula import compute_formula_size
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.formula_constraints import measure_formula
from skerry.regression.search import opcodes as ops
from skerry.regression.search.operators import ExpressionVariation
from skerry.regression.search.space import ExpressionSpace
from skerry.shared.algorithm import Proposal
from skerry.shared.errors import InputError
from skerry.shared.random_streams import Stream

INPUTS = np.random.default_rng(0).uniform(0.5, 3, (120, 2))
X0, X1 = INPUTS.T


def softsign(x):
    return x / (1 + abs(x))


def fit_regressor(target, **parameters):
    return sk.SymbolicRegressor(generations=15, random_state=0, **parameters).fit(INPUTS, target)


def build_space(max_size=20, **parameters):
    function_set = FunctionSet.parse(None, **parameters)
    return ExpressionSpace(function_set.builtin_opcodes, (), 2, max_size, function_set.constraints)


@pytest.mark.parametrize(
    ("limits", "text", "expected"),
    [
        ({"sin": {"cos": 0}}, "sin(1 + 2*cos(x))", False),
        ({"sin": {"cos": 0}}, "cos(sin(sin(x))) + sin(x)*cos(x)", True),
        ({"cos": {"cos": 1}}, "cos(cos(x) + cos(y))", True),
        ({"cos": {"cos": 1}}, "cos(x - cos(-exp(cos(y))))", False),
        ({"/": {"/": 0}}, "1/(x + 1/y)", False),
        ({"exp": {"add": 0}}, "exp(x - y)", False),
        ({"exp": {"^": 0}}, "exp(x**2)", False),
        ({"exp": {"square": 0}}, "exp(x**3)", True),
        ({"log": {"abs": 0}}, "log(Abs(x))", False),
        ({"softsign": {"softsign": 0}}, "softsign(2*softsign(x))", False),
        ({"exp": 0}, "exp(softsign(x))", False),
        ({"exp": 0}, "sin(exp(-x**2/sqrt(y)))", True),
        (0, "log(Abs(x))*sqrt(sin(x))", True),
        (1, "log(2 + sin(exp(x)))", False),
    ],
)
def test_measure_formula_checks_nesting_limits(limits, text, expected):
    function_set = FunctionSet.parse(["default", softsign], nesting_limits=limits)
    assert measure_formula(text, function_set) == (compute_formula_size(text), expected)


def test_measure_formula_counts_each_function_at_its_cost():
    costs = {"exp": 3, "softsign": 5, "/": 2, "square": 10, "pow": 20}
    function_set = FunctionSet.parse(["default", softsign], function_costs=costs)
    text = "-exp(x)/softsign(y**2) + exp(a(material))*x**1.5"
    extra_cost = 2 + 1 + 4 + 9 + 2 + 19
    assert measure_formula(text, function_set).size == compute_formula_size(text) + extra_cost


def test_space_counts_exponential_of_scaled_logarithm_as_power():
    space = build_space(nesting_limits=0, function_costs={"exp": 9, "log": 9, "pow": 2})
    trees = space.allocate_genomes(2)
    leaves = [(1.5, ops.LEAF, 1), (0, ops.LOG, 2), (1, ops.LEAF + 1, 1)]
    trees[:, :5] = [(0, ops.EXP, 5), (0, ops.MUL, 4), *leaves]
    trees["op"][1, 2] = ops.LEAF + 2  # a column in place of the exponent
    assert space.compute_sizes(trees).tolist() == [6, 21]
    assert space.find_feasible(trees, 100).tolist() == [True, False]


def test_variation_breeds_only_feasible_trees_and_rarely_copies_a_parent():
    space = build_space(nesting_limits={"sin": {"sin": 0, "cos": 0}}, function_costs={"exp": 6})
    trees = space.allocate_genomes(200)
    space.sample(Stream.from_seed(0, 0, 0), trees)
    mates = np.repeat(np.arange(200)[:, None], 2, axis=1)
    sine_count = copy_count = 0
    for generation in range(1, 9):
        proposal = Proposal(trees.copy(), mates, {"min_error_by_size": np.arange(21.0)})
        ExpressionVariation().breed(space, proposal, Stream.from_seed(0, 0, generation), trees)
        for tree, parent in zip(trees, proposal.parents, strict=True):
            nodes = tree[: tree[0]["length"]]
            size = len(nodes) + 5 * (nodes["op"] == ops.EXP).sum()
            assert size <= 20 or ops.LOG in nodes["op"]  # a power has the cost of pow
            copy_count += np.array_equal(nodes, parent[: len(nodes)])
            for index in np.flatnonzero(nodes["op"] == ops.SIN):
                descendants = nodes["op"][index + 1 : index + nodes[index]["length"]]
                assert not {ops.SIN, ops.COS} & set(descendants)
                sine_count += 1
        assert (trees["value"][:, -1] == space.compute_sizes(trees)).all()
    assert sine_count > 100
    assert copy_count < 0.1 * 8 * 200


def test_regressor_front_obeys_nesting_limits():
    target = np.sin(2 * np.cos(X0)) + X1

    def count_nested_formulas(**parameters):
        model = fit_regressor(target, functions=["add", "mul", "sin", "cos"], **parameters)
        assert model.front_[-1].r2 > 0.95
        return sum(
            any(call.args[0].has(sympy.sin, sympy.cos) for call in formula.atoms(sympy.sin))
            for formula in (sympy.sympify(row.formula, evaluate=False) for row in model.front_)
        )

    assert count_nested_formulas() > 0
    assert count_nested_formulas(nesting_limits={"sin": {"sin": 0, "cos": 0}}) == 0


def test_regressor_drops_formula_that_simplification_makes_infeasible():
    """The search's x0*x0 is printed as x0**2."""
    model = fit_regressor(
        np.exp(-X0 * X0), functions=["mul", "exp"], nesting_limits={"exp": {"square": 0}}
    )
    assert len(model.front_) > 1
    for row in model.front_:
        assert not any(
            power.exp == 2
            for call in sympy.sympify(row.formula).atoms(sympy.exp)
            for power in call.args[0].atoms(sympy.Pow)
        )


def test_regressor_weights_sizes_by_costs():
    target = X1 * np.exp(X0)
    model = fit_regressor(target, function_costs={"exp": 30})
    assert (model.formula_, model.front_[-1].size) == ("x1*exp(x0)", 33)
    assert model.front_[-2].r2 > 0.99  # a cheaper approximation, although it has more nodes

    limited = fit_regressor(target, function_costs={"exp": 30}, max_size=30)
    assert not any("exp" in row.formula for row in limited.front_)


def test_regressor_keeps_the_cheaper_of_sine_and_cosine():
    model = fit_regressor(np.cos(X0), functions=["add", "sin", "cos"], function_costs={"cos": 20})
    assert model.formula_ in ("sin(x0 + pi/2)", "-sin(x0 - pi/2)")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"function_costs": {"epx": 2}}, "function_costs: unknown function 'epx'"),
        ({"function_costs": {"exp": 0}}, "exp: expected an integer from 1 to 100, got 0"),
        ({"function_costs": {"exp": 1.5}}, "got 1.5"),
        ({"function_costs": ["exp"]}, "expected {name: cost}"),
        ({"nesting_limits": {"sin": {"cso": 0}}}, "nesting_limits: sin: unknown function 'cso'"),
        ({"nesting_limits": {"sin": {"cos": -1}}}, "from 0 to 100, got -1"),
        ({"nesting_limits": {"sin": ["cos"]}}, "sin: expected {inner: depth} or an integer"),
        ({"nesting_limits": True}, "expected {outer: {inner: depth}} or an integer"),
    ],
)
def test_regressor_rejects_invalid_constraints(parameters, message):
    with pytest.raises(InputError, match=message):
        fit_regressor(X0, **parameters)
