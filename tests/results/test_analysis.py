"""The tables and plots of a result, from each source of results."""

import pickle
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import skerry as sk

OPTIONS = {"seed": 1, "workers": 0, "algorithm": sk.GA(), "population": 20}
SPACE = {
    "model": sk.Choice("svm", "tree"),
    "rate": sk.Real(1e-6, 1, log=True),
    "depth": sk.Integer(1, 4, active_if={"model": "tree"}),
    "unused": sk.Reals(0, 1, size=2),
}


def compute_loss(genome):
    if genome["unused"][0] > 0.9:
        raise ValueError("diverged")
    loss = 2 * abs(np.log10(genome["rate"]) + 4) + genome.get("depth", 0) / 2
    return {"fitness": loss, "double": 2 * loss}


def compute_slow_loss(genome):
    time.sleep(0.002)
    return compute_loss(genome)


def compute_sphere(genomes):
    return genomes**2 @ [4, 2, 1]


def assert_equal_answers(result, expected):
    pd.testing.assert_frame_equal(result.get_top(1000), expected.get_top(1000))
    pd.testing.assert_frame_equal(result.get_importances(), expected.get_importances())


def create_axes():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def result():
    return sk.minimize(compute_loss, SPACE, evaluations=100, **OPTIONS)


def test_top_lists_every_distinct_success_of_a_fast_function_in_order():
    values = {}

    def record_value(genome):
        values[tuple(genome.tolist())] = value = float(genome @ [1, 10, 100])
        return value

    result = sk.maximize(record_value, sk.Integers(0, 9, size=3), evaluations=200, **OPTIONS)
    top = result.get_top(1000)
    assert list(top) == ["x0", "x1", "x2", "fitness", "feasible"]
    assert top["fitness"].tolist() == sorted(values.values(), reverse=True)
    assert (top[["x0", "x1", "x2"]] @ [1, 10, 100] == top["fitness"]).all()
    assert len(result.get_top(3)) == 3


def test_top_has_parameters_and_extras_and_no_failures(result):
    top = result.get_top(1000)
    assert list(top) == [*SPACE, "fitness", "feasible", "double"]
    assert result.failures and top["fitness"].is_monotonic_increasing
    assert top["fitness"][0] == result.best.fitness
    assert top["double"].tolist() == (2 * top["fitness"]).tolist()
    assert top["depth"].dtype == "Int64"
    assert top["depth"].isna().tolist() == (top["model"] == "svm").tolist()


def test_top_merges_genomes_that_differ_in_inactive_parameters():
    space = {"use": sk.Choice(False, True), "size": sk.Real(1, 2, active_if={"use": True})}
    result = sk.minimize(lambda genome: genome.get("size", 0), space, evaluations=60, **OPTIONS)
    assert result.get_top(5)["use"].tolist() == [False, True, True, True, True]


def test_top_lists_infeasible_genomes_last_by_violation():
    constraints = [lambda genome: 3 - genome[0]]
    space = sk.Integers(0, 5, size=1)
    result = sk.minimize(np.sum, space, constraints=constraints, evaluations=60, **OPTIONS)
    top = result.get_top(6)
    assert top["x0"].tolist() == [3, 4, 5, 2, 1, 0]
    assert top["feasible"].tolist() == [True] * 3 + [False] * 3


def test_top_averages_the_samples_of_a_noisy_optimizer():
    optimizer = sk.Optimizer({"size": sk.Integer(1, 9)}, noisy=True, seed=1)
    for size, value in [(1, 5.0), (1, 5.0), (1, 8.0), (2, 1.0), (2, 1.0), (3, None), (4, 7.0)]:
        optimizer.tell({"size": size}, value)
    top = optimizer.result.get_top(5)
    assert top[["size", "fitness"]].to_numpy().tolist() == [[2, 1], [1, pytest.approx(6)], [4, 7]]
    assert top["sample_count"].tolist()[1:] == [3, 1]
    with pytest.raises(sk.SkerryError, match="expected timed evaluations"):
        optimizer.result.plot_timeline()


