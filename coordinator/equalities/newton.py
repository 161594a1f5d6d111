"""The repair of genomes by Newton's method, in which every iterate costs an evaluation.

A repair starts from the Jacobian of a nearby repaired genome, improves it with Broyden's update,
and measures it by finite differences only if it stalls. Repairs are the rows of a structured
array, so that a batch of them advances together. Its field names are part of the store format.

A folded column does not show whether a step has crossed its band. A repair therefore keeps two
hypotheses for each row of its Jacobian: those whose updates were smallest.

References:
    Broyden (1965), "A class of methods for solving nonlinear simultaneous equations".
    Chootinan and Chen (2006), "Constraint handling in genetic algorithms using a gradient-based
    repair method".
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.equalities.bands import MAX_RELATIVE_TOLERANCE, Bands
from skerry.coordinator.equalities.projection import (
    UnitBox,
    compute_projection_steps,
    predict_values,
)
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array

DIFFERENCE_STEPS = np.array([1e-9, 1e-6, 1e-4, 1e-2])
"""The steps of finite differences. The first that gives consistent derivatives is used."""
ITERATE, CHECK = -1, -2
"""The "gene" of a request that is no finite difference, and of one that moves all genes."""
NEW, QUEUED, PENDING, DONE = range(4)
"""The "status" of a request. The constraint functions have not yet seen a new one."""
MAX_STEP_COUNT = 40
_MAX_STEP_LENGTH = 0.5
_MIN_STEP_LENGTH = 1e-12
"""Over a shorter step, the change of a value is mostly rounding error."""
_MAX_PROGRESS_RATIO = 0.7
"""A step stalls unless it multiplies the lowest violation so far by at most this."""
_MAX_CHECK_ERROR, _MIN_RELATIVE_SLOPE = 0.03, 0.05
_CROSSING_COST_FACTOR = 3
"""Newton's method usually approaches a root from one side."""
_FOLD_TEST_COUNT, _FOLD_TEST_DEPTH = 2, 5 * MAX_RELATIVE_TOLERANCE
"""How often a step aims this far below 0, relative to the scale, to test a folded column."""
_REJECTED_PROBE_COST = 0.2
"""Finite differences around a rejected genome use this much of "probe allowance", and others 1."""


def allocate_repairs(count: int, gene_count: int, column_count: int, score_count: int) -> Array:
    """Return `count` repairs that know nothing."""
    fields = [
        ("id", np.int64),
        ("search", np.int64),  # the id of the local search that it belongs to, or 0
        ("trial", np.float64, 3),  # the evolution's record of the offspring
        ("genome", np.float64, gene_count),  # the latest iterate that has a result
        ("scores", np.float64, score_count),
        ("values", np.float64, column_count),
        ("jacobians", np.float64, (2, column_count, gene_count)),  # the more probable is first
        ("costs", np.float64, (2, column_count)),
        ("gradients", np.float64, (score_count - OBJECTIVE, gene_count)),
        ("lowest violation", np.float64),
        ("step count", np.int64),
        ("step limit", np.int64),
        ("stall count", np.int64),
        ("probe allowance", np.float64),  # how often it may still measure its Jacobian
        ("missing count", np.int64),  # the finite differences without a result
        ("difference index", np.int64),
        ("check step", np.float64, gene_count),
        ("check values", np.float64, column_count),
        ("only measures", np.bool_),  # whether it ends when it has measured the derivatives
    ]
    repairs = np.zeros(count, fields)
    repairs["values"], repairs["scores"], repairs["lowest violation"] = np.nan, np.inf, np.inf
    repairs["step limit"] = MAX_STEP_COUNT
    return repairs


def allocate_requests(count: int, gene_count: int, column_count: int, score_count: int) -> Array:
    """Return `count` new requests for an evaluation."""
    fields = [
        ("repair", np.int64),
        ("gene", np.int64),
        ("status", np.int64),
        ("genome", np.float64, gene_count),
        ("scores", np.float64, score_count),
        ("values", np.float64, column_count),
    ]
    requests = np.zeros(count, fields)
    requests["values"] = np.nan
    return requests


