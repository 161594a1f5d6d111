"""Runs with several objectives, and the Pareto fronts that they return."""

import time

import moocore
import pytest

import skerry as sk

parametrize_run_modes = pytest.mark.parametrize(
    "options",
    [{}, {"islands": 3}, {"asynchronous": True}],
    ids=["default", "islands", "asynchronous"],
)


def is_dominated(row, rows):
    """Return whether any of `rows` dominates `row`, with every objective minimized."""
    return ((rows <= row).all(axis=1) & (rows < row).any(axis=1)).any()


@parametrize_run_modes
@pytest.mark.parametrize(("algorithm", "evaluations"), [(None, 72), (sk.NSGA2(), 4000)])
def test_front_is_non_dominated_feasible_and_covers_the_optimum(options, algorithm, evaluations):
    def simulate(x):
        return {"cost": x @ x, "benefit": -(x - 1) @ (x - 1), "first_gene": x[0]}

    front = sk.evolve(
        simulate,
        sk.Reals(-2, 2, 2),
        objectives={"cost": "min", "benefit": "max"},
        constraints={"first_gene": {"min": 0.25}},
        algorithm=algorithm,
        evaluations=evaluations,
        seed=1,
        workers=0,
        **options,
    ).front

    assert len(front) > 30
    assert moocore.is_nondominated(front.fitness * [1, -1]).all()
    for genome, fitness in front:
        assert fitness.items() <= simulate(genome).items()
        assert genome[0] >= 0.25
    extreme_costs = front.fitness[[0, -1], 0]
    assert extreme_costs == pytest.approx([0.0625, 2], abs=0.2)
    # Without the constraint, the exact front has a hypervolume of 10 / 3.
    assert 3.1 < front.hypervolume({"cost": 2, "benefit": -2}) < 10 / 3


@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_front_is_printed_plotted_stored_and_exported(objective_count, tmp_path):
    objectives = dict.fromkeys("abcde"[:objective_count], "min")
    store = tmp_path / "run.db"
    result = sk.evolve(
        lambda genomes: genomes - genomes.mean(axis=1, keepdims=True),
        sk.Reals(0, 1, objective_count),
        objectives=objectives,
        generations=5,
        store=store,
        vectorized=True,
    )

    assert str(result).startswith(f"front    {len(result.front)} genomes")
    result.plot().figure.canvas.draw()
    assert sk.load(store).to_dict()["front"] == result.to_dict()["front"]
    assert set(objectives) < set(sk.export(store).columns)
    with pytest.raises(AttributeError, match="see `front`"):
        _ = result.best


@parametrize_run_modes
def test_front_contains_every_non_dominated_expensive_evaluation(options, tmp_path, monkeypatch):
    monkeypatch.setattr("skerry.coordinator.engine.pareto_archive.MIN_ARCHIVED_EVALUATIONS", 30)

    def compute_objectives(x):
        time.sleep(0.0012)
        return x[0], 1 - x[0] + x[1]

    store = tmp_path / "run.db"
    for budget in (100, 200):  # the second run resumes the first
        result = sk.evolve(
            compute_objectives,
            sk.Reals(0, 1, 2),
            objectives={"a": "min", "b": "min"},
            evaluations=budget,
            population=8,
            store=store,
            workers=0,
            **options,
        )

    rows = sk.export(store)[["a", "b"]].to_numpy()
    expected = {tuple(row) for row in rows if not is_dominated(row, rows)}
    assert {tuple(row) for row in result.front.fitness} == expected
    assert len(sk.load(store).front) == len(expected) > 8
