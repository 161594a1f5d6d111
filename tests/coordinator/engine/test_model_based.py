"""The engine's calls to a model-based algorithm, in each kind of run."""

import math
import pickle
import time
import types
from dataclasses import dataclass, replace

import numpy as np
import pytest
import threadpoolctl

import skerry as sk
from skerry.api.builder import assemble_run, create_evaluation_cache
from skerry.api.config import RunConfig
from skerry.api.objective_parsing import parse_objectives
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.driver import Driver
from skerry.coordinator.engine.steady_state import SteadyStateSource
from skerry.kit import AS_GIVEN, Population, Proposal, State, best
from skerry.shared.pool import Pool
from skerry.shared.tasks import EvaluationTask, IslandTask, WorkerJoined
from skerry.storage.writer import StoreWriter
from skerry.workers.pools.inline import execute_task

SPACE = sk.Reals(-5, 5, 2)
CALLS = types.SimpleNamespace()


@pytest.fixture(autouse=True)
def _clear_calls():
    vars(CALLS).update(tasks=[], proposals=[], observations=[])


@dataclass(frozen=True)
class Recorder:
    """Samples around its best genome, keeps every evaluation, and logs its calls in `CALLS`."""

    batch_size: int = 4
    size: int = 4
    space: object = None
    variation = AS_GIVEN

    def build(self, task):
        CALLS.tasks.append(task)
        return replace(self, space=task.space)

    def start(self, empty):
        return State(empty, {"proposed_count": 0})

    def propose_batch(self, state, stream, count, pending):
        genomes = self.create_genomes(state.population, stream.generator(), count)
        CALLS.proposals.append(
            types.SimpleNamespace(
                state=state, stream=stream, count=count, pending=pending.tolist(), genomes=genomes
            )
        )
        memory = {"proposed_count": state.memory["proposed_count"] + count}
        return State(state.population, memory), Proposal.given(genomes, count)

    def create_genomes(self, population, rng, count):
        center = population.genomes[best(population.scores, 1)] if len(population) else 0.0
        return rng.normal(center, 1.0, (count, 2)).clip(-5, 5)

    def observe(self, state, offspring, constraint_values):
        state = State(Population.join([state.population, offspring]), state.memory)
        CALLS.observations.append(
            types.SimpleNamespace(state=state, offspring=offspring, values=constraint_values)
        )
        return state


@dataclass(frozen=True)
class Grid(Recorder):
    """Proposes only nine distinct genomes."""

    def create_genomes(self, population, rng, count):
        return rng.integers(-1, 2, (count, 2))


def compute_sphere(x):
    return float(x @ x)


def run(fitness=compute_sphere, **options):
    options = {"algorithm": Recorder(), "seed": 1, "workers": 0, "progress": False} | options
    return sk.minimize(fitness, SPACE, **options)


def list_observed_genomes():
    return [row for call in CALLS.observations for row in call.offspring.genomes.tolist()]


def join_constraint_values():
    """Return the observed genomes and their constraint values, without the calls with no column."""
    calls = [call for call in CALLS.observations if call.values.size]
    genomes = np.concatenate([call.offspring.genomes for call in calls])
    return genomes, np.concatenate([call.values for call in calls])


def test_synchronous_run_asks_for_whole_batches_and_slices_the_last():
    result = run(evaluations=10)
    assert result.evaluations == 10
    assert [(call.count, call.pending) for call in CALLS.proposals] == [(4, [])] * 3
    assert [call.state.memory["proposed_count"] for call in CALLS.proposals] == [0, 4, 8]
    assert [len(call.offspring) for call in CALLS.observations] == [4, 4, 2]


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_initial_genomes_come_first_and_all_others_are_proposed(is_asynchronous):
    initial = [[1.0, float(index)] for index in range(-3, 3)]
    run(evaluations=12, initial=initial, asynchronous=is_asynchronous)
    observed = list_observed_genomes()
    proposed = [row for call in CALLS.proposals for row in call.genomes.tolist()]
    assert observed[:6] == initial
    assert all(genome in proposed for genome in observed[6:])
    assert len({call.stream for call in CALLS.proposals}) == len(CALLS.proposals)
    assert [task.population for task in CALLS.tasks] == [None]


