"""Speed of symbolic regression: the interpreter and the search against Operon, and a large fit."""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

import numpy as np
import pyoperon as operon
from pyoperon.sklearn import SymbolicRegressor as OperonRegressor

import skerry as sk
from benchmarks.comparison import format_operon_symbols
from benchmarks.report import Measurement, format_rates
from benchmarks.timing import measure_rates
from skerry.regression.search import chunks, interpreter, opcodes
from skerry.regression.search.problem import ConstantOptimizerConfig, RegressionProblem
from skerry.regression.search.run import SymbolicRegressionConfig
from skerry.regression.search.simd import allocate_aligned
from skerry.regression.search.space import ExpressionSpace

COLUMN_COUNT = 10
TREE_SIZE = 31
TREE_COUNT = 200
ROWS_PER_TIMING = 200_000
SEARCH_ROW_COUNT = 1000
SEARCH_POPULATION = 1000
SEARCH_GENERATIONS = 100

BINARY_FUNCTIONS = ("add", "sub", "mul", "div")
UNARY_FUNCTIONS = ("exp", "log", "sin", "cos")

# Weight, opcode and subtree size.
Node = tuple[float, int, int]

# The data follow the Friedman #1 function, with noise of standard deviation 1.
MILLION_ROWS_SCRIPT = """
import resource, time
start_time = time.perf_counter()
import numpy as np, skerry as sk
rng = np.random.default_rng(1)
def generate_rows(count):
    x = rng.uniform(0, 1, (count, 10))
    exact = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x, exact + rng.normal(size=count), exact
model = sk.SymbolicRegressor().fit(*generate_rows(1_000_000)[:2])
seconds = time.perf_counter() - start_time
x, y, exact = generate_rows(100_000)
peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print([seconds, peak_bytes, model.score(x, y), float(1 - np.var(y - exact) / np.var(y))])
"""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for name, unary_functions in [("arithmetic", ()), ("transcendental", UNARY_FUNCTIONS)]:
        for row_count in (100, 1000, 10_000, 100_000):
            yield _measure_interpreter(name, unary_functions, row_count)
    for optimizer_steps in (0, 5):
        yield _measure_search(optimizer_steps)
    yield from _measure_million_rows()


def _build_space(unary_functions: Sequence[str]):
    functions = [opcodes.NAMES.index(name) for name in (*BINARY_FUNCTIONS, *unary_functions)]
    return ExpressionSpace(functions, (), COLUMN_COUNT, TREE_SIZE)


