"""Overhead of each interface at several problem sizes, against the closest peer library.

Covers the Python API, the command line, the service and the estimator.
"""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyoperon.sklearn import SymbolicRegressor as OperonRegressor

import skerry as sk
from benchmarks.comparison import format_operon_symbols
from benchmarks.report import Measurement
from benchmarks.service import start_service
from benchmarks.timing import measure_durations
from skerry.api.spec import read_spec

TABLE_SIZES = [(30, 2), (500, 6), (5000, 6), (500, 60)]  # rows, columns
ONEMAX_SIZES = [(10, 10), (100, 300), (1000, 3000)]  # population per island, genes
REGRESSION_GENERATIONS = 20

ONEMAX_SOURCE = "def count_ones(genomes): return genomes.sum(axis=1)"
ONEMAX_SPEC_TEMPLATE = """
objectives = {{ ones = "max" }}
population = {population}
generations = 500
islands = {{ count = 2, every = 250 }}
vectorized = true
space = {{ type = "bits", size = {gene_count} }}
fitness = {{ function = "onemax.py:count_ones" }}
"""
RADIATE_SCRIPT_TEMPLATE = """
import numpy as np, radiate
engine = radiate.Engine.bit({gene_count}, use_numpy=True).size(2 * {population})
engine = engine.fitness(radiate.fitness(lambda x: np.asarray(x).sum(axis=1).tolist(), batch=True))
engine = engine.alter(radiate.Cross.uniform(0.9), radiate.Mutate.bit_flip(1 / {gene_count}))
engine.limit(radiate.Limit.generations(500)).run()
"""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield from _measure_regression(directory)
        # A submission uploads the spec's directory, so that one holds nothing else.
        job_directory = directory / "job"
        job_directory.mkdir()
        with start_service() as client:
            yield from _measure_entry_points(job_directory, client)
    sk.stop_workers()


def _run_python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _measure_regression(directory: Path) -> Iterator[Measurement]:
    """Compare the estimator with Operon, for equally many offspring of 5 optimizer steps each."""
    table_path = directory / "table.csv"
    for row_count, column_count in TABLE_SIZES:
        rng = np.random.default_rng(row_count)
        x = rng.uniform(1, 3, (row_count, column_count))
        y = np.sin(x @ rng.normal(size=column_count)) * x[:, 0] + rng.normal(0, 0.1, row_count)
        np.savetxt(table_path, np.column_stack([x, y]), delimiter=",")

        model = sk.SymbolicRegressor(generations=REGRESSION_GENERATIONS, random_state=0).fit(x, y)
        operon = OperonRegressor(
            allowed_symbols=format_operon_symbols(), optimizer_iterations=5, max_evaluations=10**12
        )
        operon.set_params(generations=max(1, model.evaluations_ // operon.population_size))
        flags = ["--target", column_count + 1, "--no-header", "--holdout", 0]
        flags += ["--generations", REGRESSION_GENERATIONS]
        estimator_seconds, operon_seconds, cli_seconds = measure_durations(
            partial(model.fit, x, y),
            partial(operon.fit, x, y),
            partial(_run_python, "-m", "skerry", "fit", table_path, *flags),
            repeats=1,
        )
        yield Measurement(
            f"symbolic regression, {row_count:,} rows x {column_count} columns",
            operon_seconds / estimator_seconds,
            unit="x Operon",
            detail=f"estimator {estimator_seconds:.2f} s, skerry fit {cli_seconds:.2f} s",
            min_target=1,
        )


def _measure_entry_points(directory: Path, client) -> Iterator[Measurement]:
    """Time one spec through Python, the command line and the service, against a radiate script."""
    (directory / "onemax.py").write_text(ONEMAX_SOURCE)
    spec = directory / "spec.toml"

    def submit_and_wait(workers):
        return client.submit(spec, workers=workers).wait()

    for population, gene_count in ONEMAX_SIZES:
        size = {"population": population, "gene_count": gene_count}
        spec.write_text(ONEMAX_SPEC_TEMPLATE.format(**size))
        workloads: dict[str, Callable[[], object]] = {
            "radiate script": partial(_run_python, "-c", RADIATE_SCRIPT_TEMPLATE.format(**size))
        }
        for workers in (0, 2):
            options = read_spec(spec, spec.read_text())
            workloads[f"Python, {workers} workers"] = partial(
                sk.evolve, **options, workers=workers, progress=False
            )
            workloads[f"CLI, {workers} workers"] = partial(
                _run_python, "-m", "skerry", "run", spec, "--no-store", "--workers", workers
            )
            workloads[f"service, {workers} workers"] = partial(submit_and_wait, workers)
        timings = measure_durations(*workloads.values(), repeats=1)
        durations = dict(zip(workloads, timings, strict=True))
        yield Measurement(
            f"2 x {population} genomes of {gene_count} bits",
            durations["radiate script"] / durations["CLI, 0 workers"],
            unit="x radiate",
            detail="; ".join(f"{name}: {seconds:.2f} s" for name, seconds in durations.items()),
            min_target=1,
        )
