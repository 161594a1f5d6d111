import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import skerry as sk


def minimize_inline(problem, **options):
    return sk.minimize(problem, problem.space, seed=1, workers=0, **options)


def create_shuffled_grid_distances():
    """Return the distances of a 14 by 14 unit grid, whose shortest tour has length 196."""
    grid = np.add.outer(range(14), np.arange(14) * 1j)
    points = np.random.default_rng(0).permutation(grid.flat)
    return np.abs(np.subtract.outer(points, points))


@pytest.mark.parametrize("city_count", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("is_symmetric", [True, False])
def test_default_algorithm_finds_optimum_of_small_instances(city_count, is_symmetric):
    distances = np.random.default_rng(city_count).integers(0, 99, (city_count, city_count))
    if is_symmetric:
        distances = distances + distances.T
    tours = np.array([(0, *suffix) for suffix in itertools.permutations(range(1, city_count))])
    lengths = distances[tours, np.roll(tours, -1, axis=1)].sum(axis=1)
    expected = lengths.min() if city_count > 1 else 0
    assert minimize_inline(sk.Tours(distances), generations=9).best.fitness == expected


def test_default_algorithm_finds_optimum_of_grid():
    problem = sk.Tours(create_shuffled_grid_distances())
    assert minimize_inline(problem, target=196.001, generations=200).stopped == "target"


def test_two_opt_repair_approaches_optimum_of_grid():
    distances = create_shuffled_grid_distances()
    algorithm = sk.GA(crossover=sk.EdgeRecombination(), repair=sk.TwoOpt(distances))
    result = minimize_inline(sk.Tours(distances), algorithm=algorithm, generations=5)
    assert result.best.fitness < 205


def test_tours_accepts_infinite_distance_only_on_diagonal():
    assert sk.Tours([[np.inf, 1], [2, np.inf]])([0, 1]) == 3
    with pytest.raises(sk.InputError, match=r"distances\[1\]\[0\]: .* got inf"):
        sk.Tours([[0, 1], [np.inf, 0]])


def test_tsp_command_writes_tour_and_plot_without_overwriting(skerry_executable, write_file):
    header = "NAME: $box^$\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    file = write_file("box.tsp", header + "1 0 0\n2 30 40\n3 0 40\n4 30 0\n")
    write_file("box.tour", "existing")
    output = json.loads(
        subprocess.check_output([skerry_executable, "solve", "tsp", file, "--json"])
    )
    assert output["length"] == 140
    assert output["tour"] in ([1, 3, 2, 4], [1, 4, 2, 3])
    assert Path("box-2.tour").read_text().split()[-6:] == [*map(str, output["tour"]), "-1", "EOF"]
    assert Path("box-2.png").read_bytes().startswith(b"\x89PNG")
    assert Path("box.tour").read_text() == "existing"