def _generate_tree(unary_functions: Sequence[str], size: int, rng) -> list[Node]:
    """Return a random tree in prefix order.

    Divisors and the arguments of unary functions are leaves, so that every value is finite.
    """
    if size == 1:
        weight = rng.uniform(0.5, 1.5)
        column = rng.integers(1, COLUMN_COUNT + 1)
        return [(weight, opcodes.LEAF + column, 1)]
    if size == 2:
        opcode = opcodes.NAMES.index(rng.choice(unary_functions))
        return [(0, opcode, 2), *_generate_tree(unary_functions, 1, rng)]
    # Without unary functions, every subtree has an odd size.
    left_size = rng.integers(1, size - 1) if unary_functions else 1 + 2 * rng.integers(size // 2)
    right_size = size - 1 - left_size
    # Division has the highest opcode of the binary functions.
    max_opcode = opcodes.DIV if right_size == 1 else opcodes.MUL
    opcode = rng.integers(max_opcode + 1)
    left = _generate_tree(unary_functions, left_size, rng)
    right = _generate_tree(unary_functions, right_size, rng)
    return [(0, opcode, size), *left, *right]


def _convert_to_operon(nodes: list[Node], variables):
    """Convert a tree. Operon's postfix order, last argument first, is prefix order reversed."""
    operon_nodes = []
    for weight, opcode, _ in reversed(nodes):
        if opcode >= opcodes.LEAF:
            node = operon.Node.Variable(weight)
            node.HashValue = variables[opcode - opcodes.LEAF - 1].Hash
        else:
            node = getattr(operon.Node, opcodes.NAMES[opcode].title())()
        operon_nodes.append(node)
    return operon.Tree(operon_nodes).UpdateNodes()


def _measure_interpreter(name: str, unary_functions: Sequence[str], row_count: int) -> Measurement:
    rng = np.random.default_rng(1)
    inputs = rng.uniform(0.5, 1.5, (row_count, COLUMN_COUNT)).astype(np.float32, order="F")
    node_lists = [_generate_tree(unary_functions, TREE_SIZE, rng) for _ in range(TREE_COUNT)]
    pass_count = max(1, ROWS_PER_TIMING // row_count)
    node_evaluation_count = pass_count * TREE_COUNT * TREE_SIZE * row_count

    trees = _build_space(unary_functions).allocate_genomes(TREE_COUNT)
    trees[:, :TREE_SIZE] = node_lists
    input_chunks = chunks.split_into_chunks(inputs)
    workspace = allocate_aligned(TREE_SIZE + 1 + chunks.SPARE_BUFFER_COUNT, chunks.CHUNK_ROWS)
    no_user_functions = np.empty(0, np.int64)
    skerry_output = allocate_aligned(TREE_COUNT, len(input_chunks) * chunks.CHUNK_ROWS)

    dataset = operon.Dataset(inputs)  # a view: `inputs` must outlive it
    variables = sorted(dataset.Variables, key=lambda variable: variable.Index)
    operon_trees = [_convert_to_operon(nodes, variables) for nodes in node_lists]
    operon_output = np.zeros(TREE_COUNT * row_count, np.float32)

    def run_skerry():
        for _ in range(pass_count):
            interpreter.evaluate_trees(
                trees, input_chunks, workspace, no_user_functions, skerry_output
            )
        return node_evaluation_count

    def run_operon():
        for _ in range(pass_count):
            rows = operon.Range(0, row_count)
            operon.EvaluateTrees(operon_trees, dataset, rows, operon_output, 1)  # one thread
        return node_evaluation_count

    rate, operon_rate = measure_rates(run_skerry, run_operon)
    matches = np.isclose(skerry_output[:, :row_count].ravel(), operon_output, rtol=1e-3, atol=1e-3)
    assert matches.mean() > 0.999
    return Measurement(
        f"interpreter, {name}, {row_count:,} rows",
        rate / operon_rate,
        unit="x Operon",
        detail=f"skerry {rate / 1e9:.1f}G, Operon {operon_rate / 1e9:.1f}G node-rows/s",
        min_target=3,
    )


def _measure_search(optimizer_steps: int) -> Measurement:
    """Compare the throughput of the complete search at equal work per evaluation.

    The constants of every offspring are optimized on all rows, and Operon's maximum tree size is
    the mean size of skerry's trees.
    """
    rng = np.random.default_rng(1)
    inputs = rng.uniform(0.5, 1.5, (SEARCH_ROW_COUNT, COLUMN_COUNT))
    exact = np.sin(inputs @ rng.normal(size=COLUMN_COUNT)) * inputs[:, 0]
    target = exact + rng.normal(0, 0.05, SEARCH_ROW_COUNT)
    mean_tree_sizes = []

    class SizeRecordingProblem(RegressionProblem):
        def compute_fitness(self, genomes, out):
            mean_tree_sizes.append(genomes["length"][:, 0].mean())
            super().compute_fitness(genomes, out)

    space = _build_space(UNARY_FUNCTIONS)
    weights = np.ones(SEARCH_ROW_COUNT)
    column_bounds = np.array([[1, 1]] + [[0.5, 1.5]] * COLUMN_COUNT)  # column 0 is constant
    no_subsampling = ConstantOptimizerConfig(
        sample_chunk_count=SEARCH_ROW_COUNT, sample_step_count=optimizer_steps
    )
    problem = SizeRecordingProblem(
        space, inputs, target, weights, column_bounds, None, no_subsampling
    )

    def run_skerry():
        result = sk.minimize(
            problem,
            space,
            algorithm=SymbolicRegressionConfig(),
            population=SEARCH_POPULATION,
            generations=SEARCH_GENERATIONS,
            workers=0,
            progress=False,
        )
        return result.evaluations

    def run_operon():
        model = OperonRegressor(
            allowed_symbols=format_operon_symbols([*BINARY_FUNCTIONS, *UNARY_FUNCTIONS]),
            optimizer_iterations=optimizer_steps,
            max_length=round(float(np.mean(mean_tree_sizes))),
            population_size=SEARCH_POPULATION,
            generations=SEARCH_GENERATIONS // (1 + optimizer_steps),
            max_evaluations=10**12,
        )
        return model.fit(inputs, target).stats_["evaluation_count"]

    rate, operon_rate = measure_rates(run_skerry, run_operon, repeats=3)
    rates = format_rates(skerry=rate, Operon=operon_rate)
    return Measurement(
        f"search, {optimizer_steps} constant optimization steps",
        rate / operon_rate,
        unit="x Operon",
        detail=f"{rates}, {np.mean(mean_tree_sizes):.0f} nodes",
        min_target=2,
    )


def _measure_million_rows() -> Iterator[Measurement]:
    output = subprocess.check_output([sys.executable, "-c", MILLION_ROWS_SCRIPT])
    seconds, peak_bytes, r2, max_r2 = json.loads(output)
    label = "1M rows x 10 columns"
    yield Measurement(
        f"{label}: fit time",
        seconds,
        unit="s",
        detail=f"test R² {r2:.4f}; noise ceiling {max_r2:.4f}",
        max_target=30,
    )
    yield Measurement(f"{label}: peak memory", peak_bytes / 1e9, unit="GB", max_target=1)
