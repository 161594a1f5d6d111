"""The answers to queries, compared with the export and with the methods of `Result`."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.service.analysis import queries, table_reader

RELEASED_STORES = sorted(Path(__file__).parents[2].glob("fixtures/format_1/stores/*.db"))


@pytest.fixture(scope="module")
def exported(study_store):
    return sk.export(study_store)


@pytest.fixture
def query_rows(send_query, study_store):
    def query_table(store_path=study_store, filters=None, limit=1000, **options):
        query = queries.RowsQuery(filters=json.dumps(filters or {}), limit=limit, **options)
        page = send_query(store_path, query)
        return pd.DataFrame(page["rows"], columns=page["columns"])

    return query_table


def test_rows_have_names_and_values_of_export(query_rows, exported):
    rows = query_rows(sort="evaluation")
    assert set(exported.columns) - set(rows.columns) == {"weights"}
    for name in exported.columns.drop(["weights", "cause", "finished"]):
        assert rows[name].dropna().tolist() == exported[name].dropna().tolist(), name
    assert rows[["weights[0]", "weights[1]"]].to_numpy().tolist() == list(
        map(list, exported.weights)
    )
    assert rows.y.isna().equals(rows.model != "tree")


def test_rows_are_ranked_by_default(query_rows):
    rows = query_rows()
    groups = 3 - rows.pareto.astype(int) - rows.feasible - (rows.status_ == "ok")
    assert groups.is_monotonic_increasing
    assert set(groups) == {0, 1, 2, 3}
    assert rows.gain[rows.pareto].is_monotonic_decreasing


@pytest.mark.parametrize("descending", [False, True])
def test_rows_sort_missing_values_last(query_rows, exported, descending):
    expected = exported.sort_values("y", ascending=not descending, kind="stable").index
    assert query_rows(sort="y", descending=descending).evaluation.tolist() == expected.tolist()


def test_rows_start_at_page_of_anchor(query_rows):
    ranked = query_rows().evaluation.tolist()
    assert query_rows(limit=10, anchor=ranked[37]).evaluation.tolist() == ranked[30:40]
    assert query_rows(limit=10, offset=5, anchor=10**30).evaluation.tolist() == ranked[5:15]


@pytest.mark.parametrize(
    ("filters", "expression"),
    [
        ({"x": ">0.5", "status": "!= 1"}, "x > 0.5 and status != 1"),
        ({"status": "2"}, "status == 2"),
        ({"y": "1e-2..0.5"}, "0.01 <= y <= 0.5"),
        ({"y": "missing"}, "model != 'tree'"),
        ({"y": "!missing", "x": ""}, "model == 'tree'"),
        ({"y": "!=5"}, "model == 'tree'"),
        ({"model": "RE"}, "model == 'tree'"),
        ({"model": "</b>&"}, "model not in ('tree', 'linear')"),
        ({"model": "!=linear", "pareto": "true"}, "model != 'linear' and pareto"),
        ({"finished": ">2020-01-01 10:00", "status_": "=raised"}, "status_ == 'raised'"),
    ],
)
def test_filters_select_matching_rows(query_rows, exported, filters, expression):
    expected = exported.query(expression).index.tolist()
    assert query_rows(filters=filters, sort="evaluation").evaluation.tolist() == expected
    assert expected


@pytest.mark.parametrize("condition", [".*", "=tre", "' OR 1=1 --", "("])
def test_filters_treat_condition_as_literal_text(query_rows, condition):
    assert query_rows(filters={"model": condition}).empty


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (queries.RowsQuery(filters='{"x": "large"}'), "x: expected a condition such as"),
        (queries.RowsQuery(filters='{"z": "1"}'), "filters: expected the name of a column"),
        (queries.RowsQuery(filters='{"x": 1}'), "filters: expected a JSON object of strings"),
        (queries.RowsQuery(sort="z"), "sort: expected the name of a column, got 'z'"),
        (queries.RowQuery(index=1000), "index: expected less than"),
    ],
)
def test_invalid_query_raises_input_error(send_query, study_store, query, message):
    with pytest.raises(sk.InputError, match=message):
        send_query(study_store, query)


def test_top_and_importances_equal_those_of_result(send_query, study_store, exported):
    result = sk.load(study_store)
    importances = send_query(study_store, queries.ImportancesQuery())
    expected = result.get_importances()
    assert importances["parameters"] == expected.index.tolist()
    np.testing.assert_allclose(importances["shares"], expected)

    page = send_query(study_store, queries.TopQuery(count=8))
    top = pd.DataFrame(page["rows"], columns=page["columns"])
    assert top.x.tolist() == result.get_top(8).x.tolist() == exported.x[top.evaluation].tolist()


def test_failures_are_grouped_with_their_parameter_values(send_query, study_store, exported):
    groups = send_query(study_store, queries.FailuresQuery())["groups"]
    key_error, value_error = sorted(groups, key=lambda group: group["summary"])
    too_large = exported.x[exported.x > 0.8]
    assert value_error["count"] == len(too_large)
    assert value_error["summary"].endswith(f"at {too_large.iloc[0]}")
    first_range = value_error["parameters"][0]
    assert (first_range["name"], first_range["low"]) == ("x", too_large.min())
    assert first_range["coverage"] == len(too_large) / len(exported)
    assert key_error["count"] == len(exported.query("status == 4 and x <= 0.8"))
    assert key_error["parameters"][0]["name"] == "status"


def test_scatter_omits_failures_and_inactive_values(send_query, study_store, exported):
    scatter = send_query(study_store, queries.ScatterQuery(x="y", y="gain"))
    active = exported.query("model == 'tree' and status_ == 'ok'")
    assert {group["name"]: set(group["indices"]) for group in scatter["groups"]} == {
        "Pareto front": set(active.query("pareto").index),
        "completed": set(active.query("feasible and not pareto").index),
        "infeasible": set(active.query("not feasible").index),
    }
    assert scatter["axes"][0]["log"]


def test_inexpensive_run_has_row_for_each_point_of_front(query_rows, tmp_path):
    options = {"objectives": {"a": "min", "b": "max"}, "population": 20, "generations": 8}
    path = tmp_path / "run.db"
    result = sk.evolve(lambda x: x, sk.Reals(0, 1, 2), workers=0, seed=0, store=path, **options)
    front = query_rows(path, {"pareto": "true"})
    assert set(zip(front.x0, front.x1, strict=True)) == set(map(tuple, result.front.genomes))


def test_prior_evaluations_are_marked_and_absent_from_timeline(send_query, query_rows, tmp_path):
    def compute_cost(parameters):
        time.sleep(0.001)
        return parameters["x"]

    prior = pd.DataFrame({"x": [0.3, 0.6], "fitness": [0.3, 0.6]})
    options = {"algorithm": sk.DE(), "population": 5, "evaluations": 10, "seed": 0, "workers": 0}
    path = tmp_path / "run.db"
    sk.minimize(compute_cost, {"x": sk.Real(0, 1)}, prior_evaluations=prior, store=path, **options)
    assert query_rows(path, {"prior": "true"}).x.tolist() == [0.3, 0.6]
    assert send_query(path, queries.TimelineQuery())["workers"] == ["inline"]


def test_pruned_evaluations_are_neither_best_nor_failures(send_query, query_rows, tmp_path):
    def train_model(parameters):
        for epoch in range(1, 10):
            time.sleep(0.001)
            yield parameters["x"] + epoch  # so a pruned value is the lowest

    path = tmp_path / "run.db"
    options = {"fidelity": sk.Fidelity(1, 9), "evaluations": 6, "seed": 0, "workers": 0}
    result = sk.minimize(train_model, {"x": sk.Real(0, 1)}, store=path, **options)
    rows = query_rows(path)
    assert (rows.x[0], rows.fidelity[0]) == (result.best.genome["x"], 9)
    assert send_query(path, queries.FailuresQuery())["failure_count"] == 0
    pruned, *_ = send_query(path, queries.ScatterQuery(x="fidelity", y="fitness"))["groups"]
    assert (pruned["name"], pruned["indices"]) == (
        "pruned",
        rows.evaluation[rows.fidelity < 9].tolist(),
    )


def test_run_with_only_failures_has_failure_groups(send_query, tmp_path):
    with sk.Optimizer({"x": sk.Real(0, 1)}, store=tmp_path / "run.db") as optimizer:
        optimizer.tell(optimizer.ask(), ValueError("invalid"))
    assert send_query(tmp_path / "run.db", queries.FailuresQuery())["failure_count"] == 1
    assert send_query(tmp_path / "run.db", queries.TopQuery())["rows"] == []


def test_oversized_store_is_refused(send_query, study_store, tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_CELL_COUNT", 1000)
    with pytest.raises(sk.StoreError, match="Download the evaluations instead"):
        send_query(Path(shutil.copy(study_store, tmp_path)), queries.ColumnsQuery())


@pytest.mark.parametrize("released_path", RELEASED_STORES, ids=lambda path: path.stem)
def test_released_store_has_table_and_charts(send_query, released_path, tmp_path):
    path = Path(shutil.copy(released_path, tmp_path))
    description = send_query(path, queries.ColumnsQuery())
    names = {column["role"]: column["name"] for column in reversed(description["columns"])}
    page = send_query(path, queries.RowsQuery(limit=1))
    best_fitness = page["rows"][0][page["columns"].index(names["objective"])]
    scatter = send_query(path, queries.ScatterQuery(x=names["parameter"], y=names["objective"]))
    assert best_fitness in scatter["groups"][-1]["values"][1]
    assert send_query(path, queries.TimelineQuery()).get("row_count", 0) <= page["row_count"]
    assert send_query(path, queries.FailuresQuery())["failure_count"] < page["row_count"]


@pytest.mark.parametrize("is_dict", [False, True])
def test_large_genome_is_abbreviated_and_identifies_its_row(is_dict, send_query, tmp_path):
    def evaluate_slowly(genome):
        time.sleep(0.001)
        return (genome["weights"] if is_dict else genome).sum()

    space, store = sk.Reals(-1, 1, size=1001), tmp_path / "run.db"
    options = {"algorithm": sk.EvolutionStrategy(), "evaluations": 20, "seed": 1, "workers": 0}
    sk.minimize(evaluate_slowly, {"weights": space} if is_dict else space, store=store, **options)

    top = send_query(store, queries.TopQuery(count=3))["rows"]

    assert all(len(row[0]) < 150 and "1,001 genes" in row[0] for row in top)
    assert [row[-1] for row in top] == sk.export(store)["fitness"].nsmallest(3).index.tolist()
