"""The form `target = f(columns)**power`, in which `f` is fitted to the target's root.

A sum below a root or in a denominator is hard to build term by term, because each term changes the
effect of the others. In the transformed target, the terms simply add.
"""

from dataclasses import replace

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.expressions import Factor, Sum, Term
from skerry.regression.search import opcodes as ops

_MAX_MAGNITUDE = 1e30


def can_apply_power(data: TrainingData, function_set: FunctionSet, power: float) -> bool:
    """Return whether the loss, the columns, the target's range and the functions allow it."""
    values = data.target * np.sign(data.target[0])
    opcodes = function_set.builtin_opcodes
    return bool(
        not (data.loss or data.categories)
        and ((values > 1 / _MAX_MAGNITUDE) & (values < _MAX_MAGNITUDE)).all()
        and (power > 0 or ops.DIV in opcodes)
        and (power % 1 == 0 or ops.SQRT in opcodes)
    )


def transform_target(data: TrainingData, power: float) -> TrainingData:
    """Return the table of `f`, with weights that keep the squared error to first order."""
    if power == 1:
        return data
    root = np.abs(data.target) ** (1 / power)
    weights = data.weights * (data.target / root) ** 2
    return replace(data, target=root, weights=weights / weights.sum())


def restore_target(function: Sum, data: TrainingData, power: float) -> Sum:
    """Convert an expression for `f` to one for the target of `data`."""
    if power == 1:
        return function
    return Sum((Term(float(np.sign(data.target[0])), (Factor(function, power),)),))
