import pytest

from skerry.problems.knapsack.solver import KnapsackSolver
from skerry.problems.mkp.solver import MKPSolver
from skerry.problems.tsp.solver import TSPSolver

TWO_CITIES = "DIMENSION: 2\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n"


@pytest.mark.parametrize(
    ("solver_class", "text", "expected_line"),
    [
        (KnapsackSolver, "2 5\n4 5\n3 1\n", ["value", "4"]),
        (MKPSolver, "1\n2 1 0\n4 3\n5 1\n5\n", ["value", "4"]),
        (TSPSolver, TWO_CITIES, ["length", "10"]),
    ],
)
def test_format_result_replaces_best_fields_with_solution(
    solver_class, text, expected_line, write_file
):
    solver = solver_class.from_launch(write_file("instance.txt", text), {})
    result = solver.evolve(generations=2, seed=5, workers=0)
    lines = [line.split() for line in solver.format_result(result, as_json=False).splitlines()]
    assert expected_line in lines
    assert ["seed", "5,", "with", "concurrency", "1"] in lines
    assert not any(line[0] == "best" for line in lines)
