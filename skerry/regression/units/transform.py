"""The training data in absolute temperatures, and in dimensionless groups."""

import math
from dataclasses import replace

import numpy as np

from skerry.regression.data.prefactor import divide_by_prefactor
from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.expressions import Factor
from skerry.regression.units.monomials import Coordinates, evaluate_monomial
from skerry.regression.units.table_units import TableUnits
from skerry.shared.errors import InputError


def remove_offsets(data: TrainingData, units: TableUnits) -> TrainingData:
    """Make temperatures absolute."""
    offsets = np.array([unit.offset for unit in units.inputs])
    return replace(
        data,
        columns=data.columns + offsets[:, None],
        target=data.target + units.target.offset,
        minimums=data.minimums + offsets,
        maximums=data.maximums + offsets,
    )


def transform_data(data: TrainingData, coordinates: Coordinates) -> TrainingData:
    """Divide the target by the prefactor, and reweight the rows so that the loss is unchanged."""
    monomials = coordinates.groups or ((),)  # a table needs a column, which may be constant
    groups = np.array([evaluate_monomial(monomial, data.columns) for monomial in monomials])
    prefactor = evaluate_monomial(coordinates.prefactor, data.columns)
    degree = _compute_loss_degree(data) if coordinates.prefactor else 0
    return replace(
        divide_by_prefactor(data, prefactor, groups, degree),
        categories={  # a categorical column is dimensionless, so it is a group by itself
            monomials.index((Factor(column, 1.0),)): labels
            for column, labels in data.categories.items()
            if (Factor(column, 1.0),) in monomials
        },
    )


def _compute_loss_degree(data: TrainingData) -> float:
    """Return the k for which scaling the target and the prediction by c scales the loss by c**k."""
    if data.loss is None:
        return 2
    # Residuals of many magnitudes reveal a threshold in the loss.
    target = np.geomspace(1e-6, 1e6, len(data))
    errors = [
        replace(data, target=scale * target).compute_error(1.25 * scale * target)
        for scale in (1e-12, 1.0, 1e12)
    ]
    with np.errstate(all="ignore"):
        low_degree, high_degree = np.diff(np.log10(errors)) / 12
    if not math.isclose(low_degree, high_degree, abs_tol=1e-3):
        raise InputError(
            "loss: with a target that has a dimension, expected a loss that scales as a power of "
            "the target's unit, such as squared_error or absolute_error; got one with a fixed scale"
        )
    return round(float(low_degree), 3)
