"""Output constraints, which bound returned values, and input constraints, which are functions."""

import json
import subprocess

import numpy as np
import pytest

import skerry as sk

SPACE = sk.Reals(-2, 2, 2)
INLINE_OPTIONS = {"seed": 1, "workers": 0}


def compute_squared_norm(x):
    return (x**2).sum(axis=-1)


def compute_unit_disk_violation(x):
    return compute_squared_norm(x) - 1


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "evaluations"), [(None, 30), (sk.LSHADE(), 300), (sk.LSHADE(), 5000)]
)
def test_output_constraint_optimum_is_found_on_the_boundary(vectorized, algorithm, evaluations):
    def simulate(x):
        return {"fitness": x.sum(axis=-1), "squared_norm": compute_squared_norm(x)}

    best = sk.maximize(
        simulate,
        SPACE,
        constraints={"squared_norm": {"max": 1}},
        algorithm=algorithm,
        evaluations=evaluations,
        vectorized=vectorized,
        **INLINE_OPTIONS,
    ).best
    assert best.feasible
    assert best.extras["squared_norm"] == compute_squared_norm(best.genome) <= 1
    assert best.fitness == pytest.approx(2**0.5, abs=0.03)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(("algorithm", "evaluations"), [(None, 60), (sk.LSHADE(), 5000)])
def test_input_constraint_prevents_evaluation_of_infeasible_genomes(
    vectorized, algorithm, evaluations
):
    def compute_fitness(x):
        assert (compute_unit_disk_violation(x) <= 0).all()
        return x.sum(axis=-1)

    result = sk.maximize(
        compute_fitness,
        SPACE,
        constraints=compute_unit_disk_violation,
        algorithm=algorithm,
        evaluations=evaluations,
        vectorized=vectorized,
        **INLINE_OPTIONS,
    )
    assert result.failures == 0
    assert result.best.fitness == pytest.approx(2**0.5, abs=1e-3)


@pytest.mark.parametrize(("algorithm", "evaluations"), [(None, 40), (sk.LSHADE(), 3000)])
def test_input_constraint_does_not_attract_search_to_its_infeasible_side(algorithm, evaluations):
    def simulate(x):
        return {"mass": x[1], "stress": ((x + 3) ** 2).sum()}

    for seed in range(4):
        result = sk.evolve(
            simulate,
            sk.Reals(-5, 5, 5),
            objectives={"mass": "min"},
            constraints=[{"stress": {"max": 1}}, lambda x: x[0]],
            algorithm=algorithm,
            evaluations=evaluations,
            seed=seed,
            workers=0,
        )
        assert result.best.fitness < -3.5


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"radius": 1}, 'radius: expected a name with "min"'),
        ({"radius": {"maximum": 1}}, "unknown key 'maximum'"),
        ({"radius": {"min": 2, "max": 1}}, "expected min <= max"),
        ({"radius": {"max": 1}}, "expected a dict of one number for each of fitness, radius"),
        (lambda x: x[0] < 1, "expected numbers that are at most 0"),
    ],
)
def test_invalid_constraint_raises_descriptive_error(constraints, message):
    with pytest.raises(sk.SkerryError, match=message):
        sk.minimize(lambda x: 0.0, SPACE, constraints=constraints, **INLINE_OPTIONS)


def test_run_command_reports_smallest_violation_and_exits_with_3_if_infeasible(
    skerry_executable, write_file
):
    write_file("model.py", "simulate = lambda bits: {'cost': bits.sum(), 'ones': bits.sum()}")
    spec = """
        objectives = { cost = "min" }
        constraints = { ones = { min = 99 } }
        space = { type = "bits", size = 12 }
        fitness = { function = "model.py:simulate" }
        """
    command = [
        skerry_executable,
        "run",
        write_file("spec.toml", spec),
        "--json",
        "--generations",
        "30",
    ]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == 3
    best = json.loads(process.stdout)["best"]
    assert (best["feasible"], best["fitness"]) == (False, 12)


@pytest.mark.parametrize("vectorized", [False, True])
def test_violations_name_each_output_constraint_and_element(vectorized, tmp_path):
    def simulate(x):
        return {"mass": x[..., 0], "stress": x + np.array([0, 300]), "gap": x[..., 0] * 0 - 2}

    store = tmp_path / "run.db"
    result = sk.evolve(
        simulate,
        sk.Reals(0, 1, 2),
        objectives={"mass": "min"},
        constraints={"stress": {"max": 250}, "gap": {"min": 0}, "mass": {"max": 9}},
        vectorized=vectorized,
        generations=3,
        store=store,
    )
    expected = {"stress[1]": pytest.approx(50 + result.best.genome[1]), "gap": 2}
    assert result.best.violations == expected
    assert sk.load(store).best.violations == expected
    assert "gap is violated by 2" in str(result)


@pytest.mark.parametrize("vectorized", [False, True])
def test_violations_name_each_input_constraint(vectorized):
    def check_size(x):
        return [x[..., 0] - 5, x[..., 0] + 1]

    best = sk.minimize(
        lambda x: x[..., 0],
        sk.Reals(0, 1, 2),
        constraints=[check_size, lambda x: {"height": x[..., 1] + 2}, lambda x: x[..., 0] * 0 + 3],
        vectorized=vectorized,
        generations=3,
    ).best
    x, y = best.genome
    assert best.violations == {"check_size[1]": x + 1, "height": y + 2, "constraints[2]": 3}
    assert best.extras == {}
