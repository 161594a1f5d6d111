"""`MAPElites` keeps the best evaluation of each cell, on every path of its descriptors."""

import itertools
import sys
import time
from fractions import Fraction

import numpy as np
import pytest

import skerry as sk

SPACE = sk.Reals(-1, 1, 6)
DESCRIPTORS = {"u": (-1.5, 1.5, 8), "v": (-1.5, 1.5, 8)}


def evaluate(x):
    """Evaluate one genome or a batch."""
    x = x.T
    return {"fitness": ((x - 0.3) ** 2).sum(axis=0), "u": x[0] + x[1], "v": x[2] + x[3]}


def run_search(fitness=evaluate, space=SPACE, descriptors=DESCRIPTORS, **options):
    defaults = {"evaluations": 600, "seed": 1, "workers": 0, "algorithm": sk.MAPElites(descriptors)}
    return sk.minimize(fitness, space, **defaults | options)


def get_contents(archive):
    return archive.genomes.tolist(), archive.fitness.tolist(), archive.descriptors.tolist()


def assert_best_of_each_cell(archive, genomes):
    values = evaluate(np.vstack(genomes))
    bins = (np.column_stack([values["u"], values["v"]]) + 1.5) * 8 / 3
    expected = np.full((8, 8), np.nan)
    np.fmin.at(expected, tuple(bins.clip(0, 7).astype(int).T), values["fitness"])
    np.testing.assert_allclose(archive.compute_heat_map().fitness, expected)
    values = evaluate(archive.genomes)
    np.testing.assert_allclose(archive.fitness, values["fitness"])
    assert archive.descriptors.T.tolist() == [values["u"].tolist(), values["v"].tolist()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vectorized": True},
        {"asynchronous": True},
        {"asynchronous": True, "vectorized": True, "islands": 2},
        {"islands": sk.Islands(3, every=4)},
        {"population": 1, "evaluations": 50},
        {"population": 7, "initial": np.linspace(-1, 1, 120).reshape(20, 6)},
        {"concurrency": 50},
        {"evaluations": None, "generations": 2},
    ],
    ids=str,
)
def test_archive_holds_the_best_evaluation_of_each_cell(options):
    genomes = []
    result = run_search(lambda x: genomes.append(x) or evaluate(x), **options)
    assert_best_of_each_cell(result.archive, genomes)
    assert result.archive.fitness[0] == result.best.fitness


@pytest.mark.parametrize("gene_count", [20, 60])
def test_search_fills_cells_that_random_genomes_never_reach(gene_count):
    def project_genes(x):
        u, v = x.reshape(len(x), 2, -1).mean(axis=2).T
        return {"fitness": x.var(axis=1), "u": u, "v": v}

    descriptors = {"u": (-0.8, 0.8, 12), "v": (-0.8, 0.8, 12)}
    space = sk.Reals(-1, 1, gene_count)
    archive = run_search(
        project_genes, space, descriptors, vectorized=True, evaluations=20_000
    ).archive
    u, v = archive.descriptors.T
    assert archive.coverage > 0.95
    assert np.median(archive.fitness - ((u - v) / 2) ** 2) < 0.06  # 0.33 for a random genome


def test_search_is_invariant_to_the_direction_and_scale_of_the_fitness():
    def evaluate_scaled(x):
        return evaluate(x) | {"fitness": -(2.0**100) * evaluate(x)["fitness"]}

    options = {"evaluations": 600, "seed": 1, "workers": 0, "algorithm": sk.MAPElites(DESCRIPTORS)}
    scaled = sk.maximize(evaluate_scaled, SPACE, **options).archive
    assert scaled.genomes.tolist() == run_search().archive.genomes.tolist()


