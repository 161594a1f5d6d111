"""Tables and plots of evaluations that were pruned before the full fidelity."""

import time

from matplotlib.figure import Figure

import skerry as sk


def train_model(genome):
    time.sleep(0.002)
    for epoch in range(1, 10):  # a pruned value dominates every full one
        yield {"loss": genome["rate"] + epoch, "cost": epoch - genome["rate"] * genome["size"]}


def test_pruned_rows_appear_only_in_the_export_and_the_timeline(tmp_path):
    space, store = {"rate": sk.Real(0, 1), "size": sk.Integer(1, 3)}, tmp_path / "run.db"
    options = {"evaluations": 6, "seed": 1, "workers": 0, "store": store}
    objectives = {"loss": "min", "cost": "min"}
    live = sk.evolve(
        train_model, space, objectives=objectives, fidelity=sk.Fidelity(1, 9), **options
    )
    table = sk.export(store)
    is_full = table["fidelity"] == 9
    assert 0 < is_full.sum() < len(table)
    assert table["status"].tolist() == is_full.map({True: "ok", False: "pruned"}).tolist()
    assert sorted(table["loss"][table["pareto"]]) == live.front.fitness[:, 0].tolist()
    for result in (live, sk.load(store)):
        top = result.get_top(100)
        assert list(top) == [*space, *objectives, "feasible"]
        assert sorted(top["loss"]) == sorted(table["loss"][is_full])
        assert set(result.get_importances().index) == set(space)
        collections = result.plot_timeline(Figure().subplots()).collections
        bar_counts = {bars.get_label(): len(bars.get_paths()) for bars in collections}
        assert bar_counts == table["status"].value_counts().to_dict()