def test_resumed_run_equals_an_uninterrupted_run(tmp_path):
    expected = run(evaluations=22)
    expected_state = CALLS.observations[-1].state
    run(evaluations=10, store=tmp_path / "run.db")
    result = run(evaluations=22, store=tmp_path / "run.db")
    assert result.best.fitness == expected.best.fitness
    state = CALLS.observations[-1].state
    assert state.memory == expected_state.memory
    assert np.array_equal(state.population.genomes, expected_state.population.genomes)


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_failures_before_the_first_success_are_kept(is_asynchronous):
    values = iter([math.nan] * 8 + [1.0] * 4)
    run(lambda x: next(values, 1.0), evaluations=12, asynchronous=is_asynchronous)
    assert len(CALLS.observations[-1].state.population) == 12
    assert list_observed_genomes() == [
        row for call in CALLS.proposals for row in call.genomes.tolist()
    ]


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_noisy_run_observes_its_reevaluations(is_asynchronous):
    rng = np.random.default_rng(0)
    run(
        lambda x: x @ x + rng.normal(0, 0.1),
        evaluations=40,
        noisy=True,
        asynchronous=is_asynchronous,
    )
    observed = list_observed_genomes()
    assert len(observed) == 32  # the last 8 estimate the best genome's mean
    repeat_count = len(observed) - len(set(map(tuple, observed)))
    assert repeat_count == (7 if is_asynchronous else 4)


def test_noisy_run_observes_the_samples_that_refute_a_target():
    values = iter([-1.0])
    run(lambda x: next(values, 1.0), evaluations=40, noisy=True, target=0)
    observed = list_observed_genomes()
    assert observed[4:8] == [observed[0]] * 4


def test_retried_failures_are_observed(tmp_path):
    def compute_with_outage(x):
        return math.nan if (tmp_path / "outage").exists() and x[0] > 0 else compute_slowly(x)

    (tmp_path / "outage").touch()
    run(compute_with_outage, evaluations=16, store=tmp_path / "run.db")
    (tmp_path / "outage").unlink()
    run(compute_with_outage, evaluations=16, store=tmp_path / "run.db", retry_failed=True)
    population = CALLS.observations[-1].state.population
    is_failed = population.scores[:, 0] > 0
    assert is_failed.any()
    successes = population.genomes[~is_failed].tolist()
    assert all(genome in successes for genome in population.genomes[is_failed].tolist())


@pytest.mark.parametrize("is_asynchronous", [False, True])
@pytest.mark.parametrize("islands", [1, sk.Islands(2, every=3)], ids=["one_island", "two_islands"])
def test_evaluations_reach_the_store_writer_before_the_next_fit(
    is_asynchronous, islands, tmp_path, monkeypatch
):
    evaluated, written, unwritten_counts = set(), set(), []
    add_records = StoreWriter.add_records

    def log_records(writer, records):
        written.update(record.genome for record in records)
        add_records(writer, records)

    def log_evaluation(x):
        evaluated.add(x.tobytes())
        return compute_slowly(x)

    class WriteRecorder(Recorder):
        def create_genomes(self, population, rng, count):
            unwritten_counts.append(len(evaluated - written))
            return super().create_genomes(population, rng, count)

    monkeypatch.setattr(StoreWriter, "add_records", log_records)
    options = {"asynchronous": is_asynchronous, "islands": islands, "store": tmp_path / "run.db"}
    run(log_evaluation, algorithm=WriteRecorder(), evaluations=24, **options)
    assert len(written) == 24
    assert unwritten_counts == [0] * (24 if is_asynchronous else 6)


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_run_of_only_known_genomes_stops_at_its_time_limit(is_asynchronous):
    options = {"algorithm": Grid(), "asynchronous": is_asynchronous, "evaluations": 10**6}
    assert run(compute_slowly, seconds=0.1, **options).stopped == "seconds"


def compute_slowly(x):
    time.sleep(0.002)  # so that it is cached and stored
    return compute_sphere(x)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda state: Proposal.fresh(1), "must return a State and a Proposal.given"),
        (lambda state: (state, Proposal.fresh(0)), "must return a State and a Proposal.given"),
        (lambda state: (state, Proposal.given(np.full((1, 2), 9.0), 1)), "outside the space"),
    ],
)
def test_invalid_proposal_raises(returned, message):
    class Invalid(Recorder):
        def propose_batch(self, state, stream, count, pending):
            return returned(state)

    with pytest.raises(sk.OperatorError, match=message):
        run(algorithm=Invalid(), evaluations=8)


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_proposal_can_request_random_genomes(is_asynchronous):
    class RandomSearch(Recorder):
        def propose_batch(self, state, stream, count, pending):
            return state, Proposal.fresh(count)

    run(algorithm=RandomSearch(), evaluations=12, asynchronous=is_asynchronous)
    assert len(set(map(tuple, list_observed_genomes()))) == 12


# Optimizer


