"""The compiled interpreter, intervals and constant optimizer, compared with numpy in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.search import opcodes as ops
from skerry.regression.search.chunks import CHUNK_ROWS, allocate_node_buffers, split_into_chunks
from skerry.regression.search.interpreter import evaluate_trees
from skerry.regression.search.intervals import compute_intervals
from skerry.regression.search.operators import ExpressionVariation
from skerry.regression.search.problem import ConstantOptimizerConfig, RegressionProblem
from skerry.regression.search.simd import allocate_aligned
from skerry.regression.search.space import ExpressionSpace
from skerry.shared.algorithm import Proposal
from skerry.shared.random_streams import Stream

BUILTIN_OPCODES = range(len(ops.NAMES))
SPACE = ExpressionSpace(BUILTIN_OPCODES, (), column_count=3, max_size=24)
DOMAIN = np.array([[1, 1], [0.5, 2], [-2, 3], [-4, -1.0]])
NO_USER_FUNCTIONS = np.empty(0, np.int64)


def sample_inputs(row_count, seed=0):
    low, high = DOMAIN[1:].T
    return np.random.default_rng(seed).uniform(low, high, (row_count, 3)).astype(np.float32)


def evaluate_with_numpy(tree, inputs, node_index=0):
    weight, opcode, length = tree[node_index].item()
    if opcode >= ops.LEAF:
        return weight * np.column_stack([np.ones(len(inputs)), inputs])[:, opcode - ops.LEAF]
    function = BUILTIN_FUNCTIONS[opcode].numpy_function
    first = evaluate_with_numpy(tree, inputs, node_index + 1)
    second_index = node_index + 1 + tree[node_index + 1]["length"]
    if BUILTIN_FUNCTIONS[opcode].arity == 2:
        assert second_index + tree[second_index]["length"] == node_index + length
        first = np.abs(first) if opcode == ops.POW else first
        return function(first, evaluate_with_numpy(tree, inputs, second_index))
    assert second_index == node_index + length
    return function(np.abs(first) if opcode in (ops.SQRT, ops.LOG) else first)


def evaluate_with_kernel(trees, inputs):
    chunks = split_into_chunks(inputs)
    out = allocate_aligned(len(trees), len(chunks) * CHUNK_ROWS)
    evaluate_trees(trees, chunks, allocate_node_buffers(SPACE.size), NO_USER_FUNCTIONS, out)
    return out[:, : len(inputs)]


def compute_root_interval(tree):
    """Return the tree's bounds on `DOMAIN`, or None if it is unbounded."""
    intervals = np.empty((SPACE.size, 2))
    scratch = allocate_aligned(3, CHUNK_ROWS)
    is_bounded = compute_intervals(tree, DOMAIN, 1e6, NO_USER_FUNCTIONS, scratch, intervals)
    return intervals[0] if is_bounded else None


def breed_trees(seed, space=SPACE):
    trees = space.allocate_genomes(30)
    space.sample(Stream.from_seed(seed, 0, 0), trees)
    for generation in range(1, 6):
        parent_indices = np.random.default_rng(seed).integers(30, size=(30, 2))
        proposal = Proposal(
            trees.copy(), parent_indices, {"min_error_by_size": np.ones(space.size)}
        )
        ExpressionVariation().breed(space, proposal, Stream.from_seed(seed, 0, generation), trees)
    return trees


def compute_error(trees, inputs, target, **options):
    """Return the fitness of the only tree of `trees`, whose constants are optimized in place."""
    problem = RegressionProblem(SPACE, inputs, target, np.ones(len(inputs)), DOMAIN, **options)
    errors = np.empty(1)
    problem.compute_fitness(trees, errors)
    return errors[0]


