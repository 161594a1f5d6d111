"""Early stopping on lcbench: accuracy for a number of epochs, and for a time on 1 and 32 workers.

Time is simulated, in epochs of one worker. A result is the best accuracy after all 52 epochs.
"""

import datetime
import functools
import heapq
import importlib.util
import itertools
import json
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import skerry as sk
from benchmarks.model_based.simulation import simulate_run
from benchmarks.model_based.yahpo import YahpoTask
from benchmarks.optuna_adapter import suggest_value
from benchmarks.report import Measurement
from skerry.shared.spaces.mixed import MixedSpace

EPOCH_COUNT = 52
TRAININGS_BY_WORKER_COUNT = {1: 60, 32: 4}
"""The peers' time, in full trainings of one worker."""
PEER_TASK_STRIDE = 2
"""The peers are slow, so they are compared on a subset of the tasks, with one seed."""
RECORD_PATH = Path(__file__).with_name("early_stopping_peers.json")
"""Their results by half and worker count. An installed peer without an entry is measured."""

Job = Iterator[tuple[int, float | None]]
"""Yields each number of epochs before it trains them, with the accuracy if they end a training."""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    if not arguments.data:
        return
    for half, tasks in load_tasks(arguments.data).items():
        seeds = range(arguments.seeds or 4)
        plain_15, plain_30, accuracy = (
            measure_mean(tasks, seeds, run_skerry, 1, count, fidelity)
            for count, fidelity in ((15, None), (30, None), (15, "1:52"))
        )
        yield Measurement(
            f"lcbench, {half}: the epochs of 15 trainings",
            accuracy,
            unit="% accuracy",
            detail=f"{accuracy}; without early stopping {plain_15}, and {plain_30} with 30",
            min_target=plain_30,
        )
        tasks = tasks[::PEER_TASK_STRIDE]
        for worker_count, count in TRAININGS_BY_WORKER_COUNT.items():
            peer_accuracies = json.loads(RECORD_PATH.read_text())[half][str(worker_count)]
            peer_accuracies |= {
                name: measure_mean(tasks, [0], run_peer, worker_count, count, start_peer)
                for name, start_peer in list_peers().items()
                if name not in peer_accuracies
            }
            accuracy = measure_mean(tasks, seeds[:2], run_skerry, worker_count, count // 2, "1:52")
            yield Measurement(
                f"lcbench, {half}: {worker_count} workers, half of the peers' time",
                accuracy,
                unit="% accuracy",
                detail=f"{accuracy}; {peer_accuracies}",
                min_target=max(peer_accuracies.values()),
            )


def load_tasks(data_directory: Path) -> dict[str, list[YahpoTask]]:
    """Return the two halves of the tasks that the space lists, which alternate by identifier."""
    description = json.loads((data_directory / "yahpo/lcbench/config_space.json").read_text())
    parameters = {parameter["name"]: parameter for parameter in description["hyperparameters"]}
    task_ids = sorted(parameters["OpenML_task_id"]["choices"], key=int)
    tasks = [YahpoTask(data_directory, "lcbench", task_id) for task_id in task_ids]
    return {"tuning": tasks[::2], "held-out": tasks[1::2]}


def measure_mean(tasks: list[YahpoTask], seeds, run: Callable[..., float], *arguments) -> float:
    accuracies = [run(task, seed, *arguments) for task in tasks for seed in seeds]
    return round(float(np.mean(accuracies)), 2)


def compute_accuracy(task: YahpoTask, genome: dict, fidelity: int = EPOCH_COUNT) -> float:
    return -task(genome, epoch=fidelity)


def run_skerry(
    task: YahpoTask, seed: int, worker_count: int, training_count: int, fidelity: str | None
) -> float:
    """Score the trainings that end in time. A promoted genome is trained again from epoch 1."""
    run = functools.partial(
        sk.maximize,
        functools.partial(compute_accuracy, task),
        task.space,
        evaluations=worker_count * training_count,
        fidelity=fidelity,
        concurrency=worker_count,
        seed=seed,
    )
    space = MixedSpace(task.space)
    _, pool = simulate_run(
        run, worker_count, lambda genome: genome[-1] if fidelity else EPOCH_COUNT
    )
    return max(
        compute_accuracy(task, space.decode(genome[None, : space.size])[0])
        for start_time, end_time, genome in pool.evaluations
        if end_time - start_time == EPOCH_COUNT and end_time <= training_count * EPOCH_COUNT
    )


def run_peer(
    task: YahpoTask, seed: int, worker_count: int, training_count: int, start_peer
) -> float:
    """Start a job whenever a worker is idle, and score the trainings that end in time."""
    best_accuracy, indices = 0.0, itertools.count()
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as directory:
        create_job = start_peer(task, seed, directory)
        events = [(0, next(indices), iter(())) for _ in range(worker_count)]
        while events[0][0] < training_count * EPOCH_COUNT:
            now, _, job = heapq.heappop(events)
            while (step := next(job, None)) is None:
                job = create_job()
            epoch_count, accuracy = step
            if accuracy is not None and now + epoch_count <= training_count * EPOCH_COUNT:
                best_accuracy = max(best_accuracy, accuracy)
            heapq.heappush(events, (now + epoch_count, next(indices), job))
    return best_accuracy


def list_peers() -> dict[str, Callable[..., Callable[[], Job]]]:
    peers = {
        "TPE": functools.partial(start_optuna, has_pruner=False),
        "TPE with Hyperband": functools.partial(start_optuna, has_pruner=True),
    }
    optional_peers = [("DEHB", "dehb", start_dehb), ("ASHA", "syne_tune", start_asha)]
    return peers | {
        name: start_peer
        for name, package, start_peer in optional_peers
        if importlib.util.find_spec(package)
    }


def start_optuna(task: YahpoTask, seed: int, _: str, has_pruner: bool) -> Callable[[], Job]:
    """A trial that is not pruned continues its training, and pays for each epoch once."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=f"seed {seed}",  # it determines the brackets
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
        pruner=optuna.pruners.HyperbandPruner(1, EPOCH_COUNT) if has_pruner else None,
    )

    def run_trial() -> Job:
        trial = study.ask()
        genome = {name: suggest_value(trial, name, item) for name, item in task.space.items()}
        stride = 1 if has_pruner else EPOCH_COUNT
        for epoch in range(stride, EPOCH_COUNT + 1, stride):
            accuracy = compute_accuracy(task, genome, epoch)
            yield stride, accuracy if epoch == EPOCH_COUNT else None
            if epoch < EPOCH_COUNT:
                trial.report(accuracy, epoch)
                if trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    return
        study.tell(trial, accuracy)

    return run_trial


def start_dehb(task: YahpoTask, seed: int, log_directory: str) -> Callable[[], Job]:
    """DEHB's own `n_workers` only starts processes, and its ask and tell serve any number."""
    from dehb import DEHB

    space = MixedSpace(task.space)
    optimizer = DEHB(
        dimensions=space.size,
        min_fidelity=1,
        max_fidelity=EPOCH_COUNT,
        seed=seed,
        n_workers=1,
        output_path=log_directory,
        save_freq="end",
        log_level="ERROR",
    )

    def run_job() -> Job:
        job = optimizer.ask()
        genes = space.low + (space.high - space.low) * job["config"]
        epoch_count = round(job["fidelity"])
        accuracy = compute_accuracy(task, space.decode(genes[None])[0], epoch_count)
        yield epoch_count, accuracy if epoch_count == EPOCH_COUNT else None
        optimizer.tell(job, {"fitness": -accuracy, "cost": epoch_count})

    return run_job


def start_asha(task: YahpoTask, seed: int, _: str) -> Callable[[], Job]:
    """Syne Tune's ASHA. A trial that is not stopped continues its training."""
    from syne_tune import config_space
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer.baselines import ASHA

    def convert_parameter(item):
        if isinstance(item, sk.Integer):
            return config_space.lograndint if item.log else config_space.randint
        return config_space.loguniform if item.log else config_space.uniform

    space = {name: convert_parameter(p)(p.low, p.high) for name, p in task.space.items()}
    scheduler = ASHA(space, "loss", time_attr="epoch", max_t=EPOCH_COUNT, random_seed=seed)
    trial_ids = itertools.count()

    def run_trial() -> Job:
        trial = Trial(next(trial_ids), scheduler.suggest().config, datetime.datetime.now())
        scheduler.on_trial_add(trial)
        for epoch in range(1, EPOCH_COUNT + 1):
            accuracy = compute_accuracy(task, trial.config, epoch)
            yield 1, accuracy if epoch == EPOCH_COUNT else None
            if scheduler.on_trial_result(trial, {"loss": -accuracy, "epoch": epoch}) == "STOP":
                return

    return run_trial
