"""Feasible sequential quadratic programming (SQP) with finite differences.

Each step minimizes a quadratic model of the Lagrangian on the linearized constraints, within a
trust region. It is accepted only if its repair is feasible and better, so there is no penalty.
A search is a row of a structured array, whose field names are part of the store format.

References:
    Wright and Tenny (2004), "A feasible trust-region sequential quadratic programming algorithm".
    Powell (1978), "A fast algorithm for nonlinearly constrained optimization calculations".
    Lawson and Hanson (1974), "Solving least squares problems", for least distance programming.
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.equalities.newton import DIFFERENCE_STEPS, NewtonRepair, allocate_repairs
from skerry.coordinator.equalities.projection import MIN_MARGIN
from skerry.shared.population import OBJECTIVE, VIOLATION, Array

INITIAL_RADIUS, MAX_RADIUS = 0.2, 0.5
_START_PROBE_ALLOWANCE = 6
_MAX_REJECTION_COUNT = 7
_RELATIVE_TOLERANCE = 1e-11
_GAP_TOLERANCE = 1e-4
"""A search ends if its model promises less than this fraction of its gap to the best genome."""
_FRONT_TOLERANCE = 1e-5
"""With several objectives, it ends if its model promises less of their weighted, scaled sum."""
_MAX_CONDITION = 1e4
"""Limits the model's unconstrained step to about this many times the trust region's radius."""


def allocate_searches(count: int, gene_count: int, column_count: int, score_count: int) -> Array:
    """Return `count` searches that have no feasible genome yet."""
    fields = [
        ("id", np.int64),
        ("weights", np.float64, score_count - OBJECTIVE),
        ("genome", np.float64, gene_count),
        ("scores", np.float64, score_count),
        ("values", np.float64, column_count),
        ("jacobian", np.float64, (column_count, gene_count)),
        ("gradient", np.float64, gene_count),
        ("hessian", np.float64, (gene_count, gene_count)),
        ("multipliers", np.float64, column_count),
        ("step", np.float64, gene_count),  # the latest proposed or accepted one
        ("radius", np.float64),
        ("iteration count", np.int64),
        ("rejection count", np.int64),
        ("is last step", np.bool_),
    ]
    searches = np.zeros(count, fields)
    searches["radius"] = INITIAL_RADIUS
    return searches


@dataclass(frozen=True, slots=True)
class FeasibleSQP:
    """Advances searches, each of which has one repair at a time in `newton`.

    Attributes:
        function_count: The leading columns that belong to constraint functions.
        best_objective: With one objective, the lowest of any feasible genome.
    """

    newton: NewtonRepair
    function_count: int
    best_objective: float

    def start_search(self, search: np.void, genome: Array) -> None:
        """Start `search` with the repair of `genome`."""
        search["id"] = self.newton.next_id
        repair = _allocate_repair(search)
        repair["probe allowance"] = _START_PROBE_ALLOWANCE
        self.newton.start_repairs(repair, genome[None])

    def advance_search(self, search: np.void, repair: np.void) -> bool:
        """Update `search` with its finished `repair`, and return whether it continues."""
        if repair["only measures"]:
            self._update_model(search, repair)
            return self._propose_step(search)
        is_first = not search["iteration count"]
        scores = repair["scores"]
        is_accepted = scores[VIOLATION] == 0 and (np.abs(scores) < 1e100).all()
        if is_accepted and not is_first:
            is_accepted = (scores - search["scores"])[OBJECTIVE:] @ search["weights"] < 0
        length = np.abs(search["step"]).max()
        if search["is last step"] or (is_first and not is_accepted):
            return False
        if not is_accepted:
            search["radius"] = 0.3 * length
            search["rejection count"] += 1
            return search["rejection count"] < _MAX_REJECTION_COUNT and self._propose_step(search)
        search["radius"] = min(max(search["radius"], 3 * length), MAX_RADIUS)
        search["step"] = (repair["genome"] - search["genome"]) / self.newton.box.ranges
        search["rejection count"] = 0
        for name in ("genome", "scores", "values"):
            search[name] = repair[name]
        if search["iteration count"] > 40 + 3 * len(search["genome"]):
            return False
        self.newton.start_measurements(np.array([repair]))
        return True

    def _update_model(self, search: np.void, repair: np.void) -> None:
        """Adopt the new derivatives, and apply Powell's damped BFGS update to the Hessian."""
        gradient, jacobian = search["weights"] @ repair["gradients"], repair["jacobians"][0]
        step, hessian = search["step"], search["hessian"]
        if not search["iteration count"]:
            hessian[:] = np.eye(len(step)) * np.linalg.norm(gradient) / INITIAL_RADIUS
        else:
            is_opposite = (jacobian * search["jacobian"]).sum(axis=1) < 0
            signs = np.where(self.newton.bands.is_folded & is_opposite, -1, 1)[:, None]
            change = search["multipliers"] @ (signs * jacobian - search["jacobian"])
            change += gradient - search["gradient"]
            predicted = hessian @ step
            curvature, predicted_curvature = change @ step, predicted @ step
            if predicted_curvature > 1e-200:
                if curvature < 0.2 * predicted_curvature:
                    weight = 0.8 * predicted_curvature / (predicted_curvature - curvature)
                    change = weight * change + (1 - weight) * predicted
                hessian += np.outer(change, change / (change @ step))
                hessian -= np.outer(predicted, predicted / predicted_curvature)
        search["gradient"], search["jacobian"] = gradient, jacobian
        search["iteration count"] += 1

    def _propose_step(self, search: np.void) -> bool:
        """Start the repair of the model's optimum, or return False if the search has converged."""
        newton = self.newton
        # The fitness function is called for finite differences only if they are not rejected.
        clearances = np.full(len(search["values"]), MIN_MARGIN)
        clearances[: self.function_count] = 1.5 * DIFFERENCE_STEPS[newton.difference_index]
        gain = self._solve_model(search, clearances)
        objective = search["scores"][OBJECTIVE:] @ search["weights"]
        tolerance = _RELATIVE_TOLERANCE * abs(objective)
        if len(search["weights"]) > 1:
            if gain <= _FRONT_TOLERANCE:
                return False
        elif gain <= tolerance and self.function_count:
            search["is last step"] = True
            if self._solve_model(search, MIN_MARGIN) <= tolerance:
                return False
        elif gain <= max(tolerance, _GAP_TOLERANCE * (objective - self.best_objective)):
            return False
        repair = _allocate_repair(search)
        repair["genome"], repair["values"] = search["genome"], search["values"]
        repair["jacobians"] = search["jacobian"]
        newton.start_repairs(repair, newton.box.apply_steps(repair["genome"], search["step"]))
        return True

    def _solve_model(self, search: np.void, clearances: Array | float) -> float:
        """Set the step and the multipliers of `search`, and return the predicted improvement."""
        box, bands = self.newton.box, self.newton.bands
        genes, values = box.is_continuous, search["values"]
        gradient, jacobian = search["gradient"][genes], search["jacobian"][:, genes]
        slope = np.linalg.norm(gradient)
        if not 1e-100 < slope < 1e100:
            return 0.0
        slopes = np.abs(jacobian).max(axis=1)
        margins = np.minimum(clearances * slopes, 0.3 * bands.widths)
        lower, upper = box.compute_step_limits(search["genome"], search["radius"])
        identity = np.eye(len(gradient))
        rows = np.vstack([jacobian, -jacobian, identity, -identity])
        limits = np.hstack(
            [-margins - values, bands.widths - margins + values, upper[genes], -lower[genes]]
        )
        is_used = np.isfinite(limits)
        is_used[: 2 * len(values)] &= np.tile((slopes > 0) & ~bands.is_ignored, 2)
        hessian = search["hessian"][np.ix_(genes, genes)] / slope
        hessian += identity / (_MAX_CONDITION * search["radius"] + 1e-100)
        solution = solve_quadratic_program(
            hessian, gradient / slope, rows[is_used], limits[is_used]
        )
        if solution is None:
            return 0.0
        multipliers = np.zeros(len(limits))
        search["step"] = 0
        search["step"][genes], multipliers[is_used] = solution
        upper_multipliers, lower_multipliers = multipliers[: 2 * len(values)].reshape(2, -1)
        search["multipliers"] = slope * (upper_multipliers - lower_multipliers)
        return -float(search["gradient"] @ search["step"])


