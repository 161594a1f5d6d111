"""The range of a fitness function's fidelity, and the types through which a run passes it on."""

import numbers
from typing import Annotated, Any, NamedTuple, Protocol, TypeGuard

from pydantic import PlainValidator

from skerry.shared.algorithm import ModelBasedAlgorithm
from skerry.shared.errors import InputError
from skerry.shared.validation import construct_instance, format_value, validated_dataclass

CURVE_KEY = "skerry.curve"
"""The key, among a genome's extra values, of the rows `[fidelity, *objectives]` that it yielded."""

PRUNED_STATUS_NAME = "pruned"
"""In tables, the status of a successful evaluation below the full fidelity."""

SCREENING_COST = 0.25
"""The screening fidelity, as a fraction of the full one. The optimum at a lower one lies too far
from that at the full fidelity, because it favors whatever learns fastest at first."""

MAX_FIDELITY = 10**15
"""A float64 gene holds every integer up to this exactly."""


def _validate_bound(value: object) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 < float(value) <= MAX_FIDELITY):  # type: ignore[arg-type]
        raise ValueError(
            f"expected a number above 0 and at most {MAX_FIDELITY:g}, got {format_value(value)}"
        )
    return int(value) if isinstance(value, numbers.Integral) else float(value)  # type: ignore[arg-type]


_Bound = Annotated[float, PlainValidator(_validate_bound)]


@validated_dataclass
class Fidelity:
    """Early stopping: most genomes are evaluated at a low fidelity, and the best of them in full.

    A fidelity is a quantity to which the cost of an evaluation is about proportional, such as a
    number of epochs or a fraction of the data. It is an integer if both bounds are integers.

    The fitness function is a generator that yields its value at each fidelity `low`, `low + 1`,
    ..., `high`, and is closed when it is pruned. Or it has a parameter `fidelity`, or is a
    `Command` with the placeholder `{{fidelity}}`.

    Args:
        low: The lowest fidelity at which the function can be evaluated.
        high: The full fidelity. An evaluation at fidelity f counts as `f / high` evaluations.

    Raises:
        InputError: If a bound is not a positive number, or `low` exceeds `high`.
    """

    low: _Bound
    high: _Bound

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InputError(f"low: expected at most high, got {self.low} > {self.high}")

    @property
    def is_integer(self) -> bool:
        """Whether the fitness function receives integers."""
        return isinstance(self.low, int) and isinstance(self.high, int)


def select_screening_fidelity(fidelity: Fidelity) -> float:
    """Return the fidelity at which genomes are pruned."""
    value = max(fidelity.low, SCREENING_COST * fidelity.high)
    return round(value) if fidelity.is_integer else value


def list_used_fidelities(fidelity: Fidelity) -> list[float]:
    """Return the one or two fidelities at which a run evaluates."""
    return list(dict.fromkeys([select_screening_fidelity(fidelity), fidelity.high]))


def parse_fidelity(value: object) -> Fidelity:
    """Convert the keyword `fidelity`. A flag or an HTTP request holds it as the text "LOW:HIGH"."""
    if isinstance(value, Fidelity):
        return value
    texts = value.split(":") if isinstance(value, str) else []
    try:
        low, high = (int(text) if text.strip().isdecimal() else float(text) for text in texts)
    except ValueError:
        raise InputError(
            f'expected Fidelity(low, high), or text such as "1:50", got {format_value(value)}'
        ) from None
    return construct_instance(Fidelity, low, high)


class FidelityTrial(NamedTuple):
    """What `Optimizer.ask` returns in a run with `fidelity`.

    Attributes:
        genome: The genome to evaluate.
        fidelity: The fidelity at which to evaluate it.
    """

    genome: Any
    fidelity: float


class MultiFidelityAlgorithm(ModelBasedAlgorithm, Protocol):
    """A model-based algorithm that selects the fidelity of each genome of a `FidelitySpace`."""

    def limit_budget(self, budget: float, is_last: bool) -> ModelBasedAlgorithm:
        """Return the algorithm for one call of `propose_batch`.

        Args:
            budget: The full evaluations that this batch and all later ones may cost; at least 1.
            is_last: Whether the run ends after this batch, whatever is left of the budget.
        """


def is_multi_fidelity(algorithm: object) -> TypeGuard[MultiFidelityAlgorithm]:
    return hasattr(algorithm, "limit_budget")
