"""Runs with `fidelity`: the budget, the result, determinism, stores and every entry point."""

import functools
import json
import sys
import time
from unittest import mock

import numpy as np
import pytest

import skerry as sk
from benchmarks.model_based.simulation import simulate_run
from skerry.api.config import validate_options
from skerry.api.request_models import build_request_model
from skerry.api.spec import apply_overrides, read_spec

FIDELITY = sk.Fidelity(1, 8)
SPACE = {"a": sk.Real(-2, 2), "b": sk.Real(-2, 2)}
OBJECTIVES = {"near": "min", "far": "max"}

minimize = functools.partial(sk.minimize, fidelity=FIDELITY, workers=0, seed=1, evaluations=10)


def compute_loss(genome, fidelity):
    return (genome["a"] - 1) ** 2 + genome["b"] ** 2 + 1 / fidelity


def generate_losses(genome):
    for step in range(1, 9):
        yield compute_loss(genome, step)


def generate_objectives(genome):
    for loss in generate_losses(genome):
        yield {"near": loss, "far": genome["a"], "size": abs(genome["b"])}


def raise_at_full_fidelity(genome, fidelity):
    if fidelity == 8:
        raise MemoryError("the model is too large")
    return compute_loss(genome, fidelity)


def raise_in_half_of_space(genome, fidelity):
    if genome["b"] < 0:
        raise ValueError("diverged")
    return compute_loss(genome, fidelity)


def stop_at(evaluation_count):
    def interrupt_run(result):
        if result.evaluations >= evaluation_count:
            raise KeyboardInterrupt

    return interrupt_run


def assert_best_has_full_fidelity(result):
    assert result.best.fitness == compute_loss(result.best.genome, 8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"evaluations": 1},
        {"evaluations": 2},
        {"concurrency": 32},
        {"asynchronous": True},
        {"islands": 3},
        {"islands": 3, "asynchronous": True},
        {"islands": sk.Islands(2, every=4)},
        {"initial": [{"a": 0.0, "b": 1.0}, {"a": 1.0, "b": 1.0}]},
        {"initial": [{"a": 0.0, "b": 1.0}, {"a": 1.0, "b": 1.0}], "asynchronous": True},
        {"constraints": lambda genome: genome["a"] - 0.5},
    ],
    ids=lambda options: "-".join(options),
)
def test_run_counts_its_budget_in_full_evaluations(tmp_path, options):
    result = minimize(
        generate_losses, SPACE, store=tmp_path / "run.db", **{"evaluations": 7} | options
    )

    table, budget = sk.export(tmp_path / "run.db"), options.get("evaluations", 7)
    island_count = table["island"].nunique()
    assert budget - island_count < table["fidelity"].sum() / 8 <= budget
    assert (result.evaluations, result.stopped, result.failures) == (budget, "evaluations", 0)
    assert result.pruned == (table["status"] == "pruned").sum() >= budget - 1
    assert_best_has_full_fidelity(result)
    assert result.best.fitness == table.loc[table["fidelity"] == 8, "fitness"].min()
    assert sk.load(tmp_path / "run.db").to_dict() == result.to_dict() | {"seconds": mock.ANY}


def test_run_finds_a_better_genome_than_without_early_stopping():
    plain = minimize(lambda genome: compute_loss(genome, 8), SPACE, fidelity=None)

    assert minimize(compute_loss, SPACE).best.fitness - 1 / 8 < (plain.best.fitness - 1 / 8) / 10


def test_run_recovers_from_a_low_fidelity_with_the_opposite_optimum():
    def compute_misleading_loss(genome, fidelity):
        return ((genome - (2 if fidelity == 8 else -2)) ** 2).sum()

    result = minimize(compute_misleading_loss, sk.Reals(-5, 5, size=2), evaluations=35)

    assert result.best.fitness < 0.5  # it is 32 at the optimum of the low fidelity


@pytest.mark.parametrize(
    "limit", [{"generations": 0}, {"generations": 3}, {"patience": 1}, {"seconds": 1e-3}], ids=str
)
def test_run_ends_with_a_full_evaluation_under_any_limit(limit):
    options = {"evaluations": None, "concurrency": 3} | limit

    result = minimize(lambda genome, fidelity: float(fidelity), SPACE, **options)

    assert (result.stopped, result.best.fitness) == (*limit, 8)


def test_target_is_reached_only_at_the_full_fidelity():
    result = minimize(lambda genome, fidelity: float(fidelity), SPACE, target=5)

    assert (result.stopped, result.best.fitness) == ("evaluations", 8)


