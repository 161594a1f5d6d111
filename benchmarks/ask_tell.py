"""Overhead of `Optimizer`, `Surrogate` and the store, against Optuna and its Rust port Rustuna."""

import itertools
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import rustuna

import skerry as sk
from benchmarks.fitness_functions import evaluate_sphere
from benchmarks.report import Measurement
from benchmarks.timing import measure_durations

SURROGATE_SIZES = [(30, 2), (100, 10), (400, 10), (100, 100)]  # evaluations, genes
STORE_SIZES = [1, 10, 100]  # evaluations
EVALUATIONS, GENE_COUNT = 1000, 10
TWO_OBJECTIVES = {"first_gene": "min", "sphere": "min"}

Workloads = dict[str, Callable[[], object]]


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    yield from _measure_surrogate()
    yield from _measure_algorithms_without_model()
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_store(Path(directory))


def _run_optimizer(evaluations: int, gene_count: int, objectives=None, **options) -> None:
    with sk.Optimizer(sk.Reals(-5, 5, gene_count), objectives, seed=0, **options) as optimizer:
        for _ in range(evaluations):
            genome = optimizer.ask()
            value = evaluate_sphere(genome)
            optimizer.tell(
                genome, {"first_gene": genome[0], "sphere": value} if objectives else value
            )


def _run_study(library, sampler_name: str, evaluations: int, gene_count: int, **options):
    """Ask and tell with Optuna or Rustuna, whose interfaces are alike. Return the study."""
    sampler = getattr(library.samplers, sampler_name)(seed=0)
    study = library.create_study(sampler=sampler, **options)
    names = [f"x{index}" for index in range(gene_count)]
    for _ in range(evaluations):
        trial = study.ask()
        genome = np.array([trial.suggest_float(name, -5, 5) for name in names])
        value = evaluate_sphere(genome)
        study.tell(trial.number, [genome[0], value] if "directions" in options else value)
    return study


def _list_peer_workloads(*arguments, **options) -> Workloads:
    return {
        "Optuna": partial(_run_study, optuna, *arguments, **options),
        "Rustuna": partial(_run_study, rustuna, *arguments, **options),
    }


def _compare_workloads(
    size_label: str, evaluations: int, workloads: Workloads, peer_workloads: Workloads
) -> Iterator[Measurement]:
    """Yield the speed of each of skerry's `workloads` relative to each peer's."""
    all_workloads = workloads | peer_workloads
    durations = measure_durations(*all_workloads.values())
    microseconds = {
        name: 1e6 * seconds / evaluations
        for name, seconds in zip(all_workloads, durations, strict=True)
    }
    for name, peer_name in itertools.product(workloads, peer_workloads):
        own, peer = microseconds[name], microseconds[peer_name]
        yield Measurement(
            f"{name}, {size_label}",
            peer / own,
            unit=f"x {peer_name}",
            detail=f"{own:,.0f} µs per evaluation, against {peer:,.0f}",
            min_target=1,
        )


def _measure_surrogate() -> Iterator[Measurement]:
    """Compare the model-based search, directly and through ask and tell, with TPE."""
    for evaluations, gene_count in SURROGATE_SIZES:
        space = sk.Reals(-5, 5, gene_count)
        options = {"algorithm": sk.Surrogate(), "evaluations": evaluations, "progress": False}
        yield from _compare_workloads(
            f"{evaluations} evaluations of {gene_count} genes",
            evaluations,
            {
                "Surrogate": partial(sk.minimize, evaluate_sphere, space, seed=0, **options),
                "ask/tell": partial(_run_optimizer, evaluations, gene_count),
            },
            _list_peer_workloads("TPESampler", evaluations, gene_count),
        )


def _measure_algorithms_without_model() -> Iterator[Measurement]:
    """Compare ask and tell with the peers' NSGA-II, which is their only genetic algorithm."""
    run_optimizer = partial(_run_optimizer, EVALUATIONS, GENE_COUNT)
    list_peers = partial(_list_peer_workloads, "NSGAIISampler", EVALUATIONS, GENE_COUNT)
    workloads: Workloads = {
        f"ask/tell with {type(algorithm).__name__}": partial(run_optimizer, algorithm=algorithm)
        for algorithm in (sk.GA(), sk.DE(), sk.LSHADE())
    }
    yield from _compare_workloads("1 objective", EVALUATIONS, workloads, list_peers())
    yield from _compare_workloads(
        "2 objectives",
        EVALUATIONS,
        {"ask/tell with NSGA2": partial(run_optimizer, TWO_OBJECTIVES, algorithm=sk.NSGA2())},
        list_peers(directions=["minimize"] * 2),
    )


def _measure_store(directory: Path) -> Iterator[Measurement]:
    """Compare creating a store and writing to it with random sampling into the peers' storages."""
    paths = (directory / f"{number}.db" for number in itertools.count())

    def store_run(evaluations):
        path = next(paths)
        _run_optimizer(evaluations, GENE_COUNT, store=path, algorithm=sk.DE())
        return path

    def store_study(library, open_storage, evaluations):
        storage = open_storage(str(next(paths)))
        return _run_study(library, "RandomSampler", evaluations, GENE_COUNT, storage=storage)

    def open_optuna_storage(path):
        return optuna.storages.RDBStorage(f"sqlite:///{path}")

    peers = {
        "Optuna": (optuna, open_optuna_storage),
        "Rustuna": (rustuna, rustuna.storages.SQLite3Storage),
        "Rustuna journal": (rustuna, rustuna.storages.JournalFileStorage),
    }
    for evaluations in STORE_SIZES:
        yield from _compare_workloads(
            f"{evaluations} evaluations",
            evaluations,
            {"store": partial(store_run, evaluations)},
            {name: partial(store_study, *peer, evaluations) for name, peer in peers.items()},
        )
    evaluations = STORE_SIZES[-1]
    storage = open_optuna_storage(next(paths))
    study = _run_study(optuna, "RandomSampler", evaluations, GENE_COUNT, storage=storage)

    def export_study():
        return optuna.load_study(study_name=study.study_name, storage=storage).trials_dataframe()

    yield from _compare_workloads(
        f"{evaluations} evaluations",
        evaluations,
        {"export": partial(sk.export, store_run(evaluations))},
        {"Optuna": export_study},
    )