@pytest.mark.parametrize(
    ("space", "to_vector"),
    [
        (sk.Bits(24), lambda bits: bits * 2.0 - 1),
        (sk.Integers(-9, 9, 24), lambda integers: integers / 9),
        (sk.Permutation(48), lambda order: order[:24] / 23.5 - 1),
        (
            {"sign": sk.Choice(-1, 0, 1), "x": sk.Reals(-1, 1, 24)},
            lambda genome: genome["sign"] * genome["x"],
        ),
    ],
    ids=["bits", "integers", "permutation", "dict"],
)
def test_search_covers_more_cells_than_random_genomes(space, to_vector):
    def describe(genome):
        x = to_vector(genome)
        return {"fitness": np.abs(np.diff(x)).sum(), "u": x[:12].mean(), "v": x[12:].mean()}

    descriptors = {"u": (-1, 1, 13), "v": (-1, 1, 13)}
    searched = run_search(describe, space, descriptors, evaluations=2000).archive
    sampled = run_search(describe, space, descriptors, evaluations=2000, population=2000).archive
    assert searched.coverage > 1.25 * sampled.coverage
    assert [describe(genome)["fitness"] for genome in searched.genomes] == searched.fitness.tolist()


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"asynchronous": True}], ids=str)
def test_archive_survives_an_interruption_and_the_store(options, tmp_path):
    call_numbers, genomes = itertools.count(1), []
    last_call = 9 if options.get("vectorized") else 70

    def interrupt_once(x):
        time.sleep(0.001 * len(np.atleast_2d(x)))  # so that every evaluation is stored
        if next(call_numbers) == last_call:
            raise KeyboardInterrupt
        genomes.append(x)
        return evaluate(x) | {"u": evaluate(x)["u"][..., None]}  # an array of one number

    options |= {"evaluations": 120, "store": tmp_path / "run.db"}
    with pytest.raises(KeyboardInterrupt):
        run_search(interrupt_once, **options)
    archive = run_search(interrupt_once, **options).archive
    assert_best_of_each_cell(archive, genomes)
    assert get_contents(sk.load(options["store"]).archive) == get_contents(archive)
    with pytest.raises(sk.InputError, match="'u'"):
        run_search(interrupt_once, descriptors={"u": (0, 1, 2)}, **options)


@pytest.mark.parametrize("vectorized", [False, True])
def test_priors_of_an_inexpensive_run_fill_another_grid(vectorized, tmp_path):
    first = run_search(vectorized=vectorized, store=tmp_path / "run.db")
    assert sk.export(tmp_path / "run.db").equals(first.archive.to_dataframe())
    for source in (first, first.archive.to_dataframe(), tmp_path / "run.db"):
        options = {"evaluations": 1, "prior_evaluations": source, "islands": 2}
        archive = run_search(descriptors={"u": DESCRIPTORS["u"]}, **options).archive
        expected = first.archive.compute_heat_map(["u"]).fitness
        np.testing.assert_allclose(archive.compute_heat_map().fitness, expected)


def test_optimizer_takes_descriptors_in_any_order_and_after_a_restart(tmp_path):
    options, genomes = {"algorithm": sk.MAPElites(DESCRIPTORS), "store": tmp_path / "run.db"}, []
    for _ in range(2):
        with sk.Optimizer(SPACE, evaluations=64, **options) as optimizer:
            for _ in range(4):
                for genome in optimizer.ask(4)[::-1]:
                    optimizer.tell(
                        genome, evaluate(genome) | {"u": Fraction(evaluate(genome)["u"])}
                    )
                    genomes.append(genome)
            with pytest.raises(sk.InputError, match="expected 'v'"):
                optimizer.tell(np.zeros(6), {"fitness": 1, "u": 0})
            assert_best_of_each_cell(optimizer.result.archive, genomes)


def test_earlier_result_or_archive_as_initial_keeps_every_elite():
    earlier = run_search()
    assert len(earlier.archive) > len(earlier.population)
    for initial in (earlier, earlier.archive):
        result = run_search(initial=initial, evaluations=len(earlier.archive))
        assert get_contents(result.archive) == get_contents(earlier.archive)


