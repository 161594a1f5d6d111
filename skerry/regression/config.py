"""The settings that are specific to symbolic regression."""

from typing import Annotated

from pydantic import Field

from skerry.regression.data.classification import LOG_LOSS
from skerry.regression.search.builtin_losses import AbsoluteLoss, HuberLoss
from skerry.regression.search.losses import CustomLoss, Loss
from skerry.shared.errors import InputError
from skerry.shared.validation import (
    PositiveFloat,
    PositiveInt,
    StrictInt,
    error_context,
    make_unknown_name_error,
    report_expected,
    validated_dataclass,
)

DEFAULT_LOSS = "squared_error"
DEFAULT_MAX_SIZE = 80

_LOSSES_BY_NAME = {"squared_error": None, "absolute_error": AbsoluteLoss(), "huber": HuberLoss()}
_FormulaSize = Annotated[
    StrictInt, Field(ge=1, le=400), report_expected("an integer from 1 to 400")
]


@validated_dataclass
class RegressionConfig:
    """The parameters of the same names of `SymbolicRegressor`.

    `FunctionSet.parse` validates `functions`, `function_costs` and `nesting_limits`, and
    `parse_loss` validates `loss`.
    """

    functions: object = None
    function_costs: object = None
    nesting_limits: object = None
    loss: object = DEFAULT_LOSS
    max_size: _FormulaSize = DEFAULT_MAX_SIZE
    islands: PositiveInt | None = None
    huber_threshold: PositiveFloat | None = None
    noise: Annotated[
        str, Field(pattern="^(auto|constant)$"), report_expected('"auto" or "constant"')
    ] = "auto"
    input_units: object = None
    target_unit: object = None


def parse_loss(config: RegressionConfig) -> Loss | None:
    """Parse a name or a callable. Return None for the squared error."""
    loss = config.loss
    if config.huber_threshold is not None:
        if loss != "huber":
            raise InputError("huber_threshold: expected none, because the loss is not 'huber'")
        return HuberLoss(config.huber_threshold)
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        return CustomLoss(loss)
    name = validate_loss_name(loss, custom_form="a function(target, prediction)")
    if name == LOG_LOSS:
        raise InputError(
            f"loss: expected a loss for a numeric target, got {LOG_LOSS!r}; "
            "for two classes, use SymbolicClassifier"
        )
    return _LOSSES_BY_NAME[name]


def validate_loss_name(loss: object, custom_form: str) -> str:
    """Return the name of a built-in loss. An error also lists `custom_form`, a user's loss."""
    names = [*_LOSSES_BY_NAME, LOG_LOSS]
    with error_context("loss"):
        if not isinstance(loss, str) or loss not in names:
            raise make_unknown_name_error("loss", loss, [*names, custom_form])
    return loss


def should_estimate_noise(config: RegressionConfig) -> bool:
    """Return whether the settings enable the detection of outliers and of relative noise."""
    loss = parse_loss(config)
    return config.noise == "auto" and (loss is None or loss.supports_outliers)
