"""The errors for invalid settings, which name only what the user wrote."""

import inspect

import numpy as np
import pytest

import skerry as sk
from skerry.regression.commands.fit import parse_config

X = np.arange(20.0)[:, None]
DEFAULT_FLAGS = dict.fromkeys(inspect.signature(parse_config).parameters) | {"noise": "auto"}


@pytest.mark.parametrize(
    ("estimator_type", "name"),
    [
        (estimator_type, name)
        for estimator_type in (sk.SymbolicRegressor, sk.SymbolicClassifier)
        for name in estimator_type().get_params()
    ],
)
def test_estimator_error_starts_with_parameter_name(estimator_type, name):
    with pytest.raises(sk.InputError, match=f"^{name}: "):
        estimator_type(**{name: -1.5}).fit(X, X[:, 0] > 9)


def test_estimator_error_names_sample_weight():
    with pytest.raises(sk.InputError, match=r"^sample_weight: expected none below zero"):
        sk.SymbolicRegressor().fit(X, X[:, 0], sample_weight=-1)


def test_regressor_refers_log_loss_to_classifier():
    with pytest.raises(sk.InputError, match="use SymbolicClassifier"):
        sk.SymbolicRegressor(loss="log_loss").fit(X, X[:, 0] > 9)


@pytest.mark.parametrize("name", ["loss", "huber_threshold", "noise", "max_size", "islands"])
def test_parse_config_error_starts_with_flag_name(name):
    with pytest.raises(sk.InputError, match=f"^{name}: "):
        parse_config(**DEFAULT_FLAGS | {name: "invalid"})


@pytest.mark.parametrize(
    ("loss", "hint"), [("mse", "huber, log_loss, file.py:name"), ("logloss", "mean 'log_loss'")]
)
def test_parse_config_suggests_log_loss(loss, hint):
    with pytest.raises(sk.InputError, match=hint):
        parse_config(**DEFAULT_FLAGS | {"loss": loss})
