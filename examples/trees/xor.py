"""Genetic programming of XOR from AND, OR and NOT, with the default algorithm for trees, sk.GP().

The script prints the result, then the best program as standalone Python source.

    python examples/trees/xor.py
"""

import itertools

import skerry as sk

# The primitives: AND, OR and NOT. Their annotations determine how they can be combined.


def logical_and(a: bool, b: bool) -> bool:
    return a and b


def logical_or(a: bool, b: bool) -> bool:
    return a or b


def logical_not(a: bool) -> bool:
    return not a


def count_correct_rows(program):
    """Count the rows of XOR's truth table, out of 4, that `program` reproduces."""
    rows = itertools.product([False, True], repeat=2)
    return sum(program(a, b) == (a != b) for a, b in rows)


def evolve_xor(**options):
    """Evolve a program that computes XOR. `options` are passed to `sk.maximize`."""
    primitives = [logical_and, logical_or, logical_not]
    space = sk.Trees(primitives, inputs={"a": bool, "b": bool}, max_size=15)
    return sk.maximize(count_correct_rows, space, target=4, generations=50, **options)


if __name__ == "__main__":
    # With leases=False, selection runs in this process, and variation and evaluation run on Ray.
    result = evolve_xor(workers=2, leases=False)
    print(result)
    print()
    print(result.best.genome.source("xor"))
