"""Validation of user input, with errors of the form `field: expected X, got Y`."""

import dataclasses
import difflib
import functools
import inspect
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    validate_call,
)

from skerry.shared.errors import InputError

_T = TypeVar("_T")

PYDANTIC_CONFIG = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)
_MIN_SUGGESTION_SIMILARITY = 0.7


def format_value(value: object) -> str:
    """Return an abbreviated representation of an invalid value, for an error message."""
    if isinstance(value, type):
        return f"the class {value.__name__}; call it, as in {value.__name__}(...)"
    return reprlib.repr(value)


def report_expected(description: str) -> WrapValidator:
    """Return an annotation that reports any invalid value as `expected <description>, got ...`."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"expected {description}, got {format_value(value)}") from None

    return WrapValidator(validate)


def _reject_non_numbers(value: object) -> object:
    """Reject booleans and strings, which pydantic would convert to numbers."""
    if isinstance(value, bool | np.bool_ | str | bytes):
        raise ValueError
    return value


# A bound must precede the validators, or pydantic leaves it out of the JSON schema.
_Int64 = Annotated[int, Field(lt=2**63)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_STRICT = BeforeValidator(_reject_non_numbers)

StrictInt = Annotated[_Int64, _STRICT]
StrictFloat = Annotated[_Finite, _STRICT]
PositiveInt = Annotated[_Int64, Field(ge=1), _STRICT, report_expected("an integer of at least 1")]
NonNegativeInt = Annotated[
    _Int64, Field(ge=0), _STRICT, report_expected("an integer of at least 0")
]
FiniteFloat = Annotated[StrictFloat, report_expected("a finite number")]
PositiveFloat = Annotated[_Finite, Field(gt=0), _STRICT, report_expected("a number above 0")]
NonNegativeFloat = Annotated[
    _Finite, Field(ge=0), _STRICT, report_expected("a number of at least 0")
]
Probability = Annotated[
    _Finite, Field(ge=0, le=1), _STRICT, report_expected("a number from 0 to 1")
]
StrictBool = Annotated[bool, Field(strict=True), report_expected("true or false")]


@dataclass_transform(frozen_default=True)
def validated_dataclass(cls: type[_T]) -> type[_T]:
    """Create a frozen dataclass whose constructor raises `InputError` for an invalid field."""
    dataclass_type: Any = dataclasses.dataclass(cls, frozen=True)
    field_names = [field.name for field in dataclasses.fields(dataclass_type)]
    initialize: Callable[..., None] = dataclass_type.__init__

    @functools.cache  # on first use, because a run creates few of the classes that it imports
    def add_validation() -> Callable[..., None]:
        return validate_call(config=PYDANTIC_CONFIG)(initialize)

    @functools.wraps(initialize)
    def validate_and_initialize(self: _T, /, *args: object, **kwargs: object) -> None:
        with error_context(type(self).__name__), translate_errors(field_names):
            add_validation()(self, *args, **kwargs)

    # The annotations hold validators, whose repr would fill pages of `help()`.
    signature = inspect.signature(initialize)
    parameters = [
        parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()
    ]
    vars(validate_and_initialize)["__signature__"] = inspect.Signature(parameters)
    dataclass_type.__init__ = validate_and_initialize
    return cast(type[_T], dataclass_type)


@contextmanager
def translate_errors(field_names: Sequence[str]) -> Iterator[None]:
    """Convert a pydantic `ValidationError` about these fields to a one-line `InputError`."""
    try:
        yield
    except ValidationError as error:
        raise _convert_validation_error(error, field_names) from None


def _convert_validation_error(error: ValidationError, field_names: Sequence[str]) -> InputError:
    # A misspelled key also causes a missing argument, so missing arguments are reported last.
    details = min(error.errors(), key=lambda candidate: candidate["type"] == "missing_argument")
    error_type = details["type"]
    location = details["loc"][0] if details["loc"] else ""
    if error_type in ("extra_forbidden", "unexpected_keyword_argument"):
        return make_unknown_name_error("key", location, field_names)
    if error_type == "unexpected_positional_argument":
        return InputError(f"too many arguments; expected at most {int(location) - 1}")
    if error_type == "missing_argument":
        message = "missing, and it has no default"
    else:
        message = details["msg"].removeprefix("Value error, ")
    # A positional argument is located by its index, and index 0 is `self`.
    field_name = field_names[location - 1] if isinstance(location, int) else location
    return InputError(f"{field_name}: {message}" if field_name else message)


@contextmanager
def error_context(prefix: object) -> Iterator[None]:
    """Prepend `prefix` to the message of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def construct_instance(cls: Callable[..., _T], /, *args: object, **kwargs: object) -> _T:
    """Call `cls` and remove its name from an `InputError`, for a caller with its own prefix."""
    try:
        return cls(*args, **kwargs)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{cls.__name__}: ")) from None


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Return an error that suggests the most similar valid name, or else lists all of them."""
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(
        str(name).lower(), names_by_lowercase, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY
    )
    matches = matches or [key for key in names_by_lowercase if key.endswith(f"_{name}".lower())]
    if matches:
        suggestion = names_by_lowercase[matches[0]]
        return InputError(f"unknown {category} {name!r}; did you mean {suggestion!r}?")
    expected = f"one of: {', '.join(names_by_lowercase.values())}" if names_by_lowercase else "none"
    return InputError(f"unknown {category} {name!r}; expected {expected}")


def reject_class(value: _T) -> _T:
    """Reject a class in place of an instance, which would pass as a callable or a protocol."""
    if isinstance(value, type):
        raise ValueError
    return value
