"""Command line of the benchmarks: `python -m benchmarks [PART ...] [--data DIRECTORY]`."""

import argparse
import importlib
from pathlib import Path

from threadpoolctl import threadpool_limits

# Modules are imported on demand, so that a part needs only the peer libraries that it uses.
# A name after a colon is the function to call in place of `run_benchmark`.
MODULE_BY_PART = {
    "throughput": "throughput",
    "paths": "algorithm_matrix",
    "interfaces": "interfaces",
    "features": "features.comparison",
    "ask_tell": "ask_tell",
    "scaling": "scaling",
    "footprint": "footprint",
    "expensive": "expensive",
    "survival": "survival",
    "saturation": "saturation",
    "islands": "islands",
    "island_node_loss": "island_node_loss",
    "cluster": "cluster",
    "relays": "relays",
    "service": "service",
    "knapsacks": "knapsacks",
    "bbob": "bbob",
    "tuning": "tuning",
    "fronts": "fronts",
    "many_objectives": "many_objectives",
    "equalities": "equalities",
    "quality_diversity": "quality_diversity.comparison",
    "noisy_control": "neuroevolution.noisy_control",
    "large_genomes": "neuroevolution.large_genomes",
    "utilization": "model_based.utilization",
    "sequential": "model_based.comparisons:compare_sequential_bbob",
    "batches_32": "model_based.comparisons:compare_batches_of_32",
    "batches_256": "model_based.comparisons:compare_batches_of_256",
    "asynchronous": "model_based.comparisons:compare_asynchronous",
    "design_fronts": "model_based.comparisons:compare_fronts",
    "batch_fronts": "model_based.comparisons:compare_fronts_in_batches",
    "constrained": "model_based.comparisons:compare_constrained",
    "mixed": "model_based.comparisons:compare_mixed",
    "proposal_time": "model_based.proposal_time",
    "width_100": "model_based.width_cost:measure_at_100",
    "width_1000": "model_based.width_cost:measure_at_1000",
    "width_10000": "model_based.width_cost:measure_at_10000",
    "adapters": "studies.adapters",
    "prior_evaluations": "studies.prior_evaluations",
    "early_stopping": "studies.early_stopping",
    "importances": "studies.importances",
    "dashboard": "studies.dashboard",
    "conditional": "studies.conditional",
    "linkage": "bit_strings.comparisons:compare_evaluations_to_optimum",
    "bit_strings": "bit_strings.comparisons:compare_results",
    "bit_string_speed": "bit_strings.comparisons:compare_speed",
    "permutations": "discrete.permutations_and_subsets:compare_permutations",
    "subsets": "discrete.permutations_and_subsets:compare_subsets",
    "integers": "discrete.integers",
    "tours": "tours",
    "multiknapsacks": "multiknapsacks",
    "formula_speed": "formula_speed",
    "tables": "tables",
    "categories": "categories",
    "classification": "classification",
    "loss_speed": "classification:measure_loss_speed",
    "feynman": "feynman",
    "feynman_peers": "feynman:compare_peers",
    "noisy_laws": "noisy_laws",
    "noisy_laws_peers": "noisy_laws:compare_peers",
}


def parse_arguments() -> argparse.Namespace:
    part_names = ", ".join(MODULE_BY_PART)
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {part_names} (default: every part)"
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIRECTORY",
        help="directory of the public data sets; see docs/performance.md",
    )
    parser.add_argument(
        "--splits", type=int, default=3, help="train/test splits per table (default: 3)"
    )
    parser.add_argument(
        "--seeds",
        type=int,
        help="runs per problem in tuning, and in the parts from utilization to width_10000",
    )
    parser.add_argument(
        "--rows", default="", metavar="REGEX", help="limit the part features to matching rows"
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in MODULE_BY_PART:
            parser.error(f"PART: expected one of {part_names}, got {part!r}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    for part in arguments.parts or MODULE_BY_PART:
        module_name, _, function_name = MODULE_BY_PART[part].partition(":")
        module = importlib.import_module(f"benchmarks.{module_name}")
        with threadpool_limits(1):  # Limit the peer libraries to one core as well.
            for measurement in getattr(module, function_name or "run_benchmark")(arguments):
                print(measurement, flush=True)


if __name__ == "__main__":
    main()