def test_optimizer_asks_once_and_passes_the_pending_genomes():
    optimizer = sk.Optimizer(SPACE, algorithm=Recorder(), seed=1)
    first = optimizer.ask(7)
    optimizer.tell(first[0], 1.0)
    optimizer.tell(first[1].round(3), 2.0)
    optimizer.tell([4.0, 4.0], 3.0)
    optimizer.ask(2)
    assert [call.count for call in CALLS.proposals] == [7, 2]
    assert CALLS.proposals[1].pending == np.array(first[2:]).tolist()
    assert CALLS.proposals[1].state.memory == {"proposed_count": 7}
    # The score of a rounded genome stands for its proposal too.
    expected = [first[0], first[1].round(3), first[1], [4.0, 4.0]]
    assert list_observed_genomes() == np.array(expected).tolist()


def test_optimizer_passes_restored_pending_genomes(tmp_path):
    with sk.Optimizer(SPACE, algorithm=Recorder(), store=tmp_path / "run.db") as optimizer:
        first = optimizer.ask(3)
        optimizer.tell(first[0], 1.0)
    with sk.Optimizer(SPACE, algorithm=Recorder(), store=tmp_path / "run.db") as optimizer:
        optimizer.ask()
    call = CALLS.proposals[-1]
    assert call.pending == np.array(first[1:]).tolist()
    assert call.state.memory == {"proposed_count": 3}
    assert call.state.population.genomes.tolist() == [first[0].tolist()]


def test_optimizer_drops_duplicates_from_the_pending_genomes():
    optimizer = sk.Optimizer(SPACE, algorithm=Grid(), seed=1)
    genomes = optimizer.ask(12)  # the last three are random
    assert len(set(map(tuple, genomes))) == 12
    for call in CALLS.proposals:
        assert call.pending == np.array(genomes[: len(call.pending)]).tolist()


# Constraint values

LIMITS = {"stress": {"max": 4}, "gap": {"min": -2, "max": 0}, "fitness": {"min": 0.5}}


def compute_outputs(x):
    fitness = np.where(x[..., 0] < -1, np.nan, x[..., 0] ** 2)
    return {"fitness": fitness, "stress": 3 * x, "gap": x[..., 1]}


def assert_values_match_outputs():
    x, values = join_constraint_values()
    columns = [(3 * x - 4) / 4, (-2 - x[:, 1]) / 2, x[:, 1], (0.5 - x[:, 0] ** 2) / 0.5]
    expected = np.column_stack(columns)
    expected[x[:, 0] < -1] = np.nan
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"asynchronous": True}])
def test_constraint_values_are_the_scaled_excesses(options):
    run(compute_outputs, constraints=LIMITS, evaluations=40, **options)
    assert_values_match_outputs()
    assert np.isnan(join_constraint_values()[1]).any()
    for call in CALLS.observations:
        is_known = call.offspring.scores[:, 0] == 0
        excess = call.values.clip(min=0)
        violations = excess[:, :2].max(axis=1) + excess[:, 2:].sum(axis=1)  # a vector's worst
        assert violations[is_known] == pytest.approx(call.offspring.scores[is_known, 1])


@pytest.mark.parametrize("is_vectorized", [False, True])
def test_constraint_values_of_a_mapping_of_tuples(is_vectorized):
    def compute_mapping(x):
        outputs = compute_outputs(x)
        return types.MappingProxyType(outputs | {"stress": tuple(outputs["stress"])})

    run(compute_mapping, constraints=LIMITS, evaluations=8, vectorized=is_vectorized)
    assert_values_match_outputs()


def test_constraint_values_of_cache_hits_and_stored_evaluations(tmp_path):
    def compute_outputs_slowly(x):
        time.sleep(0.002)
        return compute_outputs(x)

    options = {"algorithm": Grid(), "constraints": LIMITS, "store": tmp_path / "run.db"}
    run(compute_outputs_slowly, evaluations=14, **options)
    run(compute_outputs_slowly, evaluations=24, **options)
    assert len(CALLS.observations[-1].state.population) == 24
    assert_values_match_outputs()


def test_constraint_values_of_told_results():
    optimizer = sk.Optimizer(SPACE, algorithm=Recorder(), constraints=LIMITS, seed=1)
    for genome in optimizer.ask(8):
        optimizer.tell(genome, compute_outputs(genome))
    assert_values_match_outputs()


def test_constraint_values_of_a_command(write_file):
    script = write_file("model.sh", """echo '{"fitness": 1, "stress": [2, 6]}'""")
    run(sk.Command(["sh", str(script)]), constraints={"stress": {"max": 4}}, evaluations=4)
    assert join_constraint_values()[1].tolist() == [[-0.5, 0.5]] * 4


