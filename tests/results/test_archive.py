"""The scores, tables and heat maps of `result.archive`."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import skerry as sk
from skerry.storage.archive_metrics import encode_archive

DESCRIPTORS = {"u": (0, 4, 4), "v": (0, 2, 2), "w": (0, 2, 2)}
# The fitness, and then the descriptors.
ROWS = [(5, 0.5, 0, 0), (4, 0.7, 0, 0), (2, 0.5, 0, 1), (3, 9, 1, 0)]


def create_result(direction):
    algorithm = sk.MAPElites(DESCRIPTORS)
    optimizer = sk.Optimizer({"index": sk.Integer(0, 9)}, {"y": direction}, algorithm=algorithm)
    for index, row in enumerate(ROWS):
        optimizer.tell({"index": index}, dict(zip("yuvw", row, strict=True)))
    return optimizer.result


@pytest.mark.parametrize(
    ("direction", "indices", "default_score", "score_from_3"),
    [("max", [0, 3, 2], 10, 2), ("min", [2, 3, 1], 3, 1)],
)
def test_archive_sorts_and_scores_its_elites(direction, indices, default_score, score_from_3):
    archive = pickle.loads(pickle.dumps(create_result(direction).archive))
    table = archive.to_dataframe()
    assert list(table) == ["index", "y", "u", "v", "w"]
    assert table.to_numpy().tolist() == [[index, *ROWS[index]] for index in indices]
    assert archive.bins[1].tolist() == [3, 1, 0]
    assert archive.coverage == 3 / 16
    assert (archive.compute_qd_score(), archive.compute_qd_score(3)) == (
        default_score,
        score_from_3,
    )


def test_heat_map_shows_the_best_fitness_over_the_other_descriptors():
    archive = create_result("min").archive
    np.testing.assert_equal(archive.compute_heat_map(["u"]).fitness, [2, np.nan, np.nan, 3])
    _, edges, fitness = archive.compute_heat_map(["w", "u"], max_bin_count=2)
    assert edges[1].tolist() == [0, 2, 4]
    np.testing.assert_equal(fitness, [[4, 3], [2, np.nan]])
    with pytest.raises(sk.InputError, match="unknown descriptor 'x'"):
        archive.plot(["x"])
    with pytest.raises(sk.InputError, match="one or two distinct names"):
        archive.plot(["u", "v", "w"])
    with pytest.raises(sk.InputError, match="expected a list of names"):
        archive.plot(object())


@pytest.mark.parametrize(
    ("names", "y_label", "values"), [(None, "v", [5, 3]), (["w"], "", [5, 2])], ids=str
)
def test_plot_colors_the_filled_cells(names, y_label, values):
    ax = create_result("max").archive.plot(names)
    assert ax.get_ylabel() == y_label
    assert ax.collections[0].get_array().compressed().tolist() == values
    plt.close(ax.figure)


def test_summary_json_and_dashboard_metrics_describe_the_archive():
    result = create_result("max")
    assert "3 of 16 cells (18.8%)" in str(result)
    archive = json.loads(json.dumps(result.to_dict(), allow_nan=False))["archive"]
    descriptors = {"u": 0.5, "v": 0, "w": 0}
    assert archive["elites"][0] == {
        "genome": {"index": 0},
        "fitness": 5,
        "descriptors": descriptors,
    }
    maps = encode_archive(result.archive, sign=-1)["maps"]
    assert [heat_map["names"] for heat_map in maps] == [["u", "v"], ["u", "w"], ["v", "w"]]
    assert maps[2]["rows"] == [[5, 3], [2, None]]


def test_result_of_another_algorithm_has_no_archive():
    assert not hasattr(sk.minimize(sum, sk.Bits(4), evaluations=4, workers=0), "archive")
