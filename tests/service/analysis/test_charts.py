"""The reduction of large tables to the data of the scatter plot and the timeline."""

import numpy as np
import pytest

from skerry.service.analysis import queries
from skerry.service.analysis.charts import build_scatter
from skerry.service.analysis.columns import Column
from skerry.service.analysis.table import Table
from skerry.service.analysis.timeline import build_timeline

ROW_COUNT = 100_000


@pytest.fixture(scope="module")
def table():
    """Each worker reports five evaluations of 1 s at once, and then is idle for 5 s."""
    rows = np.arange(ROW_COUNT)
    x, cost = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    x[777] = 50
    columns = [
        Column("x", "parameter", "number", x),
        Column("cost", "objective", "number", cost, direction="min"),
        Column("status", "status", "text", np.zeros(ROW_COUNT), ["ok"]),
        Column("worker", "worker", "text", rows % 2.0, ["worker 10", "worker 9"]),
        Column("seconds", "seconds", "number", np.ones(ROW_COUNT)),
        Column("finished", "finished", "time", 1e9 + rows // 10 * 10),
    ]
    return Table(columns, notice=None)


def test_scatter_keeps_best_and_outlying_points(table):
    completed, best = build_scatter(table, queries.ScatterQuery(x="x", y="cost"))["groups"]
    assert best["indices"] == [table.get_column("cost", "y").values.argmin()]
    assert 777 in completed["indices"]
    assert 300 < len(completed["indices"]) <= 800


def test_timeline_shows_utilization_of_long_period(table):
    timeline = build_timeline(table, queries.TimelineQuery())
    assert timeline["workers"] == ["worker 9", "worker 10"]
    np.testing.assert_allclose(timeline["utilization"], 0.5, atol=0.011)


def test_timeline_places_evaluations_of_one_task_in_sequence(table):
    (bars,) = build_timeline(table, queries.TimelineQuery(start=9, end=16))["bars"]
    assert bars["indices"] == list(range(10, 20))
    assert bars["starts"] == [10, 10, 11, 11, 12, 12, 13, 13, 14, 14]
