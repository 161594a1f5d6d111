"""The traveling salesman problem as a fitness function."""

from numpy.typing import ArrayLike

from skerry.problems.tsp.algorithm import EAX
from skerry.problems.tsp.distances import to_distance_matrix
from skerry.shared.algorithm import AlgorithmConfig
from skerry.shared.algorithm_task import Task
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.validation import error_context


class Tours(Problem):
    """The traveling salesman problem (TSP), as a compiled fitness function to minimize.

    A genome is a permutation of the cities. Its fitness is the length of the closed tour that
    visits them in that order. The default algorithm of a synchronous run is `EAX`.

    Args:
        distances: (n_cities, n_cities) matrix for up to 10,000 cities, in which `distances[a][b]`
            is the distance from city a to city b. It can be asymmetric. The diagonal is ignored.

    Attributes:
        space: `Permutation(n_cities)`, the search space to pass with the problem.

    Raises:
        InputError: If `distances` is not a square matrix of numbers, has too many cities, or has
            an off-diagonal entry that is NaN or at least 1e15 in magnitude.

    Example:
        >>> problem = sk.Tours([[0, 2, 9], [1, 0, 6], [7, 3, 0]])
        >>> result = sk.minimize(problem, problem.space, generations=20)
    """

    maximize = False
    default_batch_size = 16

    def __init__(self, distances: ArrayLike) -> None:
        with error_context("Tours"):
            self.distance_matrix = to_distance_matrix(distances)
        self.space = Permutation(len(self.distance_matrix.distances))

    def get_instance_data(self) -> object:
        return self.distance_matrix.distances

    def select_default_algorithm(self, task: Task) -> AlgorithmConfig | None:
        return None if task.asynchronous else EAX(self.distance_matrix)

    def compute_fitness(self, genomes: Array, out: Array) -> None:
        _compute_tour_lengths(genomes, self.distance_matrix.distances, out)


@kernel
def _compute_tour_lengths(tours: Array, distances: Array, out: Array) -> None:
    """Compute the length of each closed tour.

    tours:     (n, n_cities) int32, each row a permutation
    distances: (n_cities, n_cities) float64 with a zero diagonal
    out:       (n,) float64
    """
    for row in range(len(tours)):
        tour = tours[row]
        length = 0.0
        for position in range(len(tour)):
            length += distances[tour[position - 1], tour[position]]
        out[row] = length
