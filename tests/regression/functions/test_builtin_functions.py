"""Every entry of the function table, compiled, against its numpy function in float64."""

import numpy as np
import pytest
import sympy

import skerry as sk
from skerry.regression.formula import evaluate_formula, find_formula_names
from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Factor,
    Sum,
    Term,
    make_multiple,
)
from skerry.regression.postprocessing.extrema import rescale_extrema
from skerry.regression.postprocessing.interval_bounds import IntervalEvaluator
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.search import opcodes as ops
from skerry.regression.search.chunks import CHUNK_ROWS, allocate_node_buffers, split_into_chunks
from skerry.regression.search.dispatch import propagate_adjoint
from skerry.regression.search.interpreter import evaluate_trees
from skerry.regression.search.intervals import compute_intervals
from skerry.regression.search.simd import allocate_aligned, get_address
from skerry.regression.sympy_conversion import convert_to_sympy
from skerry.shared import jit
from skerry.shared.errors import InputError
from skerry.shared.trees.nodes import NODE_DTYPE

NO_USER_FUNCTIONS = np.empty(0, np.int64)
WEIGHTS = np.array([1.5, -0.75])
INPUTS = np.random.default_rng(0).uniform(0.5, 3, (200, 3))
X0, X1, X2 = INPUTS.T
parametrize_opcode = pytest.mark.parametrize("opcode", BUILTIN_FUNCTIONS, ids=ops.NAMES)


@jit.kernel
def differentiate_call(opcode, weights, chunk, values, out):
    """Write the derivatives by both weights to `out`. The chunk's ones are the root's adjoint."""
    ones, a, b = get_address(chunk[0]), get_address(chunk[1]), get_address(chunk[2])
    inputs = (a, b, get_address(values), ones, a, b)
    outputs = (get_address(out[0]), get_address(out[1]))
    propagate_adjoint(opcode, (weights[0], weights[1]), inputs, outputs)


def build_call(opcode, weights):
    arity = BUILTIN_FUNCTIONS[opcode].arity
    leaves = [(weights[index], ops.LEAF + 1 + index, 1) for index in range(arity)]
    return np.array([(0, opcode, 1 + arity), *leaves], NODE_DTYPE)


def evaluate_as_in_search(opcode, arguments):
    """Apply the numpy function to the leading rows of `arguments`, (2, ...)."""
    function = BUILTIN_FUNCTIONS[opcode]
    first = np.abs(arguments[0]) if opcode in (ops.SQRT, ops.LOG, ops.POW) else arguments[0]
    with np.errstate(all="ignore"):
        return function.numpy_function(*[first, arguments[1]][: function.arity])


@parametrize_opcode
@pytest.mark.parametrize("scale", [0.6, 4])
def test_builtin_function_compiled_value_and_derivatives_match_numpy(opcode, scale):
    inputs = np.random.default_rng(1).uniform(-scale, scale, (CHUNK_ROWS, 2)).astype(np.float32)
    tree, chunks = build_call(opcode, WEIGHTS), split_into_chunks(inputs)
    values, adjoints = allocate_aligned(1, CHUNK_ROWS), allocate_aligned(2, CHUNK_ROWS)
    evaluate_trees(tree[None], chunks, allocate_node_buffers(3), NO_USER_FUNCTIONS, values)

    expected = evaluate_as_in_search(opcode, (inputs * WEIGHTS).T)
    is_defined = np.isfinite(expected)
    assert is_defined.sum() > 10
    assert values[0, is_defined] == pytest.approx(expected[is_defined], rel=5e-6, abs=1e-6)
    if opcode <= ops.DIV:
        return  # the interpreter differentiates the operators; see test_interpreter.py

    differentiate_call(opcode, WEIGHTS.astype(np.float32), chunks[0], values, adjoints)
    for index in range(BUILTIN_FUNCTIONS[opcode].arity):
        step = 1e-7 * np.eye(2)[index]
        after = evaluate_as_in_search(opcode, (inputs * (WEIGHTS + step)).T)
        before = evaluate_as_in_search(opcode, (inputs * (WEIGHTS - step)).T)
        derivatives = (after - before)[is_defined] / 2e-7
        assert adjoints[index, is_defined] == pytest.approx(derivatives, rel=1e-4, abs=1e-5)


@parametrize_opcode
def test_builtin_function_interval_is_tight_and_contains_every_value(opcode):
    rng = np.random.default_rng(2)
    tree, intervals, scratch = (
        build_call(opcode, [1, 1]),
        np.empty((3, 2)),
        allocate_node_buffers(0),
    )
    bounded_count = 0
    for scale in [0.9, 1.5, 8] * 20:
        domain = np.vstack([[1, 1], np.sort(rng.uniform(-scale, scale, (2, 2)))])
        axes = [np.append(np.linspace(*bounds, 80), np.clip(0, *bounds)) for bounds in domain[1:]]
        values = evaluate_as_in_search(opcode, np.meshgrid(*axes))
        is_bounded = compute_intervals(tree, domain, 1e100, NO_USER_FUNCTIONS, scratch, intervals)
        assert is_bounded == np.isfinite(values).all()
        if is_bounded:
            tolerance = 1e-12 * np.abs(values).max()
            assert intervals[0, 0] - tolerance <= values.min()
            assert values.max() <= intervals[0, 1] + tolerance
            assert intervals[0] == pytest.approx([values.min(), values.max()], abs=0.01)
            bounded_count += 1
    assert bounded_count > 10


def test_quotient_interval_rejects_subnormal_divisor():
    domain = np.array([[1, 1], [-1, 0], [-1, -1e-310]])
    tree, scratch = build_call(ops.DIV, [1, 1]), allocate_node_buffers(0)
    assert not compute_intervals(tree, domain, 1e100, NO_USER_FUNCTIONS, scratch, np.empty((3, 2)))


