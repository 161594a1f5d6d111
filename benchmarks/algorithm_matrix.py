"""Throughput of each space, algorithm and operator at four sizes, against the closest peer library.

This is the part `paths`. The fitness functions are trivial, so it measures library overhead alone.
"""

import operator
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pygmo
from radiate import Cross, Mutate, Select

import skerry as sk
from benchmarks import peer_adapters
from benchmarks.fitness_functions import evaluate_sphere
from benchmarks.peer_adapters import RunSize
from benchmarks.report import Measurement
from benchmarks.timing import measure_rates

TYPICAL_SIZE = RunSize(population=100, gene_count=50, generations=60)
TARGET_BY_SIZE = {
    RunSize(population=12, gene_count=5, generations=200): 1,
    TYPICAL_SIZE: 2,
    RunSize(population=1000, gene_count=50, generations=20): 1,
    RunSize(population=100, gene_count=500, generations=20): 2,
}
ISLAND_COUNTS = (2, 20, 200)

SPACE_FACTORIES: dict[str, Callable[[int], object]] = {
    "bits": sk.Bits,
    "reals": partial(sk.Reals, -5, 5),
    "integers": partial(sk.Integers, 0, 99),
    "permutation": sk.Permutation,
}

RADIATE_TWO_POINT = Cross.multipoint(0.9, 2)
RADIATE_PMX = Cross.pmx(0.9)
# radiate's closest equivalents of skerry's default operators.
RADIATE_DEFAULTS = {
    "bits": {"crossover": Cross.uniform(0.9), "mutation": Mutate.bit_flip},
    "reals": {"crossover": Cross.sbx(0.9, 15), "mutation": Mutate.polynomial},
    "integers": {"crossover": Cross.uniform(0.9), "mutation": Mutate.uniform},
    "permutation": {"crossover": RADIATE_PMX, "mutation": Mutate.inversion},
}
# Space, keyword of sk.GA, skerry's operator, and radiate's closest equivalent.
OPERATOR_VARIANTS = [
    ("bits", "selection", sk.Roulette(), Select.roulette()),
    ("bits", "selection", sk.Rank(), Select.linear_rank(2)),
    ("bits", "crossover", sk.OnePoint(), Cross.multipoint(0.9, 1)),
    ("bits", "crossover", sk.TwoPoint(), RADIATE_TWO_POINT),
    ("reals", "crossover", sk.TwoPoint(), RADIATE_TWO_POINT),
    ("reals", "crossover", sk.Blend(), Cross.blend(0.9)),
    ("reals", "mutation", sk.Gaussian(), Mutate.gaussian),
    ("reals", "mutation", sk.MultiScale(), Mutate.polynomial),
    ("reals", "mutation", sk.RandomReset(), Mutate.uniform),
    ("permutation", "crossover", sk.PartiallyMapped(), RADIATE_PMX),
    ("permutation", "crossover", sk.CycleCrossover(), RADIATE_PMX),
    ("permutation", "crossover", sk.EdgeRecombination(), Cross.edge_recombination(0.9)),
    ("permutation", "mutation", sk.Swap(), Mutate.swap),
    ("permutation", "mutation", sk.Insertion(), Mutate.swap),
    ("permutation", "mutation", sk.Scramble(), Mutate.scramble),
]

get_first_gene = operator.itemgetter(0)


@dataclass(frozen=True)
class Case:
    """One row of the matrix. Both functions take a `RunSize` and return the evaluation count."""

    label: str
    run_skerry: Callable[..., int]
    peer_name: str
    run_peer: Callable[[RunSize], int]


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    cases = [
        *_build_ga_cases(),
        *_build_continuous_cases(),
        *_build_multi_objective_cases(),
        *_build_constraint_cases(),
        *_build_python_operator_cases(),
    ]
    for case in cases:
        yield _measure_case(case, TARGET_BY_SIZE, include_ray=True)
    island_case = replace(_build_ga_case("bits"), label="2, 20 and 200 islands")
    island_sizes = [TYPICAL_SIZE._replace(generations=50, islands=count) for count in ISLAND_COUNTS]
    yield _measure_case(island_case, dict.fromkeys(island_sizes, 1), include_ray=False)
    sk.stop_workers()


