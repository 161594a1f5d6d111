"""Conversion of scikit-learn's `param_distributions` to a dict space."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.spaces.mixed import Component, MixedSpace
from skerry.shared.spaces.parameters import Choice, Integer, Real
from skerry.shared.validation import error_context, format_value

_TAIL_PROBABILITY = 0.001
"""The probability that is cut from each unbounded end of a distribution."""
_ALTERNATIVE_NAME = "alternative"


class EstimatorSpace:
    """A dict space, and the mapping of its genomes to an estimator's parameters.

    Args:
        space: A dict of parameters, lists and SciPy distributions, or a list of such dicts.

    Attributes:
        parameters: The dict space.

    Raises:
        InputError: If `space` is invalid.
    """

    def __init__(self, space: object) -> None:
        alternatives: list[Any] = space if isinstance(space, list) else [space]
        if not (any(alternatives) and all(isinstance(item, Mapping) for item in alternatives)):
            raise InputError(
                f"expected a dict of parameters or a list of them, got {format_value(space)}"
            )
        self.parameters: dict[str, Component] = {}
        self._targets: dict[str, tuple[str, Any]] = {}
        """The estimator's name for each parameter, and the distribution if it is a quantile."""
        if len(alternatives) > 1:
            self.parameters[_ALTERNATIVE_NAME] = Choice(range(len(alternatives)))
        for index, alternative in enumerate(alternatives):
            converted = {name: _convert_entry(name, entry) for name, entry in alternative.items()}
            if converted:  # validated now, so that an error has the user's names
                MixedSpace({name: parameter for name, (parameter, _) in converted.items()})
            for name, (parameter, distribution) in converted.items():
                key = name
                if len(alternatives) > 1:
                    key, parameter = f"{index}.{name}", _restrict_parameter(parameter, index)
                self.parameters[key] = parameter
                self._targets[key] = name, distribution

    def convert_genome(self, genome: Mapping[str, object]) -> dict[str, object]:
        """Return the keywords of `set_params` for a genome."""
        return {
            name: _compute_quantile(distribution, genome[key]) if distribution else genome[key]
            for key, (name, distribution) in self._targets.items()
            if key in genome
        }


def _convert_entry(name: str, entry: Any) -> tuple[Component, Any]:
    """Return the parameter for an entry, and the distribution if that parameter is a quantile."""
    with error_context(name):
        if isinstance(entry, Component):
            return entry, None
        if isinstance(entry, list | tuple | range | np.ndarray):
            return Choice(entry), None
        if not (hasattr(entry, "ppf") and hasattr(entry, "support")):
            raise InputError(
                "expected a parameter such as sk.Real, a list or a frozen SciPy distribution, "
                f"got {format_value(entry)}"
            )
        low, high = entry.support()
        if getattr(getattr(entry, "dist", None), "name", None) == "randint":
            return Integer(int(low), int(high)), None
        is_discrete = hasattr(entry, "pmf")  # its quantile for 0 is below the support
        lower_tail = _TAIL_PROBABILITY if math.isinf(low) or is_discrete else 0
        return Real(lower_tail, 1 - _TAIL_PROBABILITY if math.isinf(high) else 1), entry


def _compute_quantile(distribution: Any, probability: object) -> float:
    value = distribution.ppf(probability)
    return int(value) if hasattr(distribution, "pmf") else float(value)


def _restrict_parameter(parameter: Component, index: int) -> Component:
    """Return a copy that is active only in the alternative `index`."""
    condition = {f"{index}.{name}": item for name, item in (parameter.active_if or {}).items()}
    restricted = copy.copy(parameter)
    vars(restricted)["active_if"] = condition | {_ALTERNATIVE_NAME: index}  # it may be frozen
    return restricted
