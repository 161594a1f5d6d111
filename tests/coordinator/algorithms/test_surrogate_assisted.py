"""The model-guided search, through `sk.evolve` and through its own interface."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import skerry as sk
from skerry.coordinator.surrogates.candidate_filter import CandidateFilter
from skerry.shared.algorithm import State, decode_memory, encode_memory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, VIOLATION, Population, allocate_scores
from skerry.shared.random_streams import Stream

SPACE = sk.Reals(-5, 5, 3)
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
OPTIONS = {"algorithm": sk.Surrogate(), "seed": 1, "workers": 0}


def compute_ellipsoid(x):
    return float(((ROTATION @ (x - 1.3)) ** 2) @ [1, 3, 10])


def record_calls(function, calls):
    def call_and_record(genome):
        calls.append(genome)
        return function(genome)

    return call_and_record


def start_algorithm(task):
    algorithm = sk.Surrogate().build(task)
    empty = Population(task.space.allocate_genomes(0), allocate_scores(0, task.objectives))
    return algorithm, algorithm.start(empty)


def run_step(algorithm, state, step):
    """Return the next state and its batch, on shifted ellipsoids with a limit on one gene."""
    stream, pending = Stream.from_seed(1, 0, step), SPACE.allocate_genomes(0)
    state, proposal = algorithm.propose_batch(state, stream, algorithm.batch_size, pending)
    genomes = proposal.parents
    scores = allocate_scores(len(genomes), algorithm.task.objectives)
    for objective in range(algorithm.task.objectives):
        scores[:, OBJECTIVE + objective] = [compute_ellipsoid(x + objective) for x in genomes]
    constraint_values = genomes[:, :1] - 1
    scores[:, VIOLATION] = np.maximum(constraint_values[:, 0], 0)
    return algorithm.observe(state, Population(genomes, scores), constraint_values), genomes


def convert_like_checkpoint(memory):
    arrays = {key: np.array(value) for key, value in encode_memory(memory).items()}
    return {key: array if array.ndim else array.item() for key, array in arrays.items()}


@pytest.mark.parametrize("scale", [1.0, 1e-30, 1e60])
def test_surrogate_converges_at_any_scale(scale):
    result = sk.minimize(lambda x: scale * compute_ellipsoid(x), SPACE, evaluations=40, **OPTIONS)
    assert result.best.fitness < 0.01 * scale


def test_surrogate_reaches_the_boundary_of_a_returned_constraint():
    result = sk.evolve(
        lambda x: {"cost": x.sum(), "radius": x @ x},
        SPACE,
        objectives={"cost": "min"},
        constraints={"radius": {"max": 3}},
        evaluations=40,
        **OPTIONS,
    )
    assert result.best.feasible
    assert result.best.fitness < -2.99


@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_surrogate_approaches_a_pareto_set(objective_count):
    calls = []
    optima = dict(zip("abcde", np.linspace(1, 3, objective_count), strict=False))

    def compute_distances(x):
        return {
            name: (x[0] - value) ** 2 + ((x[1:] - 1) ** 2).sum() for name, value in optima.items()
        }

    objectives = dict.fromkeys(optima, "min")
    fitness = record_calls(compute_distances, calls)
    sk.evolve(fitness, SPACE, objectives=objectives, evaluations=32, **OPTIONS)
    assert calls[0].tolist() == [0, 0, 0]
    latest = np.array(calls[-10:])
    assert np.median(np.abs(latest[:, 1:] - 1)) < 0.2
    assert np.ptp(latest[:, 0]) > 0.8


def test_surrogate_optimizes_a_mixed_space():
    space = {
        "rate": sk.Real(1e-4, 1, log=True),
        "count": sk.Integer(1, 40),
        "kind": sk.Choice(*"abcde"),
        "mask": sk.Bits(3),
        "order": sk.Permutation(3),
        "fixed": sk.Real(2, 2),
    }

    def compute_error(p):
        error = (np.log10(p["rate"]) + 3) ** 2 + ((p["count"] - 7) / 5) ** 2 + (p["kind"] != "d")
        return error + p["mask"].sum() + np.abs(p["order"] - [2, 0, 1]).sum()

    assert sk.minimize(compute_error, space, evaluations=70, **OPTIONS).best.fitness < 0.01


@pytest.mark.parametrize("concurrency", [1, 7])
def test_surrogate_exhausts_a_small_space_without_repeats(concurrency):
    space = sk.Integers(0, 2, 3)
    algorithm, state = start_algorithm(Task(space, budget=100, concurrency=concurrency))
    batches = []
    for step in range(35 // concurrency):
        stream = Stream.from_seed(1, 0, step)
        state, proposal = algorithm.propose_batch(state, stream, concurrency, np.empty((0, 3)))
        batches.append(proposal.parents)
        scores = allocate_scores(concurrency, 1)
        scores[:, OBJECTIVE] = proposal.parents.sum(axis=1)
        state = algorithm.observe(state, Population(batches[-1], scores), scores[:, :0])
    genomes = np.vstack(batches)
    assert len(genomes) == 35
    assert len(np.unique(genomes[:27], axis=0)) == 27


@pytest.mark.parametrize("evaluations", [30, 20_000])
def test_surrogate_proposes_only_genomes_of_a_small_accepted_region(evaluations):
    def compute_rejections(genomes):
        return np.maximum(np.linalg.norm(genomes - 2, axis=1) - 0.1, 0)

    task = Task(SPACE, budget=evaluations, compute_rejections=compute_rejections)
    algorithm, state = start_algorithm(task)
    for step in range(15):
        state, genomes = run_step(algorithm, state, step)
        assert not compute_rejections(genomes).any()


def test_surrogate_proposes_the_least_violating_if_all_are_rejected():
    def compute_rejections(genomes):
        return 1 + np.linalg.norm(genomes - 2, axis=1)

    algorithm, state = start_algorithm(Task(SPACE, 30, compute_rejections=compute_rejections))
    _, genomes = run_step(algorithm, state, 0)
    assert compute_rejections(genomes) < 1.1


@pytest.mark.parametrize("bad_value", [np.nan, np.inf, 1e10, 1e308])
def test_surrogate_avoids_a_region_of_failures_or_penalties(bad_value):
    calls = []
    fitness = record_calls(lambda x: bad_value if x[0] > 2 else compute_ellipsoid(x), calls)
    result = sk.minimize(fitness, SPACE, evaluations=50, **OPTIONS)
    assert sum(x[0] > 2 for x in calls) < 15
    assert result.best.fitness < 1


@pytest.mark.parametrize("value", [0.0, np.inf])
def test_surrogate_spreads_genomes_on_a_constant_fitness(value):
    calls = []
    sk.minimize(record_calls(lambda x: value, calls), SPACE, evaluations=25, **OPTIONS)
    assert pdist(np.unique(calls, axis=0)).min() > 0.3
    assert len(np.unique(calls, axis=0)) == 25


def test_surrogate_finds_the_optimum_of_a_noisy_fitness():
    def compute_noisy_error(x, rng):
        return compute_ellipsoid(x) + rng.normal(0, 1)

    result = sk.minimize(compute_noisy_error, SPACE, evaluations=100, noisy=True, **OPTIONS)
    assert compute_ellipsoid(result.best.genome) < 1


# Without constraints, the local search has a narrow distribution after one batch on a quadratic.
@pytest.mark.parametrize(("constrained", "min_distance"), [(True, 1e-3), (False, 1e-5)])
def test_surrogate_keeps_a_wide_batch_apart_from_pending_genomes(constrained, min_distance):
    task = Task(SPACE, budget=2000, concurrency=100, constrained=constrained)
    algorithm, state = start_algorithm(task)
    state, evaluated = run_step(algorithm, state, 0)
    _, first = algorithm.propose_batch(state, Stream(1), 100, evaluated[:0])
    _, second = algorithm.propose_batch(state, Stream(1), 100, first.parents)
    assert pdist(np.vstack([evaluated, first.parents, second.parents])).min() > min_distance


@pytest.mark.parametrize("concurrency", [1, 3, 64])
@pytest.mark.parametrize("budget", [30, 1000, 50_000, np.inf])
def test_surrogate_sizes_are_multiples_of_concurrency(budget, concurrency):
    algorithm = sk.Surrogate().build(Task(SPACE, budget=budget, concurrency=concurrency))
    assert algorithm.batch_size % concurrency == algorithm.size % algorithm.batch_size == 0
    assert algorithm.batch_size <= max(concurrency, budget / 100)


@pytest.mark.parametrize(
    "task",
    [
        Task(SPACE, budget=100),
        Task(SPACE, budget=100, noisy=True),
        Task(SPACE, budget=3000),
        Task(SPACE, budget=3000, objectives=2),
    ],
)
def test_surrogate_continues_identically_from_a_checkpoint(task):
    algorithm, expected = start_algorithm(task)
    state = expected
    for step in range(14):
        memory = decode_memory(algorithm, convert_like_checkpoint(state.memory))
        state, _ = run_step(algorithm, State(state.population, memory), step)
        expected, _ = run_step(algorithm, expected, step)
        np.testing.assert_equal(encode_memory(state.memory), encode_memory(expected.memory))


def test_surrogate_restores_the_evaluations_of_a_released_checkpoint():
    algorithm, state = start_algorithm(Task(SPACE, budget=100, concurrency=20))
    state, genomes = run_step(algorithm, state, 0)
    stored = {"genomes": genomes, "scores": state.memory.archive.scores, "settings": np.zeros(4)}
    state, _ = run_step(algorithm, State(state.population, decode_memory(algorithm, stored)), 1)
    np.testing.assert_array_equal(state.memory.archive.genomes[:20], genomes)
    assert len(state.memory.archive) == 40


@pytest.mark.parametrize("objective_count", [1, 2])
def test_surrogate_converges_without_a_model_in_a_large_budget(objective_count):
    algorithm, state = start_algorithm(Task(SPACE, budget=10**9, objectives=objective_count))
    archive, memory = state.memory.archive, state.memory.evolution
    rng = np.random.default_rng(0)
    genomes = rng.uniform(-5, 5, (100, 3))
    for _ in range(80):
        scores = allocate_scores(len(genomes), objective_count)
        for objective in range(objective_count):
            scores[:, OBJECTIVE + objective] = [compute_ellipsoid(x + objective) for x in genomes]
        archive = archive.append(Population(genomes, scores), scores[:, :0])
        candidate_filter = CandidateFilter(archive, genomes[:0], None)
        genomes, memory = algorithm.evolution.propose_genomes(
            archive, candidate_filter, 50, rng, memory
        )
    assert len(np.unique(archive.genomes, axis=0)) == len(archive)
    assert archive.scores[:, OBJECTIVE:].min(axis=0).max() < [1e-6, 0.1][objective_count - 1]


def test_surrogate_approaches_an_optimum_on_the_boundary_of_failures():
    def compute_cost(x):
        return {"cost": ((x - 2) ** 2).sum() if x.sum() < 4 else np.nan, "gene": x[0]}

    options = {"objectives": {"cost": "min"}, "constraints": {"gene": {"max": 9}}} | OPTIONS
    result = sk.evolve(compute_cost, SPACE, evaluations=60, **options)
    assert result.failures < 45
    assert result.best.fitness < 2.5  # the infimum is 4 / 3


@pytest.mark.parametrize("gene_count", [1, 3])
def test_surrogate_explores_after_it_finds_an_optimum_in_a_corner(gene_count):
    calls = []
    fitness = record_calls(lambda x: x.sum() + 0.01 * x.prod(), calls)
    space = sk.Reals(0, 1, gene_count)
    result = sk.minimize(fitness, space, evaluations=80, concurrency=4, **OPTIONS)
    assert result.best.fitness == 0
    assert (np.unique(calls, axis=0).max(axis=1) < 1e-4).sum() < 20


def test_surrogate_approaches_a_front_whose_objectives_reach_zero():
    radii = []

    def compute_octant_point(x):
        radii.append(1 + ((x[2:] - 0.4) ** 2).sum())
        cosines, sines = np.cos(x[:2] * np.pi / 2), np.sin(x[:2] * np.pi / 2)
        point = radii[-1] * np.array([cosines.prod(), cosines[0] * sines[1], sines[0]])
        return dict(zip("abc", point, strict=True))

    options = {"objectives": dict.fromkeys("abc", "min"), "concurrency": 8, **OPTIONS}
    sk.evolve(compute_octant_point, sk.Reals(0, 1, 6), evaluations=120, **options)
    assert np.median(radii[-40:]) < 1.05


def test_surrogate_keeps_a_margin_for_the_noise_of_a_limit():
    result = sk.evolve(
        lambda x, rng: {"cost": x @ x, "sum": x.sum() + rng.normal(0, 0.1)},
        SPACE,
        objectives={"cost": "min"},
        constraints={"sum": {"min": 3}},
        noisy=True,
        evaluations=120,
        concurrency=4,
        **OPTIONS,
    )
    assert result.best.feasible
    assert 3.15 < result.best.genome.sum() < 3.6
