"""The decoded solutions of a run: its best genome, its front and its last generation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.engine.pareto_archive import select_non_dominated
from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.selection import ranking
from skerry.results.decoding import Decoder, decode_fitness, list_parameter_names
from skerry.results.front import Front
from skerry.shared.fidelity import CURVE_KEY
from skerry.shared.lazy_genomes import count_expandable_rows
from skerry.shared.objectives import VIOLATIONS_KEY, ObjectiveSpec
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import OBJECTIVE, VIOLATION, Array, Population


@dataclass(frozen=True, eq=False)
class BestSolution(PortablePickle):
    """The best genome of a single-objective run, and its evaluation.

    Attributes:
        genome: The decoded genome, as the fitness function receives it: an array of shape
            (gene_count,), a dict of parameters, a `Program`, or a `Custom` space's value.
        fitness (float): Its fitness. NaN if a constraints function rejected the genome before
            it was evaluated.
        feasible (bool): Whether it satisfies all constraints.
        extras (dict[str, Any]): The other values in the dict that the fitness function
            returned for it, after conversion to JSON.
        violations (dict[str, float]): The amount of each violated constraint, by name. Empty if
            the genome is feasible.
        sample_count (int): The number of evaluations of which `fitness` is the mean. It is 1
            unless the fitness is noisy.
        standard_error (float | None): The standard error of that mean; None for one sample.
    """

    genome: Any
    fitness: float
    feasible: bool
    extras: dict[str, Any]
    violations: dict[str, float] = field(default_factory=dict)
    sample_count: int = 1
    standard_error: float | None = None


@dataclass(frozen=True, eq=False)
class FinalPopulation(PortablePickle):
    """The last generation of all islands, sorted from best to worst.

    `len(population)` is its size.

    Attributes:
        genomes (numpy.ndarray): The decoded genomes. The shape is (size, gene_count) for an
            array space, and (size,) with dtype object for dicts, programs and custom genomes.
        fitness (numpy.ndarray): The fitness values, (size,) float64; with several objectives,
            (size, objective_count). NaN where the evaluation failed or was skipped.
        islands (numpy.ndarray): The index of each genome's island, (size,) int.
        feasible (numpy.ndarray): Whether each genome was evaluated successfully and satisfies
            the constraints, (size,) bool.
    """

    genomes: Array
    fitness: Array
    islands: Array
    feasible: Array

    def __len__(self) -> int:
        return len(self.fitness)


def decode_best(
    stats: RunStatistics, decoder: Decoder, objective_spec: ObjectiveSpec
) -> BestSolution:
    assert stats.best_genome is not None
    extras = json.loads(stats.best_extras or "{}")
    extras.pop(VIOLATIONS_KEY, None)
    extras.pop(CURVE_KEY, None)
    return BestSolution(
        genome=decoder.decode(stats.best_genome[None])[0],
        fitness=decode_fitness(np.array([stats.best_score]), objective_spec).item(),
        feasible=stats.best_score[VIOLATION] == 0,
        extras=extras,
        violations=find_violations(stats, objective_spec),
        sample_count=stats.sample_count,
        standard_error=stats.standard_error,
    )


def decode_front(summary: RunSummary, decoder: Decoder, objective_spec: ObjectiveSpec) -> Front:
    """Return the non-dominated genomes of the last generation and of the islands' archives."""
    stats = summary.stats
    assert stats.best_genome is not None
    best = Population(genomes=stats.best_genome[None], scores=np.array([stats.best_score]))
    archived = [chunk for archive in summary.archives for chunk in archive.chunks]
    non_dominated = select_non_dominated(Population.join([*summary.populations, best, *archived]))
    return Front(
        genomes=decoder.decode(non_dominated.genomes),
        fitness=decode_fitness(non_dominated.scores, objective_spec),
        feasible=has_feasible_genome(stats),
        objective_spec=objective_spec,
        parameter_names=list_parameter_names(decoder),
    )


def decode_population(
    populations: Sequence[Population], decoder: Decoder, objective_spec: ObjectiveSpec
) -> FinalPopulation:
    """Join and sort `populations`, of which there is one for each island."""
    combined = Population.join(populations)
    sort_order = ranking.best(combined.scores, count_expandable_rows(combined.genomes))
    ranked = combined.take(sort_order)
    fitness = decode_fitness(ranked.scores, objective_spec)
    island_sizes = [len(population) for population in populations]
    island_indices = np.repeat(np.arange(len(populations)), island_sizes)
    return FinalPopulation(
        genomes=decoder.decode(np.asarray(ranked.genomes)),
        fitness=fitness if objective_spec.is_multi_objective else fitness[:, 0],
        islands=island_indices[sort_order],
        feasible=ranking.are_feasible(ranked.scores),
    )


def has_feasible_genome(stats: RunStatistics) -> bool:
    return not any(stats.best_score[:OBJECTIVE])


def find_violations(stats: RunStatistics, objective_spec: ObjectiveSpec) -> dict[str, float]:
    """Return the violated constraints of the genome with the smallest total violation."""
    if has_feasible_genome(stats):
        return {}
    extras = json.loads(stats.best_extras or "{}")
    fitness = decode_fitness(np.array([stats.best_score]), objective_spec)[0].tolist()
    returned_values = extras | dict(zip(objective_spec.objectives, fitness, strict=True))
    return extras.get(VIOLATIONS_KEY) or objective_spec.find_violations(returned_values)