@pytest.mark.parametrize("islands", [1, 2])
def test_synchronous_result_is_the_same_on_any_number_of_workers(islands):
    run = functools.partial(minimize, generate_losses, SPACE, concurrency=4, islands=islands)
    expected = run()

    result, _ = simulate_run(run, 3, iter(np.random.default_rng(0).uniform(1, 9, 1000)))

    assert (result.best.genome, result.pruned) == (expected.best.genome, expected.pruned)


def test_asynchronous_workers_stay_within_the_budget():
    run = functools.partial(minimize, compute_loss, SPACE, asynchronous=True, concurrency=6)

    result, pool = simulate_run(run, 6, iter(np.random.default_rng(0).uniform(1, 9, 1000)))

    assert 9 < sum(evaluation.genome[-1] for evaluation in pool.evaluations) / 8 <= 10
    assert_best_has_full_fidelity(result)


def test_front_has_the_full_fidelity_and_satisfies_the_constraints(tmp_path):
    options = {"constraints": {"size": {"max": 1}}, "store": tmp_path / "run.db", "workers": 0}
    result = sk.evolve(
        generate_objectives,
        SPACE,
        objectives=OBJECTIVES,
        fidelity="1:8",
        evaluations=12,
        seed=1,
        **options,
    )

    assert len(result.front) >= 3
    for genome, fitness in result.front:
        assert fitness == {"near": compute_loss(genome, 8), "far": genome["a"]}
        assert abs(genome["b"]) <= 1
    table = sk.export(tmp_path / "run.db")
    assert table.loc[table["pareto"], "fidelity"].tolist() == [8] * len(result.front)


def test_interrupt_before_the_first_promotion_reports_no_result():
    calls = iter(range(6))

    def interrupt_run(genome, fidelity):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return compute_loss(genome, fidelity)

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(interrupt_run, SPACE, concurrency=4)

    assert caught.value.result is None


def test_failures_are_counted_apart_from_pruned_evaluations(tmp_path):
    result = minimize(raise_in_half_of_space, SPACE, store=tmp_path / "run.db")

    counts = sk.export(tmp_path / "run.db")["status"].value_counts()
    assert (result.failures, result.pruned) == (counts["raised"], counts["pruned"])
    retried = minimize(
        compute_loss, SPACE, store=tmp_path / "run.db", retry_failed=True, accept_changes=True
    )
    assert (retried.failures, retried.evaluations) == (0, 10)


@pytest.mark.parametrize("evaluations", [5, 100])
def test_run_fails_early_if_no_full_evaluation_succeeds(evaluations):
    with pytest.raises(sk.FitnessError, match=r"(?s)full fidelity \(\d\d?\).*too large"):
        minimize(raise_at_full_fidelity, SPACE, evaluations=evaluations)


def test_timeout_ends_a_generator_in_its_subprocess():
    def generate_slowly(genome):
        time.sleep(60 * (genome["a"] == 2))
        yield from generate_losses(genome)

    initial = [{"a": 2.0, "b": 0.0}]
    result = minimize(generate_slowly, SPACE, evaluations=3, evaluation_timeout=1, initial=initial)

    assert result.failure_counts["timed out"] >= 1
    assert_best_has_full_fidelity(result)
    assert result.get_learning_curves()["fidelity"].max() == 8


@pytest.mark.parametrize("noisy", [False, True])
def test_random_fitness_is_resampled_at_the_full_fidelity(noisy):
    def generate_samples(genome, rng):
        for step in range(1, 9):
            yield step + 0.01 * rng.normal() + 0.01 * genome["a"]

    result = minimize(generate_samples, SPACE, evaluations=15, noisy=noisy)

    assert (result.evaluations, result.best.sample_count) == (15, 3)
    assert result.best.fitness == pytest.approx(8, abs=0.1)


def test_space_within_the_budget_is_enumerated_at_the_full_fidelity():
    result = minimize(compute_loss, {"a": sk.Integer(0, 2), "b": sk.Integer(0, 1)})

    assert (result.evaluations - result.reused, result.pruned) == (6, 0)


def test_run_without_a_budget_stops_when_its_space_is_exhausted():
    result = minimize(
        compute_loss, {"a": sk.Integer(0, 2), "b": sk.Integer(0, 1)}, evaluations=None
    )

    assert (result.stopped, result.best.genome) == ("exhausted", {"a": 1, "b": 0})


