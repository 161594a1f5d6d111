"""The algorithms that any release selects as a default, which a resumed run must keep."""

from skerry.coordinator.algorithms.cmaes import CMAES
from skerry.coordinator.algorithms.differential_evolution import DE
from skerry.coordinator.algorithms.distinct_offspring import BASE_ALGORITHMS, DistinctOffspring
from skerry.coordinator.algorithms.equality_evolution import EqualityEvolution
from skerry.coordinator.algorithms.genetic import GA
from skerry.coordinator.algorithms.genetic_programming import GP
from skerry.coordinator.algorithms.grid import Grid
from skerry.coordinator.algorithms.integer_search import IntegerSearch
from skerry.coordinator.algorithms.linkage_search import LinkageSearch
from skerry.coordinator.algorithms.lshade import LSHADE
from skerry.coordinator.algorithms.nsga2 import NSGA2
from skerry.coordinator.algorithms.portfolio import Portfolio
from skerry.coordinator.algorithms.simulated_annealing import SimulatedAnnealing
from skerry.coordinator.algorithms.surrogate_assisted import Surrogate
from skerry.shared.algorithm import AlgorithmConfig
from skerry.storage.config_fingerprint import format_setting


def find_default_algorithm(stored_text: str) -> AlgorithmConfig | None:
    """Return the algorithm that a fingerprint's entry "algorithm" names, if it can be a default."""
    algorithms: list[AlgorithmConfig] = [
        CMAES(),
        DE(),
        EqualityEvolution(),
        GA(),
        GP(),
        Grid(),
        IntegerSearch(),
        LinkageSearch(),
        LSHADE(),
        LSHADE(shrink=False),
        NSGA2(),
        Portfolio(),
        SimulatedAnnealing(),
        Surrogate(),
        *map(DistinctOffspring, BASE_ALGORITHMS),
    ]
    return {format_setting(algorithm): algorithm for algorithm in algorithms}.get(stored_text)
