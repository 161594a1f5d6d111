"""The classic genetic algorithm, with roulette wheel selection, on a 0-1 knapsack problem.

The coordinator copies the fittest genome into the next generation and selects parents in
proportion to their fitness. Two Ray workers perform crossover, mutation and evaluation.

    python examples/reference_ga.py
"""

import numpy as np

import skerry as sk

VALUES = np.array([60, 100, 120, 75, 30, 48, 90, 12, 66, 84, 25, 57])
WEIGHTS = np.array([10, 20, 30, 18, 9, 14, 25, 2, 16, 21, 11, 13])
CAPACITY = 80


def compute_fitness(genome):
    """Return the total value of the selected items, or the negated excess weight.

    The genome has one bit per item. The penalty grows with the excess weight, so a slightly
    overweight genome can still be selected as a parent.
    """
    excess_weight = WEIGHTS @ genome - CAPACITY
    if excess_weight > 0:
        return -excess_weight
    return VALUES @ genome


result = sk.maximize(
    compute_fitness,
    sk.Bits(len(VALUES)),
    algorithm=sk.GA(selection=sk.Roulette(), crossover=sk.OnePoint(), elites=1),
    generations=100,
    workers=2,
    leases=False,  # Never offload the island to a worker: all selection runs on the coordinator.
    seed=1,
)
print(result)