def test_small_space_is_screened_without_repeats():
    result = minimize(compute_loss, {"a": sk.Integer(-1, 2), "b": sk.Integer(-1, 1)})

    assert (result.best.genome, result.pruned, result.reused) == ({"a": 1, "b": 0}, 12, 0)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_resume_repeats_no_evaluation(tmp_path, asynchronous):
    run = functools.partial(
        minimize, generate_losses, SPACE, evaluations=12, asynchronous=asynchronous
    )
    with pytest.raises(KeyboardInterrupt):
        run(store=tmp_path / "run.db", callback=stop_at(5))

    result = run(store=tmp_path / "run.db")

    table = sk.export(tmp_path / "run.db")
    assert not table.duplicated(["a", "b", "fidelity"]).any()
    assert 11 < table["fidelity"].sum() / 8 <= result.evaluations == 12
    if not asynchronous:
        assert result.get_learning_curves().equals(run().get_learning_curves())


@pytest.mark.parametrize("options", [{}, {"concurrency": 3}], ids=str)
def test_finished_run_can_be_extended(tmp_path, options):
    minimize(compute_loss, SPACE, store=tmp_path / "run.db", evaluations=6)

    result = minimize(compute_loss, SPACE, store=tmp_path / "run.db", evaluations=11, **options)

    table = sk.export(tmp_path / "run.db")
    assert 10 < table["fidelity"].sum() / 8 <= result.evaluations == 11
    assert result.best.fitness == table.loc[table["fidelity"] == 8, "fitness"].min()
    with pytest.raises(sk.InputError, match=r"fidelity: it was \[1, 8\], and is now \[1, 9\]"):
        minimize(compute_loss, SPACE, store=tmp_path / "run.db", fidelity=sk.Fidelity(1, 9))


def test_learning_curves_are_read_back_from_the_store(tmp_path):
    result = minimize(generate_losses, SPACE, store=tmp_path / "run.db")

    curves = sk.load(tmp_path / "run.db").get_learning_curves()

    assert curves.equals(result.get_learning_curves())
    assert curves["fitness"].tolist() == [
        compute_loss(row, row["fidelity"]) for row in curves.to_dict("records")
    ]
    steps = curves.groupby(["pruned", "curve"])["fidelity"].agg(tuple)
    assert (set(steps[True]), set(steps[False])) == ({(1, 2)}, {tuple(range(1, 9))})
    assert result.best.extras == {}
    assert result.get_importances().attrs["r_squared"]["fitness"] > 0.9
    assert f"{result.pruned} evaluations" in result.format_summary_fields()["pruned"]


def test_prior_evaluations_keep_their_fidelity(tmp_path):
    first = minimize(compute_loss, SPACE, store=tmp_path / "first.db", evaluations=6)
    wider = SPACE | {"a": sk.Real(-3, 3)}

    result = minimize(
        compute_loss,
        wider,
        prior_evaluations=tmp_path / "first.db",
        store=tmp_path / "run.db",
        evaluations=3,
    )

    table = sk.export(tmp_path / "run.db")
    assert (table["prior"] & (table["status"] == "pruned")).sum() == first.pruned
    assert not table.duplicated(["a", "b", "fidelity"]).any()
    assert result.best.fitness <= first.best.fitness
    assert_best_has_full_fidelity(result)


@pytest.mark.parametrize(("high", "source_type"), [(20, "store"), (20, "result"), (5, "store")])
def test_prior_evaluations_of_another_fidelity_are_screened_first(tmp_path, high, source_type):
    first = minimize(compute_loss, SPACE, store=tmp_path / "first.db", evaluations=6)
    source = first if source_type == "result" else tmp_path / "first.db"
    options = {"fidelity": sk.Fidelity(1, high), "prior_evaluations": source, "seed": 2}
    sk.Optimizer(SPACE, store=tmp_path / "ask.db", **options).close()

    result = minimize(compute_loss, SPACE, store=tmp_path / "run.db", evaluations=2, **options)

    table = sk.export(tmp_path / "run.db")
    assert table.loc[0, ["a", "b"]].to_dict() == first.best.genome
    assert set(table["fidelity"]) == {round(high / 4), high}
    assert result.best.fitness == compute_loss(result.best.genome, high)
    assert result.best.fitness <= compute_loss(first.best.genome, high)
    with sk.Optimizer(SPACE, store=tmp_path / "ask.db", **options) as optimizer:
        assert optimizer.ask().genome == first.best.genome


@pytest.mark.parametrize("algorithm", [sk.GA(), sk.DE(), sk.NSGA2()], ids=repr)
def test_steady_state_algorithm_screens_and_resumes(tmp_path, algorithm):
    run = functools.partial(
        minimize, compute_loss, SPACE, algorithm=algorithm, evaluations=30, concurrency=2
    )
    with pytest.raises(KeyboardInterrupt):
        run(store=tmp_path / "run.db", callback=stop_at(15))

    result = run(store=tmp_path / "run.db")

    table = sk.export(tmp_path / "run.db")
    screened = table.loc[table["fidelity"] == 2, "fitness"] - 1 / 2
    assert screened[-20:].median() < screened[:8].median() / 4
    assert not table.duplicated(["a", "b", "fidelity"]).any()
    assert_best_has_full_fidelity(result)
    assert result.get_learning_curves().equals(run().get_learning_curves())


