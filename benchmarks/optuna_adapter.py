"""The parameters of a skerry space in Optuna."""

import skerry as sk


def suggest_value(trial, name: str, domain):
    """Sample one parameter of a skerry space from an Optuna trial."""
    if isinstance(domain, sk.Bits):
        return [
            trial.suggest_categorical(f"{name}{index}", [False, True])
            for index in range(domain.size)
        ]
    if isinstance(domain, sk.Choice):
        return trial.suggest_categorical(name, domain.values)
    suggest = trial.suggest_int if isinstance(domain, sk.Integer) else trial.suggest_float
    return suggest(name, domain.low, domain.high, log=domain.log)
