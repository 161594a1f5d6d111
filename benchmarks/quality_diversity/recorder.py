"""Recording of pyribs' runs: `python -m benchmarks.quality_diversity.recorder [PROBLEM ...]`."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.quality_diversity.problems import PROBLEMS, Problem

RECORD_PATH = Path(__file__).with_name("peer_runs.json")
MAX_CPU_SECONDS = 240
EMITTER_COUNT, EMITTER_SIZE = 15, 36
CURVE_POINT_COUNT = 20


def run_cma_mae(problem: Problem) -> list[tuple[int, float, float]]:
    """Run the published configuration. Return points of (evaluations, CPU seconds, QD score)."""
    from ribs.archives import GridArchive
    from ribs.emitters import EvolutionStrategyEmitter
    from ribs.schedulers import Scheduler

    grid = {
        "solution_dim": problem.gene_count,
        "dims": [bin_count for *_, bin_count in problem.axes],
        "ranges": [(low, high) for low, high, _ in problem.axes],
        "seed": 0,
    }
    archive, elites = GridArchive(**grid, learning_rate=0.01, threshold_min=0), GridArchive(**grid)
    emitters = [
        EvolutionStrategyEmitter(
            archive,
            x0=np.full(problem.gene_count, np.mean(problem.bounds)),
            sigma0=problem.peer_sigma,
            ranker="imp",
            selection_rule="mu",
            restart_rule="basic",
            batch_size=EMITTER_SIZE,
            seed=seed,
        )
        for seed in range(EMITTER_COUNT)
    ]
    scheduler = Scheduler(archive, emitters, result_archive=elites)
    generation_size = EMITTER_COUNT * EMITTER_SIZE
    generation_count = problem.peer_evaluations // generation_size
    curve, seconds = [], 0.0
    for generation in range(1, generation_count + 1):
        start_time = time.process_time()
        genomes = scheduler.ask()
        scheduler.tell(problem.compute_fitness(genomes), problem.compute_descriptors(genomes))
        if generation > 1:  # the first one compiles
            seconds += time.process_time() - start_time
        is_timed_out = seconds > MAX_CPU_SECONDS
        if is_timed_out or generation % (generation_count // CURVE_POINT_COUNT) == 0:
            score = problem.compute_qd_score(elites.data("solution"))
            curve.append((generation * generation_size, round(seconds, 1), round(score, 2)))
        if is_timed_out:
            break
    return curve


def main() -> None:
    curves = json.loads(RECORD_PATH.read_text()) if RECORD_PATH.exists() else {}
    for name in sys.argv[1:] or PROBLEMS:
        curves[name] = run_cma_mae(PROBLEMS[name])
        lines = [f"{json.dumps(key)}: {json.dumps(curve)}" for key, curve in curves.items()]
        RECORD_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
