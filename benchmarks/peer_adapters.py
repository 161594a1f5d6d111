"""Adapters that run peer libraries on the same workloads as skerry.

A function that takes a `RunSize` performs one run and returns its number of evaluations.
"""

import operator
import random
from typing import NamedTuple

import numpy as np
import pygmo
import radiate
from deap import algorithms, base, creator, gp, tools
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.optimize import minimize
from pymoo.problems.functional import FunctionalProblem

creator.create("Loss", base.Fitness, weights=(-1.0,))
creator.create("ListGenome", list, fitness=creator.Loss)
creator.create("TreeGenome", gp.PrimitiveTree, fitness=creator.Loss)

RADIATE_ENGINE_FACTORIES = {
    "bits": lambda size: radiate.Engine.bit(size, use_numpy=True),
    "reals": lambda size: radiate.Engine.float(size, init_range=(-5, 5), use_numpy=True),
    "integers": lambda size: radiate.Engine.int(size, init_range=(0, 99), use_numpy=True),
    "permutation": lambda size: radiate.Engine.permutation(list(range(size))),
}


class RunSize(NamedTuple):
    """Dimensions of a run. `population` is per island; for trees, `gene_count` limits the nodes."""

    population: int
    gene_count: int
    generations: int
    islands: int = 1


def run_radiate(size: RunSize, space_name: str, selection, crossover, mutation) -> int:
    """Run radiate's GA. It has no islands, so they are merged into one population.

    `mutation` is a function from the mutation rate to the operator.
    """
    batch_sizes = []

    def get_first_genes(genomes):
        batch_sizes.append(len(genomes))
        return [float(genome[0]) for genome in genomes]

    mutation_rate = 0.5 if space_name == "permutation" else 1 / size.gene_count
    engine = RADIATE_ENGINE_FACTORIES[space_name](size.gene_count)
    engine = engine.size(size.population * size.islands)
    engine = engine.fitness(radiate.fitness(get_first_genes, batch=True))
    engine = engine.select(selection, selection)
    engine = engine.alter(crossover, mutation(mutation_rate))
    engine.limit(radiate.Limit.generations(size.generations)).run()
    return sum(batch_sizes)


class _PygmoProblem:
    """A function on [-5, 5] ** gene_count, in pygmo's user-defined problem interface."""

    def __init__(self, function, gene_count: int, objective_count: int):
        self._function = function
        self._gene_count = gene_count
        self._objective_count = objective_count

    def fitness(self, genome):
        return self._function(genome) if self._objective_count > 1 else [self._function(genome)]

    def get_bounds(self):
        return [-5] * self._gene_count, [5] * self._gene_count

    def get_nobj(self):
        return self._objective_count


def run_pygmo(size: RunSize, function, algorithm_class, objective_count: int = 1) -> int:
    # Single-objective algorithms would otherwise stop early on convergence.
    tolerances = {"ftol": 0, "xtol": 0} if objective_count == 1 else {}
    problem = _PygmoProblem(function, size.gene_count, objective_count)
    population = pygmo.population(problem, size.population)
    algorithm = pygmo.algorithm(algorithm_class(gen=size.generations, **tolerances))
    return algorithm.evolve(population).problem.get_fevals()


def run_pymoo(size: RunSize, function, constraint) -> int:
    problem = FunctionalProblem(size.gene_count, function, [constraint], xl=-5, xu=5)
    result = minimize(problem, GA(size.population), ("n_gen", size.generations))
    return result.algorithm.evaluator.n_eval


def run_deap_lists(size: RunSize, function, crossover, mutation) -> int:
    """Run DEAP's GA on lists of floats, with operators that have skerry's signatures."""
    rng = np.random.default_rng(0)

    def create_genome():
        return creator.ListGenome(rng.random(size.gene_count).tolist())

    def mate(first, second):
        first[:], second[:] = crossover(first, second, rng)
        return first, second

    def mutate(genome):
        return (mutation(genome, rng),)

    return _run_deap(size, create_genome, function, mate, mutate, mutation_rate=1)


def run_deap_trees(size: RunSize, function) -> int:
    """Run DEAP's genetic programming on trees of addition and subtraction with one input."""
    primitives = gp.PrimitiveSet("main", 1)
    primitives.addPrimitive(operator.add, 2)
    primitives.addPrimitive(operator.sub, 2)
    limit_size = gp.staticLimit(len, size.gene_count)
    max_initial_depth = min(4, size.gene_count // 3)

    def create_genome():
        return creator.TreeGenome(gp.genHalfAndHalf(primitives, 1, max_initial_depth))

    def mutate(tree):
        return gp.mutUniform(tree, lambda pset, type_: gp.genFull(pset, 0, 2), primitives)

    def evaluate(tree):
        return function(gp.compile(tree, primitives))

    random.seed(0)
    mate = limit_size(gp.cxOnePoint)
    return _run_deap(size, create_genome, evaluate, mate, limit_size(mutate), mutation_rate=0.01)


def _run_deap(size: RunSize, create_genome, evaluate, mate, mutate, mutation_rate: float) -> int:
    toolbox = base.Toolbox()
    toolbox.evaluate = lambda genome: (evaluate(genome),)
    toolbox.mate = mate
    toolbox.mutate = mutate
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [create_genome() for _ in range(size.population)]
    _, logbook = algorithms.eaSimple(
        population, toolbox, cxpb=0.9, mutpb=mutation_rate, ngen=size.generations, verbose=False
    )
    return sum(logbook.select("nevals"))
