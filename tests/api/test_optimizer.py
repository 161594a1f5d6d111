import contextlib

import numpy as np
import pytest

import skerry as sk

SPACE = {"heat": sk.Real(20, 90), "dose": sk.Real(0.01, 10, log=True), "stir": sk.Choice(0, 1)}
REALS = sk.Reals(-5, 5, 4)
DISTANCES = np.random.default_rng(0).random((12, 12))
GENERATIONAL_CASES = {
    "CMAES": (sk.CMAES(surrogate=False), REALS),
    "CMAES with surrogate": (sk.CMAES(surrogate=True), REALS),
    "CMAES on integers": (sk.CMAES(), sk.Integers(-9, 9, 4)),
    "LSHADE": (sk.LSHADE(), REALS),
    "Portfolio": (sk.Portfolio(), REALS),
    "EAX": (sk.EAX(DISTANCES), sk.Permutation(12)),
    "mixed list": ([sk.CMAES(), sk.DE()], REALS),
}


def run_experiment(genome):
    return {"yield": genome["stir"] - abs(genome["heat"] - 61) / 9, "dose": genome["dose"]}


def compute_fitness(x):
    return float(((x.cumsum() - 1.5) ** 2).sum())


def tell_all(optimizer, genomes):
    for genome in genomes:
        optimizer.tell(genome, compute_fitness(genome))


@pytest.mark.parametrize("islands", [1, sk.Islands(2, every=2)])
def test_results_told_out_of_order_converge(islands):
    optimizer = sk.Optimizer(SPACE, {"yield": "max"}, seed=1, islands=islands)
    for _ in range(60):
        optimizer.ask(5)
        for genome in optimizer.pending[:-6:-1]:
            optimizer.tell(genome, run_experiment(genome))
    best = optimizer.result.best
    assert optimizer.result.evaluations == 300
    assert best.fitness > 0.95
    assert best.extras == {"dose": best.genome["dose"]}


@pytest.mark.parametrize("algorithm", [None, sk.LSHADE()], ids=["steady-state", "generational"])
def test_store_keeps_pending_and_told_genomes(algorithm, tmp_path):
    store = tmp_path / "run.db"
    options = {"objectives": {"yield": "max"}, "store": store, "seed": 1, "algorithm": algorithm}
    with sk.Optimizer(SPACE, **options) as optimizer:
        first, failed, *pending = optimizer.ask(4)
        optimizer.tell(first, 0.5)
        optimizer.tell(failed, OSError("the flask broke"))
    external = {"heat": 61, "dose": 1, "stir": 1}
    with sk.Optimizer(SPACE, **options) as optimizer:
        assert optimizer.pending == pending
        assert optimizer.ask() not in [first, failed, *pending]
        optimizer.tell(pending[0], None)
        optimizer.tell(external, 0.9)
        with pytest.raises(sk.InputError, match="already told"):
            optimizer.tell(first, 0.6)
        with pytest.raises(sk.InputError, match="expected one number"):
            optimizer.tell(pending[1], "high")
        assert len(optimizer.pending) == 2
    result = sk.load(store)
    assert (result.best.genome, result.evaluations, result.failures) == (external, 4, 2)
    assert "the flask broke" in sk.export(store).cause[1]


@pytest.mark.parametrize(
    ("algorithm", "space"), [(None, sk.Bits(5)), (sk.LSHADE(), sk.Integers(0, 1, 3))]
)
def test_ask_returns_each_genome_of_a_small_space_once(algorithm, space):
    optimizer = sk.Optimizer(space, algorithm=algorithm, population=4, seed=1)
    for _ in range(int(space.get_cardinality())):
        genome = optimizer.ask()
        optimizer.tell(genome, genome.sum())
    with pytest.raises(sk.SkerryError, match="no new genome"):
        optimizer.ask()


@contextlib.contextmanager
def expect_write_error(optimizer):
    database = optimizer._store._writer.database
    database.query("PRAGMA query_only = ON")
    with pytest.raises(sk.StoreError):
        yield
    database.query("PRAGMA query_only = OFF")


