"""Record fixed-seed results, and compare them between two revisions of skerry.

    PYTHONPATH=OLD_TREE python benchmarks/fixed_seed.py record FILE [PATTERN ...]
    PYTHONPATH=NEW_TREE python benchmarks/fixed_seed.py compare FILE [PATTERN ...]

A case is selected if its name contains any PATTERN. FILE is JSON that holds a SHA-256 digest for
each field of each case's result. Digests are comparable only for the same dependency versions and
CPU type. The script uses only the documented API, so that it runs against any revision.

No case may depend on timing. Therefore all use `workers=0`, `result.reused` is not recorded, and
multi-objective cases stay within the 2,000 evaluations that are archived regardless of their cost.
Asynchronous cases have a further restriction; see `ASYNCHRONOUS_RUN`.
"""

import argparse
import contextlib
import hashlib
import itertools
import json
import logging
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

import skerry as sk
from skerry.kit import AS_GIVEN, Population, Proposal, State, Variation, best

SEED = 1
SINGLE_OBJECTIVE = {"fitness": "min"}
GENE_COUNT = 6
CITY_COUNT = 30
RESULT_FIELDS = ("evaluations", "generations", "stopped", "failures", "failure_counts", "seed")
BEST_FIELDS = ("genome", "fitness", "feasible", "violations", "sample_count", "standard_error")
HISTORY_FIELDS = ("generation", "evaluations", "best", "mean", "median", "worst")
UNSTABLE_JSON_KEYS = ("seconds", "utilisation", "reused", "failure", "concurrency")
SOLUTION_LINE = re.compile(r"^(items|value|weight|bound|tour|length) +(\d[\d\s.]*)", re.MULTILINE)


# Fitness functions, constraints and operators


def compute_rastrigin(genome):
    shifted = genome - 0.7
    return (shifted**2 + 3 * (1 - np.cos(2 * np.pi * shifted))).sum(axis=-1)


def compute_rosenbrock(genome):
    head, tail = genome[..., :-1], genome[..., 1:]
    return (100 * (tail - head**2) ** 2 + (1 - head) ** 2).sum(axis=-1)


def compute_plateaus(genome):
    """Return a non-separable step function, on which an algorithm converges and restarts early."""
    return np.floor(np.abs(np.cumsum(genome - 0.7)).sum())


def compute_weighted_sum(genome):
    return (genome * np.sin(np.arange(1, genome.shape[-1] + 1))).sum(axis=-1)


def compute_design_cost(design):
    cost = (design["wall"] - 0.3) ** 2 + np.log(design["rate"] * 100) ** 2
    return cost + abs(design["ribs"] - 4) + len(design["skin"]) + design["angle"] / 90


def compute_array_design_cost(design):
    return sum(compute_weighted_sum(array) for array in design.values())


def compute_point_cost(point):
    return compute_rosenbrock(np.array([point["x"], point["y"], point["z"]]))


def compute_list_cost(numbers):
    return abs(sum(numbers) - 100) + len(numbers) / 10


def compute_program_error(program):
    errors = (abs(program(x, y) - max(x, y) - 1) for x, y in ((-3, 2), (4, 1), (0, 0), (2, 5)))
    return sum(errors) + program.size / 100


def compute_noisy_cost(genome, rng):
    return compute_weighted_sum(genome) + rng.normal(0, 0.3)


def compute_outputs(genome):
    return {"fitness": compute_weighted_sum(genome), "load": genome[0] + 1.0, "pair": genome[1:3]}


def compute_objectives(genome, objective_count):
    """Return the squared distances to `objective_count` different points."""
    indices = np.arange(genome.shape[-1])
    centers = (3 * np.sin(indices * (index + 1) + index) for index in range(objective_count))
    return np.stack([((genome - center) ** 2).sum(axis=-1) for center in centers], axis=-1)


def compute_with_failures(genome):
    """Raise an exception or return NaN in parts of the space."""
    if np.any(genome[..., 0] > 3):
        raise ValueError("genome[0] is above 3")
    return np.where(genome[..., 1] < -3, np.nan, compute_rastrigin(genome))


def compute_with_rare_success(genome):
    return compute_rastrigin(genome) if genome[0] > 4 else np.nan


def compute_constraint_excess(genome):
    return 1 - genome[..., 0] - genome[..., 1] * 1.0


@numba.njit
def compute_compiled_cost(genome):
    total = 0.0
    for index in range(len(genome)):
        total += (genome[index] - 0.3 * index) ** 2
    return total


def add(a: int, b: int) -> int:
    return a + b


def is_less(a: int, b: int) -> bool:
    return a < b


def select_value(condition: bool, if_true: int, if_false: int) -> int:
    return if_true if condition else if_false


def select_branch(condition: bool, if_true: Callable[[], int], if_false: Callable[[], int]) -> int:
    return if_true() if condition else if_false()


def create_list(rng):
    return rng.integers(0, 30, rng.integers(2, 7)).tolist()


def cross_lists(first, second, rng):
    cut = int(rng.integers(1, 3))
    return first[:cut] + second[cut:], second[:cut] + first[cut:]


def mutate_list(numbers, rng):
    numbers[rng.integers(len(numbers))] += int(rng.integers(-3, 4))
    return numbers


