"""The number of Feynman equations that symbolic regression recovers, at three levels of noise."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.feynman_units import get_checked_units
from benchmarks.law_solvers import Solver, count_by_subset, fit_skerry, list_peer_solvers
from benchmarks.laws import read_feynman_laws, sample_with_additive_noise
from benchmarks.report import Measurement

TARGET_BY_NOISE = {0: 90, 0.01: 70, 0.1: 50}
TARGET_WITH_UNITS = 95


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    yield from _count_recovered(arguments, "skerry", fit_skerry)
    yield from _count_recovered_with_units(arguments)


def compare_peers(arguments: Namespace) -> Iterator[Measurement]:
    for name, solver in list_peer_solvers().items():
        yield from _count_recovered(arguments, name, solver)


def _count_recovered(arguments: Namespace, name: str, solver: Solver) -> Iterator[Measurement]:
    if not arguments.data:
        return
    laws = list(read_feynman_laws(arguments.data))
    for noise, target in TARGET_BY_NOISE.items():
        samples = [sample_with_additive_noise(law, noise, seed) for seed, law in enumerate(laws)]
        outcomes = [solver(sample, seed).is_recovered for seed, sample in enumerate(samples)]
        yield count_by_subset(
            f"Feynman, {noise:.0%} noise: {name}",
            outcomes,
            min_target=target if solver is fit_skerry else None,
        )


def _count_recovered_with_units(arguments: Namespace) -> Iterator[Measurement]:
    if not arguments.data:
        return
    fits = [
        fit_skerry(sample_with_additive_noise(law, 0, seed), seed, **get_checked_units(law))
        for seed, law in enumerate(read_feynman_laws(arguments.data))
    ]
    yield count_by_subset(
        "Feynman, 0% noise: skerry with units",
        [fit.is_recovered for fit in fits],
        min_target=TARGET_WITH_UNITS,
    )
