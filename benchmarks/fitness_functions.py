"""Fitness functions that several benchmarks share."""

import time

import numpy as np


def evaluate_sphere(genome):
    return genome @ genome


def evaluate_sphere_batch(genomes):
    return np.square(genomes).sum(axis=-1)


def make_cpu_bound_sphere(cpu_seconds: float):
    """Return a sphere function that spends `cpu_seconds` in pure Python on every call.

    The duration is CPU time, not wall time, so a worker that shares a core is slower.
    """

    def evaluate(genome):
        end_time = time.thread_time() + cpu_seconds
        while time.thread_time() < end_time:
            sum(range(300))
        return genome @ genome

    return evaluate


def generate_knapsack(dtype):
    """Return the items, (1000, 2) of value and weight, and the capacity of a fixed knapsack."""
    items = np.random.default_rng(1).integers(1, 1001, (1000, 2)).astype(dtype)
    return items, items[:, 1].sum() / 2


def make_knapsack_fitness(items, capacity):
    """Return a vectorized fitness: the total value, or the negated excess weight if overweight."""

    def evaluate(genomes):
        value, weight = (np.asarray(genomes) @ items).T
        return np.where(weight <= capacity, value, capacity - weight)

    return evaluate
