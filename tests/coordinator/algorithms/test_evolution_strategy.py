import numpy as np
import pytest

import skerry as sk

ES = sk.EvolutionStrategy()
SPACE = sk.Reals(-2, 2, size=6)
OPTIONS = {"algorithm": ES, "seed": 1, "workers": 0}


def evaluate_sphere(x):
    return ((x - 0.5) ** 2).sum(axis=-1)


def record_generations(fitness, space=SPACE, **options):
    batches = []

    def record_batch(genomes):
        batches.append(genomes)
        return fitness(genomes)

    options = OPTIONS | {"vectorized": True, "generations": 2, "population": 9} | options
    result = sk.minimize(record_batch, space, **options)
    return result, batches


def test_evolution_strategy_applies_adam_to_centered_ranks():
    algorithm = sk.EvolutionStrategy(sigma=0.1, learning_rate=0.02)

    result, batches = record_generations(evaluate_sphere, algorithm=algorithm)

    mean, first, second = np.zeros(6), 0, 0
    for count, batch in enumerate(batches[:3], 1):
        noise = (batch[:-1] - mean) / 0.1
        assert np.allclose(batch[-1], mean, atol=1e-6)
        assert np.allclose(noise[::2], -noise[1::2], atol=1e-4)
        gradient = (0.5 - evaluate_sphere(batch[:-1]).argsort().argsort() / 7) @ noise
        first, second = 0.5 * first + 0.5 * gradient, 0.99 * second + 0.01 * gradient**2
        mean = mean + 0.02 * first / (1 - 0.5**count) / np.sqrt(second / (1 - 0.99**count))
    assert np.allclose(result.mean, mean, atol=1e-6)


@pytest.mark.parametrize("size", [6, 1500])
def test_evolution_strategy_defaults_approach_optimum(size):
    space = sk.Reals(-2, 2, size=size)

    result = sk.minimize(evaluate_sphere, space, generations=150, vectorized=True, **OPTIONS)

    assert evaluate_sphere(result.mean) < 0.5 * evaluate_sphere(np.zeros(size))
    assert result.best.fitness == pytest.approx(evaluate_sphere(result.best.genome))


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("islands", [1, 2])
def test_evolution_strategy_starts_at_initial_genome(noisy, islands):
    initial = np.full(6, -1.5)  # worse than the center

    _, batches = record_generations(
        evaluate_sphere, initial=[initial], noisy=noisy, islands=islands
    )

    assert np.array_equal(batches[0], [initial])
    assert all(np.abs(batch - initial).max() < 1.2 for batch in batches)


def test_evolution_strategy_leaves_point_of_symmetry():
    """At 0, both samples of every pair have the same fitness."""
    result = sk.minimize(lambda x: (x[0] * x[1] - 1) ** 2, SPACE, generations=60, **OPTIONS)

    assert result.mean[0] * result.mean[1] == pytest.approx(1, abs=0.3)


def test_evolution_strategy_respects_bounds_and_constraints():
    space = sk.Reals([-1, 0, 3], [1, 4, 3])

    result = sk.maximize(np.sum, space, constraints=lambda x: x[1] - 2.5, generations=80, **OPTIONS)

    assert result.best.genome == pytest.approx([1, 2.5, 3], abs=0.1)
    assert (result.population.genomes <= space.high).all()
    assert (result.mean <= space.high).all()


def test_evolution_strategy_returns_from_region_where_all_evaluations_fail():
    algorithm = sk.EvolutionStrategy(sigma=0.01, learning_rate=0.5)

    def fail_beyond_limit(x):
        return -x[0] if x[0] < 0.7 else np.nan

    options = OPTIONS | {"algorithm": algorithm, "generations": 30}
    result = sk.minimize(fail_beyond_limit, SPACE, **options)

    assert result.stopped == "generations"
    assert 0 < result.failures < 0.6 * result.evaluations