def test_command_reports_descriptors():
    script = "print('cost', 1 + {{x}}, 'size', 2 * {{x}})"
    patterns = {"fitness": r"cost (\S+)", "size": r"size (\S+)"}
    command = sk.Command([sys.executable, "-SIc", script], patterns=patterns)
    result = run_search(command, {"x": sk.Real(0, 1)}, {"size": (0, 2, 9)}, evaluations=3)
    table = result.archive.to_dataframe()
    assert table["size"].tolist() == (2 * table["x"]).tolist() != []


def test_migration_gives_each_island_the_elites_of_its_sources():
    def count_elites(migrants):
        result = run_search(islands=sk.Islands(2, every=1, migrants=migrants), evaluations=200)
        island_sizes = [len(archive) for archive in result._summary.elite_archives]
        return min(island_sizes) / len(result.archive)

    assert count_elites(0) < 0.85 < count_elites(2)


def test_search_reaches_a_small_feasible_region_and_archives_nothing_else():
    constraints = [{"v": {"min": 1.9}}, lambda x: np.abs(x[4] - 0.8) - 0.02]
    assert len(run_search(constraints=constraints, evaluations=20).archive) == 0
    archive = run_search(constraints=constraints, evaluations=3000).archive
    assert len(archive) > 4
    assert archive.descriptors[:, 1].min() >= 1.9
    assert np.abs(archive.genomes[:, 4] - 0.8).max() <= 0.02


def test_noisy_run_resamples_its_elites():
    def add_noise(x, rng):
        return evaluate(x) | {"fitness": rng.normal()}

    medians = [
        np.median(run_search(add_noise, noisy=noisy, evaluations=2000).archive.fitness)
        for noisy in (False, True)
    ]
    assert medians[0] < medians[1] - 0.4


def test_patience_counts_an_improvement_of_any_cell():
    options = {"patience": 20, "population": 8, "evaluations": 5000}
    result = run_search(lambda x: evaluate(x) | {"fitness": 1}, **options)
    assert result.stopped == "patience"
    assert result.generations > 25
    assert result.archive.coverage > 0.9


@pytest.mark.parametrize("vectorized", [False, True])
def test_nan_descriptor_fails_its_evaluation(vectorized):
    def hide_negative(x):
        return evaluate(x) | {"v": np.where(evaluate(x)["v"] < 0, np.nan, evaluate(x)["v"])}

    result = run_search(hide_negative, vectorized=vectorized)
    assert result.failure == "It returned NaN for v."
    assert result.archive.descriptors[:, 1].min() >= 0


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("fitness", "message"),
    [
        (lambda x: {"fitness": x.T[0], "u": x.T[0]}, "expected 'v'"),
        (lambda x: x.T[0], "expected a dict of one number for each of fitness, u, v"),
    ],
)
def test_missing_descriptor_stops_the_run(fitness, message, vectorized):
    with pytest.raises(sk.FitnessError, match=message):
        run_search(fitness, vectorized=vectorized)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"descriptors": {}}, "descriptors: expected a dict of 1 to 30 names"),
        ({"descriptors": {"u": (0, 1)}}, r"u: expected \(low, high, bin_count\), got \(0, 1\)"),
        ({"descriptors": {"u": (0, "1", 2)}}, r"u: expected \(low, high, bin_count\)"),
        ({"descriptors": {"u": (1, 1, 5)}}, "u: expected finite bounds with low < high"),
        ({"descriptors": {"u": (0, np.inf, 5)}}, "u: expected finite bounds"),
        ({"descriptors": {"u": (0, 1, 2.5)}}, "u: bin_count: expected an integer of at least 1"),
        ({"descriptors": dict.fromkeys("abcd", (0, 1, 100))}, "at most 10,000,000 cells"),
        ({"descriptors": {"fitness": (0, 1, 5)}}, "other than the objective's"),
        ({"algorithm": [sk.MAPElites(DESCRIPTORS), sk.GA()]}, "on every island"),
        ({"fidelity": sk.Fidelity(1, 9)}, "does not support early stopping"),
    ],
)
def test_invalid_configuration_raises_input_error(options, message):
    with pytest.raises(sk.InputError, match=message):
        run_search(**options)
