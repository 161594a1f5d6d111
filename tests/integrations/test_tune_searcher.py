"""`TuneSearcher`, driven through Tune's searcher interface and by a real `Tuner`."""

import numpy as np
import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter
from ray.tune.search.variant_generator import generate_variants

import skerry as sk
from skerry.workers.pools.ray.session import RaySession

PARAM_SPACE = {"x": tune.uniform(0, 1), "optimizer": {"y": tune.uniform(0, 1), "name": "adam"}}


def create_searcher(param_space=PARAM_SPACE, **options):
    searcher = sk.TuneSearcher(seed=1, **options)
    assert searcher.set_search_properties("loss", "min", param_space, num_samples=20)
    return searcher


def compute_result(config):
    return {"loss": (config["x"] - 0.3) ** 2 + (config["optimizer"]["y"] - 0.6) ** 2}


def run_trials(searcher, trial_ids, evaluate=compute_result):
    configs = []
    for trial_id in map(str, trial_ids):
        configs.append(searcher.suggest(trial_id))
        searcher.on_trial_complete(trial_id, evaluate(configs[-1]))
    return configs


def test_searcher_converges_across_save_and_restore(tmp_path):
    searcher = create_searcher()
    run_trials(searcher, range(12))
    running_config = searcher.suggest("running")
    searcher.save(tmp_path / "searcher.pkl")
    restored = sk.TuneSearcher()
    restored.restore(tmp_path / "searcher.pkl")
    assert not restored.set_search_properties("loss", "min", {"z": tune.uniform(0, 1)})
    assert restored.set_search_properties("loss", "min", PARAM_SPACE)
    configs = run_trials(restored, range(12, 15))
    restored.on_trial_complete("running", compute_result(running_config))
    configs += run_trials(restored, range(15, 20))
    assert min(compute_result(config)["loss"] for config in configs) < 1e-4


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(1, 4),
        tune.lograndint(1, 4),
        tune.qrandint(3, 15, 5),
        tune.qrandint(1, 4, 1),
        tune.qlograndint(2, 8, 2),
        tune.quniform(0.3, 0.6, 0.1),
        tune.qloguniform(0.5, 2, 0.5),
        tune.choice([1, tune.choice([2, 3]), tune.randint(7, 9)]),
    ],
)
def test_searcher_enumerates_values_that_tune_samples(domain):
    rng = np.random.default_rng(1)
    samples = [next(generate_variants({"x": domain}, random_state=rng))[1] for _ in range(100)]
    expected = {round(config["x"], 9) for config in samples}
    if isinstance(domain, tune.search.sample.Float):
        expected.add(domain.upper)  # an older Tune omits 0.6, because 0.6 / 0.1 is below 6
    searcher = create_searcher({"x": domain})
    configs = run_trials(searcher, range(len(expected)), lambda config: {"loss": config["x"]})
    assert {config["x"] for config in configs} == expected
    assert searcher.suggest("last") == searcher.FINISHED


def test_searcher_resolves_nested_domains_functions_and_own_space():
    param_space = {
        "model": tune.choice([{"name": "mlp", "sizes": (8, tune.randint(1, 9))}, "linear"]),
        "shift": tune.randn(5, 1),
        "double": tune.sample_from(lambda config: 2 * config["shift"]),
        "constant": 1,
    }
    space = {"decay": sk.Choice(True, False), "rate": sk.Real(0, 1, active_if={"decay": True})}
    first = {"model": {"name": "mlp", "sizes": (8, 3)}, "shift": 4.5, "decay": False}
    searcher = create_searcher(param_space, space=space, points_to_evaluate=[first])
    configs = run_trials(searcher, range(8), lambda config: {"loss": config["shift"]})
    assert configs[0] == first | {"double": 9}
    assert all(("rate" in config) == config["decay"] for config in configs)
    assert all(4 <= config["double"] == 2 * config["shift"] <= 16 for config in configs)
    assert "linear" in [config["model"] for config in configs]


def test_searcher_handles_concurrent_failed_and_stopped_trials():
    limiter = ConcurrencyLimiter(sk.TuneSearcher(seed=1), max_concurrent=4)
    limiter.set_search_properties("loss", "min", {"x": tune.randint(0, 5)}, num_samples=9)
    limiter.add_evaluated_point({"x": 4}, 4.0)
    values = {trial_id: limiter.suggest(trial_id)["x"] for trial_id in "abcd"}
    assert sorted(values.values()) == [0, 1, 2, 3] and limiter.suggest("e") is None
    limiter.on_trial_complete("a", error=True)
    assert limiter.suggest("e") is None
    limiter.on_trial_complete("b", {"loss": float("nan")})
    limiter.on_trial_result("c", {"loss": 1.0})
    limiter.on_trial_complete("c")
    limiter.on_trial_complete("d")  # never started, so its config is suggested again
    assert limiter.suggest("e") == {"x": values["d"]}
    limiter.on_trial_complete("e", {"loss": 0.0})
    assert limiter.suggest("f") == limiter.FINISHED


def test_searcher_approaches_constrained_front():
    def evaluate(config):
        x, y = config["x"], config["optimizer"]["y"]
        return {"cost": x + y, "gain": x - y, "y": y}

    options = {"metric": ["cost", "gain"], "mode": ["min", "max"]}
    searcher = create_searcher(constraints={"y": {"min": 0.5}}, **options)
    configs = run_trials(searcher, range(20), evaluate)
    assert sum(0.5 <= config["optimizer"]["y"] < 0.52 for config in configs) >= 5


@pytest.mark.parametrize(
    ("param_space", "options", "message"),
    [
        ({"x": tune.grid_search([1])}, {}, "param_space: x: expected a domain such as tune.choice"),
        ({"x": sk.Real(0, 1)}, {}, r"in TuneSearcher\(space\)"),
        ({"x": 1}, {}, "space: expected parameters here or domains in param_space"),
        (PARAM_SPACE, {"metric": ["a", "b"]}, "metric and mode: expected"),
        (PARAM_SPACE, {"points_to_evaluate": [{"x": 0}]}, "points_to_evaluate: optimizer: missing"),
    ],
)
def test_searcher_rejects_invalid_settings(param_space, options, message):
    with pytest.raises(sk.InputError, match=message):
        create_searcher(param_space, **options).suggest("a")


@pytest.fixture
def _local_ray():
    session = RaySession.acquire(address=None)
    try:
        assert session.try_connect(timeout=120)
        yield
    finally:
        session.release()
        sk.stop_workers()


@pytest.mark.usefixtures("_local_ray")
def test_tuner_runs_each_config_of_small_space_once(tmp_path):
    def train(config):
        return {"loss": config["scale"] * abs(config["x"] - 1)}

    searcher = sk.TuneSearcher(seed=1)
    limits = {"num_samples": 9, "max_concurrent_trials": 1, "reuse_actors": True}
    tuner = tune.Tuner(
        train,
        param_space={"x": tune.randint(0, 3), "scale": 2},
        tune_config=tune.TuneConfig(metric="loss", mode="min", search_alg=searcher, **limits),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    )
    results = tuner.fit()
    assert sorted(result.config["x"] for result in results) == [0, 1, 2]
    assert results.get_best_result().config == {"x": 1, "scale": 2}
