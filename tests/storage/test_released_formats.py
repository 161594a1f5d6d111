"""Files that release 0.1.0 wrote must open and resume in every later release.

tests/fixtures/format_1/observe.py opens and resumes a copy of all of them in one new process.
These tests compare its observations with those that the release itself recorded.
"""

import contextlib
import copy
import hashlib
import io
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.timeout(600)  # with an empty cache, the subprocess compiles most kernels

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "format_1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
STORE_NAMES = [key.removeprefix("open ") for key in EXPECTED if key.startswith("open ")]

INEXACT_RESULTS = {
    "cmaes_noisy": "the reevaluation of a noisy fitness may differ between releases",
    "cmaes_surrogate": "its model fit amplifies last bits to 1% between BLAS kernels",
    "surrogate_dict": "the search that continues from its evaluations has changed",
    "de_vectorized_rng": "the best of a function of `rng` is now resampled",
    "user_algorithm_rng": "the best of a function of `rng` is now resampled",
    "de_asynchronous": "a seed does not determine an asynchronous run",
}
"""Stores that must resume to their termination criterion, but not to the recorded result."""

RELATIVE_TOLERANCE = 1e-6
"""Last bits differ between CPU types. Each resume is too short for them to grow to this."""
MAX_VERIFICATION_CALLS = 4
"""Stored genomes that a resume may evaluate again, to detect a changed fitness function."""
DOES_JSON_KEEP_TIME_ZONE = "Z" in pd.Series(pd.Timestamp(0, tz="UTC")).to_json(date_format="iso")
"""The checksums are of `Series.to_json`, which omits the time zone in pandas 2."""

ALGORITHM_STATE_KEYS = {
    "cmaes_full": "mean,scale,sigma,age,covariance,root,inverse,condition,paths,record,champion,"
    "levels",
    "cmaes_surrogate": "points,values,weights,trust,mixture,centre,axes,back",
    "portfolio_restarted": "stage,stage spent,spent before,luck,hide,show,hidden genomes,"
    "hidden scores",
    "lshade_constraints": "means,turn,spent,archive",
    "portfolio_coordinates": "over,idle,base,level,places,gains,error",
    "surrogate_dict": "genomes,scores,settings",
    "solve_mknap": "idle",
    "eax": "idle",
}


@pytest.fixture(scope="module")
def get_observation(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released") / "format_1"
    shutil.copytree(FIXTURE_DIRECTORY, directory)
    command = [sys.executable, "observe.py"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    observations = json.loads((directory / "observed.json").read_text())

    def get_value(name):
        assert "value" in observations[name], observations[name]["traceback"] + process.stderr
        return observations[name]["value"]

    return get_value


def assert_matches(actual, expected, path="value"):
    """Compare recursively. Floats may differ within the tolerance, and dicts may gain keys."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            if key == "finished" and "checksums" in path and not DOES_JSON_KEEP_TIME_ZONE:
                continue
            actual_value = actual[key]
            if key == "front" and isinstance(value[0], dict):
                actual_value, value = select_common_points(actual_value, value)
            assert_matches(actual_value, value, f"{path}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=RELATIVE_TOLERANCE, abs=1e-9), path
    else:
        assert actual == expected, path


def select_common_points(actual_front, released_front):
    """Return the points that both fronts contain, as two aligned lists.

    The release reported the front of the last generation only, so each of its points must be
    either present or dominated.
    """

    def get_costs(point):
        return np.array([point["fitness"]["cost"], -point["fitness"]["reach"]]).round(6)

    pairs = [
        (point, released)
        for released in released_front
        for point in actual_front
        if np.array_equal(get_costs(point), get_costs(released))
    ]
    assert pairs
    for released in released_front:
        assert any((get_costs(point) <= get_costs(released)).all() for point in actual_front)
    return map(list, zip(*pairs, strict=True))


def read_algorithm_state(name):
    """Return the first island's algorithm state in the checkpoint that a resume starts from."""
    uri = (FIXTURE_DIRECTORY / "stores" / f"{name}.db").as_uri() + "?immutable=1"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
        ((data,),) = connection.execute("SELECT data FROM checkpoints WHERE name = 'resume'")
    arrays, prefix = np.load(io.BytesIO(data)), "0 memory "
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def test_fixtures_have_unchanged_user_code():
    source = (FIXTURE_DIRECTORY / "cases.py").read_bytes()
    assert hashlib.sha256(source).hexdigest() == EXPECTED["cases.py"]


@pytest.mark.parametrize("name", ALGORITHM_STATE_KEYS)
def test_fixtures_contain_every_algorithm_state_key(name):
    assert set(ALGORITHM_STATE_KEYS[name].split(",")) <= read_algorithm_state(name).keys()


def test_portfolio_fixtures_are_before_and_after_a_restart():
    assert read_algorithm_state("portfolio_coordinates")["stage"] == 0
    restarted = read_algorithm_state("portfolio_restarted")
    assert restarted["stage"] >= 2
    assert len(restarted["hidden genomes"]) == 1


@pytest.mark.parametrize("name", STORE_NAMES)
def test_store_loads_and_exports(get_observation, name):
    expected = copy.deepcopy(EXPECTED[f"open {name}"])
    if name == "surrogate_dict":  # the release exported Choice([None, 1, 5]) as floats
        del expected["export_column_checksums"]["limit"]
    assert_matches(get_observation(f"open {name}"), expected)


@pytest.mark.parametrize("name", STORE_NAMES)
def test_store_resumes_without_repeating_evaluations(get_observation, name):
    observed, expected = get_observation(f"resume {name}"), EXPECTED[f"resume {name}"]
    assert observed["result"]["evaluations"] > EXPECTED[f"open {name}"]["evaluations"]
    assert observed["repeated_row_count"] == 0
    assert observed["unrecorded_call_count"] <= MAX_VERIFICATION_CALLS
    if name in INEXACT_RESULTS:
        expected = {key: expected[key] for key in ("stopped", "seed")}
    elif name == "optimizer":  # its last three genomes come from a search that has changed
        expected = {key: value for key, value in expected.items() if key != "population_fitness"}
    assert_matches(observed["result"], expected)


def test_optimizer_restores_its_pending_genomes(get_observation):
    assert len(EXPECTED["pending"]) == 3
    assert_matches(get_observation("pending"), EXPECTED["pending"])


@pytest.mark.parametrize(
    "name", ["model.json", "regressor.pickle", "regressor_user_function.pickle"]
)
def test_saved_model_predicts(get_observation, name):
    assert_matches(get_observation(name), EXPECTED[name])


@pytest.mark.parametrize("part", ["runs", "output", "opened", "resumed"])
def test_service_lists_opens_and_resumes_stored_runs(get_observation, part):
    assert_matches(get_observation("service")[part], EXPECTED["service"][part])
