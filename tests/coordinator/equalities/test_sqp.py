"""The quadratic programs of SQP."""

import numpy as np

from skerry.coordinator.equalities.sqp import solve_quadratic_program


def test_quadratic_program_returns_solution_and_multipliers():
    rows, limits = np.array([[1.0, 1.0], [-1.0, 0.0]]), np.array([1.0, 5.0])
    solution = solve_quadratic_program(np.diag([1.0, 2.0]), np.array([-2.0, -4.0]), rows, limits)
    np.testing.assert_allclose(solution, [[0, 1], [2, 0]], atol=1e-12)


def test_quadratic_program_returns_none_if_infeasible():
    rows, limits = np.array([[1.0], [-1.0]]), np.array([-1.0, -1.0])
    assert solve_quadratic_program(np.eye(1), np.zeros(1), rows, limits) is None
