"""Bounds such as (0, 1e20) do not prevent a search from improving on its initial genome."""

import numpy as np
import pytest

import skerry as sk

INLINE_OPTIONS = {"seed": 1, "workers": 0}
INITIAL_GENOME = [1.0, 1.0, 1.0]


def compute_error(x):
    """Return an error that is 4 at INITIAL_GENOME and 0 at (2, 3, 2)."""
    return abs(x[0] - 2) + abs(x[1] - x[0] - 1) + abs(x[2] - x[1] + 1) + abs(x[2] - 2)


@pytest.mark.parametrize(
    "options",
    [
        {"initial": [INITIAL_GENOME], "evaluations": 100},
        {"initial": [INITIAL_GENOME], "evaluations": 100, "noisy": True},
        {"initial": [INITIAL_GENOME], "algorithm": sk.Portfolio()},
        {"initial": [INITIAL_GENOME], "algorithm": sk.CMAES(), "noisy": True},
        {"initial": [INITIAL_GENOME], "algorithm": sk.DE(), "evaluations": 3000},
        {"initial": [INITIAL_GENOME], "algorithm": sk.LSHADE(), "evaluations": 3000},
        {"algorithm": sk.CMAES(start=INITIAL_GENOME)},
    ],
)
@pytest.mark.parametrize("space", [sk.Reals(0, 1e20, 3), sk.Reals(-1e300, 1e300, 3)], ids=repr)
def test_search_converges_in_wide_bounds(space, options):
    options = {"evaluations": 500} | options
    result = sk.minimize(compute_error, space, **options, **INLINE_OPTIONS)
    assert result.best.fitness < 1


def test_optimizer_samples_only_wide_parameters_near_initial_genome():
    space = {"wide": sk.Integer(0, 10**15), "narrow": sk.Real(0, 1000)}
    optimizer = sk.Optimizer(space, initial=[{"wide": 10, "narrow": 1}], population=40, seed=1)
    initial_genome, *sampled_genomes = optimizer.ask(40)
    assert initial_genome == {"wide": 10, "narrow": 1}
    assert np.median([genome["wide"] for genome in sampled_genomes]) <= 40
    assert np.median([genome["narrow"] for genome in sampled_genomes]) > 200


def test_resume_without_initial_equals_uninterrupted_run(tmp_path):
    space = sk.Reals(0, 1e20, 3)
    options = INLINE_OPTIONS | {"algorithm": sk.CMAES(), "population": 8}
    expected = sk.minimize(
        compute_error, space, initial=[INITIAL_GENOME], generations=20, **options
    )
    options["store"] = tmp_path / "run.db"
    sk.minimize(compute_error, space, initial=[INITIAL_GENOME], generations=0, **options)
    resumed = sk.minimize(compute_error, space, generations=20, **options)
    assert resumed.best.genome.tolist() == expected.best.genome.tolist()
