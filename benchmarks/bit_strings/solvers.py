"""The solvers under comparison. Each maximizes `recorder.evaluate` within a budget."""

import math

import numpy as np

import skerry as sk
from benchmarks.bit_strings.problems import BitProblem

CALIBRATION_COUNT = 50
START_ACCEPTANCE, END_ACCEPTANCE = 0.2, 0.001
"""The probabilities with which annealing accepts a typical loss."""


class Recorder:
    """Counts a solver's evaluations, up to the budget or the optimum."""

    def __init__(self, problem: BitProblem, budget: int) -> None:
        self.problem, self.budget = problem, budget
        self.evaluation_count, self.best_fitness, self.is_done = 0, -math.inf, False
        self.target = problem.optimum - 1e-9

    def evaluate(self, bits: np.ndarray) -> float:
        fitness = self.problem.function(bits)
        if not self.is_done:
            self.evaluation_count += 1
            self.best_fitness = max(self.best_fitness, fitness)
            self.is_done = self.evaluation_count == self.budget or fitness >= self.target
        return fitness


def run_skerry(recorder: Recorder, seed: int, **options: object) -> None:
    sk.maximize(
        recorder.evaluate,
        sk.Bits(recorder.problem.gene_count),
        evaluations=recorder.budget,
        target=recorder.target if math.isfinite(recorder.target) else None,
        seed=seed,
        workers=0,
        progress=False,
        **options,
    )


def run_gomea(recorder: Recorder, seed: int) -> None:
    """Run GOMEA with a filtered linkage tree, which needs fewer evaluations than the default."""
    import gomea

    class Fitness(gomea.fitness.BBOFitnessFunctionDiscrete):
        def objective_function(self, _objective_index: int, bits: np.ndarray) -> float:
            return recorder.evaluate(bits)

    linkage_model = gomea.linkage.LinkageTree("NMI", True)  # gomea keeps no reference to it
    gomea.DiscreteGOMEA(
        fitness=Fitness(recorder.problem.gene_count, value_to_reach=min(recorder.target, 1e308)),
        linkage_model=linkage_model,
        max_number_of_evaluations=recorder.budget,
        random_seed=seed + 1,
    ).run()


def run_one_plus_one(recorder: Recorder, seed: int) -> None:
    """Run the (1+1) EA with mutation rate 1/n, without evaluating copies of the parent."""
    rng, size = np.random.default_rng(seed), recorder.problem.gene_count
    bits = rng.integers(2, size=size, dtype=np.int8)
    fitness = recorder.evaluate(bits)
    while not recorder.is_done:
        masks = rng.random((1000, size)) < 1 / size
        for mask in masks[masks.any(axis=1)]:
            offspring = bits ^ mask
            if (offspring_fitness := recorder.evaluate(offspring)) >= fitness:
                bits, fitness = offspring, offspring_fitness


def run_annealing(recorder: Recorder, seed: int) -> None:
    """Run simulated annealing with single flips, and geometric cooling over the budget."""
    rng, size = np.random.default_rng(seed), recorder.problem.gene_count
    bits = rng.integers(2, size=size, dtype=np.int8)
    fitness, losses, temperature, cooling = recorder.evaluate(bits), [], 0.0, 1.0
    genes = rng.integers(size, size=recorder.budget).tolist()
    for gene, slack in zip(genes, rng.exponential(size=recorder.budget).tolist(), strict=True):
        if recorder.is_done:
            return
        bits[gene] ^= 1
        neighbor_fitness = recorder.evaluate(bits)
        if not temperature and neighbor_fitness < fitness:
            losses.append(fitness - neighbor_fitness)
            if len(losses) == CALIBRATION_COUNT:
                temperature = np.quantile(losses, 0.25) / -math.log(START_ACCEPTANCE)
                ratio = math.log(START_ACCEPTANCE) / math.log(END_ACCEPTANCE)
                cooling = ratio ** (1 / (recorder.budget - recorder.evaluation_count + 1))
        if fitness - neighbor_fitness <= temperature * slack:
            fitness = neighbor_fitness
        else:
            bits[gene] ^= 1
        temperature *= cooling


PEERS = {"gomea": run_gomea, "(1+1) EA": run_one_plus_one, "annealing": run_annealing}