def cross_arithmetically(first, second, rng):
    weight = rng.random()
    return weight * first + (1 - weight) * second, weight * second + (1 - weight) * first


def add_gaussian_noise(genome, rng):
    return genome + rng.normal(0, 0.5, len(genome))


@dataclass(frozen=True)
class Shrinking:
    """The manual's user-defined algorithm."""

    size: int = 40
    space: object = None
    variation = AS_GIVEN

    def build(self, task):
        task.require(self, sk.Reals, least=4)
        return replace(self, size=task.population or self.size, space=task.space)

    def start(self, empty):
        return State(empty, {"steps": self.space.high - self.space.low})

    def propose(self, state, stream):
        if not len(state.population):
            return Proposal.fresh(self.size)
        center, steps = state.population.genomes.mean(axis=0), state.memory["steps"]
        genomes = stream.generator().normal(center, steps, (self.size, len(center)))
        return Proposal.given(genomes.clip(self.space.low, self.space.high), self.size)

    def accept(self, state, proposal, offspring):
        merged = Population.join([state.population, offspring])
        elite = merged.take(best(merged.scores, self.size // 2))
        return State(elite, {"steps": (state.memory["steps"] + elite.genomes.std(axis=0)) / 2})


class GaussianVariation(Variation):
    """A user-defined variation that perturbs one parent for each offspring."""

    def breed(self, space, proposal, stream, out):
        parents = proposal.parents[proposal.mates[:, 0]]
        offspring = stream.generator().normal(parents, proposal.context["sigma"])
        out[:] = offspring.clip(space.low, space.high)


@dataclass(frozen=True)
class HillClimbing:
    """A user-defined algorithm that varies on the workers and supports asynchronous runs."""

    size: int = 12
    variation = GaussianVariation()

    def build(self, task):
        return replace(self, size=task.population or self.size)

    def start(self, empty):
        return State(empty, {})

    def propose(self, state, stream):
        if len(state.population) < self.size:
            return Proposal.fresh(self.size)
        return Proposal(state.population.genomes, np.arange(self.size)[:, None], {"sigma": 0.3})

    def accept(self, state, proposal, offspring):
        merged = Population.join([state.population, offspring])
        return State(merged.take(best(merged.scores, self.size)), {})

    def rivals(self, state, proposal):
        return proposal.mates[:, 0]


# Problems and algorithms


class Problem(NamedTuple):
    fitness: Callable
    space: object


def create_coordinates(city_count):
    return np.random.default_rng(SEED).integers(0, 1000, (city_count, 2))


def create_distances(city_count):
    coordinates = create_coordinates(city_count)
    return np.linalg.norm(coordinates[:, None] - coordinates, axis=-1)


def create_tour_problem(distances):
    tours = sk.Tours(distances)
    return Problem(tours, tours.space)


def create_tree_problem(conditional=select_value, constants=(-2, 2)):
    inputs = {"x": int, "y": int}
    space = sk.Trees([add, is_less, conditional], inputs, constants=constants, max_size=20)
    return Problem(compute_program_error, space)


def create_objectives(objective_count):
    return {f"objective_{index}": "min" for index in range(objective_count)}


REALS = sk.Reals(-5, 5, size=GENE_COUNT)
PROBLEMS = {
    "bits": Problem(compute_weighted_sum, sk.Bits(70)),
    "reals": Problem(compute_rosenbrock, REALS),
    "integers": Problem(compute_rosenbrock, sk.Integers(-20, 20, size=GENE_COUNT)),
    "permutation": Problem(compute_weighted_sum, sk.Permutation(15)),
    "dict_reals": Problem(compute_point_cost, {name: sk.Real(-3, 3) for name in "xyz"}),
    "dict_mixed": Problem(
        compute_design_cost,
        {
            "wall": sk.Real(0.1, 0.5),
            "rate": sk.Real(1e-4, 1, log=True),
            "angle": sk.Real(0, 90, step=7.5),
            "ribs": sk.Integer(2, 9),
            "skin": sk.Choice(["steel", "wood", "aluminum"]),
        },
    ),
    "dict_arrays": Problem(
        compute_array_design_cost,
        {
            "mask": sk.Bits(4),
            "weights": sk.Reals(0, 1, size=2),
            "counts": sk.Integers(0, 5, size=2),
            "order": sk.Permutation(4),
        },
    ),
    "custom": Problem(compute_list_cost, sk.Custom(create_list)),
    "trees": create_tree_problem(),
}
ARRAY_SPACES = ("bits", "reals", "integers", "permutation")
CONTINUOUS_SPACES = ("reals", "dict_reals", "dict_mixed", "dict_arrays")
NUMERIC_SPACES = ("integers", *CONTINUOUS_SPACES)
GA_SPACES = ("bits", "permutation", *NUMERIC_SPACES)
LIST_OPERATORS = {"crossover": cross_lists, "mutation": mutate_list}


class Configuration(NamedTuple):
    """An algorithm, the spaces that it supports, and the options of a short run."""

    algorithm: object
    space_names: tuple[str, ...]
    options: dict

    @property
    def default_problem(self):
        return PROBLEMS["reals" if "reals" in self.space_names else self.space_names[0]]


SHORT_RUN = {"population": 20, "evaluations": 310}
# An asynchronous run breeds a quarter of the population at once if evaluations are fast, and one
# offspring if they are slow. The two batch sizes are equal only for a population below 8.
ASYNCHRONOUS_RUN = {"asynchronous": True, "population": 7}
CONFIGURATIONS = {
    "ga": Configuration(sk.GA(), GA_SPACES, SHORT_RUN),
    "ga_user_operators": Configuration(sk.GA(**LIST_OPERATORS), ("custom",), SHORT_RUN),
    "gp": Configuration(sk.GP(), ("trees",), SHORT_RUN),
    "de": Configuration(sk.DE(), NUMERIC_SPACES, SHORT_RUN),
    "cmaes": Configuration(sk.CMAES(surrogate=False), NUMERIC_SPACES, {"evaluations": 310}),
    "cmaes_surrogate": Configuration(sk.CMAES(surrogate=True), NUMERIC_SPACES, {"evaluations": 90}),
    "lshade": Configuration(sk.LSHADE(), NUMERIC_SPACES, {"evaluations": 310}),
    "portfolio": Configuration(sk.Portfolio(), CONTINUOUS_SPACES, {"evaluations": 130}),
    "surrogate": Configuration(sk.Surrogate(), NUMERIC_SPACES, {"evaluations": 34}),
    "nsga2": Configuration(sk.NSGA2(), (*GA_SPACES, "trees"), SHORT_RUN),
    "user_algorithm": Configuration(Shrinking(), ("reals", "dict_mixed"), SHORT_RUN),
    "user_variation": Configuration(HillClimbing(), ("reals",), SHORT_RUN),
}
ASYNCHRONOUS_ALGORITHMS = (
    "ga",
    "ga_user_operators",
    "gp",
    "de",
    "surrogate",
    "nsga2",
    "user_variation",
)


# Running a case. Each `run_*` function returns a dict of the fields to digest.


def evolve_problem(problem, **options):
    options = {"objectives": SINGLE_OBJECTIVE, "seed": SEED} | options
    return sk.evolve(problem.fitness, problem.space, workers=0, progress=False, **options)


def extract_fields(result):
    """Return the fields of `result` that a seed determines."""
    fields = {name: getattr(result, name) for name in RESULT_FIELDS}
    population = result.population
    fields["population"] = [
        population.genomes,
        population.fitness,
        population.feasible,
        population.islands,
    ]
    fields["history"] = [getattr(result.history, name) for name in HISTORY_FIELDS]
    if population.fitness.ndim == 2:
        fields["front"] = [result.front.genomes, result.front.fitness, result.front.feasible]
    else:
        fields["best"] = [getattr(result.best, name) for name in BEST_FIELDS]
        fields["extras"] = result.best.extras
    return fields


def run_evolution(problem, **options):
    return extract_fields(evolve_problem(problem, **options))


def run_with_initial(problem, **options):
    """Start from three genomes of an earlier run."""
    earlier = evolve_problem(problem, **options, seed=SEED + 1)
    return run_evolution(problem, **options, initial=list(earlier.population.genomes[:3]))


def run_with_store(problem, stages, **options):
    """Run once for each dict of options in `stages`, all on one store, and then load the store."""
    fields = {}
    for index, stage_options in enumerate(stages):
        result = evolve_problem(problem, store="run.db", **(options | stage_options))
        fields |= {f"{name}[{index}]": value for name, value in extract_fields(result).items()}
    return fields | {"loaded": drop_unstable_keys(sk.load("run.db").to_dict())}


def stop_after_two_generations(result):
    return result.generations >= 2


def tell_singly(optimizer, fitness):
    for _ in range(24):
        genome = optimizer.ask()
        optimizer.tell(genome, fitness(genome))


def tell_in_batches(optimizer, fitness):
    for _ in range(4):
        for genome in optimizer.ask(6):
            optimizer.tell(genome, fitness(genome))


def tell_out_of_order(optimizer, fitness):
    """Tell in reverse order, with two genomes pending across each `ask`, and report a failure."""
    pending = list(optimizer.ask(2))
    for _ in range(4):
        pending += optimizer.ask(6)
        for genome in reversed(pending[:6]):
            optimizer.tell(genome, fitness(genome))
        pending = pending[6:]
    optimizer.tell(pending[0], None)


def run_optimizer(problem, tell_results, session_count=1, objectives=SINGLE_OBJECTIVE, **options):
    """Open an `Optimizer` `session_count` times, and drive each with `tell_results`."""
    evaluated_genomes = []

    def evaluate_genome(genome):
        evaluated_genomes.append(genome)
        return problem.fitness(genome)

    for _ in range(session_count):
        with sk.Optimizer(problem.space, objectives, seed=SEED, **options) as optimizer:
            tell_results(optimizer, evaluate_genome)
            fields = extract_fields(optimizer.result) | {"pending": list(optimizer.pending)}
    return fields | {"evaluated_genomes": evaluated_genomes}


def drop_unstable_keys(output):
    """Remove the keys that hold timings or message texts, or that an earlier revision lacks."""
    return {key: value for key, value in output.items() if key not in UNSTABLE_JSON_KEYS}


def run_solver(solver_name, file_name, instance_text, flags):
    # Imported here, so that a defect in the CLI fails only the cases that use it.
    from typer.testing import CliRunner

    from skerry.cli.main import app

    Path(file_name).write_text(instance_text)
    # `--json` redirects the process's file descriptor 1, which CliRunner does not capture.
    common_flags = f"--seed {SEED} --workers 0 --store run.db --no-progress"
    invocation = CliRunner().invoke(
        app, f"solve {solver_name} {file_name} {flags} {common_flags}", catch_exceptions=False
    )
    if invocation.exit_code != 0:
        raise RuntimeError(
            f"exit_code: expected 0, got {invocation.exit_code}: {invocation.output}"
        )
    solution = {label: text.split() for label, text in SOLUTION_LINE.findall(invocation.stdout)}
    return drop_unstable_keys(sk.load("run.db").to_dict()) | {"solution": solution}


def run_regression(row_count=80, noise=0.05, is_weighted=False, **settings):
    rng = np.random.default_rng(SEED)
    inputs = rng.uniform(1, 3, (row_count, 3))
    targets = inputs[:, 0] * inputs[:, 1] / inputs[:, 2] + rng.normal(0, noise, row_count)
    weights = rng.uniform(0, 2, row_count) if is_weighted else None
    model = sk.SymbolicRegressor(random_state=SEED, **({"generations": 6} | settings))
    model.fit(inputs, targets, sample_weight=weights)
    return {
        "formula": model.formula_,
        "front": [(row.size, row.loss, row.r2, row.formula) for row in model.front_],
        "evaluations": model.evaluations_,
        "predictions": model.predict(inputs),
    }


# The matrix. Each `generate_*_cases` function yields pairs of a name and a callable.


def create_case(problem, run_case=run_evolution, **options):
    return partial(run_case, problem, **options)


def generate_default_cases():
    for space_name, problem in PROBLEMS.items():
        if space_name == "custom":
            continue  # Requires user-defined operators.
        for budget_name, budget in {"small_budget": 40, "large_budget": 1200}.items():
            yield f"default/{space_name}/{budget_name}", create_case(problem, evaluations=budget)
        yield f"default/{space_name}/generations", create_case(problem, generations=3)
    reals = PROBLEMS["reals"]
    yield "default/reals/no_surrogate_budget", create_case(reals, evaluations=6500)
    yield "default/reals/maximize", create_case(reals, objectives={"f": "max"}, evaluations=100)
    yield "default/reals/noisy", create_case(reals, evaluations=300, noisy=True)
    constraints = compute_constraint_excess
    yield "default/reals/constrained", create_case(reals, evaluations=300, constraints=constraints)
    for size in (1, 60, 250):
        problem = Problem(compute_rastrigin, sk.Reals(-5, 5, size=size))
        yield f"default/reals/{size}_genes", create_case(problem, evaluations=300)
    values, weights = np.random.default_rng(SEED).integers(1, 100, (2, 40))
    knapsack = sk.Knapsack(values, weights, 800)
    problem = Problem(knapsack, knapsack.space)
    yield "default/knapsack", create_case(problem, objectives={"value": "max"}, **SHORT_RUN)


def generate_feature_cases():
    """Cross every algorithm with its spaces and with the options that any algorithm accepts."""
    for name, configuration in CONFIGURATIONS.items():
        options = configuration.options | {"algorithm": configuration.algorithm}
        problem = configuration.default_problem
        for space_name in configuration.space_names:
            yield f"{name}/{space_name}/basic", create_case(PROBLEMS[space_name], **options)
        for feature_name, case in generate_option_cases(name, problem, options):
            yield f"{name}/{feature_name}", case
        if name not in ASYNCHRONOUS_ALGORITHMS:
            continue
        options = options | ASYNCHRONOUS_RUN | {"evaluations": min(options["evaluations"], 80)}
        for space_name in configuration.space_names:
            yield f"async/{name}/{space_name}/basic", create_case(PROBLEMS[space_name], **options)
        for feature_name, case in generate_option_cases(name, problem, options):
            yield f"async/{name}/{feature_name}", case
        if problem.space is REALS:
            # A vectorized fitness fixes the batch size, so the population may be larger.
            batch_options = options | {"population": 20, "vectorized": True, "batch_size": 6}
            yield f"async/{name}/batches", create_case(problem, **batch_options)
    for budget in (30, 1100):
        case = create_case(PROBLEMS["reals"], evaluations=budget, **ASYNCHRONOUS_RUN)
        yield f"async/default/{budget}_evaluations", case


def generate_option_cases(algorithm_name, problem, options):
    budget = options["evaluations"]
    yield "maximize", create_case(problem, **options, objectives={"fitness": "max"})
    yield "initial", create_case(problem, run_with_initial, **options)
    island_options = options | {"islands": sk.Islands(3, every=2), "evaluations": 2 * budget}
    yield "islands", create_case(problem, **island_options)
    store_stages = {
        "resume": [{"callback": stop_after_two_generations}, {}],
        "extend": [{"evaluations": budget // 2}, {}],
    }
    for stage_name, stages in store_stages.items():
        yield f"store/{stage_name}", create_case(problem, run_with_store, stages=stages, **options)
    stages = store_stages["extend"]
    yield "store/islands", create_case(problem, run_with_store, stages=stages, **island_options)
    if problem.space is not REALS:
        return
    yield "vectorized", create_case(problem, **options, vectorized=True)
    yield "numba", create_case(Problem(compute_compiled_cost, REALS), **options)
    yield "failures", create_case(Problem(compute_with_failures, REALS), **options)
    yield "rng", create_case(Problem(compute_noisy_cost, REALS), **options)
    if algorithm_name == "cmaes_surrogate":
        return  # Rejects noise and constraints.
    yield "noisy", create_case(Problem(compute_noisy_cost, REALS), **options, noisy=True)
    yield "constraint", create_case(problem, **options, constraints=compute_constraint_excess)
    limits = {"load": {"min": 0.5, "max": 2}}
    yield "limits", create_case(Problem(compute_outputs, REALS), **options, constraints=limits)


def generate_operator_cases():
    positional_crossovers = [sk.Uniform(), sk.OnePoint(), sk.TwoPoint()]
    numeric_crossovers = [sk.SimulatedBinary(), sk.Blend(), *positional_crossovers]
    numeric_mutations = [sk.Polynomial(), sk.Gaussian(), sk.MultiScale(), sk.RandomReset()]
    operators = {
        "selection": {
            "bits": [sk.Tournament(5), sk.Roulette(), sk.Rank(1.5)],
            "reals": [sk.Tournament(2), sk.Roulette(), sk.Rank()],
        },
        "crossover": {
            "bits": positional_crossovers,
            "reals": numeric_crossovers,
            "integers": numeric_crossovers,
            "dict_mixed": numeric_crossovers,
            "permutation": [
                sk.OrderCrossover(),
                sk.PartiallyMapped(),
                sk.CycleCrossover(),
                sk.EdgeRecombination(),
            ],
        },
        "mutation": {
            "bits": [sk.BitFlip(0.1)],
            "reals": numeric_mutations,
            "integers": [sk.Creep(), *numeric_mutations],
            "dict_mixed": numeric_mutations,
            "permutation": [sk.Inversion(), sk.Swap(), sk.Insertion(), sk.Scramble()],
        },
    }
    for role, operators_by_space in operators.items():
        for space_name, space_operators in operators_by_space.items():
            for operator in space_operators:
                algorithm = sk.GA(**{role: operator})
                case = create_case(PROBLEMS[space_name], algorithm=algorithm, **SHORT_RUN)
                yield f"ga/{space_name}/{role}/{type(operator).__name__}", case


def generate_setting_cases():
    user_operators = {"crossover": cross_arithmetically, "mutation": add_gaussian_noise}
    algorithms = {
        "ga/bits/no_elites": sk.GA(elites=0, crossover_rate=0.5),
        "ga/reals/elites": sk.GA(elites=5, crossover_rate=1),
        "ga/reals/repair": sk.GA(repair=np.sort),
        "ga/reals/user_operators": sk.GA(**user_operators),
        "ga/integers/user_operators": sk.GA(**user_operators),
        "ga/reals/operator_settings": sk.GA(
            crossover=sk.SimulatedBinary(eta=3), mutation=sk.Gaussian(0.5, sigma=0.02)
        ),
        "gp/trees/rates": sk.GP(crossover_rate=0.5, mutation_rate=0.4, elites=2),
        "gp/trees/roulette": sk.GP(selection=sk.Roulette()),
        "de/reals/rand": sk.DE("rand", 0.5, 0.9),
        "de/reals/best": sk.DE("best"),
        "de/integers/ranges": sk.DE(scale=(0.2, 0.6), crossover_rate=(0.8, 1)),
        "cmaes/reals/population": sk.CMAES(),
        "cmaes/reals/diagonal": sk.CMAES(diagonal=True),
        "cmaes/reals/start": sk.CMAES(sigma=0.3, start=[2.0] * GENE_COUNT),
        "cmaes/reals/sigma_vector": sk.CMAES(sigma=(0.1, 0.2, 0.4, 0.8, 1.6, 3.2)),
        "cmaes_surrogate/reals/population": sk.CMAES(surrogate=True),
        "lshade/reals/no_shrink": sk.LSHADE(shrink=False),
        "portfolio/reals/population": sk.Portfolio(),
    }
    for name, algorithm in algorithms.items():
        problem = PROBLEMS[name.split("/")[1]]
        yield name, create_case(problem, algorithm=algorithm, **SHORT_RUN)

    tree_problems = {
        "lazy_arguments": create_tree_problem(conditional=select_branch),
        "literal_constants": create_tree_problem(constants=[0, 1, 7]),
        "random_constants": create_tree_problem(constants=lambda rng: int(rng.integers(9))),
    }
    for name, problem in tree_problems.items():
        yield f"gp/trees/{name}", create_case(problem, **SHORT_RUN)
    case = create_case(PROBLEMS["reals"], algorithm=sk.Surrogate(batch=7), evaluations=45)
    yield "surrogate/reals/batch", case

    wide_problem = Problem(compute_rosenbrock, sk.Reals(0, 1e20, size=3))
    for name in ("ga", "de", "cmaes", "portfolio", "surrogate"):
        algorithm, _, options = CONFIGURATIONS[name]
        case = create_case(wide_problem, algorithm=algorithm, initial=[[2, 3, 4]], **options)
        yield f"{name}/reals/wide_bounds", case


def generate_restart_cases():
    plateaus = Problem(compute_plateaus, sk.Reals(-5, 5, size=2))
    separable = Problem(compute_rastrigin, sk.Reals(-5, 5, size=4))
    cmaes = sk.CMAES(surrogate=False)
    runs = {
        "cmaes/reals/restarts": (plateaus, cmaes, 2000),
        "cmaes/reals/restarts_multimodal": (separable, cmaes, 4000),
        "cmaes/reals/no_restarts": (plateaus, sk.CMAES(surrogate=False, restarts=False), 600),
        "cmaes_surrogate/reals/restarts": (plateaus, sk.CMAES(surrogate=True), 600),
        "lshade/reals/restarts": (plateaus, sk.LSHADE(shrink=False), 6000),
        "portfolio/reals/separable": (separable, sk.Portfolio(), 4500),
        "portfolio/reals/all_stages": (plateaus, sk.Portfolio(), 14_000),
    }
    for name, (problem, algorithm, budget) in runs.items():
        yield name, create_case(problem, algorithm=algorithm, evaluations=budget)
    case = create_case(plateaus, population=8, evaluations=1500)
    yield "portfolio/reals/restarts_with_population", case
    case = create_case(plateaus, algorithm=cmaes, islands=sk.Islands(2, every=5), evaluations=1500)
    yield "cmaes/reals/restarts_on_islands", case
    stages = [{"evaluations": 700}, {"evaluations": 1500}]
    for name, algorithm in {"cmaes": cmaes, "portfolio": sk.Portfolio()}.items():
        case = create_case(plateaus, run_with_store, stages=stages, algorithm=algorithm)
        yield f"{name}/store/restarts", case


def generate_multi_objective_cases():
    for count in (2, 3, 5):
        fitness = partial(compute_objectives, objective_count=count)
        options = SHORT_RUN | {"objectives": create_objectives(count)}
        for space_name in ARRAY_SPACES:
            problem = Problem(fitness, PROBLEMS[space_name].space)
            yield f"nsga2/{space_name}/{count}_objectives", create_case(problem, **options)
        problem = Problem(fitness, REALS)
        variants = {
            "islands": {"islands": sk.Islands(3, every=2)},
            "constraint": {"constraints": compute_constraint_excess},
            "vectorized": {"vectorized": True},
            "operators": {"algorithm": sk.NSGA2(sk.Blend(), sk.Gaussian(), crossover_rate=0.5)},
        }
        for name, variant in variants.items():
            yield f"nsga2/{count}_objectives/{name}", create_case(problem, **options, **variant)
        case = create_case(problem, run_with_store, stages=[{"evaluations": 150}, {}], **options)
        yield f"nsga2/{count}_objectives/store/extend", case
        case = create_case(problem, **(options | ASYNCHRONOUS_RUN | {"evaluations": 100}))
        yield f"async/nsga2/{count}_objectives", case
        objectives = options["objectives"]
        case = partial(run_optimizer, problem, tell_in_batches, objectives=objectives, population=8)
        yield f"optimizer/nsga2/{count}_objectives", case

    options = SHORT_RUN | {"objectives": {"cost": "min", "size": "max"}}
    problems = {
        "trees": lambda program: (compute_program_error(program), program.depth),
        "dict_mixed": lambda design: {"cost": compute_design_cost(design), "size": design["ribs"]},
        "custom": lambda numbers: (compute_list_cost(numbers), max(numbers)),
    }
    for space_name, fitness in problems.items():
        algorithm = sk.NSGA2(**LIST_OPERATORS) if space_name == "custom" else sk.NSGA2()
        problem = Problem(fitness, PROBLEMS[space_name].space)
        case = create_case(problem, algorithm=algorithm, **options)
        yield f"nsga2/{space_name}/2_objectives", case


def generate_tour_cases():
    distances = create_distances(CITY_COUNT)
    problem = create_tour_problem(distances)
    asymmetric = distances * np.random.default_rng(SEED).uniform(1, 2, distances.shape)
    options = {"population": 10, "generations": 6}
    yield "eax/tours/default", create_case(problem, generations=3)
    yield "eax/tours/restarts", create_case(problem, population=6, generations=50)
    yield "eax/tours/large", create_case(create_tour_problem(create_distances(200)), **options)
    yield "eax/tours/asymmetric", create_case(create_tour_problem(asymmetric), **options)
    yield "eax/tours/islands", create_case(problem, islands=sk.Islands(2, every=2), **options)
    stages = [{"generations": 2}, {}]
    yield "eax/store/extend", create_case(problem, run_with_store, stages=stages, **options)
    user_problem = Problem(lambda tour: distances[tour, np.roll(tour, 1)].sum(), problem.space)
    eax = sk.EAX(distances, children=5)
    yield "eax/permutation/user_fitness", create_case(user_problem, algorithm=eax, **options)
    memetic = sk.GA(repair=sk.TwoOpt(distances))
    yield "ga/tours/two_opt", create_case(problem, algorithm=memetic, **options)
    yield "async/default/tours", create_case(problem, **(options | ASYNCHRONOUS_RUN))


def generate_island_cases():
    topologies = {
        "ring": "ring",
        "full": "full",
        "random": "random",
        "adjacency_dict": {0: [1, 2], 2: [3], 3: [0]},
        "edge_list": [(0, 1), (0, 2), (3, 2)],
    }
    problem = PROBLEMS["reals"]
    options = {"algorithm": sk.GA(), "population": 10, "generations": 7}
    policies = itertools.product(topologies, ("best", "random"), ("worst", "random"))
    for topology, emigrants, replacement in policies:
        islands = sk.Islands(
            4, topology=topologies[topology], every=2, emigrants=emigrants, replace=replacement
        )
        case = create_case(problem, islands=islands, **options)
        yield f"islands/{topology}/{emigrants}_replace_{replacement}", case
    variants = {
        "count": {"islands": 3, "generations": 30},
        "many_migrants": {"islands": sk.Islands(5, topology="full", every=1, migrants=4)},
        "no_leases": {"islands": sk.Islands(3, every=2), "leases": False},
        "mixed_algorithms": {
            "islands": sk.Islands(4, every=2),
            "algorithm": [sk.CMAES(), sk.DE(), sk.GA()],
        },
    }
    for name, variant in variants.items():
        yield f"islands/{name}", create_case(problem, **(options | variant))


def generate_termination_cases():
    problems = {
        "deterministic": (Problem(compute_weighted_sum, REALS), {}),
        "noisy": (Problem(compute_noisy_cost, REALS), {"noisy": True}),
    }
    criteria = {
        "target": {"target": -15},
        "patience": {"patience": 2},
        "callback": {"callback": stop_after_two_generations},
    }
    modes = {
        "termination/one_island": {"population": 12},
        "termination/islands": {"population": 12, "islands": sk.Islands(2, every=4)},
        "async/termination": ASYNCHRONOUS_RUN,
    }
    for mode, criterion, problem_name in itertools.product(modes, criteria, problems):
        problem, problem_options = problems[problem_name]
        options = modes[mode] | criteria[criterion] | problem_options
        case = create_case(problem, algorithm=sk.GA(), generations=80, **options)
        yield f"{mode}/{criterion}/{problem_name}", case


def generate_evaluation_cases():
    options = SHORT_RUN | {"algorithm": sk.GA()}
    for space_name in ARRAY_SPACES:
        problem = PROBLEMS[space_name]
        case = create_case(problem, vectorized=True, batch_size=7, **options)
        yield f"evaluation/{space_name}/vectorized", case
        case = create_case(Problem(compute_compiled_cost, problem.space), **options)
        yield f"evaluation/{space_name}/numba", case
        case = create_case(Problem(compute_noisy_cost, problem.space), noisy=True, **options)
        yield f"evaluation/{space_name}/noisy", case

    failing = Problem(compute_with_failures, REALS)
    yield "failures/vectorized", create_case(failing, vectorized=True, **options)
    yield "failures/islands", create_case(failing, islands=sk.Islands(3, every=2), **options)
    rarely_succeeding = Problem(compute_with_rare_success, REALS)
    yield "failures/rare_success", create_case(rarely_succeeding, evaluations=200)

    constraints = {
        "vector_limit": {"pair": {"min": 1}},
        "infeasible": {"load": {"min": 100}, "pair": {"max": -50}},
        "limits_and_function": [{"load": {"max": 0}}, compute_constraint_excess],
    }
    for name, constraint in constraints.items():
        case = create_case(Problem(compute_outputs, REALS), constraints=constraint, **options)
        yield f"constraints/{name}", case
    vectorized_options = options | {"vectorized": True, "constraints": compute_constraint_excess}
    yield "constraints/vectorized", create_case(PROBLEMS["reals"], **vectorized_options)


def generate_optimizer_cases():
    patterns = {"single": tell_singly, "batch": tell_in_batches, "out_of_order": tell_out_of_order}
    for name in ASYNCHRONOUS_ALGORITHMS:
        configuration = CONFIGURATIONS[name]
        options = {"algorithm": configuration.algorithm, "population": 8}
        problem = configuration.default_problem
        for pattern_name, pattern in patterns.items():
            case = partial(run_optimizer, problem, pattern, **options)
            yield f"optimizer/{name}/{pattern_name}", case
        case = partial(run_optimizer, problem, tell_out_of_order, 2, store="run.db", **options)
        yield f"optimizer/{name}/store", case
    for space_name in (*ARRAY_SPACES, "dict_mixed", "trees"):
        case = partial(run_optimizer, PROBLEMS[space_name], tell_in_batches)
        yield f"optimizer/default/{space_name}", case
    variants = {
        "islands": {"islands": sk.Islands(2, every=1)},
        "initial": {"initial": [[1.0] * GENE_COUNT]},
        "limits": {"constraints": {"load": {"min": 0.5, "max": 2}}},
        "noisy": {"noisy": True},
    }
    problem = Problem(compute_outputs, REALS)
    for name, variant in variants.items():
        options = variant | {"algorithm": sk.DE(), "population": 5}
        yield f"optimizer/de/{name}", partial(run_optimizer, problem, tell_in_batches, **options)


def format_rows(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def generate_solver_cases():
    rng = np.random.default_rng(SEED)
    weights = rng.integers(100, 1000, (5, 60))
    capacities = weights.sum(axis=1) // 3
    # Values that correlate with the weights keep the greedy solution from being optimal.
    values = weights.mean(axis=0).astype(int) + rng.integers(0, 200, 60)
    knapsack = format_rows([(60, capacities[0]), *zip(weights[0] + 50, weights[0], strict=True)])
    mknap = format_rows([[1], (60, 5, 0), values, *weights, capacities])
    tsp = (
        "NAME: cities\nTYPE: TSP\nDIMENSION: 80\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
        + format_rows((index + 1, *point) for index, point in enumerate(create_coordinates(80)))
        + "EOF\n"
    )
    runs = {
        "knapsack/default": ("items.txt", knapsack, "--generations 20"),
        "knapsack/migration": ("items.txt", knapsack, "--generations 260 --population 10"),
        "mknap/default": ("items.txt", mknap, "--evaluations 3000"),
        "mknap/restarts": ("items.txt", mknap, "--generations 700 --population 8"),
        "tsp/default": ("cities.tsp", tsp, "--generations 8"),
    }
    for name, arguments in runs.items():
        yield f"solve/{name}", partial(run_solver, name.split("/")[0], *arguments)


def compute_softsign(x):
    return x / (1 + abs(x))


def generate_regression_cases():
    settings = {
        "exact": {"noise": 0},
        "noisy_target": {},
        "restarts": {"generations": 70, "max_size": 7},
        "weights": {"is_weighted": True},
        "many_rows": {"row_count": 5000, "generations": 2},
        "islands": {"islands": 2},
        "absolute_error": {"loss": "absolute_error", "generations": 2, "max_size": 10},
        "user_function": {"functions": ["add", "mul", "tanh", "abs", compute_softsign]},
    }
    for name, case_settings in settings.items():
        yield f"regression/{name}", partial(run_regression, **case_settings)


def select_cases(patterns):
    """Return the cases whose names contain any of `patterns`, or all if there are none."""
    cases = {}
    for name, case in itertools.chain(
        generate_default_cases(),
        generate_feature_cases(),
        generate_operator_cases(),
        generate_setting_cases(),
        generate_restart_cases(),
        generate_multi_objective_cases(),
        generate_tour_cases(),
        generate_island_cases(),
        generate_termination_cases(),
        generate_evaluation_cases(),
        generate_optimizer_cases(),
        generate_solver_cases(),
        generate_regression_cases(),
    ):
        if name in cases:
            raise ValueError(f"name: expected a unique case name, got {name!r}")
        cases[name] = case
    if not patterns:
        return cases
    return {name: cases[name] for name in cases if any(pattern in name for pattern in patterns)}


# Recording and comparing


def convert_to_json(value):
    """Convert a value that `json` cannot serialize. Floats keep all their digits."""
    if isinstance(value, sk.Program):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"value: expected a program, an array or a mapping, got {type(value)}")


def compute_digests(case):
    """Run `case` in an empty working directory, and return the digest of each of its fields."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        fields = case()
    digests = {}
    for name, value in fields.items():
        serialized = json.dumps(value, sort_keys=True, default=convert_to_json)
        digests[name] = hashlib.sha256(serialized.encode()).hexdigest()
    return digests


def run_cases(cases):
    """Yield each case's name and digests. If a case raises, report it and yield None instead."""
    for name, case in cases.items():
        try:
            digests = compute_digests(case)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(f"RAISED  {name}: {error!r} at {frame.filename}:{frame.lineno}", flush=True)
            digests = None
        yield name, digests


def record_cases(cases, path):
    """Add the digests of `cases` to the file at `path`, and return how many cases raised."""
    recording = json.loads(path.read_text()) if path.exists() else {}
    new_entries = {name: digests for name, digests in run_cases(cases) if digests is not None}
    path.write_text(json.dumps(recording | new_entries, indent=1, sort_keys=True) + "\n")
    return len(cases) - len(new_entries)


def compare_cases(cases, path):
    """Print each case that raises or differs from the file at `path`, and return their count."""
    recording = json.loads(path.read_text())
    failure_count = 0
    for name, actual in run_cases(cases):
        expected = recording.get(name)
        if actual is None:
            failure_count += 1
        elif expected is None:
            failure_count += 1
            print(f"MISSING {name}: not in {path}", flush=True)
        elif actual != expected:
            failure_count += 1
            fields = [key for key in expected | actual if actual.get(key) != expected.get(key)]
            print(f"DIFFERS {name}: {', '.join(fields)}", flush=True)
    return failure_count


def main():
    commands = {"record": record_cases, "compare": compare_cases}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("file", type=Path)
    parser.add_argument("patterns", nargs="*", default=[], metavar="pattern")
    arguments = parser.parse_args()

    print(f"skerry: {sk.__file__}", file=sys.stderr)
    # Some cases cause warnings by design, which would obscure the report.
    logging.getLogger("skerry").setLevel(logging.ERROR)
    cases = select_cases(arguments.patterns)
    if not cases:
        parser.error(f"patterns: expected a substring of a case name, got {arguments.patterns}")
    failure_count = commands[arguments.command](cases, arguments.file)
    print(f"{arguments.command}: {len(cases) - failure_count} of {len(cases)} cases passed")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
