"""Pseudo-Boolean functions to maximize, with shuffled genes and a shifted optimum.

The first 25 are those of ioh's PBO suite. The others check that the results hold where the fitness
is no sum of small terms, has other term sizes, or has a frustrated optimum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import ioh
import numba
import numpy as np

Function = Callable[[np.ndarray], float]

GENE_COUNT = 100
PBO_NAMES = tuple(ioh.ProblemClass.PBO.problems[number] for number in range(1, 26))
EXTRA_NAMES = ("Trap4", "SquaredTrap", "SpinGlass", "HIFF", "MaxSAT", "Knapsack", "NK4", "MaxCut")


@dataclass(frozen=True)
class BitProblem:
    """`optimum` is infinite if it is unknown."""

    function: Function
    gene_count: int
    optimum: float


def is_held_out(name: str) -> bool:
    """Return whether the problem is in the half that no parameter was tuned on."""
    return bool((*PBO_NAMES, *EXTRA_NAMES).index(name) % 2)


def create_problem(name: str, seed: int) -> BitProblem:
    """Return a problem whose gene order and bit meanings depend on `seed`."""
    problem = _create_pbo_problem(name) if name in PBO_NAMES else _create_extra_problem(name)
    rng = np.random.default_rng([seed, 1])
    gene_order = rng.permutation(problem.gene_count)
    # ioh's independent sets and queens are mostly zeros, so a shift also removes that advantage.
    shift, function = rng.integers(2, size=problem.gene_count, dtype=np.int8), problem.function
    return BitProblem(
        lambda bits: function(bits[gene_order] ^ shift), problem.gene_count, problem.optimum
    )


def _create_pbo_problem(name: str) -> BitProblem:
    problem = ioh.get_problem(name, 1, GENE_COUNT, ioh.ProblemClass.PBO)
    return BitProblem(lambda bits: problem(bits.tolist()), GENE_COUNT, problem.optimum.y)


def _create_extra_problem(name: str) -> BitProblem:
    rng, size = np.random.default_rng(0), GENE_COUNT
    if name == "HIFF":
        return BitProblem(_compute_hiff, 128, 8 * 128)
    if name == "Knapsack":
        weights = rng.integers(1, 100, size)
        items = np.array([weights, weights + rng.integers(0, 30, size)])
        return BitProblem(lambda bits: _compute_knapsack(bits, items), size, math.inf)
    terms, tables = _create_terms(name, rng)
    if name == "SquaredTrap":
        return BitProblem(lambda bits: _sum_terms(bits, terms, tables) ** 2, size, size**2)
    optimum = size if name == "Trap4" else math.inf
    return BitProblem(lambda bits: _sum_terms(bits, terms, tables), size, optimum)


def _create_terms(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (term_count, k) genes of each term, and its (term_count, 2**k) values."""
    genes = np.arange(GENE_COUNT)
    if name in ("Trap4", "SquaredTrap"):
        order = 4 if name == "Trap4" else 5
        ones = np.bitwise_count(np.arange(2**order)).astype(float)
        table = np.where(ones == order, order, order - 1 - ones)
        return genes.reshape(-1, order), np.tile(table, (GENE_COUNT // order, 1))
    if name == "SpinGlass":
        grid = genes.reshape(math.isqrt(GENE_COUNT), -1)
        edges = np.vstack([np.c_[genes, np.roll(grid, 1, axis).ravel()] for axis in (0, 1)])
        return edges, np.outer(rng.choice([-1.0, 1.0], len(edges)), [1, -1, -1, 1])
    if name == "NK4":
        return (genes[:, None] + np.arange(5)) % GENE_COUNT, rng.random((GENE_COUNT, 32))
    order, count = (3, 427) if name == "MaxSAT" else (2, 500)
    terms = np.array([rng.choice(GENE_COUNT, order, replace=False) for _ in range(count)])
    if name == "MaxSAT":
        return terms, 1 - np.eye(8)[rng.integers(8, size=count)]
    return terms, np.outer(rng.random(count), [0, 1, 1, 0])


@numba.njit
def _sum_terms(bits: np.ndarray, terms: np.ndarray, tables: np.ndarray) -> float:
    total = 0.0
    for term in range(len(terms)):
        index = 0
        for position in range(terms.shape[1]):
            index = 2 * index + bits[terms[term, position]]
        total += tables[term, index]
    return total


@numba.njit
def _compute_hiff(bits: np.ndarray) -> float:
    """Hierarchical if-and-only-if: each aligned block of equal bits adds its length."""
    total, length = 0.0, 1
    while length <= len(bits):
        for start in range(0, len(bits), length):
            total += length * (bits[start : start + length].sum() % length == 0)
        length *= 2
    return total


@numba.njit
def _compute_knapsack(bits: np.ndarray, items: np.ndarray) -> float:
    """Return the value, or the negated excess over half of the total weight."""
    excess = (items[0] * bits).sum() - items[0].sum() // 2
    return float(-excess if excess > 0 else (items[1] * bits).sum())
