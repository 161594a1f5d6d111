"""Searches through the interfaces that only Python has. Each imports its own library."""

import skerry as sk
from benchmarks.features.model import score_reals, score_settings


def ask_and_tell(gene_count: int, evaluations: int) -> None:
    with sk.Optimizer(sk.Reals(-2, 2, gene_count), evaluations=evaluations, seed=1) as optimizer:
        for _ in range(evaluations):
            genome = optimizer.ask()
            optimizer.tell(genome, score_reals(genome))
        str(optimizer.result)


def search_with_sklearn(candidate_count: int) -> None:
    from sklearn.datasets import make_regression
    from sklearn.tree import DecisionTreeRegressor

    space = {"max_depth": sk.Integer(1, 12), "ccp_alpha": sk.Real(0.01, 100, log=True)}
    search = sk.SearchCV(
        DecisionTreeRegressor(random_state=0), space, n_iter=candidate_count, cv=2, random_state=1
    )
    search.fit(*make_regression(100, 4, random_state=0))


def search_with_optuna(parameter_count: int, trial_count: int) -> None:
    import optuna

    def score_trial(trial):
        names = [f"x{index}" for index in range(parameter_count)]
        return score_settings({name: trial.suggest_float(name, -3, 3) for name in names})

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sk.OptunaSampler(evaluations=trial_count, seed=1))
    study.optimize(score_trial, n_trials=trial_count)


def search_with_tune(parameter_count: int, trial_count: int) -> None:
    """Call the searcher as Tune does, without starting Ray."""
    space = {f"x{index}": sk.Real(-3, 3) for index in range(parameter_count)}
    searcher = sk.TuneSearcher(space, "loss", "min", evaluations=trial_count, seed=1)
    for trial_id in map(str, range(trial_count)):
        config = searcher.suggest(trial_id)
        searcher.on_trial_complete(trial_id, {"loss": score_settings(config)})
