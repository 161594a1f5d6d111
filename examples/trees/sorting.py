"""Strongly typed genetic programming of a sorting algorithm, from loops, comparisons and swaps.

The program is trained on lists of up to 6 numbers, and then tested on lists of 7 to 39.

    python examples/trees/sorting.py
"""

import itertools
import random
from collections.abc import Callable

import skerry as sk


class Tape:
    """The state of a running program: the list to sort and a stack of loop counters."""

    def __init__(self, items):
        self.items = list(items)
        self.counters = [0, 0]  # the values of `outer` and `inner` outside any loop

    def has_indices(self, *indices):
        return all(0 <= index < len(self.items) for index in indices)


# The primitives of the evolved language. Their annotations determine how they can be combined.
# An argument annotated as Callable is a subtree that runs only when the primitive calls it.


def loop(tape: Tape, body: Callable[[], None]) -> None:
    """Run `body` once for each index of the list."""
    for index in range(len(tape.items)):
        tape.counters.append(index)
        body()
        tape.counters.pop()


def sequence(first: Callable[[], None], second: Callable[[], None]) -> None:
    """Run two statements in sequence."""
    first()
    second()


def if_then(condition: bool, action: Callable[[], None]) -> None:
    if condition:
        action()


def swap(tape: Tape, i: int, j: int) -> None:
    """Swap two items. Do nothing if an index is out of range."""
    if tape.has_indices(i, j):
        tape.items[i], tape.items[j] = tape.items[j], tape.items[i]


def less(tape: Tape, i: int, j: int) -> bool:
    """Compare two items. Return False if an index is out of range."""
    return tape.has_indices(i, j) and tape.items[i] < tape.items[j]


def inner(tape: Tape) -> int:
    """Return the counter of the innermost loop."""
    return tape.counters[-1]


def outer(tape: Tape) -> int:
    """Return the counter of the loop around the innermost loop."""
    return tape.counters[-2]


def increment(index: int) -> int:
    return index + 1


def decrement(index: int) -> int:
    return index - 1


def last_index(tape: Tape) -> int:
    """Return the index of the last item."""
    return len(tape.items) - 1


PRIMITIVES = [loop, sequence, if_then, swap, less, inner, outer, increment, decrement, last_index]


def run_program(program, items):
    """Run `program` on a copy of `items`, and return that copy."""
    tape = Tape(items)
    program(tape)
    return tape.items


def generate_lists(lengths, seed):
    """Return a list of distinct random integers for each of `lengths`."""
    return [
        random.Random(seed + index).sample(range(99), length)
        for index, length in enumerate(lengths)
    ]


TRAINING_LISTS = [[6, 5, 4, 3, 2, 1], *generate_lists([2, 3, 4, 4, 5, 5, 6, 6, 6], seed=0)]


def count_inversions(items):
    return sum(first > second for first, second in itertools.combinations(items, 2))


def compute_fitness(program):
    """Count the inversions that remain in the training lists. A size penalty breaks ties."""
    try:
        outputs = [run_program(program, items) for items in TRAINING_LISTS]
    except sk.StepLimit:
        return float("inf")
    return sum(count_inversions(items) for items in outputs) + program.size / 100


def evolve_sort(**options):
    """Evolve a sorting program. `options` are passed to `sk.minimize`."""
    # max_steps allows two nested loops over 6 numbers, but not three, which could sort by chance.
    space = sk.Trees(PRIMITIVES, inputs={"tape": Tape}, returns=None, max_size=30, max_steps=100)
    return sk.minimize(
        compute_fitness,
        space,
        algorithm=sk.GP(crossover_rate=0.5, mutation_rate=0.4, selection=sk.Tournament(3)),
        population=500,
        # One population often converges to a partial sort. Six isolated ones rarely all do.
        islands=sk.Islands(6, every=3, migrants=0),
        generations=90,
        target=0.5,  # Stop when no inversion remains.
        **options,
    )


def can_sort_longer_lists(program):
    """Test `program` on unseen lists, through its exported source, which has no step limit."""
    namespace = {}
    exec(program.source(), namespace)
    test_lists = generate_lists(range(7, 40), seed=100)
    return all(run_program(namespace["program"], items) == sorted(items) for items in test_lists)


if __name__ == "__main__":
    result = evolve_sort(seed=1)
    print(result)
    print("It sorts unseen lists of 7 to 39 numbers:", can_sort_longer_lists(result.best.genome))