def _measure_case(case: Case, targets: Mapping[RunSize, int], include_ray: bool) -> Measurement:
    """Report the throughput ratio to the peer at the size where it is furthest below its target."""
    skerry_rates, peer_rates = np.array([_measure_size(case, size) for size in targets]).T
    ratios = skerry_rates / peer_rates
    formatted_ratios = " ".join(f"{ratio:.1f}" for ratio in ratios)
    formatted_costs = " ".join(f"{1e6 / rate:.3g}" for rate in skerry_rates)
    detail = f"{case.peer_name}: {formatted_ratios}; µs per evaluation: {formatted_costs}"
    if include_ray:
        size = TYPICAL_SIZE._replace(islands=2, generations=5 * TYPICAL_SIZE.generations)
        ray_rate, inline_rate = measure_rates(
            partial(case.run_skerry, size, workers=2), partial(case.run_skerry, size), repeats=1
        )
        detail += f"; on Ray {ray_rate / inline_rate:.2f} x inline"
    ratio, target = min(
        zip(ratios, targets.values(), strict=True), key=lambda pair: pair[0] / pair[1]
    )
    return Measurement(case.label, ratio, unit="x peer", detail=detail, min_target=target)


def _measure_size(case: Case, size: RunSize) -> list[float]:
    """Return skerry's and the peer's rate, with fewer generations if the peer needs over 1 s."""
    start_time = time.perf_counter()
    case.run_peer(size._replace(generations=2))
    max_generations = int(1.5 / (time.perf_counter() - start_time))
    size = size._replace(generations=min(size.generations, max(2, max_generations)))
    repeats = 3 if max_generations >= 100 else 1
    return measure_rates(
        partial(case.run_skerry, size), partial(case.run_peer, size), repeats=repeats
    )


def _run_skerry(function, make_space, size: RunSize, workers=0, objective_count=1, **options):
    result = sk.evolve(
        function,
        make_space(size.gene_count),
        objectives=dict.fromkeys(["a", "b", "c"][:objective_count], "min"),
        population=size.population,
        generations=size.generations,
        islands=size.islands,
        workers=workers,
        progress=False,
        **options,
    )
    return result.evaluations


def _build_ga_cases() -> Iterator[Case]:
    for space_name in SPACE_FACTORIES:
        yield _build_ga_case(space_name)
    for space_name, keyword, skerry_operator, radiate_operator in OPERATOR_VARIANTS:
        yield _build_ga_case(space_name, keyword, skerry_operator, radiate_operator)


def _build_ga_case(space_name, keyword=None, skerry_operator=None, radiate_operator=None) -> Case:
    """Build a GA case with the default operators, except the one that `keyword` names."""
    label = f"GA, {space_name}"
    skerry_operators = {}
    radiate_operators = {"selection": Select.tournament(3), **RADIATE_DEFAULTS[space_name]}
    if keyword is not None:
        label += f", {type(skerry_operator).__name__}"
        skerry_operators[keyword] = skerry_operator
        radiate_operators[keyword] = radiate_operator
    return Case(
        label=label,
        run_skerry=partial(
            _run_skerry,
            lambda genomes: genomes[:, 0],
            SPACE_FACTORIES[space_name],
            algorithm=sk.GA(**skerry_operators),
            vectorized=True,
        ),
        peer_name="radiate",
        run_peer=partial(peer_adapters.run_radiate, space_name=space_name, **radiate_operators),
    )


