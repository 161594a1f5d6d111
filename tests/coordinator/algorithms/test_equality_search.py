"""Default runs with equality constraints."""

import itertools
import time

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.algorithms.equality_evolution import may_have_equality
from skerry.shared.algorithm_task import Task
from skerry.shared.objectives import OutputConstraint

TOLERANCE = 1e-4
SPACE = sk.Reals(-5, 5, size=4)
OPTIMUM = (4 - (4 + TOLERANCE) ** 0.5) ** 2
"""The squared distance from (2, 2, 2, 2) to the outer edge of the band around a sphere."""
TWO_SIDED = {"h": {"min": -TOLERANCE, "max": TOLERANCE}}


def compute_outputs(x):
    return {"f": ((x - 2) ** 2).sum(), "g": x[0], "h": x @ x - 4, "abs": abs(x @ x - 4)}


def check_sphere(x):
    return abs(x @ x - 4) - TOLERANCE


CONSTRAINTS_BY_FORM = {
    "two-sided": TWO_SIDED,
    "absolute": {"abs": {"max": TOLERANCE}},
    "function": check_sphere,
}


def run_sphere(constraints, fitness=compute_outputs, **options):
    options = {"objectives": {"f": "min"}, "workers": 0, "seed": 1} | options
    return sk.evolve(fitness, SPACE, constraints=constraints, **options)


@pytest.mark.parametrize("form", CONSTRAINTS_BY_FORM)
@pytest.mark.parametrize(
    "options",
    [{"evaluations": 150}, {"evaluations": 100_000}, {"asynchronous": True}, {"population": 10}],
    ids=str,
)
def test_default_reaches_optimum_on_equality(form, options):
    result = run_sphere(CONSTRAINTS_BY_FORM[form], target=OPTIMUM + 1e-6, **options)
    assert result.best.fitness <= OPTIMUM + 1e-6
    assert result.evaluations < 1000
    assert check_sphere(result.best.genome) <= 0


def test_default_never_evaluates_genome_that_constraint_function_rejects():
    genomes = []

    def record_genome(x):
        genomes.append(x.copy())
        return compute_outputs(x) | {"h": x[0] * x[1] - x[2]}

    result = run_sphere([TWO_SIDED, check_sphere], record_genome, evaluations=120)
    assert len(genomes) > 100
    assert max(map(check_sphere, genomes)) <= 0
    assert result.feasible
    assert result.best.fitness < OPTIMUM + 1e-3


@pytest.mark.parametrize("form", CONSTRAINTS_BY_FORM)
def test_default_spreads_front_along_equality(form):
    objectives = {"f": "min", "g": "min"}
    constraints = CONSTRAINTS_BY_FORM[form]
    result = run_sphere(constraints, objectives=objectives, population=20, generations=75)
    assert max(map(check_sphere, result.front.genomes)) <= 0
    first_genes = np.linspace(-2, 1, 1000)
    distances = 20 - 4 * first_genes - 4 * np.sqrt(3 * (4 - first_genes**2))
    true_hypervolume = 3 * (30 - distances).mean()
    assert result.front.hypervolume([30, 1]) > 0.9 * true_hypervolume


def test_default_lengthens_finite_differences_for_rounded_outputs():
    def round_outputs(x):
        return {"f": float(f"{((x - 2) ** 2).sum():.6g}"), "h": float(f"{x @ x:.6g}") - 4}

    result = run_sphere(TWO_SIDED, round_outputs, evaluations=200)
    assert result.feasible
    assert result.best.fitness < OPTIMUM + 0.1


def test_default_repairs_continuous_genes_of_mixed_space():
    result = sk.evolve(
        lambda p: {"f": (p["k"] - 1) ** 2 + (p["a"] - 2) ** 2, "h": p["a"] * p["b"] + p["k"] - 5},
        {"k": sk.Integer(0, 2), "a": sk.Real(1, 5), "b": sk.Real(0.1, 10, log=True)},
        objectives={"f": "min"},
        constraints=TWO_SIDED,
        population=12,
        target=1e-6,
        generations=200,
        workers=0,
        seed=1,
    )
    assert result.feasible
    assert result.best.fitness <= 1e-6


def test_default_tolerates_failures_and_penalties_on_equality():
    def fail_or_penalize(x):
        if x[0] < -1:
            raise ValueError("outside the model's range")
        return compute_outputs(x) | ({"f": np.inf, "h": 1e308} if x[1] < -3 else {})

    result = run_sphere(TWO_SIDED, fail_or_penalize, population=20, generations=25)
    assert result.failures > 0
    assert result.feasible
    assert result.best.fitness < OPTIMUM + 1e-3


def test_equality_search_resumes_to_the_uninterrupted_result(tmp_path):
    call_numbers = itertools.count(1)

    def interrupt_once(x):
        time.sleep(0.001)  # expensive enough for each evaluation to be stored
        if next(call_numbers) == 90:
            raise KeyboardInterrupt
        return compute_outputs(x)

    constraints = [TWO_SIDED, lambda x: x[0] - 0.5]
    options = {"islands": 2, "population": 8, "evaluations": 2100, "target": 4.6}
    expected = run_sphere(constraints, **options)
    assert expected.evaluations > 90
    with pytest.raises(KeyboardInterrupt):
        run_sphere(constraints, interrupt_once, store=tmp_path / "run.db", **options)
    resumed = run_sphere(constraints, interrupt_once, store=tmp_path / "run.db", **options)
    assert resumed.population.genomes.tolist() == expected.population.genomes.tolist()


@pytest.mark.parametrize("options", [{"evaluations": 100}, {"population": 8, "generations": 12}])
def test_equality_search_continues_from_stored_memory(options, tmp_path):
    run_sphere(TWO_SIDED, store=tmp_path / "run.db", target=8, **options)
    resumed = run_sphere(TWO_SIDED, store=tmp_path / "run.db", **options)
    assert resumed.best.genome.tolist() == run_sphere(TWO_SIDED, **options).best.genome.tolist()


def test_optimizer_reaches_optimum_on_equality():
    optimizer = sk.Optimizer(SPACE, objectives={"f": "min"}, constraints=TWO_SIDED, seed=1)
    for _ in range(50):
        for genome in optimizer.ask(4):
            optimizer.tell(genome, compute_outputs(genome))
    assert optimizer.result.feasible
    assert optimizer.result.best.fitness < OPTIMUM + 0.01


@pytest.mark.parametrize(
    ("low", "high", "is_expected"),
    [(999, 1001, True), (-np.inf, 1e-3, True), (0, 1, False), (-np.inf, 0, False)],
)
def test_may_have_equality_reads_tolerance_from_limit(low, high, is_expected):
    task = Task(SPACE, constrained=True, output_constraints=(OutputConstraint("h", low, high),))
    assert may_have_equality(task) == is_expected


def test_default_keeps_lshade_for_small_feasible_region():
    def check_small_ball(x):
        return x @ x - 1

    result = run_sphere(check_small_ball, generations=5)
    expected = run_sphere(check_small_ball, generations=5, algorithm=sk.LSHADE())
    assert result.population.genomes.tolist() == expected.population.genomes.tolist()