@pytest.mark.parametrize("algorithm", [None, sk.LSHADE()], ids=["steady-state", "generational"])
@pytest.mark.parametrize("noisy", [False, True])
def test_ask_and_tell_can_be_repeated_after_a_store_error(tmp_path, noisy, algorithm):
    options = {"seed": 1, "noisy": noisy, "algorithm": algorithm}
    expected = sk.Optimizer(SPACE, **options).ask(2)
    with sk.Optimizer(SPACE, store=tmp_path / "run.db", **options) as optimizer:
        optimizer._store._writer.flush()
        with expect_write_error(optimizer):
            optimizer.ask(2)
        assert optimizer.pending == []
        assert optimizer.ask(2) == expected
        for _ in range(2):
            with expect_write_error(optimizer):
                optimizer.tell(expected[0], 1.0)
        optimizer.tell(expected[1], 2.0)
        optimizer.tell(expected[0], 1.0)
        assert (optimizer.result.evaluations, optimizer.pending) == (2, [])
    assert sk.export(tmp_path / "run.db").fitness.tolist() == [1.0, 2.0]


@pytest.mark.parametrize("round_value", [lambda x: float(f"{x:.3g}"), np.float32])
def test_rounded_genome_resolves_its_pending_request(round_value):
    optimizer = sk.Optimizer(SPACE, seed=1)
    first, second = optimizer.ask(2)
    rounded = first | {name: float(round_value(first[name])) for name in ("heat", "dose")}
    optimizer.tell(rounded, 1.0)
    assert optimizer.pending == [second]
    assert optimizer.result.best.genome == pytest.approx(rounded, rel=1e-11)


def test_nearby_genome_that_is_not_a_rounding_leaves_the_request_pending():
    optimizer = sk.Optimizer({"x": sk.Real(0, 1), "count": sk.Integer(0, 999)}, seed=1)
    genome = optimizer.ask()
    for change in (
        {"x": genome["x"] + 1e-4},
        {"x": round(genome["x"])},
        {"count": genome["count"] + 1},
    ):
        optimizer.tell(genome | change, 1.0)
    assert optimizer.pending == [genome]


@pytest.mark.parametrize("islands", [None, sk.Islands(2, every=3)], ids=["default", "islands"])
@pytest.mark.parametrize("name", GENERATIONAL_CASES)
def test_generational_algorithm_follows_the_trajectory_of_minimize(name, islands):
    algorithm, space = GENERATIONAL_CASES[name]
    options = {"algorithm": algorithm, "islands": islands, "seed": 2}
    optimizer = sk.Optimizer(space, **options)
    for _ in range(14):
        tell_all(optimizer, optimizer.ask(1000)[::-1])
    generation = optimizer.result.generations
    expected = sk.minimize(compute_fitness, space, evaluations=1000, workers=0, **options)
    row_count = min(generation, 10)
    assert row_count >= 5
    assert optimizer.result.history[:row_count] == expected.history[:row_count]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("name", GENERATIONAL_CASES)
def test_generational_algorithm_resumes_within_a_generation(name, noisy, tmp_path):
    algorithm, space = GENERATIONAL_CASES[name]
    if noisy and "surrogate" in name:
        algorithm = sk.CMAES()
    options = {"algorithm": algorithm, "seed": 2, "noisy": noisy}
    external = sk.Optimizer(space, seed=9).ask()

    def run_step(optimizer, step):
        tell_all(optimizer, optimizer.pending)
        if step == 2:
            tell_all(optimizer, [external])
        tell_all(optimizer, optimizer.ask(9)[1:])

    uninterrupted = sk.Optimizer(space, **options)
    for step in range(10):
        run_step(uninterrupted, step)
        with sk.Optimizer(space, store=tmp_path / "run.db", **options) as resumed:
            run_step(resumed, step)
            assert np.array_equal(resumed.pending, uninterrupted.pending)
    assert resumed.result.history == uninterrupted.result.history
    assert sk.load(tmp_path / "run.db").evaluations == uninterrupted.result.evaluations