def _build_continuous_cases() -> Iterator[Case]:
    for algorithm, pygmo_class in [
        (sk.DE(), pygmo.de),
        (sk.LSHADE(), pygmo.sade),
        (sk.CMAES(diagonal=False), pygmo.cmaes),
        (sk.Portfolio(), pygmo.cmaes),
    ]:
        yield Case(
            label=type(algorithm).__name__,
            run_skerry=partial(
                _run_skerry, evaluate_sphere, SPACE_FACTORIES["reals"], algorithm=algorithm
            ),
            peer_name=f"pygmo's {pygmo_class.__name__}",
            run_peer=partial(
                peer_adapters.run_pygmo, function=evaluate_sphere, algorithm_class=pygmo_class
            ),
        )


def _build_multi_objective_cases() -> Iterator[Case]:
    for objective_count in (2, 3):

        def evaluate(genome, count=objective_count):
            return [genome @ genome, genome[0], genome[1]][:count]

        yield Case(
            label=f"NSGA2, {objective_count} objectives",
            run_skerry=partial(
                _run_skerry, evaluate, SPACE_FACTORIES["reals"], objective_count=objective_count
            ),
            peer_name="pygmo's nsga2",
            run_peer=partial(
                peer_adapters.run_pygmo,
                function=evaluate,
                algorithm_class=pygmo.nsga2,
                objective_count=objective_count,
            ),
        )


def _build_constraint_cases() -> Iterator[Case]:
    def evaluate_with_constraint(genome):
        return {"a": genome @ genome, "g": genome[0]}

    run_peer = partial(peer_adapters.run_pymoo, function=evaluate_sphere, constraint=get_first_gene)
    for label, function, constraints in [
        ("input constraint", evaluate_sphere, get_first_gene),
        ("output constraint", evaluate_with_constraint, {"g": {"max": 0}}),
    ]:
        yield Case(
            label=label,
            run_skerry=partial(
                _run_skerry, function, SPACE_FACTORIES["reals"], constraints=constraints
            ),
            peer_name="pymoo",
            run_peer=run_peer,
        )


def _build_python_operator_cases() -> Iterator[Case]:
    """Build the cases whose operators or genomes are Python objects, as DEAP's are."""
    run_deap_lists = partial(
        peer_adapters.run_deap_lists,
        function=get_first_gene,
        crossover=_swap_last_genes,
        mutation=_resample_first_gene,
    )
    algorithm = sk.GA(crossover=_swap_last_genes, mutation=_resample_first_gene)
    for label, make_space in [
        ("user-defined operators", SPACE_FACTORIES["reals"]),
        ("Custom space", _make_custom_space),
    ]:
        yield Case(
            label=label,
            run_skerry=partial(_run_skerry, get_first_gene, make_space, algorithm=algorithm),
            peer_name="DEAP",
            run_peer=run_deap_lists,
        )
    yield Case(
        label="mixed space (dict)",
        run_skerry=partial(_run_skerry, operator.itemgetter("x0"), _make_mixed_space),
        peer_name="DEAP",
        run_peer=run_deap_lists,
    )

    def compute_error(program):
        return sum(abs(program(x) - 9 * x) for x in range(10))

    yield Case(
        label="GP",
        run_skerry=partial(_run_skerry, compute_error, _make_tree_space),
        peer_name="DEAP",
        run_peer=partial(peer_adapters.run_deap_trees, function=compute_error),
    )


def _swap_last_genes(first, second, rng):
    first[-1], second[-1] = second[-1], first[-1]
    return first, second


def _resample_first_gene(genome, rng):
    genome[0] = rng.random()
    return genome


def _make_custom_space(gene_count: int):
    return sk.Custom(lambda rng: rng.random(gene_count), max_bytes=25 * gene_count)


def _make_mixed_space(gene_count: int):
    parameters = [sk.Real(1, 9, log=True), sk.Integer(1, 9), sk.Choice("a", "b"), sk.Real(0, 1)]
    return {f"x{index}": parameters[index % len(parameters)] for index in range(gene_count)}


def _make_tree_space(max_size: int):
    return sk.Trees([operator.add, operator.sub], ["x"], max_size=max_size)
