import numpy as np
import pytest

import skerry as sk

SPACE = sk.Reals(-2, 2, size=4)
OPTIONS = {"seed": 1, "workers": 0}


def add_large_noise(x, rng):
    return ((x - 0.5) ** 2).sum() + rng.normal(0, 100)


def list_draws(algorithm, space=SPACE, **options):
    """Return the distinct draws of a run. Checks of the function repeat some evaluations."""
    draws = {}

    def record_draw(x, rng):
        draw = rng.random()
        draws[str(x), draw] = draw
        return draw + np.sum(x["weights"] if isinstance(x, dict) else x)

    sk.minimize(
        record_draw, space, algorithm=algorithm, population=7, generations=1, **OPTIONS, **options
    )
    return list(draws.values())


def count_repeats(draws):
    return [draws.count(draw) for draw in dict.fromkeys(draws)]


@pytest.mark.parametrize(
    ("algorithm", "options", "expected"),
    [
        (sk.EvolutionStrategy(), {}, [2, 2, 2, 1] * 2),
        (sk.EvolutionStrategy(shared_noise=False), {}, [1] * 14),
        (sk.CMAES(), {"noisy": True}, [7, 7]),
        (sk.CMAES(), {"noisy": True, "constraints": lambda x: -1.0}, [7, 7]),
        (sk.CMAES(shared_noise=True), {}, [7, 7]),
        (sk.CMAES(shared_noise=False), {"noisy": True}, [1] * 14),
        (sk.CMAES(), {}, [1] * 14),
    ],
)
def test_shared_noise_groups_offspring_and_not_final_samples(algorithm, options, expected):
    assert count_repeats(list_draws(algorithm, **options)) == expected + [1] * 32


def test_shared_noise_applies_to_unordered_choices():
    space = {"weights": SPACE, "kind": sk.Choice("a", "b", "c")}

    assert count_repeats(list_draws(sk.CMAES(), space, noisy=True))[:2] == [7, 7]


def test_shared_noise_cancels_additive_noise_and_reports_unbiased_fitness():
    result = sk.minimize(add_large_noise, SPACE, noisy=True, evaluations=2000, **OPTIONS)

    assert result.mean == pytest.approx([0.5] * 4, abs=1e-3)
    assert np.array_equal(result.best.genome, result.mean)
    assert result.best.sample_count == 32
    assert 10 < result.best.standard_error < 25


def test_shared_noise_starts_cmaes_at_initial_genome():
    options = {"algorithm": sk.CMAES(sigma=0.01), "noisy": True, "generations": 2} | OPTIONS

    result = sk.minimize(add_large_noise, SPACE, initial=[np.full(4, -1.5)], **options)

    assert result.mean == pytest.approx([-1.5] * 4, abs=0.1)


@pytest.mark.parametrize("algorithm", [sk.EvolutionStrategy(), sk.CMAES()])
@pytest.mark.parametrize("size", [4, 1001])
def test_shared_noise_result_is_independent_of_workers(algorithm, size, tmp_path):
    space, store = sk.Reals(-2, 2, size=size), tmp_path / "run.db"
    options = {"algorithm": algorithm, "noisy": True, "population": 8, "evaluations": 120}

    expected = sk.minimize(add_large_noise, space, seed=1, workers=0, **options)
    sk.minimize(add_large_noise, space, seed=1, workers=2, leases=False, store=store, **options)

    loaded = sk.load(store)
    assert (loaded.history, loaded.best.fitness) == (expected.history, expected.best.fitness)
    assert np.array_equal(loaded.mean, expected.mean)
