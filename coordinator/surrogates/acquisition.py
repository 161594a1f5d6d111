"""The acquisition function: the expected improvement times the probability of feasibility.

It has one Gaussian process for each objective, one for each constraint that is violated in the
training set, and one for failures if there are any.

References:
    Gardner et al. (2014), "Bayesian optimization with inequality constraints".
    Ginsbourger, Le Riche and Carraro (2010), "Kriging is well-suited to parallelize optimization".
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr

from skerry.coordinator.selection import non_dominated, ranking
from skerry.coordinator.surrogates import warping
from skerry.coordinator.surrogates.archive import Archive
from skerry.coordinator.surrogates.features import compute_distances, get_category_counts
from skerry.coordinator.surrogates.gaussian_process import GaussianProcess, GaussianProcessTrainer
from skerry.coordinator.surrogates.improvement import (
    MAX_HYPERVOLUME_OBJECTIVES,
    DistanceImprovement,
    HypervolumeImprovement,
    Improvement,
    ObjectiveScaling,
    ScalarImprovement,
)
from skerry.coordinator.surrogates.training_set import TrainingSet
from skerry.shared.population import OBJECTIVE, VIOLATION, Array

MAX_CONSTRAINT_MODELS = 10
"""Further constraints, those that are violated least often, share the last model."""
INITIAL_NEWTON_STEPS = 5
IMPROVEMENT_MARGIN = 1e-6
"""The least improvement that counts, relative to the standard deviation of the targets."""
EXPLORATION_MARGIN = 0.1
"""Replaces it in the exploring steps of a space with categories, which easily stay untried."""
NOISE_MARGIN = 3.0
"""The standard deviations of noise by which a limit must hold, as one violating sample counts."""
SUCCESS_LABEL = -0.4
"""A failure is 1, so the predicted boundary lies nearer to the successes than to the failures."""
FAILURE_FRACTION, FAILURE_DEVIATION = 0.3, 0.05
"""Where the penalty of `NearestFailureModel` sets in, from a success at 0 to a failure at 1."""
TIE_TOLERANCE = 1e-14
MAX_FRONT_SIZE = 60
MAX_CONDITIONING_POINTS = 200
"""Beyond this many pending points, only their distance keeps a batch diverse."""


@dataclass(frozen=True)
class NearestFailureModel:
    """Penalizes points that are nearer to a failure than to a success.

    A smooth model leaves a small chance of success beyond the boundary of a failing region. Where
    the objective improves across that boundary, this chance alone would attract most evaluations.
    """

    success_points: Array
    failure_points: Array

    def compute_log_factors(self, points: Array) -> Array:
        success_distances = compute_distances(points, self.success_points).min(axis=1)
        failure_distances = compute_distances(points, self.failure_points).min(axis=1)
        fractions = success_distances / (success_distances + failure_distances + 1e-300)
        log_factors: Array = log_ndtr((FAILURE_FRACTION - fractions) / FAILURE_DEVIATION)
        return log_factors


@dataclass(frozen=True)
class Acquisition:
    objective_models: list[GaussianProcess]
    constraint_models: list[GaussianProcess]
    """Models of values that must be at most 0."""
    improvement: Improvement | None
    """None until a feasible genome is known."""
    failure_neighbors: NearestFailureModel | None
    conditioning_count: int = 0

    def compute_log_values(self, points: Array) -> Array:
        """Return the (m,) logarithms of the acquisition at (m, feature_count) `points`."""
        log_values = np.zeros(len(points))
        for model in self.constraint_models:
            means, deviations = model.predict(points)
            log_values += log_ndtr(-means / np.sqrt(deviations**2 + model.noise_variance))
        if self.failure_neighbors:
            log_values += self.failure_neighbors.compute_log_factors(points)
        if self.improvement is not None:
            log_values += self.improvement.compute_log_expectation(
                *self._predict_objectives(points)
            )
        return log_values

    def compute_terms(self, points: Array, safety_factor: float) -> Array:
        """Return (1 + constraint_count, m): the log expected improvement, and each slack.

        A slack is the amount by which a constraint holds at `safety_factor` standard deviations.
        """
        terms = np.zeros((1 + len(self.constraint_models), len(points)))
        if self.improvement is not None:
            terms[0] = self.improvement.compute_log_expectation(*self._predict_objectives(points))
        for slacks, model in zip(terms[1:], self.constraint_models, strict=True):
            means, deviations = model.predict(points)
            slacks -= means + safety_factor * np.sqrt(deviations**2 + model.noise_variance)
        return terms

    def condition_on(self, points: Array) -> "Acquisition":
        """Return the acquisition if the evaluations at `points` equal their predictions."""
        points = points[: MAX_CONDITIONING_POINTS - self.conditioning_count]
        if not len(points):
            return self
        improvement = self.improvement
        if improvement is not None:
            is_feasible = np.ones(len(points), bool)
            for model in self.constraint_models:
                is_feasible &= model.predict(points)[0] <= 0
            improvement = improvement.add_targets(self._predict_objectives(points)[0][is_feasible])
        return Acquisition(
            [model.condition_on(points) for model in self.objective_models],
            [model.condition_on(points) for model in self.constraint_models],
            improvement,
            self.failure_neighbors,
            self.conditioning_count + len(points),
        )

    def _predict_objectives(self, points: Array) -> tuple[Array, Array]:
        predictions = [model.predict(points) for model in self.objective_models]
        means, deviations = np.stack(predictions, axis=-1)
        return means, deviations


class AcquisitionBuilder:
    """Fits the models to one training set.

    Attributes:
        hyperparameters: (objective_count + 1 + constraint_count, gene_count + 1), for the
            objectives, the failures and the constraints. A row is NaN until its model is fitted.
        denoised_scores: The scores of the training set, with the posterior means as objectives.
    """

    def __init__(
        self,
        archive: Archive,
        training_set: TrainingSet,
        hyperparameters: Array,
        step_count: int,
        is_noisy: bool,
        is_exploring: bool,
    ) -> None:
        self._archive, self._training_set, self._step_count = archive, training_set, step_count
        has_categories = bool(get_category_counts(archive.space).any())
        self._trainer = GaussianProcessTrainer(
            training_set.encoder.gene_indices, is_noisy, has_categories
        )
        self._margin = EXPLORATION_MARGIN if has_categories and is_exploring else IMPROVEMENT_MARGIN
        self._is_exploring = is_exploring
        self.denoised_scores = archive.scores[training_set.rows]
        self._objective_count = archive.scores.shape[1] - OBJECTIVE
        self._is_finite: Array = np.asarray(
            np.isfinite(self.denoised_scores[:, OBJECTIVE:]).all(axis=1)
        )
        model_count = self._objective_count + 1 + max(archive.constraint_values.shape[1], 1)
        self.hyperparameters = np.full((model_count, archive.space.size + 1), np.nan)
        self.hyperparameters[: len(hyperparameters)] = hyperparameters

    def build_acquisition(self, reference_margin: float) -> Acquisition:
        """Fit the models.

        Args:
            reference_margin: With several objectives, the distance from the nadir to the
                hypervolume's reference point, relative to the extent of the front.
        """
        is_finite = self._is_finite
        is_feasible = ranking.are_feasible(self.denoised_scores[is_finite])
        models, warps = [], []
        for objective, column in enumerate(self.denoised_scores.T[OBJECTIVE:]):
            values = warping.compress_penalties(warping.clip_magnitudes(column[is_finite]))
            values = warping.clip_infeasible_outliers(values, is_feasible)
            warped, alternatives = warping.warp_objective(values)
            models.append(self._fit_model(objective, is_finite, warped))
            warps.append(alternatives[models[-1].warp_index])
            column[is_finite] = warps[-1].invert_targets(models[-1].denoised_targets)
        constraint_models = self._fit_constraint_models()
        if self._trainer.is_noisy:
            constraint_models = [self._add_noise_margin(model) for model in constraint_models]
        improvement = self._create_improvement(models, warps, reference_margin)
        failure_neighbors = None
        if not is_finite.all():
            points = self._training_set.points
            failure_neighbors = NearestFailureModel(points[is_finite], points[~is_finite])
            labels = warping.WarpedTargets(
                np.where(is_finite, SUCCESS_LABEL, 1.0)[None], np.zeros(1)
            )
            all_rows = np.ones_like(is_finite)
            constraint_models.append(self._fit_model(self._objective_count, all_rows, labels))
            # Otherwise the objectives would stay uncertain, and attractive, where evaluations fail.
            models = [model.condition_on(points[~is_finite]) for model in models]
        return Acquisition(models, constraint_models, improvement, failure_neighbors)

    def _fit_model(self, index: int, mask: Array, warped: warping.WarpedTargets) -> GaussianProcess:
        start, step_count = self.hyperparameters[index].copy(), self._step_count
        if np.isnan(start[0]):
            start, step_count = self._trainer.create_prior_means(), INITIAL_NEWTON_STEPS
        model = self._trainer.fit_model(self._training_set.points[mask], warped, start, step_count)
        self.hyperparameters[index] = model.hyperparameters
        return model

    def _fit_constraint_models(self) -> list[GaussianProcess]:
        values = self._archive.constraint_values[self._training_set.rows]
        violations = self.denoised_scores[:, VIOLATION]
        if not (values > 0).any() and (violations[self._is_finite] > 0).any():
            # Only the total violation is known, so feasible rows get a typical negative value.
            typical = np.median(violations[self._is_finite & (violations > 0)])
            values = np.where(violations > 0, violations, -typical)[:, None]
            values[~self._is_finite] = np.nan
        values = warping.clip_magnitudes(values)
        violation_counts = (values > 0).sum(axis=0)
        columns = (-violation_counts).argsort(kind="stable")[: np.count_nonzero(violation_counts)]
        if len(columns) > MAX_CONSTRAINT_MODELS:
            merged = values[:, columns[MAX_CONSTRAINT_MODELS - 1 :]]
            merged /= np.nanmean(np.abs(merged), axis=0)
            columns = columns[:MAX_CONSTRAINT_MODELS]
            values[:, columns[-1]] = merged.max(axis=1)
        models = []
        for column in columns:
            is_known = ~np.isnan(values[:, column])
            if is_known.sum() > 1:
                warped = warping.warp_constraint(values[is_known, column])
                models.append(self._fit_model(self._objective_count + 1 + column, is_known, warped))
        return models

    def _add_noise_margin(self, model: GaussianProcess) -> GaussianProcess:
        """Return the stricter model, and mark the rows that were feasible only by chance."""
        model = replace(model, mean=model.mean + NOISE_MARGIN * model.noise_variance**0.5)
        excesses = np.maximum(model.predict(self._training_set.points)[0], 0)
        self.denoised_scores[:, VIOLATION] += excesses
        return model

    def _create_improvement(
        self, models: list[GaussianProcess], warps: list[warping.LogWarp], reference_margin: float
    ) -> Improvement | None:
        scores = self.denoised_scores[self._is_finite]
        is_feasible = ranking.are_feasible(scores)
        if not is_feasible.any():
            return None
        if len(models) == 1:
            model, residual_variance = models[0], 0.0
            targets = model.denoised_targets
            # What the model takes for noise is real ruggedness. A step that refines ignores it,
            # because it would hide the small gains that the model predicts.
            if self._is_exploring and not self._trainer.is_noisy:
                targets, residual_variance = model.targets, model.noise_variance
            margin = self._margin * targets.std()
            return ScalarImprovement(targets[is_feasible].min(), margin, residual_variance)

        front = scores[is_feasible, OBJECTIVE:]
        # The rest of the front, which a local or thinned training set leaves out.
        other_rows = np.setdiff1d(self._training_set.elite_rows, self._training_set.rows)
        others = warping.clip_magnitudes(self._archive.scores[other_rows, OBJECTIVE:])
        is_trained = np.arange(len(front) + len(others)) < len(front)
        front = np.vstack([front, others])
        is_optimal = non_dominated.are_non_dominated(front)
        front, is_trained = front[is_optimal], is_trained[is_optimal]
        ideal, nadir = front.min(axis=0), front.max(axis=0)
        spreads = np.abs(np.median(scores[:, OBJECTIVE:], axis=0) - ideal)
        extents = np.maximum(nadir - ideal, spreads)
        ranges = np.maximum(nadir - ideal + reference_margin * extents, 1e-100)
        measured = self._archive.scores[self._training_set.rows[self._is_finite], OBJECTIVE:]
        floors = (_find_floors(warping.clip_magnitudes(measured)) - ideal) / ranges
        scaling = ObjectiveScaling(warps, ideal, ranges, floors)
        front = np.maximum((front - ideal) / ranges, floors)
        if len(front) > MAX_FRONT_SIZE:
            trained, others = front[is_trained], front[~is_trained]
            other_count = min(len(others), MAX_FRONT_SIZE // 3)
            parts = [(trained, MAX_FRONT_SIZE), (others, other_count)]
            front = np.vstack([_thin_front(part, count) for part, count in parts])
        if len(models) > MAX_HYPERVOLUME_OBJECTIVES:
            return DistanceImprovement(scaling, front)
        return HypervolumeImprovement.create(scaling, front)


def _find_floors(values: Array) -> Array:
    """Return each column's minimum if several rows have it, as with a cost of 0, or else -inf.

    A model expects to undercut such a value, which would draw the search to where it is reached.
    """
    minima = values.min(axis=0)
    tolerances = TIE_TOLERANCE * (values.max(axis=0) - minima)
    return np.where((values - minima <= tolerances).sum(axis=0) > 1, minima, -np.inf)


def _thin_front(front: Array, count: int) -> Array:
    return front if len(front) <= count else front[non_dominated.truncate_front(front, count)]