def test_generator_without_fidelity_names_the_keyword():
    with pytest.raises(sk.FitnessError, match=r"a generator; .* fidelity=Fidelity\(low, high\)"):
        minimize(generate_losses, SPACE, fidelity=None)


def test_optimizer_returns_trials_and_restores_the_pending_ones(tmp_path):
    create_optimizer = functools.partial(
        sk.Optimizer, SPACE, fidelity=FIDELITY, evaluations=6, seed=1, store=tmp_path / "run.db"
    )
    with create_optimizer() as optimizer:
        first, *others = optimizer.ask(3)
        optimizer.tell(first, compute_loss(*first))
        with pytest.raises(sk.SkerryError, match="at the full fidelity"):
            _ = optimizer.result
        with pytest.raises(sk.InputError, match="genome: expected a trial from ask"):
            optimizer.tell(others[0].genome, 0.0)
        with pytest.raises(sk.InputError, match="fidelity: expected 2 or 8, got 3"):
            optimizer.tell(others[0]._replace(fidelity=3), 0.0)

    with create_optimizer() as optimizer:
        assert optimizer.pending == others
        rounded = {name: round(value, 4) for name, value in others[0].genome.items()}
        trials = [sk.FidelityTrial(rounded, 2), others[1]]
        for trial in trials:
            optimizer.tell(trial, compute_loss(*trial))
        while 2 + sum(trial.fidelity for trial in trials) < 6 * 8:
            trials.append(optimizer.ask())
            optimizer.tell(trials[-1], compute_loss(*trials[-1]))

        assert (optimizer.pending, trials[-1].fidelity, optimizer.result.evaluations) == ([], 8, 6)
        assert_best_has_full_fidelity(optimizer.result)
        assert optimizer.ask().fidelity == 2


def test_command_receives_the_fidelity_and_retains_only_full_evaluations(tmp_path):
    command = sk.Command(["echo", "{{fidelity:d}}"], keep_best=1, best_directory=tmp_path / "best")

    result = minimize(command, sk.Reals(0, 1, size=2), evaluations=2)

    assert (result.best.fitness, result.pruned, command([0, 0], fidelity=3)) == (8, 4, 3)
    assert [path.read_text() for path in tmp_path.rglob("stdout*")] == ["8\n"]


def test_spec_flag_and_request_set_the_fidelity(write_file):
    write_file("staged_model.py", "def train(x):\n    yield from range(8)\n")
    path = write_file(
        "spec.toml",
        'objectives = { loss = "min" }\nworkers = 0\nfidelity = { low = 1, high = 4 }\n'
        'space = { type = "reals", low = 0, high = 1, size = 2 }\n'
        'fitness = { function = "staged_model.py:train" }\n',
    )
    arguments = read_spec(path, path.read_text())
    request = build_request_model("Options", "", is_resume=False)(fidelity="1:8", evaluations=2)
    flags = validate_options(request.model_dump(exclude_none=True))

    result = sk.evolve(**apply_overrides(arguments, json.loads(json.dumps(flags))))

    assert (arguments["fidelity"], result.best.fitness) == (sk.Fidelity(1, 4), 7)


@pytest.mark.parametrize(
    ("fitness", "space", "options", "message"),
    [
        (lambda genome: 0, SPACE, {}, "fidelity: expected a fitness function that yields"),
        (generate_losses, SPACE, {"fidelity": "0.1:1"}, "integer bounds for a generator"),
        (compute_loss, SPACE, {"fidelity": 8}, r"fidelity: expected Fidelity\(low, high\)"),
        (compute_loss, SPACE, {"fidelity": "9:8"}, "fidelity: low: expected at most high"),
        (compute_loss, SPACE, {"fidelity": "0:8"}, "fidelity: low: expected a number above 0"),
        (compute_loss, SPACE, {"vectorized": True}, "fidelity: requires vectorized=False"),
        (compute_loss, SPACE, {"algorithm": sk.LSHADE()}, "algorithm: expected Surrogate"),
        (compute_loss, sk.Bits(8), {}, r'or a dict .*got Bits. Pass \{"genes": Bits'),
        (sk.Command([sys.executable]), SPACE, {}, "fidelity: expected the placeholder"),
    ],
)
def test_unsupported_run_is_rejected_before_it_starts(fitness, space, options, message):
    with pytest.raises(sk.InputError, match=message):
        minimize(fitness, space, **options)