@dataclass(slots=True)
class NewtonRepair:
    """Advances repairs. It modifies its arrays, so it must be given copies of stored ones.

    Attributes:
        repairs: The unfinished repairs, by ascending id.
        requests: The evaluations that they need.
        difference_index: The index of the current step in `DIFFERENCE_STEPS`.
        is_calibrated: Whether that step has given consistent derivatives.
        fold_test_counts: (k,) the steps that have tested whether a column is an inequality.
    """

    box: UnitBox
    bands: Bands
    repairs: Array
    requests: Array
    next_id: int
    difference_index: int
    is_calibrated: bool
    fold_test_counts: Array

    def project_genomes(self, repairs: Array, genomes: Array) -> Array:
        """Return `genomes`, moved onto the constraints as each of `repairs` has linearized them."""
        jacobians = repairs["jacobians"][:, 0]
        offsets = (genomes - repairs["genome"]) / self.box.ranges
        values = predict_values(np.nan_to_num(repairs["values"]), jacobians, offsets)
        limits = self.box.compute_step_limits(genomes, _MAX_STEP_LENGTH)
        steps = compute_projection_steps(values, jacobians, *limits, self.bands)
        return self.box.apply_steps(genomes, steps)

    def start_repairs(self, repairs: Array, genomes: Array) -> None:
        """Add `repairs`, whose first iterates are `genomes`."""
        rows = self._add_repairs(repairs)
        self._add_requests(rows, genomes, ITERATE)

    def start_measurements(self, repairs: Array) -> None:
        """Add `repairs` that only measure the derivatives at their genomes."""
        repairs["only measures"] = True
        self._request_differences(self._add_repairs(repairs))

    def cancel_repairs(self, ids: Array) -> Array:
        """Remove repairs and their requests, and return the repairs."""
        self.requests = self.requests[~np.isin(self.requests["repair"], ids)]
        return self._remove_repairs(np.isin(self.repairs["id"], ids))

    def apply_results(self) -> Array:
        """Apply the requests that are done, request the next steps, and return finished repairs."""
        is_done = self.requests["status"] == DONE
        results, self.requests = self.requests[is_done], self.requests[~is_done]
        results["values"] = results["values"].clip(-1e100, 1e100)
        is_iterate = results["gene"] == ITERATE
        is_finished = np.zeros(len(self.repairs), bool)
        stepping_rows = probing_rows = np.empty(0, np.int64)
        if is_iterate.any():
            rows = self._apply_iterates(results[is_iterate])
            stepping_rows, probing_rows = self._classify_iterates(rows)
            is_finished[rows] = True
        if not is_iterate.all():
            rows = self._apply_differences(results[~is_iterate])
            is_reliable = np.array([self._check_derivatives(row) for row in rows], bool)
            probing_rows = np.append(probing_rows, rows[~is_reliable])
            is_stepping = is_reliable & ~self.repairs["only measures"][rows]
            stepping_rows = np.append(stepping_rows, rows[is_stepping])
            is_finished[rows] = True
        is_finished[stepping_rows] = is_finished[probing_rows] = False
        if len(probing_rows):
            self._request_differences(probing_rows)
        if len(stepping_rows):
            repairs = self.repairs[stepping_rows]
            self._add_fold_tests(repairs["values"])
            genomes = self.project_genomes(repairs, repairs["genome"])
            has_moved = (genomes != repairs["genome"]).any(axis=1)
            is_finished[stepping_rows] = ~has_moved
            self._add_requests(stepping_rows[has_moved], genomes[has_moved], ITERATE)
        return self._remove_repairs(is_finished)

    def _add_fold_tests(self, values: Array) -> None:
        """Raise some of the (n, k) `values` that are near 0, so that their steps overshoot.

        An inequality that has never held looks folded, until a step passes far below 0.
        """
        is_untested = self.bands.is_folded & (self.fold_test_counts < _FOLD_TEST_COUNT)
        depths = _FOLD_TEST_DEPTH * self.bands.scales
        for column in np.flatnonzero(is_untested):
            rows = np.flatnonzero(values[:, column] < depths[column])[:1]
            values[rows, column] += depths[column]
            self.fold_test_counts[column] += len(rows)

    def _add_repairs(self, repairs: Array) -> Array:
        repairs["id"] = self.next_id + np.arange(len(repairs))
        repairs["costs"][:, 1] = np.inf
        self.next_id += len(repairs)
        self.repairs = append_records(self.repairs, repairs)
        return np.arange(len(self.repairs) - len(repairs), len(self.repairs))

    def _remove_repairs(self, is_removed: Array) -> Array:
        removed: Array = self.repairs[is_removed]
        self.repairs = self.repairs[~is_removed]
        return removed

    def _add_requests(self, rows: Array, genomes: Array, genes: Array | int) -> None:
        requests = np.zeros(len(rows), self.requests.dtype)
        requests["repair"], requests["gene"] = self.repairs["id"][rows], genes
        requests["genome"], requests["values"] = genomes, np.nan
        self.requests = append_records(self.requests, requests)

    def _apply_iterates(self, results: Array) -> Array:
        """Move the repairs of `results` to their new iterates, and return their rows."""
        repairs = self.repairs
        rows: Array = repairs["id"].searchsorted(results["repair"])
        steps = (results["genome"] - repairs["genome"][rows]) / self.box.ranges
        jacobians, values = repairs["jacobians"][rows], results["values"]
        predicted = predict_values(repairs["values"][rows, None], jacobians, steps[:, None])
        squared_lengths = (steps**2).sum(axis=1)
        squared_lengths[squared_lengths < _MIN_STEP_LENGTH**2] = np.inf
        # The four hypotheses: either old one, without and then with a crossing of the band.
        reflected = -values - np.where(np.isinf(self.bands.widths), 0, self.bands.widths)
        errors = np.hstack([values[:, None] - predicted, reflected[:, None] - predicted])
        is_known = ~np.isnan(errors)
        errors[~is_known] = 0
        costs = errors**2 / squared_lengths[:, None, None]
        costs[:, 2:] *= _CROSSING_COST_FACTOR
        costs += np.tile(repairs["costs"][rows], (1, 2, 1))
        costs[:, 2:][~(is_known[:, 2:] & self.bands.is_folded)] = np.inf
        kept = costs.argsort(axis=1, kind="stable")[:, :2]
        index = np.arange(len(rows))[:, None, None], kept, np.arange(values.shape[1])
        updates = errors[index][..., None] * (steps / squared_lengths[:, None])[:, None, None]
        jacobians = jacobians[index[0], kept % 2, index[2]] + updates
        jacobians[kept >= 2] *= -1
        repairs["jacobians"][rows], repairs["costs"][rows] = jacobians, costs[index]
        repairs["values"][rows] = np.where(np.isnan(values), predicted[:, 0], values)
        repairs["genome"][rows], repairs["scores"][rows] = results["genome"], results["scores"]
        repairs["step count"][rows] += 1
        return rows

    def _classify_iterates(self, rows: Array) -> tuple[Array, Array]:
        """Return those of `rows` that take another step, and those that measure their Jacobian."""
        repairs, bands = self.repairs, self.bands
        scores = repairs["scores"][rows]
        excess = np.nan_to_num(np.abs(bands.compute_excess(repairs["values"][rows])))
        violations = (excess / bands.scales).sum(axis=1)
        lowest = repairs["lowest violation"][rows]
        has_stalled = violations > _MAX_PROGRESS_RATIO * lowest
        stall_counts = (repairs["stall count"][rows] + 1) * has_stalled
        repairs["stall count"][rows] = stall_counts
        repairs["lowest violation"][rows] = np.minimum(lowest, violations)

        continues = (scores[:, STATUS] == OK) & (scores[:, VIOLATION] > 0) & (violations > 0)
        continues &= repairs["step count"][rows] < repairs["step limit"][rows]
        has_no_slope = ((excess > 0) & ~repairs["jacobians"][rows, 0].any(axis=2)).any(axis=1)
        needs_jacobian = has_no_slope | (stall_counts >= 2 + bands.is_folded.any())
        probes = continues & needs_jacobian & (repairs["probe allowance"][rows] > 0)
        is_rejected = np.isinf(scores[probes, OBJECTIVE])
        repairs["probe allowance"][rows[probes]] -= np.where(is_rejected, _REJECTED_PROBE_COST, 1)
        return rows[continues & ~needs_jacobian], rows[probes]

    def _request_differences(self, rows: Array) -> None:
        """Request a step in each continuous gene, toward the center of its range."""
        repairs, box = self.repairs, self.box
        genes = np.flatnonzero(box.is_continuous)
        masks = np.eye(len(box.ranges))[genes]
        if not self.is_calibrated:
            genes, masks = np.append(genes, CHECK), np.vstack([masks, box.is_continuous])
        centers = repairs["genome"][rows, None]
        signs = np.where(centers > (box.low + box.high) / 2, -1, 1)
        if self.is_calibrated:
            repairs["difference index"][rows] = self.difference_index
        lengths = DIFFERENCE_STEPS[repairs["difference index"][rows], None, None]
        genomes = box.apply_steps(centers, lengths * signs * masks)
        repairs["missing count"][rows], repairs["check values"][rows] = len(genes), np.nan
        repairs["stall count"][rows], repairs["lowest violation"][rows] = 0, np.inf
        repairs["costs"][rows] = [[0], [np.inf]]
        genomes = genomes.reshape(-1, len(box.ranges))
        self._add_requests(rows.repeat(len(genes)), genomes, np.tile(genes, len(rows)))

    def _apply_differences(self, results: Array) -> Array:
        """Write the derivatives that `results` give, and return the rows that now have all."""
        repairs = self.repairs
        all_rows = repairs["id"].searchsorted(results["repair"])
        steps = (results["genome"] - repairs["genome"][all_rows]) / self.box.ranges
        is_check = results["gene"] == CHECK
        repairs["check step"][all_rows[is_check]] = steps[is_check]
        repairs["check values"][all_rows[is_check]] = results["values"][is_check]
        rows, genes = all_rows[~is_check], results["gene"][~is_check]
        lengths = steps[~is_check].sum(axis=1, keepdims=True)
        for name, derivatives, start in (
            ("values", repairs["jacobians"][:, 0], 0),
            ("scores", repairs["gradients"], OBJECTIVE),
        ):
            with np.errstate(all="ignore"):
                slopes = (results[name][~is_check] - repairs[name][rows])[:, start:] / lengths
            previous = derivatives[rows, :, genes]
            derivatives[rows, :, genes] = np.where(np.abs(slopes) < 1e120, slopes, previous)
        np.subtract.at(repairs["missing count"], all_rows, 1)
        rows = np.unique(all_rows)
        complete_rows: Array = rows[repairs["missing count"][rows] == 0]
        return complete_rows

    def _check_derivatives(self, row: int) -> bool:
        """Return whether a repair's step suits the precision of the values; if not, lengthen it."""
        repair, bands = self.repairs[row], self.bands
        if np.isnan(repair["check values"]).all():
            return True
        values, slopes = repair["values"], repair["jacobians"][0]
        changes = slopes * repair["check step"]
        errors = np.abs(repair["check values"] - values - changes.sum(axis=1))
        is_near_fold = bands.is_folded & (values <= 0)
        columns = bands.is_narrow & ~is_near_fold & ~np.isnan(errors)
        is_consistent = (errors < _MAX_CHECK_ERROR * np.abs(changes).sum(axis=1))[columns].all()
        if not is_consistent and repair["difference index"] < len(DIFFERENCE_STEPS) - 1:
            repair["difference index"] += 1
            return False
        # A stationary point needs a longer step than other genomes do.
        is_steep = np.abs(slopes).sum(axis=1) > _MIN_RELATIVE_SLOPE * bands.scales
        if columns.any() and is_steep[columns].all():
            self.difference_index, self.is_calibrated = int(repair["difference index"]), True
        repair["difference index"] = self.difference_index
        return True


def append_records(first: Array, second: Array) -> Array:
    """Concatenate as bytes, which is several times faster than field by field."""
    raw_type = np.dtype((np.void, first.dtype.itemsize))
    return np.concatenate([first.view(raw_type), second.view(raw_type)]).view(first.dtype)
