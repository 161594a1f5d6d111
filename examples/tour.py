"""The traveling salesman problem on 40 random cities.

Shows a fitness function compiled with numba, a user-defined mutation operator, and islands.

    python examples/tour.py
"""

import numba
import numpy as np

import skerry as sk

CITY_COUNT = 40
NEIGHBOR_COUNT = 5
COORDINATES = np.random.default_rng(7).random((CITY_COUNT, 2))
DISTANCES = np.linalg.norm(COORDINATES[:, None] - COORDINATES, axis=2)


@numba.njit
def compute_tour_length(tour):
    """Return the length of the closed tour that visits the cities in the order of `tour`."""
    length = 0.0
    for index in range(len(tour)):
        length += DISTANCES[tour[index - 1], tour[index]]
    return length


def connect_to_neighbor(tour, rng):
    """Mutate a tour with a 2-opt move that connects a random city to a near neighbor.

    All random numbers come from `rng`, which makes the run reproducible from its seed.
    """
    tour = np.roll(tour, rng.integers(len(tour)))  # Start the tour at a random city.
    cities_by_distance = np.argsort(DISTANCES[tour[0]])  # Index 0 is the city itself.
    neighbor = cities_by_distance[rng.integers(1, NEIGHBOR_COUNT + 1)]
    neighbor_index = np.flatnonzero(tour == neighbor)[0]
    # Reverse the segment that ends at the neighbor, so that the neighbor comes second.
    tour[1 : neighbor_index + 1] = tour[neighbor_index:0:-1]
    return tour


result = sk.minimize(
    compute_tour_length,
    sk.Permutation(CITY_COUNT),
    algorithm=sk.GA(selection=sk.Tournament(5), mutation=connect_to_neighbor, crossover_rate=0.2),
    islands=sk.Islands(4, every=20),  # 4 islands, with migration every 20 generations
    patience=40,  # Stop after 40 generations without improvement.
    seed=1,
)
print(result)