def test_constraint_values_keep_their_columns_after_a_resume(tmp_path):
    options = {"constraints": {"g": {"max": 0}, "h": {"max": 0}}, "store": tmp_path / "run.db"}
    for x, g in enumerate([[1, -2], [-3, 5, 4], []]):
        with sk.Optimizer(SPACE, algorithm=Recorder(), **options) as optimizer:
            optimizer.tell([x, 0], {"fitness": 0, "g": g, "h": np.arange(100)})
    assert join_constraint_values()[1].tolist() == [[1, -2, 99], [5, 5, 99], [0, 0, 99]]


# Constraint functions


def compute_excesses(x):
    if np.any(x[..., 0] == 5):
        raise ValueError("no mesh")
    return {"first": x[..., 0] - 1, "second": np.where(x[..., 1] == 5, np.nan, x[..., 1])}


@pytest.mark.parametrize("is_vectorized", [False, True])
def test_compute_rejections_returns_unscaled_violations(is_vectorized):
    constraints = [compute_excesses, {"gap": {"max": 9}}]
    run(compute_outputs, constraints=constraints, vectorized=is_vectorized, evaluations=16)
    compute_rejections = pickle.loads(pickle.dumps(CALLS.tasks[0].compute_rejections))
    genomes = np.array([[0, -1], [3, 0.5], [5, 1], [3, 5]])
    assert compute_rejections(genomes).tolist() == [0, 2.5, 0, 0]
    assert compute_rejections(genomes[:0]).shape == (0,)
    x, values = join_constraint_values()
    assert np.isnan(values[compute_rejections(x) > 0]).all()


def test_compute_rejections_is_none_without_constraint_functions():
    run(compute_outputs, constraints=LIMITS, evaluations=4)
    assert CALLS.tasks[0].compute_rejections is None


# Islands


def list_island_genomes(state):
    return [tuple(genome) for genome in state.population.genomes.tolist()]


def test_islands_given_as_a_count_share_every_evaluation():
    run(compute_outputs, constraints=LIMITS, islands=3, evaluations=48)
    archives = [list_island_genomes(call.state) for call in CALLS.proposals[-3:]]
    assert [len(archive) for archive in archives] == [36] * 3
    assert len(set(archives[0])) == 36
    assert set(archives[0]) == set(archives[1]) == set(archives[2])
    assert_values_match_outputs()


def test_asynchronous_islands_observe_each_immigrant_once():
    run(islands=3, evaluations=48, asynchronous=True)
    for call in CALLS.proposals[-3:]:
        archive = list_island_genomes(call.state)
        assert len(set(archive)) == len(archive) == 36 + 3


def test_explicit_islands_send_their_best_recent_results():
    run(islands=sk.Islands(3, every=2, migrants=1), generations=5)
    immigrants = [call.offspring for call in CALLS.observations if len(call.offspring) == 1]
    assert len(immigrants) == 2 * 3  # after generations 2 and 4
    # Island 1 receives from island 0, whose proposals are every third.
    for received, generations in zip(immigrants[1::3], [(0, 1, 2), (3, 4)], strict=True):
        sent = np.concatenate([CALLS.proposals[3 * index].genomes for index in generations])
        assert received.genomes[0].tolist() == min(sent, key=compute_sphere).tolist()


def test_islands_of_different_kinds_exchange_genomes():
    islands = sk.Islands(2, every=2, migrants=1)
    run(algorithm=[Recorder(), sk.GA()], population=8, islands=islands, generations=7)
    archive = list_island_genomes(CALLS.observations[-1].state)
    assert len(archive) == 8 * 4 + 3


@pytest.mark.parametrize("islands", [2, sk.Islands(2, every=3)])
def test_resumed_islands_receive_the_same_immigrants(tmp_path, islands):
    options = {"constraints": LIMITS, "islands": islands}
    run(compute_outputs, generations=7, **options)
    expected = [list_island_genomes(call.state) for call in CALLS.observations[-2:]]
    run(compute_outputs, generations=2, store=tmp_path / "run.db", **options)
    run(compute_outputs, generations=7, store=tmp_path / "run.db", **options)
    assert [list_island_genomes(call.state) for call in CALLS.observations[-2:]] == expected
    assert_values_match_outputs()


# Scheduling


