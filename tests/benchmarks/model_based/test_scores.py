"""Tests of the score curves."""

import numpy as np
import pytest

from benchmarks.model_based.scores import HypervolumeScore, TargetScore


def test_hypervolume_score_counts_only_points_inside_reference_point():
    score = HypervolumeScore(ideal=[0, 10], reference_point=[2, 20], hypervolume=0.5)
    values = np.array([[np.inf, np.inf], [3, 10], [1, 15], [1.5, 16], [0, 17.5], [0, 15]])

    assert score.compute_curve(values) == pytest.approx([0, 0, 0.5, 0.5, 0.75, 1])


def test_target_score_keeps_best_gap():
    score = TargetScore(optimum=5, max_gap=10, decade_count=3, targets_per_decade=1)
    values = np.array([[np.inf], [16], [5.5], [9], [4]])

    assert score.compute_curve(values).tolist() == [0, 0, 0.5, 0.5, 1]
