"""Scores skerry on one family: `python -m benchmarks.model_based FAMILY [OPTIONS]`."""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import skerry as sk
from benchmarks.model_based.problems import HALVES, PROBLEM_NAMES, list_names, make_problem
from benchmarks.model_based.runs import load_kernels, run_skerry


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_based")
    parser.add_argument("family", choices=PROBLEM_NAMES)
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--only", default="", metavar="TEXT", help="part of the problems' names")
    parser.add_argument("--budget", type=int, default=100, help="evaluations (default: 100)")
    parser.add_argument("--width", type=int, default=1, help="concurrency (default: 1)")
    parser.add_argument("--seeds", type=int, default=3, help="runs per problem (default: 3)")
    parser.add_argument("--algorithm", help="a class such as Surrogate, in place of the default")
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help="the parent of yahpo/")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    budget = arguments.budget
    options = {"algorithm": getattr(sk, arguments.algorithm)()} if arguments.algorithm else {}
    print(f"{'':<24}{f'at {budget // 2}':>10}{f'at {budget}':>10}{'ms/proposal':>13}")
    rows = []
    for name in list_names(arguments.family, [arguments.half]):
        if arguments.only not in name:
            continue
        if not rows:
            load_kernels(make_problem(name, data_directory=arguments.data))
        results = []
        for seed in range(arguments.seeds):
            problem = make_problem(name, seed, arguments.data)
            run = run_skerry(problem, budget, arguments.width, seed, **options)
            scores = run.get_score(budget // 2), run.get_score(budget)
            results.append([*scores, 1000 * run.seconds_per_proposal])
        rows.append(np.mean(results, axis=0))
        print(_format_row(name, rows[-1]), flush=True)
    print(_format_row("mean", np.mean(rows, axis=0)))


def _format_row(label: str, row: np.ndarray) -> str:
    return f"{label:<24}{row[0]:>10.3f}{row[1]:>10.3f}{row[2]:>13.1f}"


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