def test_ask_raises_while_the_whole_generation_is_pending():
    optimizer = sk.Optimizer(REALS, algorithm=sk.CMAES(), population=6, seed=1)
    genomes = optimizer.ask(10)
    assert len(genomes) == 6
    tell_all(optimizer, genomes[1:])
    assert optimizer.result.evaluations == 5
    with pytest.raises(sk.SkerryError, match="of which 1 are pending"):
        optimizer.ask()
    optimizer.tell(genomes[0], None)
    assert len(optimizer.ask(10)) == 6


def test_cmaes_learns_from_rounded_genomes():
    optimizer = sk.Optimizer(REALS, algorithm=sk.CMAES(), population=10, seed=1)
    for _ in range(25):
        tell_all(optimizer, [genome.round(3) for genome in optimizer.ask(10)])
    result = optimizer.result
    assert result.best.fitness < 0.01
    for genome, fitness in zip(result.population.genomes, result.population.fitness, strict=True):
        assert fitness == compute_fitness(genome)


def test_cmaes_moves_to_a_better_external_genome():
    optimum = np.array([1.5, 0, 0, 0])
    optimizer = sk.Optimizer(REALS, algorithm=sk.CMAES(0.1, [-4] * 4), population=6, seed=1)
    tell_all(optimizer, [optimum])
    tell_all(optimizer, optimizer.ask(6))
    assert np.abs(optimizer.ask(6) - optimum).max() < 1


def test_generation_after_total_failure_is_restored(tmp_path):
    options = {"algorithm": sk.CMAES(), "population": 6, "seed": 1, "store": tmp_path / "run.db"}
    with sk.Optimizer(REALS, **options) as optimizer:
        for genome in optimizer.ask(6):
            optimizer.tell(genome, None)
        tell_all(optimizer, optimizer.ask(6)[:3])
    with sk.Optimizer(REALS, **options) as optimizer:
        with pytest.raises(sk.SkerryError, match="of which 3 are pending"):
            optimizer.ask()
        tell_all(optimizer, optimizer.pending)
    assert sk.export(options["store"]).generation.tolist() == [0] * 6 + [1] * 6


def test_generations_that_the_cache_completed_are_restored(tmp_path):
    space, store = sk.Integers(0, 50, size=3), tmp_path / "run.db"
    options = {"algorithm": sk.LSHADE(), "population": 6, "seed": 1, "store": store}
    with sk.Optimizer(space, **options) as optimizer:
        tell_all(optimizer, optimizer.ask(6))
        while True:
            generation = optimizer.result.generations
            genomes = optimizer.ask(6)
            if optimizer.result.generations > generation:
                break
            tell_all(optimizer, genomes)
        optimizer.tell([0, 49, 0], -1)
        expected = optimizer.result.history
    with sk.Optimizer(space, **options) as optimizer:
        assert optimizer.result.history == expected
        assert np.array_equal(optimizer.pending, genomes)


def test_repeated_ask_of_a_converged_algorithm_changes_nothing():
    optimizer = sk.Optimizer(sk.Permutation(8), algorithm=sk.EAX(DISTANCES[:8, :8]), seed=1)
    tours = sk.Tours(DISTANCES[:8, :8])
    with pytest.raises(sk.SkerryError, match="has converged"):
        while True:
            genome = optimizer.ask()
            optimizer.tell(genome, tours(genome))
    evaluation_count = optimizer.result.evaluations
    with pytest.raises(sk.SkerryError, match="has converged"):
        optimizer.ask()
    assert optimizer.result.evaluations == evaluation_count


def test_result_before_the_first_generation_holds_all_external_genomes():
    optimizer = sk.Optimizer(REALS, algorithm=sk.CMAES(), seed=1)
    tell_all(optimizer, np.random.default_rng(0).uniform(-5, 5, (20, 4)))
    assert len(optimizer.result.population) == optimizer.result.evaluations == 20
