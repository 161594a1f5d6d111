"""The default for permutations and subsets, against annealing that is given the right move."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.discrete import permutation_problems, subset_problems
from benchmarks.discrete.comparison import compare_with_annealing
from benchmarks.report import Measurement


def compare_permutations(arguments: Namespace) -> Iterator[Measurement]:
    return compare_with_annealing(permutation_problems.create_instances(), arguments.seeds)


def compare_subsets(arguments: Namespace) -> Iterator[Measurement]:
    return compare_with_annealing(subset_problems.create_instances(), arguments.seeds)
