"""The generations of each algorithm fill the workers for which it is planned."""

import operator

import numpy as np
import pytest

import skerry as sk
from skerry.shared.algorithm_task import round_to_concurrency

REALS = sk.Reals(-5, 5, size=5)
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
STEP_COUNT = 40


def rotated_ellipsoid(x):
    return (x @ ROTATION) ** 2 @ np.arange(1, 6)


CASES = {
    "GA": (rotated_ellipsoid, REALS, sk.GA()),
    "GA with elites": (rotated_ellipsoid, REALS, sk.GA(elites=5)),
    "NSGA2": (rotated_ellipsoid, REALS, sk.NSGA2()),
    "DE": (rotated_ellipsoid, REALS, sk.DE()),
    "LSHADE": (rotated_ellipsoid, REALS, sk.LSHADE()),
    "CMAES": (rotated_ellipsoid, REALS, sk.CMAES(surrogate=False)),
    "CMAES with surrogate": (rotated_ellipsoid, REALS, sk.CMAES(surrogate=True)),
    "Portfolio": (rotated_ellipsoid, REALS, sk.Portfolio()),
    "GP": (lambda program: len(str(program)), sk.Trees([operator.add], ["x", "y"]), sk.GP()),
}


def measure_utilization(fitness, space, concurrency, **options):
    """Return the busy fraction of `concurrency` workers, if all evaluations take equally long."""
    counts = [0]
    sk.minimize(
        fitness,
        space,
        concurrency=concurrency,
        workers=0,
        seed=1,
        callback=lambda result: counts.append(result.evaluations),
        **{"evaluations": STEP_COUNT * concurrency} | options,
    )
    return counts[-1] / (concurrency * np.ceil(np.diff(counts) / concurrency).sum())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("concurrency", [8, 50, 256])
def test_generations_fill_concurrency(case, concurrency):
    fitness, space, algorithm = CASES[case]
    assert measure_utilization(fitness, space, concurrency, algorithm=algorithm) >= 0.95


def test_noisy_ga_fills_concurrency_in_reevaluations():
    assert measure_utilization(rotated_ellipsoid, REALS, 16, algorithm=sk.GA(), noisy=True) >= 0.9


@pytest.mark.parametrize(("concurrency", "expected_size"), [(8, 4), (64, 64)])
def test_portfolio_starts_with_brent_step_only_at_low_concurrency(concurrency, expected_size):
    options = {"algorithm": sk.Portfolio(), "evaluations": 500, "workers": 0}
    result = sk.minimize(lambda x: x @ x, REALS, concurrency=concurrency, **options)
    assert result.history[0].evaluations == expected_size


@pytest.mark.parametrize(("concurrency", "expected_size"), [(999, 4), (1000, 1000)])
def test_portfolio_without_budget_skips_brent_step_at_high_concurrency(concurrency, expected_size):
    options = {"algorithm": sk.Portfolio(), "target": 1e9, "workers": 0}
    result = sk.minimize(lambda x: x @ x, REALS, concurrency=concurrency, **options)
    assert result.history[0].evaluations == expected_size


@pytest.mark.parametrize(
    ("count", "concurrency", "expected"),
    [(7, 2, 7), (10, 8, 8), (11, 8, 16), (4, 3, 6), (100, 64, 128), (10, 256, 256)],
)
def test_round_to_concurrency_returns_near_multiple(count, concurrency, expected):
    assert round_to_concurrency(count, concurrency) == expected
