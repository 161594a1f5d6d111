"""A store decodes the genomes of a user's subclass of any space or parameter."""

import contextlib
import sqlite3

import numpy as np
import pytest

import skerry as sk


def instantiate_subclass(base, *arguments, **methods):
    return type("Derived", (base,), {"__module__": __name__} | methods)(*arguments)


ARRAYS = {
    "reals": instantiate_subclass(sk.Reals, 0, 3, 2),
    "integers": instantiate_subclass(sk.Integers, 0, 3, 2),
    "bits": instantiate_subclass(sk.Bits, 2),
    "permutation": instantiate_subclass(sk.Permutation, 2),
}
PARAMETERS = {
    "real": instantiate_subclass(sk.Real, 1, 9, True),
    "integer": instantiate_subclass(sk.Integer, 1, 9),
    "choice": instantiate_subclass(sk.Choice, "a", "b"),
}
SPACES = ARRAYS | {
    "dict": ARRAYS | PARAMETERS,
    "trees": instantiate_subclass(sk.Trees, [np.add], ["x"]),
    "custom": instantiate_subclass(sk.Custom, lambda rng: [rng.random()]),
}


def run_with_store(space, store):
    algorithm = sk.GA(mutation=lambda genome, rng: genome) if isinstance(space, sk.Custom) else None
    options = {"population": 4, "generations": 0, "seed": 1, "workers": 0, "store": store}
    return sk.minimize(lambda _: 0.0, space, algorithm=algorithm, **options)


def delete_metadata(store, *names):
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.executemany("DELETE FROM facts WHERE name = ?", zip(names))


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_load_decodes_a_subclass_with_and_without_its_recorded_base(space, tmp_path):
    store = tmp_path / "run.db"
    expected = repr(run_with_store(space, store).to_dict()["best"])
    assert repr(sk.load(store).to_dict()["best"]) == expected
    delete_metadata(store, "base_space")
    assert repr(sk.load(store).to_dict()["best"]) == expected


def test_resume_records_a_base_class_that_cannot_be_inferred(tmp_path):
    space = {"mask": ARRAYS["bits"]}
    store = tmp_path / "run.db"
    run_with_store(space, store)
    delete_metadata(store, "base_space", "detail")
    with pytest.raises(sk.StoreError, match="base class of Derived is not stored"):
        sk.load(store)
    expected = run_with_store(space, store).best.genome["mask"].tolist()
    assert sk.load(store).best.genome["mask"].tolist() == expected


def test_load_warns_that_an_overridden_decode_is_not_applied(tmp_path, caplog):
    space = instantiate_subclass(sk.Reals, 0, 3, 2, decode=lambda _, genomes: 2 * genomes)
    result = run_with_store(space, tmp_path / "run.db")
    assert (2 * sk.load(tmp_path / "run.db").best.genome).tolist() == result.best.genome.tolist()
    assert "overrides decoding" in caplog.text