def test_top_starts_with_the_reported_best_of_a_noisy_run():
    def add_noise(genome, rng):
        return genome @ genome + rng.normal()

    result = sk.minimize(add_noise, sk.Reals(-1, 1, size=2), noisy=True, evaluations=200, **OPTIONS)
    first = result.get_top(1).iloc[0]
    assert first[["x0", "x1"]].tolist() == result.best.genome.tolist()
    assert (first["fitness"], first["sample_count"]) == (
        result.best.fitness,
        result.best.sample_count,
    )


@pytest.mark.parametrize("count", [0, 2.0, True, "3"])
def test_top_rejects_an_invalid_count(result, count):
    with pytest.raises(sk.InputError, match="count: expected an integer of at least 1"):
        result.get_top(count)


def test_importances_name_each_parameter_and_array_element(result):
    shares = result.get_importances()["fitness"]
    assert shares.index[0] == "rate"
    assert set(shares.index[-2:]) == {"unused[0]", "unused[1]"}
    assert shares.sum() == pytest.approx(1)


def test_importances_warn_if_the_parameters_explain_little(caplog):
    def hash_genome(genome):
        return np.sin(1e9 * genome.sum())

    sk.minimize(hash_genome, sk.Reals(0, 1, size=3), evaluations=100, **OPTIONS).get_importances()
    assert "The importances for 'fitness' are unreliable" in caplog.text


def test_importances_reject_a_permutation():
    result = sk.minimize(lambda order: order[0], sk.Permutation(9), evaluations=20, **OPTIONS)
    assert len(result.get_top(5)) == 5
    with pytest.raises(sk.SkerryError, match="space: expected a dict of parameters or an array"):
        result.get_importances()


@pytest.mark.parametrize("fitness", [compute_loss, compute_slow_loss])
def test_answers_are_equal_after_resume_load_and_pickling(fitness, result, tmp_path):
    store = tmp_path / "run.db"
    for budget in (50, 100, 100):
        resumed = sk.minimize(fitness, SPACE, evaluations=budget, store=store, **OPTIONS)
    loaded = sk.load(store)
    store.unlink()
    for other in (resumed, loaded, pickle.loads(pickle.dumps(loaded))):
        assert_equal_answers(other, result)


def test_answers_of_an_optimizer_include_earlier_processes(tmp_path):
    for _ in range(2):
        with sk.Optimizer(sk.Reals(0, 1, size=3), store=tmp_path / "run.db", seed=1) as optimizer:
            for genome in optimizer.ask(5):
                optimizer.tell(genome, compute_sphere(genome))
    assert len(optimizer.result.get_top(100)) == 10
    assert_equal_answers(sk.load(tmp_path / "run.db"), optimizer.result)


def test_answers_of_a_long_inexpensive_run_use_bounded_memory():
    options = OPTIONS | {"population": 500, "vectorized": True, "evaluations": 100_000}
    result = sk.minimize(compute_sphere, sk.Reals(-1, 1, size=3), **options)
    top = result.get_top(100_000)
    assert 5000 < len(top) <= 10_501
    assert top["fitness"][0] == result.best.fitness
    expected = [16 / 21, 4 / 21, 1 / 21]
    assert result.get_importances()["fitness"].tolist() == pytest.approx(expected, abs=0.02)


def test_top_reads_a_store_of_an_earlier_release(tmp_path):
    store = tmp_path / "run.db"
    store.write_bytes((Path(__file__).parents[1] / "storage" / "format-1.db").read_bytes())
    assert len(sk.load(store).get_top(3)) == 3


