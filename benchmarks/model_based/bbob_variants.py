"""Rotated BBOB functions: in pairs, with linear constraints, and with discrete variables."""

from collections.abc import Callable

import numpy as np

import skerry as sk
from benchmarks.bbob import BBOBProblem
from benchmarks.model_based.designs import Design

INSTANCE = 6
PAIR_DIMENSION = 5
CONSTRAINED_DIMENSION = 6
CONSTRAINT_COUNT = 3
# The level count of each discrete variable of a mixed problem.
INTEGER_LEVELS = (8, 16, 32)
CHOICE_LEVELS = (3, 4, 6)
REAL_COUNT = 4


def make_error_function(
    function_id: int, dimension: int, instance: int = INSTANCE
) -> tuple[Callable[[np.ndarray], float], np.ndarray]:
    """Return a rotated BBOB function whose minimum is 0, and the location of that minimum."""
    function = BBOBProblem(function_id, instance, dimension, is_rotated=True)

    def compute_error(genome):
        function(genome)
        return function.errors.pop()

    return compute_error, function.optimum


def make_pair(first_id: int, second_id: int) -> Design:
    """Make two objectives from two functions, as bbob-biobj does (Brockhoff and others, 2022)."""
    first, _ = make_error_function(first_id, PAIR_DIMENSION)
    second, _ = make_error_function(second_id, PAIR_DIMENSION, INSTANCE + 1)
    return _make_design(lambda *genome: ([first(genome), second(genome)], []), PAIR_DIMENSION)


def make_constrained(function_id: int) -> Design:
    """Add linear constraints, each of which excludes the function's own minimum."""
    compute_error, optimum = make_error_function(function_id, CONSTRAINED_DIMENSION)
    rng = np.random.default_rng(function_id)
    normals = rng.normal(size=(CONSTRAINT_COUNT, CONSTRAINED_DIMENSION))
    # Each feasible half-space lies toward the center, so that their intersection is not empty.
    normals *= np.sign(normals @ optimum)[:, None] / np.linalg.norm(normals, axis=1, keepdims=True)
    return _make_design(
        lambda *genome: ([compute_error(genome)], normals @ (genome - optimum) + 1),
        CONSTRAINED_DIMENSION,
    )


def make_mixed(function_id: int) -> tuple[dict, Callable[[dict], float]]:
    """Return a space of reals, integers and shuffled choices, and a function with minimum 0."""
    level_counts = INTEGER_LEVELS + CHOICE_LEVELS
    compute_error, optimum = make_error_function(function_id, len(level_counts) + REAL_COUNT)
    rng = np.random.default_rng(function_id)
    space, coordinates = {}, {}
    for index, level_count in enumerate(level_counts):
        name, spacing = f"x{index}", 10 / level_count
        # The grid is shifted to contain the optimum.
        grid = -5 + (optimum[index] + 5) % spacing + spacing * np.arange(level_count)
        if index < len(INTEGER_LEVELS):
            space[name], coordinates[name] = sk.Integer(0, level_count - 1), grid
        else:
            labels = [f"level{level}" for level in range(level_count)]
            space[name] = sk.Choice(labels)
            coordinates[name] = dict(zip(labels, rng.permutation(grid), strict=True))
    real_names = [f"x{index}" for index in range(len(level_counts), len(optimum))]
    space |= dict.fromkeys(real_names, sk.Real(-5, 5))

    def evaluate(parameters):
        discrete = [levels[parameters[name]] for name, levels in coordinates.items()]
        return compute_error(discrete + [parameters[name] for name in real_names])

    return space, evaluate


def _make_design(formula, dimension: int) -> Design:
    return Design(formula, [-5] * dimension, [5] * dimension)