def test_evolution_strategy_decodes_mean_of_dict_space():
    space = {"weights": sk.Reals(-1, 1, size=3), "rate": sk.Real(1e-3, 1, log=True)}

    result = sk.minimize(
        lambda p: evaluate_sphere(p["weights"]) + np.log10(p["rate"] / 0.01) ** 2,
        space,
        generations=80,
        **OPTIONS,
    )

    assert result.mean["weights"] == pytest.approx([0.5] * 3, abs=0.2)
    assert result.to_dict()["mean"]["rate"] == pytest.approx(0.01, rel=0.7)


@pytest.mark.parametrize("size", [6, 1001])
def test_evolution_strategy_in_optimizer_equals_minimize(size):
    space = sk.Reals(-2, 2, size=size)
    optimizer = sk.Optimizer(space, algorithm=ES, population=9, seed=1)
    for _ in range(3):
        for genome in reversed(optimizer.ask(9)):
            optimizer.tell(genome, evaluate_sphere(genome))

    expected = sk.minimize(evaluate_sphere, space, population=9, generations=2, **OPTIONS)

    assert np.array_equal(optimizer.result.mean, expected.mean)


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (SPACE, {"asynchronous": True}, "does not support asynchronous"),
        (SPACE, {"population": 2}, "population: expected at least 3"),
        (sk.Bits(4), {}, "works on Reals"),
        ({"count": sk.Integer(1, 5)}, {}, "expected only real parameters"),
    ],
)
def test_evolution_strategy_rejects_unsupported_run(space, options, message):
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(evaluate_sphere, space, **OPTIONS, **options)


def evaluate_noisy_sphere(x, rng):
    return evaluate_sphere(x) + rng.normal(0, 0.01)


@pytest.mark.parametrize("size", [300, 1500])
@pytest.mark.parametrize("algorithm", [sk.EvolutionStrategy(learning_rate=0.05), sk.CMAES()])
def test_noisy_run_reports_no_worse_than_initial_genome(algorithm, size):
    initial, space = np.full(size, 0.49), sk.Reals(-2, 2, size=size)
    options = OPTIONS | {"algorithm": algorithm, "noisy": True, "evaluations": 300}

    result = sk.minimize(evaluate_noisy_sphere, space, initial=[initial], **options)

    assert evaluate_sphere(result.mean) > 2 * evaluate_sphere(initial)
    assert result.best.fitness == pytest.approx(evaluate_sphere(initial), abs=0.01)


def test_noisy_evolution_strategy_reports_sample_that_its_mean_left():
    space = sk.Reals(-1.5, 2.5, size=1500)  # its center is the optimum

    result = sk.minimize(evaluate_noisy_sphere, space, noisy=True, evaluations=600, **OPTIONS)

    assert evaluate_sphere(result.best.genome) < 0.01 * evaluate_sphere(result.mean)


@pytest.mark.parametrize("noisy", [False, True])
def test_evolution_strategy_defaults_improve_good_initial_genome(noisy):
    initial, space = np.full(1500, 0.48), sk.Reals(-2, 2, size=1500)
    fitness = evaluate_noisy_sphere if noisy else evaluate_sphere

    result = sk.minimize(fitness, space, initial=[initial], noisy=noisy, generations=100, **OPTIONS)

    assert evaluate_sphere(result.mean) < 0.9 * evaluate_sphere(initial)


def test_evolution_strategy_resumes_with_reduced_step_size(tmp_path):
    space = sk.Reals(-2, 2, size=50)
    options = OPTIONS | {"initial": [np.full(50, 0.49)]}

    sk.minimize(evaluate_sphere, space, generations=10, store=tmp_path / "run.db", **options)
    resumed = sk.minimize(
        evaluate_sphere, space, generations=20, store=tmp_path / "run.db", **options
    )

    assert np.array_equal(
        resumed.mean, sk.minimize(evaluate_sphere, space, generations=20, **options).mean
    )


@pytest.mark.parametrize("size", [6, 1500])
def test_evolution_strategy_keeps_population_size_after_partial_generation(size):
    space = sk.Reals(-2, 2, size=size)

    result = sk.minimize(evaluate_sphere, space, population=35, evaluations=100, **OPTIONS)

    assert len(result.population) == 35