@parametrize_opcode
def test_builtin_function_declared_properties_match_numpy(opcode):
    function = BUILTIN_FUNCTIONS[opcode]
    evaluate = function.numpy_function
    arguments = np.random.default_rng(3).uniform(0.1, 0.45, (function.arity, 20))
    value = evaluate(*arguments)
    for index, unit_vector in enumerate(np.eye(function.arity)[:, :, None]):
        if opcode > ops.DIV:
            difference = evaluate(*arguments + 1e-8 * unit_vector) - value
            derivative = function.derivatives(*arguments, value)[index]
            assert derivative == pytest.approx(difference / 1e-8, abs=1e-5)
        if function.degrees:
            doubled = evaluate(*arguments * (1 + unit_vector))
            assert doubled == pytest.approx(value * 2 ** function.degrees[index])
    if function.parity:
        assert evaluate(*-arguments) == pytest.approx(value * (-1) ** (function.parity == "odd"))
    if function.unit_rule == "same":
        assert evaluate(*2 * arguments) == pytest.approx(2 * value)
    if function.unit_rule == "product":
        assert len(function.degrees) == function.arity
    if function.sympy_name:
        assert float(getattr(sympy, function.sympy_name)(*arguments[:, 0])) == pytest.approx(
            value[0]
        )


@pytest.mark.parametrize("module", ["interpreter", "intervals", "problem"])
def test_kernel_cache_key_covers_the_function_table(module):
    sources, pending = set(), [f"skerry.regression.search.{module}"]
    while pending:
        sources.add(name := pending.pop())
        pending += set(jit._read_module(name)[1]) - sources
    for name in ["functions.builtin_functions", "search.approximations", "search.interval_rules"]:
        assert f"skerry.regression.{name}" in sources


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (X0**X1, "x0**x1"),
        ((X0 + X1) ** (-X2 / 2), "(x0 + x1)**(-0.5*x2)"),
        (np.maximum(2 * X0, X1), "Max(2*x0, x1)"),
        (3 * X2 * np.minimum(X0, X1), "3*x2*Min(x0, x1)"),
        (5 * np.arctan(X0 * X1), "5*atan(x0*x1)"),
    ],
)
def test_regressor_recovers_law_with_optional_functions(target, expected):
    functions = ["add", "mul", "pow", "min", "max", "atan"]
    model = sk.SymbolicRegressor(functions, generations=40, random_state=0).fit(INPUTS, target)
    assert model.sympy() == sympy.sympify(model.formula_) == sympy.sympify(expected)
    assert model.predict(INPUTS) == pytest.approx(target)


def test_regressor_fits_power_of_column_that_contains_zero():
    inputs = np.linspace(0, 3, 50)[:, None]
    model = sk.SymbolicRegressor(["pow"], generations=5, random_state=0)
    assert model.fit(inputs, inputs[:, 0] ** 1.7).formula_ == "x0**1.7"


def test_rescale_extrema_leaves_the_scale_to_a_category_constant():
    constant = CategoryConstant(1, (1.0, 3.0))
    call = Call(ops.MAX, (make_multiple(0, 4.0), make_multiple(constant)))
    expected = Call(ops.MAX, (make_multiple(0), make_multiple(constant, 0.25)))
    assert rescale_extrema(Term(2.0, (Factor(call, 1.0),))) == Term(8.0, (Factor(expected, 1.0),))


def test_printer_parenthesizes_nested_powers():
    x, y = make_multiple(0), make_multiple(1)
    power = Call(ops.POW, (x, y))
    factors = (
        Factor(power, 3.0),
        Factor(Call(ops.POW, (make_multiple(power), make_multiple(1, -1.0))), -1.0),
    )
    text = ExpressionPrinter(["x", "y"], []).format_sum(Sum((Term(1.0, factors),)))
    assert text == "(x**y)**3/(x**y)**(-y)"


def test_interval_evaluator_rejects_power_whose_base_can_be_negative():
    intervals = IntervalEvaluator(np.array([[-1.0, 2.0]]), NO_USER_FUNCTIONS)
    magnitude = Call(ops.ABS, (make_multiple(0),))
    assert intervals.compute_bounds(Sum((Term(1.0, (Factor(0, 1.3),)),))) == (-np.inf, np.inf)
    bounds = intervals.compute_bounds(Sum((Term(1.0, (Factor(magnitude, 1.3),)),)))
    assert bounds == pytest.approx((0, 2**1.3))


@pytest.mark.parametrize("name", ["pow", "max", "Max", "atan"])
def test_formula_calls_custom_function_that_has_a_builtin_name(name):
    user_functions = FunctionSet.parse(["default", {name: lambda x: x + 1}]).user_functions_by_name
    call = make_multiple(Call(ops.FIRST_USER, (make_multiple(0),)))
    text = ExpressionPrinter(["x"], [name]).format_sum(call)
    assert text == f"Function({name!r})(x)"
    assert find_formula_names(text) == (["x"], [name])
    assert evaluate_formula(text, {"x": X0}, user_functions, len(X0)) == pytest.approx(X0 + 1)
    assert sympy.lambdify("x", convert_to_sympy(text, user_functions))(2.0) == 3


@pytest.mark.parametrize("functions", [[{"exp": abs}], [{"Abs": abs}], ["max", {"max": abs}]])
def test_function_set_rejects_custom_name_of_builtin_in_use(functions):
    with pytest.raises(InputError, match="is built in"):
        FunctionSet.parse(functions)


def test_function_set_maps_numpy_functions_and_symbols_to_builtins():
    assert FunctionSet.parse([np.maximum, "^"]).builtin_opcodes == (ops.POW, ops.MAX)