def _allocate_repair(search: np.void) -> Array:
    column_count, gene_count = search["jacobian"].shape
    repair = allocate_repairs(1, gene_count, column_count, len(search["scores"]))
    repair["search"] = search["id"]
    return repair


def solve_quadratic_program(
    hessian: Array, gradient: Array, rows: Array, limits: Array
) -> tuple[Array, Array] | None:
    """Minimize `gradient @ x + x @ hessian @ x / 2` subject to `rows @ x <= limits`.

    Returns:
        x and the multipliers, or None if it is infeasible or `hessian` is not positive definite.
    """
    from scipy.optimize import nnls  # slow to import

    try:
        inverse = np.linalg.inv(np.linalg.cholesky(hessian))
        # With x = inverse.T @ z + unconstrained, the shortest feasible z is the solution.
        unconstrained = -inverse.T @ (inverse @ gradient)
        system = np.vstack([-inverse @ rows.T, rows @ unconstrained - limits])
        norms = np.linalg.norm(system[:-1], axis=0)
        system /= norms
        scale = system[-1].max()
        if scale <= 0:
            return unconstrained, np.zeros(len(limits))
        system[-1] /= scale
        target = np.append(np.zeros(len(gradient)), 1.0)
        weights = nnls(system, target, maxiter=10 * len(limits))[0]
    except (np.linalg.LinAlgError, RuntimeError, ValueError):
        return None
    denominator = 1 - system[-1] @ weights
    if denominator < 1e-12:
        return None
    multipliers = weights * scale / (denominator * norms)
    return unconstrained - inverse.T @ (inverse @ (multipliers @ rows)), multipliers
