"""Stored strings and digests that the fixtures of format 1 do not cover."""

import numpy as np
import pytest

import skerry as sk
from skerry.storage.config_fingerprint import format_setting
from skerry.storage.function_fingerprint import FitnessFingerprint
from skerry.workers.inspection.digests import digest_value

DISTANCES = np.array([[0.0, 1.0, 2.0], [1.0, 0.0, 3.0], [2.0, 3.0, 0.0]])
CAPTURED_VALUES = {
    "tours": sk.Tours(DISTANCES),
    "knapsack": sk.Knapsack([1, 2], [3, 4], 5),
    "space": sk.Reals(0, 1, size=2),
    "parameter": sk.Integer(1, 9),
    "method": sk.Tours.__call__,
}
EXPECTED_DIGESTS = {
    "tours": "data:81aa31bfad1e121f",
    "knapsack": "data:7fb15537cb7db1a8",
    "space": "data:5000eab3f23eed91",
    "parameter": "data:c72517acb3b94f8f",
    "method": "data:caa5c2c13334c225",
}


class UserTwoOpt(sk.TwoOpt):
    storage_name = "ignored"


def create_fingerprint(problem, store_path):
    return FitnessFingerprint(None, {"fitness": lambda tour: problem(tour)}, store_path, [])


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (sk.GA(repair=sk.TwoOpt(DISTANCES)), "GA(repair=TwoOpt)"),
        (sk.GA(repair=UserTwoOpt(DISTANCES)), "GA(repair=UserTwoOpt)"),
        (sk.GP(selection=sk.Rank()), "GP(selection=Rank())"),
        (
            sk.NSGA2(crossover=sk.SimulatedBinary(eta=5), mutation=sk.Polynomial(rate=0.5)),
            "NSGA2(crossover=SimulatedBinary(eta=5.0), mutation=Polynomial(rate=0.5))",
        ),
    ],
)
def test_format_setting_returns_stored_text(setting, expected):
    assert format_setting(setting) == expected


@pytest.mark.parametrize("name", CAPTURED_VALUES)
def test_digest_value_of_skerry_object_is_fixed(name):
    assert digest_value(CAPTURED_VALUES[name]) == EXPECTED_DIGESTS[name]


def test_fingerprint_detects_changed_data_of_captured_problem(tmp_path):
    stored = create_fingerprint(sk.Tours(DISTANCES), tmp_path).to_json()

    assert create_fingerprint(sk.Tours(DISTANCES), tmp_path).find_change(stored) is None
    assert "problem" in create_fingerprint(sk.Tours(2 * DISTANCES), tmp_path).find_change(stored)


def test_fingerprint_replaces_digest_that_depends_on_internal_names(tmp_path):
    fingerprint = create_fingerprint(sk.Tours(DISTANCES), tmp_path)
    stored = fingerprint.to_json() | {"values": {"fitness > problem": "0123456789abcdef"}}

    assert fingerprint.find_change(stored) is None
    assert fingerprint.to_json()["values"] == {"fitness > problem": EXPECTED_DIGESTS["tours"]}
