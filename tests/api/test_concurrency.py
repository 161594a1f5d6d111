"""The default of `concurrency`, its reports, and the warning about idle workers."""

import functools
import itertools

import pytest

import skerry as sk
from benchmarks.model_based.simulation import simulate_run
from skerry.api import concurrency, pool_factory
from skerry.api.builder import assemble_run
from skerry.api.config import RunConfig
from skerry.shared.objectives import ObjectiveSpec
from skerry.storage.restored_values import NOTHING_RESTORED, RestoredValues
from skerry.workers.pools.cpu_count import count_local_cores

SPACE = sk.Reals(-5, 5, size=3)
CORE_COUNT = 64


def evaluate_sphere(x):
    return (x * x).sum(axis=-1)


@pytest.fixture(autouse=True)
def _use_default_concurrency_on_large_machine(monkeypatch):
    monkeypatch.delenv(concurrency.CONCURRENCY_VARIABLE)
    monkeypatch.setattr(pool_factory, "count_planned_workers", lambda: CORE_COUNT)


def plan_run(restored=NOTHING_RESTORED, **options):
    return concurrency.plan_concurrency(evaluate_sphere, RunConfig(**options), restored)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"workers": 0}, 1),
        ({"workers": 100}, 100),
        ({"workers": 100, "evaluations": 10**6}, 100),
        ({"workers": 100, "evaluations": 20 * concurrency.MIN_STEPS}, 20),
        ({"workers": 100, "evaluations": 1}, 1),
        ({"workers": 100, "population": 10}, 1),
        ({"workers": 100, "vectorized": True}, 100),
        ({"evaluations": 10**6, "vectorized": True}, 1),
        ({"workers": 0, "evaluations": 10, "concurrency": 500}, 500),
        ({"evaluations": 10**6}, CORE_COUNT),
        ({"evaluations": 100}, 3),
        ({"seconds": 60}, CORE_COUNT),
        ({"generations": 100}, concurrency.MAX_OPEN_ENDED_AUTO_CONCURRENCY),
    ],
)
def test_plan_concurrency_follows_workers_and_budget(options, expected):
    assert plan_run(**options).concurrency == expected


def test_plan_concurrency_prefers_keyword_then_store_then_environment(monkeypatch):
    monkeypatch.setenv(concurrency.CONCURRENCY_VARIABLE, "3")
    restored = RestoredValues(concurrency=5)
    assert plan_run(restored, workers=9, concurrency=7).concurrency == 7
    assert plan_run(restored, workers=9).concurrency == 5
    assert plan_run(workers=9).concurrency == 3


@pytest.mark.parametrize("text", ["0", "-1", "many"])
def test_plan_concurrency_rejects_invalid_environment_variable(monkeypatch, text):
    monkeypatch.setenv(concurrency.CONCURRENCY_VARIABLE, text)
    with pytest.raises(sk.InputError, match="SKERRY_CONCURRENCY: expected a positive integer"):
        plan_run()


def test_result_reports_concurrency(tmp_path):
    options = {"algorithm": sk.DE(), "generations": 2, "seed": 7, "store": tmp_path / "run.db"}
    result = sk.minimize(evaluate_sphere, SPACE, concurrency=12, workers=0, **options)
    assert result.concurrency == result.to_dict()["concurrency"] == 12
    assert "7, with concurrency 12" in str(sk.load(tmp_path / "run.db"))


def test_seed_and_concurrency_repeat_run_on_any_workers():
    minimize = functools.partial(
        sk.minimize, lambda x: x @ x, SPACE, algorithm=sk.CMAES(), evaluations=150, seed=1
    )
    result = minimize(workers=3)
    assert result.concurrency == 3
    assert minimize(workers=0, concurrency=3).history == result.history
    assert minimize(workers=2, concurrency=3).history == result.history
    assert minimize(workers=0).history != result.history


@pytest.mark.parametrize("space", [SPACE, sk.Bits(30)], ids=type)
def test_vectorized_function_occupies_requested_workers(space):
    minimize = functools.partial(
        sk.minimize, evaluate_sphere, space, vectorized=True, evaluations=160, seed=1
    )
    result, pool = simulate_run(minimize, 8, itertools.repeat(1.0))
    assert max(evaluation.end_time for evaluation in pool.evaluations) == 160 / 8
    assert minimize(workers=0, concurrency=8).history == result.history


def test_vectorized_run_resumes_with_other_concurrency(tmp_path):
    minimize = functools.partial(
        sk.minimize,
        evaluate_sphere,
        sk.Bits(30),
        vectorized=True,
        workers=0,
        store=tmp_path / "run.db",
    )
    minimize(evaluations=80, concurrency=8)
    assert minimize(evaluations=160, concurrency=2).evaluations == 160


def test_plan_concurrency_counts_workers_that_fit_resources():
    assert plan_run(resources={"cpus": 0.25}).concurrency == 4 * count_local_cores()


def collect_warnings(caplog, restored=NOTHING_RESTORED, **options):
    options = {"algorithm": sk.LSHADE(), "evaluations": 10_000, "workers": 64} | options
    plan = plan_run(restored, **options)
    config = RunConfig(**options | {"concurrency": plan.concurrency})
    run_state, _ = assemble_run(evaluate_sphere, SPACE, ObjectiveSpec({"f": "min"}), config)
    reporter = concurrency.IdleWorkerReporter(config, run_state.engine_config, plan)
    reporter.on_capacity(64)
    reporter.on_capacity(64)
    return caplog.messages


@pytest.mark.parametrize(
    ("options", "cause", "remedy"),
    [
        ({"evaluations": 40}, "evaluations=40 limits", "concurrency=64"),
        ({"concurrency": 8}, "about 8 of 64", "concurrency=64"),
        ({"restored": RestoredValues(concurrency=1)}, "the stored run", "concurrency=64"),
        ({"population": 10}, "population is 10", "Omit population"),
        ({"vectorized": True, "batch_size": 64}, "a whole batch", "smaller batch_size"),
    ],
)
def test_idle_worker_reporter_warns_once_with_remedy(caplog, options, cause, remedy):
    (message,) = collect_warnings(caplog, **options)
    assert cause in message
    assert remedy in message


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vectorized": True},
        {"population": 16, "islands": 4},
        {"algorithm": sk.GA(), "concurrency": 1},
        {"algorithm": sk.DE(), "population": 10, "asynchronous": True},
    ],
)
def test_idle_worker_reporter_is_silent_if_workers_are_busy(caplog, options):
    assert not collect_warnings(caplog, **options)


def test_idle_workers_are_reported_only_if_run_uses_workers(caplog):
    options = {"algorithm": sk.GA(), "population": 2, "generations": 3}
    sk.minimize(evaluate_sphere, SPACE, **options)
    assert not caplog.messages
    sk.minimize(lambda x: x @ x, SPACE, workers=3, **options)
    assert sum("2 of 3 workers busy" in message for message in caplog.messages) == 1
