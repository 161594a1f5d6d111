"""Retaining the directories of a `Command`'s best evaluations."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skerry as sk
from skerry.coordinator.selection import ranking
from skerry.shared.objectives import ObjectiveSpec, OutputConstraint
from skerry.workers.evaluation.command_retention import BestDirectories

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SPACE = {"x": sk.Real(0, 1)}
OPTIONS = {"population": 4, "algorithm": sk.GA(), "seed": 1, "workers": 0}
ONE_OBJECTIVE = ObjectiveSpec({"cost": "min"})


def read_index(run_directory):
    """Return the entries, after checking that they name exactly the run's subdirectories."""
    entries = json.loads((run_directory / "index.json").read_text())
    names = {path.name for path in run_directory.iterdir() if path.is_dir()}
    assert names == {entry["directory"] for entry in entries}
    return entries


@pytest.fixture
def source(write_file):
    return write_file("source/mesh/cells.txt", "cells").parent.parent


def test_resumed_run_retains_best_directories_of_both_calls(tmp_path):
    script = "echo {{x}} | tee design.txt"
    for evaluations in (6, 12):
        command = sk.Command(["sh", "-c", script], folder=".", keep_best=3)
        result = sk.maximize(command, SPACE, evaluations=evaluations, store="run.db", **OPTIONS)
    (run_directory,) = (tmp_path / "run.db.best").iterdir()
    paths = [run_directory / entry["directory"] for entry in read_index(run_directory)]
    values = [float((path / "design.txt").read_text()) for path in paths]
    assert values == sorted(set(sk.export("run.db").fitness), reverse=True)[:3]
    assert values[0] == result.best.fitness
    assert not (paths[0] / "run.db.best").exists()


def test_new_run_leaves_directories_of_earlier_run(tmp_path):
    for text in ("-{{x}}", "{{x}}"):
        command = sk.Command(["echo", text], keep_best=1, best_directory="designs")
        result = sk.minimize(command, SPACE, generations=0, **OPTIONS)
    first, second = map(read_index, sorted((tmp_path / "designs").iterdir()))
    assert first[0]["fitness"]["fitness"] < 0
    assert second[0]["fitness"]["fitness"] == result.best.fitness


def test_best_directories_prefer_feasible_extremes_of_front(source):
    spec = ObjectiveSpec({"a": "min", "b": "max"}, (OutputConstraint("c", high=0),))
    directories = BestDirectories(Path("run"), 2, spec, ranking.best)
    rows = [(0, 9, 1), (1, 1, 0), (2, 2, 0), (5, 0, 0), (3, 3, 0), (float("nan"), 9, 0)]
    for index, row in enumerate(rows):
        directories.retain_if_best(source, [index], dict(zip("abc", row, strict=True)))
    directories.retain_if_best(source, [9], {"a": 0})
    assert sorted(entry["genome"] for entry in read_index(Path("run"))) == [[1], [4]]


def test_best_directories_stay_bounded_with_concurrent_workers(source):
    def retain(value):
        directories = BestDirectories(Path("run"), 3, ONE_OBJECTIVE, ranking.best)
        directories.retain_if_best(source, [value], value)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(retain, range(40, 0, -1)))
    assert [entry["genome"] for entry in read_index(Path("run"))] == [[1], [2], [3]]


def test_best_directories_delete_only_unmodified_copies(source, write_file):
    directories = BestDirectories(Path("run"), 1, ONE_OBJECTIVE, ranking.best)
    write_file("source/input.txt", "input")
    directories.retain_if_best(source, [2], 2)
    (displaced,) = Path("run").glob("cost=2_*")
    shutil.copytree(displaced, "run/copy")
    (displaced / "notes.txt").write_text("notes")
    (displaced / "input.txt").write_text("edited input")
    (displaced / "link").symlink_to(source)
    directories.retain_if_best(source, [1], 1)
    assert {path.name for path in displaced.iterdir()} == {"notes.txt", "input.txt", "link"}
    assert Path("run/copy/mesh/cells.txt").exists() and (source / "mesh/cells.txt").exists()


def test_best_directories_warn_once_if_unwritable(source, write_file, caplog):
    directories = BestDirectories(write_file("file", "") / "run", 1, ONE_OBJECTIVE, ranking.best)
    for value in (2, 1):
        directories.retain_if_best(source, [value], value)
    assert caplog.text.count("cannot retain") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_best": True}, "keep_best: expected an integer of at least 0"),
        ({"best_directory": "designs"}, "best_directory: requires keep_best"),
        ({"keep_best": 1, "best_directory": "file/designs"}, "expected a writable directory"),
    ],
)
def test_run_rejects_invalid_retention(options, message, write_file):
    write_file("file", "")
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(sk.Command(["echo", "1"], **options), SPACE)