def test_front_table_matches_the_pareto_column_and_the_printed_result(tmp_path):
    def evaluate_design(genome):
        time.sleep(0.002)
        return {"cost": genome["size"] + genome.get("extra", 0), "gain": genome["size"] ** 2}

    space = {
        "size": sk.Integer(1, 4),
        "kind": sk.Choice("plain\x1b[2J", "extended"),
        "extra": sk.Integer(1, 2, active_if={"kind": "extended"}),
    }
    store, objectives = tmp_path / "run.db", {"cost": "min", "gain": "max"}
    options = {"constraints": {"gain": {"max": 9}}, "store": store, "evaluations": 100} | OPTIONS
    result = sk.evolve(evaluate_design, space, objectives=objectives, **options)
    front, exported = result.front.to_dataframe(), sk.export(store)
    assert list(front) == [*space, *objectives, "feasible"]
    assert front["size"].tolist() == [1, 2, 3] and front["extra"].isna().all()
    expected_flags = exported["extra"].isna() & (exported["size"] < 4)
    assert exported["pareto"].tolist() == expected_flags.tolist()
    assert result.get_top(3)["cost"].tolist() == front["cost"].tolist()
    rows = [line.split() for line in str(sk.load(store)).splitlines()]
    assert ["cost", "gain", "size", "kind", "extra"] in rows
    assert ["3", "9", "3", r"plain\x1b[2J", "-"] in rows


def test_front_prints_evenly_spaced_points_of_a_large_front():
    objectives = {"first": "min", "second": "max"}
    space = sk.Reals(0, 1, size=1)
    result = sk.evolve(
        lambda x: (x[0], x[0]), space, objectives=objectives, evaluations=60, **OPTIONS
    )
    lines = repr(result.front).splitlines()
    assert lines[-1].startswith(f"20 of {len(result.front)} shown")
    assert float(lines[-2].split()[0]) == pytest.approx(result.front.fitness.max(), rel=1e-5)


def test_parameter_plot_shows_the_active_rows_on_the_parameter_scale(result):
    top = result.get_top(1000)
    ax = result.plot_parameter("rate", ax=create_axes())
    assert ax.get_xscale() == "log"
    assert sorted(ax.collections[0].get_offsets()[:, 0]) == pytest.approx(sorted(top["rate"]))
    ax = result.plot_parameter("depth", ax=create_axes())
    assert len(ax.collections[0].get_offsets()) == top["depth"].count()
    with pytest.raises(sk.InputError, match=r"name: expected one of .*'rate'.*got 'rat'"):
        result.plot_parameter("rat")
    with pytest.raises(sk.InputError, match=r"objective: expected one of \['fitness'\]"):
        result.plot_parameter("rate", "loss")


def test_parallel_coordinates_draw_a_line_for_each_genome(result):
    ax = result.plot_parallel_coordinates(["model", "depth"], ax=create_axes())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["model", "depth", "fitness"]
    assert len(ax.collections[0].get_segments()) == len(result.get_top(1000))
    assert {"svm", "tree", "inactive"} <= {text.get_text() for text in ax.texts}


def test_timeline_draws_a_bar_for_each_evaluation_without_overlap():
    result = sk.minimize(compute_slow_loss, SPACE, evaluations=40, **OPTIONS)
    ax = result.plot_timeline(create_axes())
    bars = {collection.get_label(): collection.get_paths() for collection in ax.collections}
    assert list(bars) == ["ok", "raised"]
    intervals = sorted(tuple(path.vertices[1:3, 0]) for path in bars["ok"] + bars["raised"])
    assert len(intervals) == result.evaluations - result.reused
    assert (np.diff(np.ravel(intervals)) >= 0).all()


def test_plots_draw_names_and_choices_as_plain_text():
    text = r"_$\invalid{$"
    space = {text: sk.Choice(text, "b"), "x": sk.Real(0, 1)}
    objectives = {text: "min", "other": "max"}
    result = sk.evolve(
        lambda genome: [genome["x"]] * 2, space, objectives=objectives, evaluations=20, **OPTIONS
    )
    axes = Figure().subplots(3)
    result.plot_importances(axes[0])
    result.plot_parameter(text, ax=axes[1])
    result.plot_parallel_coordinates(ax=axes[2])
    axes[0].figure.draw_without_rendering()
    assert [entry.get_text() for entry in axes[0].get_legend().get_texts()] == list(objectives)
    assert axes[0].patches[0].get_width() == result.get_importances()[text]["x"]
