"""Tests of the design problems and their committed references."""

import pytest

from benchmarks.model_based.problems import make_problem


@pytest.mark.parametrize(
    ("name", "published_genome", "published_optimum"),
    [
        ("pressure vessel", [0.7781686, 0.3846492, 40.3196187, 200], 5885.3328),
        ("welded beam cost", [0.244369, 6.21752, 8.291471, 0.244369], 2.380957),
        ("spring", [0.05168906, 0.35671774, 11.288966], 0.01266523),
        ("speed reducer weight", [3.5, 0.7, 17, 7.3, 7.71532, 3.350215, 5.286654], 2994.4711),
        (
            "g09",
            [2.330499, 1.951372, -0.4775414, 4.365726, -0.624487, 1.038131, 1.594227],
            680.63006,
        ),
    ],
)
def test_constrained_design_matches_published_optimum(name, published_genome, published_optimum):
    problem = make_problem(name)

    evaluation = problem.evaluate(published_genome)

    assert evaluation["f0"] == pytest.approx(published_optimum, rel=1e-5)
    assert max(evaluation[name] for name in problem.constraints) == pytest.approx(0, abs=1e-4)
    assert problem.score.optimum == pytest.approx(published_optimum, rel=1e-5)


def test_problem_does_not_score_infeasible_evaluation():
    problem = make_problem("pressure vessel")
    too_thin = problem.evaluate([0.1, 0.1, 40, 200])
    feasible = problem.evaluate([1, 0.5, 50, 120])

    first_score, second_score = problem.compute_curve([too_thin, feasible])

    assert too_thin["f0"] < feasible["f0"]
    assert first_score == 0 < second_score < 1


def test_make_problem_requires_data_for_yahpo():
    with pytest.raises(ValueError, match="--data: expected a directory"):
        make_problem("lcbench 167168")