@pytest.mark.parametrize(
    ("opcode", "low", "high"),
    [
        (ops.EXP, -79, 79),
        (ops.LOG, 1e-6, 5),
        (ops.LOG, -1e30, -1),
        (ops.SIN, -300, 300),
        (ops.COS, -300, 300),
        (ops.NAMES.index("tanh"), -0.5, 0.5),
        (ops.NAMES.index("tanh"), -90, 90),
        (ops.NAMES.index("atan"), -50, 50),
        (ops.NAMES.index("asin"), -1, 1),
    ],
)
def test_approximation_has_float32_accuracy(opcode, low, high):
    inputs = np.repeat(np.linspace(low, high, 5000, dtype=np.float32)[:, None], 3, axis=1)
    trees = SPACE.allocate_genomes(1)
    trees[0, :2] = [(0, opcode, 2), (1, ops.LEAF + 1, 1)]
    expected = evaluate_with_numpy(trees[0], inputs)
    absolute_tolerance = 0 if opcode == ops.EXP else 5e-7
    actual = evaluate_with_kernel(trees, inputs)[0]
    assert actual == pytest.approx(expected, rel=6e-7, abs=absolute_tolerance)


@given(st.integers(0, 10**6), st.sampled_from([1, 127, 129, 4500]))
def test_interpreter_and_intervals_agree_with_numpy(seed, row_count):
    trees = breed_trees(seed)
    inputs = sample_inputs(row_count, seed)
    bounded_count = 0
    for tree, actual in zip(trees, evaluate_with_kernel(trees, inputs), strict=True):
        assert tree[0]["length"] <= SPACE.max_size
        interval = compute_root_interval(tree)
        if interval is None:
            continue
        expected = evaluate_with_numpy(tree, inputs)
        tolerance = 1e-9 * np.abs(interval).max()
        assert interval[0] - tolerance <= expected.min()
        assert expected.max() <= interval[1] + tolerance
        assert np.isclose(actual, expected, rtol=1e-3, atol=1e-3).mean() > 0.9
        bounded_count += 1
    assert bounded_count > 0


@given(st.integers(0, 999), st.sets(st.sampled_from(BUILTIN_OPCODES), min_size=1, max_size=3))
def test_variation_uses_only_the_function_set(seed, function_set):
    space = ExpressionSpace(sorted(function_set), (), column_count=3, max_size=24)
    for tree in breed_trees(seed, space):
        opcodes = tree["op"][: tree[0]["length"]]
        assert {opcode for opcode in opcodes if opcode < ops.LEAF} <= function_set


@pytest.mark.parametrize("opcode", BUILTIN_OPCODES)
def test_constant_optimizer_recovers_weights_through_function(opcode):
    """The tree is f(0.3 * x0 + 0.15[, x2]) + 0.5 * x1, with three weights perturbed by 20%."""
    arguments = [(0, ops.ADD, 3), (0.3, ops.LEAF + 1, 1), (0.15, ops.LEAF, 1)]
    if BUILTIN_FUNCTIONS[opcode].arity == 2:
        arguments.append((1.0, ops.LEAF + 3, 1))
    call = [(0, opcode, len(arguments) + 1), *arguments]
    nodes = [(0, ops.ADD, len(call) + 2), *call, (0.5, ops.LEAF + 2, 1)]
    trees = SPACE.allocate_genomes(1)
    trees[0, : len(nodes)] = nodes
    inputs = sample_inputs(600)
    target = 7 - 3 * evaluate_with_numpy(trees[0], inputs)
    trees["value"][0, [3, 4, len(nodes) - 1]] *= [1.2, 0.8, 0.8]

    disabled = ConstantOptimizerConfig(sample_chunk_count=9, sample_step_count=0)
    enabled = ConstantOptimizerConfig(sample_chunk_count=9, sample_step_count=20)
    assert compute_error(trees, inputs, target, optimizer_config=disabled) > 1e-4
    assert compute_error(trees, inputs, target, optimizer_config=enabled) < 1e-9


def test_regression_problem_rejects_pole_between_rows():
    trees = SPACE.allocate_genomes(1)
    trees[0, :3] = [(0, ops.DIV, 3), (1, ops.LEAF, 1), (1, ops.LEAF + 2, 1)]
    inputs = sample_inputs(50)
    assert compute_error(trees, inputs, evaluate_with_numpy(trees[0], inputs)) == np.inf
