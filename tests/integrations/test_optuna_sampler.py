"""`OptunaSampler` in real Optuna studies."""

import pickle

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.samplers import RandomSampler

import skerry as sk
from skerry.integrations.optuna_space import infer_space


def compute_distance(trial):
    return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.6) ** 2


def suggest_nested_parameters(trial):
    if trial.suggest_categorical("model", ["svm", "network", None]) == "svm":
        if trial.suggest_categorical("kernel", ["linear", "rbf"]) == "rbf":
            return abs(trial.suggest_float("gamma", 1e-3, 1, log=True) - 0.1)
    elif trial.params["model"] == "network":
        for layer in range(trial.suggest_int("layers", 1, 3)):
            trial.suggest_int(f"units{layer}", 8, 64, step=8)
    return 1.0


def run_study(objective, trial_count, **options):
    study = optuna.create_study(
        sampler=sk.OptunaSampler(evaluations=trial_count, seed=1), **options
    )
    study.optimize(objective, trial_count, catch=ValueError)
    return study


def list_parameters(study):
    return [trial.params for trial in study.trials]


def test_sampler_converges_reproducibly():
    study = run_study(lambda trial: -compute_distance(trial), 20, direction="maximize")
    assert study.best_value > -1e-4
    assert list_parameters(run_study(compute_distance, 20)) == list_parameters(study)


def test_infer_space_finds_nested_conditions():
    study = optuna.create_study(sampler=RandomSampler(1))
    study.optimize(suggest_nested_parameters, 60)
    space = infer_space(study.trials)
    assert space.conditions == {
        "kernel": {"model": [0]},
        "gamma": {"kernel": [1]},
        "layers": {"model": [1]},
        "units0": {"model": [1]},
        "units1": {"layers": [2, 3]},
        "units2": {"layers": [3]},
    }
    assert all(map(space.explains_trial, study.trials))


def test_infer_space_adopts_narrowed_range_once_settled():
    study = optuna.create_study(sampler=RandomSampler(1))
    for high, expected_high, trial_count in [(9, 9, 2), (1, 9, 4), (1, 1, 1)]:
        study.optimize(lambda trial, high=high: trial.suggest_float("x", 0, high), trial_count)
        assert infer_space(study.trials).distributions == {"x": FloatDistribution(0, expected_high)}


def test_sampler_converges_in_conditional_space():
    assert run_study(suggest_nested_parameters, 35).best_value < 0.01


def test_sampler_respects_dependent_ranges_and_conditions_on_reals():
    def compute_loss(trial):
        high = trial.suggest_float("high", 0.2, 1)
        value = trial.suggest_float("value", 0, high)
        assert value <= high
        return trial.suggest_float("extra", 0, 1, step=0.1) - value if high > 0.5 else 1

    assert run_study(compute_loss, 20).best_value < -0.8


def test_sampler_approaches_constrained_front():
    def compute_objectives(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("y", 0.5 - y)
        return x + y, x - y

    study = run_study(compute_objectives, 25, directions=["minimize", "maximize"])
    assert sum(0.5 <= trial.params["y"] < 0.52 for trial in study.best_trials) >= 5


def test_sampler_converges_despite_failed_and_pruned_trials():
    def compute_loss(trial):
        if trial.suggest_float("x", 0, 1) > 0.8:
            raise ValueError
        distance = compute_distance(trial)
        if distance > 0.15:
            trial.report(-distance, step=0)  # better than every complete value
            raise optuna.TrialPruned
        trial.should_prune()
        return distance

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = run_study(compute_loss, 30, pruner=pruner, study_name="study")
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED", "FAIL"}
    assert study.best_value < 2e-3


def test_sampler_continues_after_enqueued_trials_and_exhausted_space():
    study = optuna.create_study(sampler=sk.OptunaSampler(seed=1))
    for parameters in ({"a": 0, "b": 0}, {"a": 0, "b": 0}, {"a": 1}):
        study.enqueue_trial(parameters)
    study.optimize(lambda trial: trial.suggest_int("a", 0, 2) + trial.suggest_int("b", 0, 1), 9)
    assert len({(item["a"], item["b"]) for item in list_parameters(study)[1:7]}) == 6
    assert len(study.trials) == 9


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_sampler_converges_with_fixed_parameter():
    sampler = optuna.samplers.PartialFixedSampler({"x": 0.3}, sk.OptunaSampler(seed=1))
    study = optuna.create_study(sampler=sampler)
    study.optimize(compute_distance, 16)
    assert study.best_value < 1e-4


def test_sampler_gives_threads_distinct_parameters():
    study = run_study(compute_distance, 2)
    study.optimize(compute_distance, 12, n_jobs=3)
    assert len({tuple(item.values()) for item in list_parameters(study)}) == 14


def test_unpickled_sampler_learns_from_reloaded_study():
    storage = optuna.storages.InMemoryStorage()
    first = optuna.create_study(storage=storage, sampler=RandomSampler(1), study_name="study")
    first.optimize(compute_distance, 20)
    sampler = pickle.loads(pickle.dumps(run_study(compute_distance, 3).sampler))
    study = optuna.load_study(study_name="study", storage=storage, sampler=sampler)
    study.optimize(compute_distance, 4)
    assert study.best_value < 1e-3 and study.best_trial.number >= 20


def test_sampler_rejects_invalid_argument():
    with pytest.raises(sk.InputError, match="evaluations: expected"):
        sk.OptunaSampler(evaluations=0)
