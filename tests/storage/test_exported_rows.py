"""An `Optimizer` accepts exported rows, directly or after a round trip through a file."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.storage.table_writer import write_table

MIXED_SPACE = {
    "depth": sk.Choice(None, 3, 2**60 + 1),
    "width": sk.Choice(8, 16),
    "flag": sk.Choice(None, True, False),
    "mixed": sk.Choice(1, True, 0.5, "1", "true", None, (1, "a;=b")),
    "=text": sk.Choice("NA", "None", "", None, "=a", "'=a", "x;=1"),
    "digits": sk.Choice("01", "1e3"),
    "function": sk.Choice(len, max),
    "count": sk.Integer(1, 10**6, log=True),
    "rate": sk.Real(1e-6, 1, log=True),
    "wall": sk.Real(0.1, 0.9, step=0.1),
    "mask": sk.Bits(3),
    "order": sk.Permutation(3),
    "weights": sk.Reals(-1, 1, 2),
}
SPACES = {
    "mixed": MIXED_SPACE,
    "numeric": {"width": sk.Choice(8, 16, 32), "count": sk.Integer(1, 99), "x": sk.Real(0, 1)},
    "reals": sk.Reals(-1, 1, 2),
    "bits": sk.Bits(1001),
    "trees": sk.Trees([np.add], ["x"], constants=(-9, 9), max_size=9),
}
ROW_COUNT = 24


@pytest.fixture(scope="module", params=SPACES)
def exported(request, tmp_path_factory):
    """Return a space, its evaluated genomes and their export. The first evaluation failed."""
    space, store = SPACES[request.param], tmp_path_factory.mktemp("export") / "run.db"
    with sk.Optimizer(space, store=store, seed=1, population=ROW_COUNT) as optimizer:
        genomes = optimizer.ask(ROW_COUNT)
        for index, genome in enumerate(genomes):
            optimizer.tell(genome, index or None)
    return space, genomes, sk.export(store)


def round_trip_table(frame, path):
    """Write `frame` to `path` and read it again. A path without a suffix returns it as is."""
    if path.suffix:
        write_table(frame, path)
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    return frame


def assert_same_genome(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_same_genome(actual[name], value)
    elif isinstance(expected, float | np.ndarray):
        assert actual == pytest.approx(expected, rel=1e-12)
    else:
        assert actual == expected


@pytest.mark.parametrize("file_name", ["none", "rows.csv", "rows.parquet"])
@pytest.mark.parametrize("as_series", [False, True])
def test_tell_decodes_exported_rows_to_original_genomes(exported, tmp_path, file_name, as_series):
    space, genomes, frame = exported
    frame = round_trip_table(frame, tmp_path / file_name)
    rows = frame.to_dict("records")
    if as_series:
        genome_columns = frame.iloc[:, : frame.columns.get_loc("fitness")]
        rows = [row for _, row in genome_columns.iterrows()]
    optimizer = sk.Optimizer(space, seed=2, population=ROW_COUNT)
    for row, fitness in zip(rows, frame.fitness, strict=True):
        optimizer.tell(row, fitness)
    assert optimizer.result.failures == 1
    expected = [*genomes[1:], genomes[0]]
    for actual, genome in zip(optimizer.result.population.genomes, expected, strict=True):
        assert_same_genome(actual, genome)


def test_export_keeps_none_and_integer_choices(tmp_path):
    with sk.Optimizer({"depth": sk.Choice(None, 3)}, store=tmp_path / "run.db") as optimizer:
        optimizer.tell({"depth": None}, 1.0)
        optimizer.tell({"depth": 3}, math.nan)
    assert repr(sk.export(tmp_path / "run.db").depth.tolist()) == "[None, 3]"


def test_tell_counts_duplicate_row_once_and_rejects_unknown_column():
    optimizer = sk.Optimizer({"x": sk.Real(0, 1)})
    for _ in range(2):
        optimizer.tell({"x": 0.5, "island": 0, "fitness": 1.0}, 1.0)
    assert optimizer.result.evaluations == 1
    with pytest.raises(sk.InputError, match="expected a dict of x"):
        optimizer.tell({"x": 0.25, "y": 1}, 1.0)


def test_initial_accepts_exported_rows_and_dataframe(exported, tmp_path):
    space, genomes, frame = exported
    frame = round_trip_table(frame, tmp_path / "rows.csv")
    for initial in (frame, frame.to_dict("records")):
        proposed = sk.Optimizer(space, initial=initial).ask(ROW_COUNT)
        for actual, expected in zip(proposed, genomes, strict=True):
            assert_same_genome(actual, expected)


def test_initial_accepts_dataframe_with_population_column():
    frame = pd.DataFrame({"population": [7]})
    assert sk.Optimizer({"population": sk.Integer(1, 9)}, initial=frame).ask() == {"population": 7}


@pytest.mark.parametrize("path", ["rows.csv", Path("rows.csv")])
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_initial_rejects_path_and_suggests_read_csv(space, path):
    with pytest.raises(sk.InputError, match=r"path 'rows\.csv'.*pandas\.read_csv"):
        sk.Optimizer(space, initial=path)