class StepPool(Pool):
    """Workers that join together, and of which the oldest `reply_count` reply at each step."""

    def __init__(self, job, worker_count, reply_count, cost):
        self.job, self.reply_count, self.cost = job, reply_count, cost
        self.joins = [WorkerJoined(f"w{index}") for index in range(worker_count)]
        self.running_tasks, self.submissions, self.workloads = [], [], []

    def submit(self, worker, task):
        self.running_tasks.append((worker, pickle.loads(pickle.dumps(task))))
        self.submissions.append((task, len(CALLS.proposals)))

    def update_workload(self, workload):
        self.workloads.append(workload)

    def wait_for_events(self, timeout):
        events, self.joins = self.joins, []
        replies = self.running_tasks[: self.reply_count]
        del self.running_tasks[: self.reply_count]
        for worker, task in replies:
            event = execute_task(self.job, task, worker)
            is_island_task = isinstance(task, IslandTask)
            seconds = 60.0 if is_island_task else self.cost * len(event.result.genomes)
            if is_island_task:
                event.result = event.result._replace(evaluation_seconds=self.cost)
            events.append(replace(event, seconds=seconds))
        return events


def create_driver(worker_count, reply_count=1, cost=60.0, fitness=compute_sphere, **options):
    config = RunConfig(**{"algorithm": Recorder(), "seed": 1} | options)
    spec = parse_objectives({"fitness": "min"}, config.constraints)
    run_state, job = assemble_run(fitness, SPACE, spec, config)
    pool = StepPool(job, worker_count, reply_count, cost)
    cache = create_evaluation_cache(fitness, job, config)
    return Driver(run_state, pool, cache=cache, callback=config.callback), pool


def test_asynchronous_run_asks_once_for_all_idle_workers():
    driver, _ = create_driver(8, reply_count=3, evaluations=15, asynchronous=True)
    driver.run()
    assert [call.count for call in CALLS.proposals] == [8, 3, 3, 1]
    proposed = [row for call in CALLS.proposals for row in call.genomes.tolist()]
    expected = [[], proposed[3:8], proposed[6:11], proposed[9:14]]
    assert [call.pending for call in CALLS.proposals] == expected
    assert [len(call.offspring) for call in CALLS.observations] == [1] * 15


@pytest.mark.parametrize("worker_count", [1, 12])
def test_asynchronous_run_of_only_known_genomes_calls_its_callback(worker_count):
    options = {"algorithm": Grid(), "evaluations": 2000, "asynchronous": True}
    driver, _ = create_driver(
        worker_count, callback=lambda summary: summary.stats.evaluation_count > 100, **options
    )
    summary = driver.run()
    assert summary.stop_reason == "callback"
    assert summary.stats.evaluation_count < 200


def test_aborted_epoch_leaves_no_pending_genomes():
    config = RunConfig(algorithm=Recorder(), asynchronous=True, evaluations=20)
    run_state, _ = assemble_run(compute_sphere, SPACE, parse_objectives({"f": "min"}), config)
    source = SteadyStateSource(run_state, CostModel())
    for _ in range(2):
        source.start_epoch()
        source.ask(idle_count=3)
        source.abort_epoch([])
    assert [call.pending for call in CALLS.proposals] == [[], []]


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_island_evaluations_are_submitted_before_the_next_fit(is_asynchronous):
    driver, pool = create_driver(12, islands=3, evaluations=24, asynchronous=is_asynchronous)
    driver.run()
    tasks, fit_counts = zip(*pool.submissions[:12], strict=True)
    assert [(type(task), len(task.genomes)) for task in tasks] == [(EvaluationTask, 1)] * 12
    assert fit_counts == (1,) * 4 + (2,) * 4 + (3,) * 4


def test_offloaded_islands_give_the_same_result_and_stay_inexpensive():
    islands = sk.Islands(3, every=2)  # with every=1, they depend on each other's proposals
    options = {"constraints": lambda x: x[0] - 1, "islands": islands, "generations": 6}
    expected = run(**options)
    driver, pool = create_driver(3, cost=1e-6, **options)
    summary = driver.run()
    assert summary.stats.best_genome.tolist() == expected.best.genome.tolist()
    assert [type(task) for task, _ in pool.submissions[-9:]] == [IslandTask] * 9


def test_workload_counts_the_batch_size_as_parallel_tasks():
    driver, pool = create_driver(2, algorithm=Recorder(batch_size=2, size=20), evaluations=4)
    driver.run()
    assert pool.workloads[0].max_parallel_tasks == 2


def test_model_is_fitted_with_one_blas_thread():
    thread_counts = set()

    class ThreadRecorder(Recorder):
        def create_genomes(self, population, rng, count):
            thread_counts.update(info["num_threads"] for info in threadpoolctl.threadpool_info())
            return super().create_genomes(population, rng, count)

    driver, _ = create_driver(1, algorithm=ThreadRecorder(), evaluations=4)
    with threadpoolctl.threadpool_limits(2):
        driver.run()
    assert thread_counts == {1}
