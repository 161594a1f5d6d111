"""`prior_evaluations`: reuse after a change of the space or the limits, in every kind of run."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.api.spec import read_spec
from skerry.storage.table_writer import write_table

SPACE = {"x": sk.Real(0, 1), "kind": sk.Choice("a", "None"), "n": sk.Integer(1, 4)}
OPTIONS = {"objectives": {"cost": "min"}, "workers": 0, "seed": 1}
TABLE = pd.DataFrame(
    {
        "x": [0.25, 0.5, 0.875, 0.125],
        "kind": ["a", "None", "a", "a"],
        "n": [1, 2, 4, 3],
        "cost": [3.5, -1.25, 7.75, 2.0],
    }
)


def simulate(genome):
    x = genome["x"]
    if genome["n"] == 4 and x < 0.3:
        raise ValueError('no mesh, at "x", 1, 2, 3\n# details')
    return {"cost": (x - 1.5) ** 2 + genome["n"], "seconds": x, "loads": [x, 2 * x]}


def read_priors(tmp_path, source, space=SPACE, **options):
    """Return the rows that a run takes from `source`."""
    store = tmp_path / "reader.db"
    sk.Optimizer(space, {"cost": "min"}, prior_evaluations=source, store=store, **options).close()
    table = sk.export(store)
    store.unlink()
    return table


@pytest.fixture(scope="module")
def old_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("prior") / "old.db"
    with sk.Optimizer(SPACE, {"cost": "min"}, algorithm=sk.GA(), seed=1, store=store) as optimizer:
        for genome in [*optimizer.ask(20), {"x": 0.1, "kind": "a", "n": 4}]:
            try:
                optimizer.tell(genome, simulate(genome))
            except ValueError as error:
                optimizer.tell(genome, error)
    return store


@pytest.mark.parametrize("suffix", [".db", ".csv", ".parquet"])
def test_prior_evaluations_keep_every_value_of_an_export(tmp_path, old_store, suffix):
    expected, source = sk.export(old_store), old_store
    if suffix != ".db":
        write_table(expected, source := tmp_path / f"old{suffix}")
    table = read_priors(tmp_path, source)
    columns = ["x", "kind", "n", "cost", "status", "cause"]
    assert set(table["status"]) == {"ok", "raised"}
    assert set(table["worker"]) == {"prior"}
    pd.testing.assert_frame_equal(table[columns], expected[columns], check_exact=True)


@pytest.mark.parametrize("prior_count", [5, 500])
def test_export_of_inexpensive_run_has_population_and_prior_evaluations(tmp_path, prior_count):
    x = np.linspace(0.5, 1, prior_count)
    result = sk.minimize(
        lambda genomes: genomes[:, 0],
        sk.Reals(0, 1, size=1),
        vectorized=True,
        algorithm=sk.GA(),
        population=40,
        generations=3,
        prior_evaluations=pd.DataFrame({"x0": x, "fitness": x}),
        store=tmp_path / "run.db",
        workers=0,
        seed=1,
    )
    table = sk.export(tmp_path / "run.db")
    assert table["x0"][table["prior"]].tolist() == x.tolist()
    assert table["fitness"].min() == result.best.fitness < 0.5


def test_prior_evaluations_guide_a_widened_search_at_no_cost(tmp_path, old_store):
    calls = []
    space = SPACE | {"x": sk.Real(0, 2), "kind": sk.Choice("b", "None", "a")}
    result = sk.evolve(
        lambda genome: calls.append(genome) or simulate(genome),
        space,
        prior_evaluations=old_store,
        evaluations=8,
        store=tmp_path / "new.db",
        **OPTIONS,
    )
    assert (result.evaluations, result.failures) == (8, 0)
    assert result.best.fitness < 1.02
    assert not {genome["x"] for genome in calls} & set(sk.export(old_store)["x"])
    table = sk.export(tmp_path / "new.db")
    assert (table["worker"] == "prior").tolist() == [True] * 21 + [False] * 8


def test_prior_evaluations_outside_a_narrowed_space_are_reported(tmp_path, caplog):
    table = read_priors(tmp_path, TABLE, SPACE | {"x": sk.Real(0.2, 1), "kind": sk.Choice("a")})
    assert table["x"].tolist() == [0.25, 0.875]
    assert "2 of the 4 rows of DataFrame lie outside this space" in caplog.text


@pytest.mark.parametrize(("name", "limit"), [("seconds", 0.4), ("loads", 0.8)])
def test_prior_evaluations_are_judged_by_the_present_limits(tmp_path, old_store, name, limit):
    write_table(sk.export(old_store), tmp_path / "old.csv")
    table = read_priors(tmp_path, tmp_path / "old.csv", constraints={name: {"max": limit}})
    table = table[table["status"] == "ok"]
    assert table["feasible"].tolist() == (table["x"] <= 0.4).tolist()
    assert table["feasible"].nunique() == 2


def test_prior_evaluations_pair_each_genome_with_its_values_among_skipped_rows(tmp_path):
    x0 = [2.0, 0.5, 1 + 1e-14, 0.75, -1.0, 0.25]  # the third is clipped, as after a CSV parser
    table = pd.DataFrame({"x0": x0, "cost": [0, 1, 2, None, 4, 5], "minutes": range(6)})
    priors = read_priors(tmp_path, table, sk.Reals(0, 1, 1))
    expected = [[0.5, 1, 1], [1, 2, 2], [0.25, 5, 5]]
    assert priors[["x0", "cost", "minutes"]].to_numpy().tolist() == expected


def test_prior_evaluation_that_a_constraint_function_rejects_is_not_the_best():
    options = {"prior_evaluations": TABLE, "evaluations": 1, **OPTIONS}
    assert sk.evolve(simulate, SPACE, **options).best.fitness == -1.25
    result = sk.evolve(simulate, SPACE, constraints=lambda genome: genome["x"] - 0.4, **options)
    assert result.best.fitness > 0


def test_prior_evaluations_need_the_value_of_an_added_parameter(tmp_path):
    space = SPACE | {"rate": sk.Real(0, 1), "depth": sk.Integer(1, 3, active_if={"n": 5})}
    space["n"] = sk.Integer(1, 5)
    with pytest.raises(sk.InputError, match=r"no column 'rate'.*\"values\": \{'rate'"):
        read_priors(tmp_path, TABLE, space)
    table = read_priors(tmp_path, {"source": TABLE, "values": {"rate": 0.5}}, space)
    assert table["rate"].tolist() == [0.5] * 4


def test_prior_evaluations_need_the_value_of_a_removed_parameter(tmp_path, old_store):
    space = {name: SPACE[name] for name in ("x", "kind")}
    for source in (old_store, sk.export(old_store)):
        with pytest.raises(sk.InputError, match="its parameter 'n' is not in this space"):
            read_priors(tmp_path, source, space)
    table = read_priors(tmp_path, {"source": old_store, "values": {"n": 2}}, space)
    assert table["x"].tolist() == sk.export(old_store).query("n == 2")["x"].tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("X;Kind;N;Cost\r\n0,25;A;1;3,5\r\n0,5;None;2;-1,25\r\n;;;\r\n0,75;a;3;\r\n", "utf-8-sig"),
        ("Trials\n\nx\tkind\tn\tcost\n0.25\t a \t1.0\t3.5\n0.5\tnone\t2\t-1.25\n", "utf-16"),
        (",cost,n,kind,x,note\n0,3.5,1,a,0.25,good\n1,-1.25,2,None,0.5,\n", "utf-8"),
    ],
)
def test_prior_evaluations_read_a_file_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    table = read_priors(tmp_path, tmp_path / "log.csv")
    assert table[list(TABLE)].to_dict("records") == TABLE[:2].to_dict("records")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TABLE.drop(columns="cost"), "no column 'cost'; the columns are 'x', 'kind', 'n'"),
        (TABLE.assign(x=[0.1, None, 0.2, 0.3]), "row 2: x: expected a value, got an empty cell"),
        (TABLE.assign(cost=["1", "2", "3%", "4"]), "row 3, column 'cost'"),
        ({"source": TABLE, "values": {"y": 1}}, "values: there is no column 'y'"),
        ("absent.csv", "absent.csv: cannot be read"),
        ([{"x": 1}], "expected a store, a table file"),
    ],
)
def test_prior_evaluations_name_the_cause_of_bad_input(tmp_path, source, message):
    with pytest.raises(sk.InputError, match=message):
        read_priors(tmp_path, source)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": sk.GA()},
        {"algorithm": sk.GA(), "asynchronous": True},
        {"algorithm": sk.DE(), "islands": 2},
        {"algorithm": sk.LSHADE()},
        {"algorithm": sk.Portfolio()},
        {"asynchronous": True, "islands": 2},
    ],
)
def test_prior_evaluations_start_every_algorithm(options):
    genomes = np.random.default_rng(0).normal(3, 0.01, (30, 8))
    table = pd.DataFrame(genomes).add_prefix("x").assign(fitness=((genomes - 3) ** 2).sum(axis=1))
    result = sk.minimize(
        lambda x: ((x - 3) ** 2).sum(),
        sk.Reals(-5, 5, 8),
        prior_evaluations=table,
        evaluations=40,
        workers=0,
        seed=1,
        **options,
    )
    assert result.evaluations == 40
    assert result.best.fitness <= table["fitness"].min()
    if not isinstance(options.get("algorithm"), sk.Portfolio):  # which keeps no old genome
        assert result.population.fitness.min() <= table["fitness"].min()


@pytest.mark.parametrize("algorithm", [None, sk.GA()])
def test_run_with_prior_evaluations_resumes_without_their_file(tmp_path, algorithm):
    def stop_early(result):
        return result.evaluations >= 6

    TABLE.assign(cost=TABLE["cost"] + 9).to_csv(path := tmp_path / "log.csv")
    options = {"prior_evaluations": path, "algorithm": algorithm, "evaluations": 24, **OPTIONS}
    expected = sk.evolve(simulate, SPACE, **options)
    sk.evolve(simulate, SPACE, store=tmp_path / "run.db", callback=stop_early, **options)
    path.unlink()
    result = sk.evolve(simulate, SPACE, store=tmp_path / "run.db", **options)
    assert result.population.fitness.tolist() == expected.population.fitness.tolist()
    assert (sk.export(tmp_path / "run.db")["worker"] == "prior").sum() == len(TABLE)


def test_prior_evaluation_can_meet_the_target():
    result = sk.evolve(simulate, SPACE, prior_evaluations=TABLE, target=0, **OPTIONS)
    assert (result.stopped, result.best.fitness) == ("target", -1.25)
    assert "-1.25" in str(result)


def test_prior_evaluations_join_the_front():
    result = sk.evolve(
        lambda genome: {"cost": 10.0, "size": 10.0},
        SPACE,
        objectives={"cost": "min", "size": "max"},
        prior_evaluations=TABLE.assign(size=[50, 20, 60, 15]),
        evaluations=5,
        workers=0,
    )
    assert sorted(result.front.fitness.tolist()) == [[-1.25, 20], [3.5, 50], [7.75, 60]]


def test_store_with_only_prior_evaluations_accepts_a_corrected_run(tmp_path):
    options = {"prior_evaluations": TABLE, "store": tmp_path / "run.db", **OPTIONS}
    with pytest.raises(sk.FitnessError):
        sk.evolve(lambda genome: genome["typo"], SPACE, evaluations=30, **options)
    assert sk.evolve(simulate, SPACE, evaluations=5, **options).evaluations == 5
    assert len(sk.export(tmp_path / "run.db")) == len(TABLE) + 5


def test_refusal_of_a_changed_store_names_prior_evaluations(old_store):
    with pytest.raises(sk.InputError, match="prior_evaluations="):
        sk.Optimizer(SPACE | {"x": sk.Real(0, 2)}, {"cost": "min"}, store=old_store)


def test_spec_resolves_prior_evaluations_against_its_directory(tmp_path):
    TABLE.to_csv(tmp_path / "log.csv")
    text = """
        objectives = { cost = "min" }
        prior_evaluations = [{ source = "log.csv", values = { y = 0.5 } }]
        fitness = { function = "builtins:len" }
        space.x = { type = "real", low = 0, high = 1 }
        space.y = { type = "real", low = 0, high = 1 }
    """
    result = sk.evolve(**read_spec(tmp_path / "run.toml", text), evaluations=2, workers=0)
    assert result.best.genome == {"x": 0.5, "y": 0.5}


def test_many_prior_evaluations_leave_the_models_their_share_of_a_small_budget():
    space = {"x": sk.Real(0, 2), "y": sk.Real(0, 1), "n": sk.Integer(1, 10_000)}
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(3000), "y": rng.random(3000), "n": range(1, 3001)})

    def compute_cost(genome):
        return (genome["x"] - 1.4) ** 2 + (genome["y"] - 0.5) ** 2

    table["cost"] = compute_cost(table)
    result = sk.evolve(compute_cost, space, prior_evaluations=table, evaluations=6, **OPTIONS)
    assert result.best.fitness < 1e-3


@pytest.mark.parametrize("genomes", [[[1, 2], [3]], [{"a": [1], "b": "x"}, {"a": [2]}]])
def test_prior_evaluations_restore_custom_genomes_from_a_file(tmp_path, genomes):
    space = sk.Custom(lambda rng: [0])
    options = {"algorithm": sk.GA(crossover=lambda a, b, rng: a, mutation=lambda a, rng: a)}
    with sk.Optimizer(space, store=tmp_path / "old.db", **options) as optimizer:
        optimizer.tell(genomes[0], 1)
        optimizer.tell(genomes[1], 2)
    write_table(sk.export(tmp_path / "old.db"), tmp_path / "old.csv")
    result = sk.Optimizer(space, prior_evaluations=tmp_path / "old.csv", **options).result
    assert result.population.genomes.tolist() == genomes


def test_prior_evaluation_of_a_lower_fidelity_is_not_the_best():
    result = sk.minimize(
        lambda genome, fidelity: 5.0,
        {"x": sk.Real(0, 1)},
        fidelity=sk.Fidelity(1, 9),
        prior_evaluations=pd.DataFrame({"x": [0.1, 0.2], "fitness": [1, 2], "fidelity": [3, 9]}),
        evaluations=2,
        workers=0,
    )
    assert result.best.fitness == 2


def test_prior_evaluations_take_every_row_of_an_inexpensive_run(tmp_path):
    options = {"algorithm": sk.DE(), "evaluations": 40, "store": tmp_path / "old.db", **OPTIONS}
    result = sk.evolve(lambda x: {"cost": x @ x, "first": x[0]}, sk.Reals(0, 1, 3), **options)
    for source in (result, tmp_path / "old.db"):
        table = read_priors(tmp_path, source, sk.Reals(0, 2, 3))
        assert len(table) == 40
        assert table["first"].tolist() == table["x0"].tolist()


def test_prior_evaluations_skip_rows_that_a_column_marks_as_pruned(tmp_path):
    table = read_priors(tmp_path, TABLE.assign(pruned=[False, True, False, True]))
    assert table["cost"].tolist() == [3.5, 7.75]


def test_prior_evaluations_reject_another_sqlite_database(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "study.db")) as connection:
        connection.execute("CREATE TABLE trials (trial_id INTEGER)")
    with pytest.raises(sk.InputError, match=r"study.db: expected a skerry store.*trials_dataframe"):
        read_priors(tmp_path, tmp_path / "study.db")


@pytest.mark.parametrize(
    ("space", "genome"), [(sk.Subset(9, 2), [3, 7]), (sk.Categories(["a", None], 2), [None, "a"])]
)
def test_prior_evaluations_read_subsets_and_categories(tmp_path, space, genome):
    (tmp_path / "old.csv").write_text(f"x0,x1,cost\n{genome[0] or ''},{genome[1]},1.5\n")
    optimizer = sk.Optimizer(space, {"cost": "min"}, prior_evaluations=tmp_path / "old.csv")
    assert optimizer.result.best.genome.tolist() == genome
