"""The default for `Integers` against simulated annealing that is given the right move."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.discrete import integer_families, integer_problems
from benchmarks.discrete.comparison import compare_with_annealing
from benchmarks.report import Measurement


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    instances = integer_problems.create_instances() + integer_families.create_instances()
    yield from compare_with_annealing(instances, arguments.seeds)
