"""Records the slow peers: `python -m benchmarks.model_based.recorder PEER FAMILY [OPTIONS]`.

Each run is written when it ends, and a run that the file already covers is skipped.
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.model_based.peers import PEERS, run_peer
from benchmarks.model_based.problems import PROBLEM_NAMES, list_names, make_problem
from benchmarks.model_based.records import RECORDS_PATH, RecordFile
from benchmarks.model_based.schedule import LOGNORMAL_SIGMA, Schedule


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_based.recorder")
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("family", choices=PROBLEM_NAMES)
    parser.add_argument("--only", default="", metavar="TEXT", help="part of the problems' names")
    parser.add_argument("--width", type=int, default=1, help="workers (default: 1)")
    parser.add_argument("--steps", type=int, default=100, help="simulated time (default: 100)")
    parser.add_argument("--lognormal", action="store_true", help="unequal evaluation times")
    parser.add_argument("--seeds", type=int, default=1, help="runs per problem (default: 1)")
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help="the parent of yahpo/")
    parser.add_argument("--output", type=Path, default=RECORDS_PATH, metavar="FILE")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    peer_name, record_file = arguments.peer, RecordFile(arguments.output)
    time_sigma = LOGNORMAL_SIGMA if arguments.lognormal else 0.0
    schedule = Schedule(arguments.width, arguments.steps, time_sigma)
    names = [name for name in list_names(arguments.family) if arguments.only in name]
    for seed in range(arguments.seeds):
        for name in names:
            problem = make_problem(name, seed, arguments.data)
            if record_file.find_run(peer_name, problem, schedule, seed):
                continue
            run = run_peer(peer_name, problem, schedule, seed)
            method = PEERS[peer_name].describe_method()
            record_file.append_run(peer_name, problem, schedule, seed, run, method)
            print(
                f"{peer_name}, {name}, {schedule}, seed {seed}: {run.curve[-1]:.3f}, "
                f"{run.seconds_per_proposal:.4f} CPU s per proposal",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
