"""The types that annotate the fields of `RunConfig`, with their validators."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, InstanceOf, PlainValidator, SkipValidation, TypeAdapter

from skerry.api.prior_sources import validate_prior_sources
from skerry.coordinator.engine.migration import Islands
from skerry.results.result import Result
from skerry.shared import validation
from skerry.shared.algorithm import AlgorithmConfig
from skerry.shared.fidelity import Fidelity, parse_fidelity
from skerry.shared.validation import (
    PYDANTIC_CONFIG,
    NonNegativeInt,
    PositiveInt,
    construct_instance,
    format_value,
    reject_class,
    report_expected,
    translate_errors,
)
from skerry.workers.pools.resources import Resources

MAX_WORKERS = 100_000

_Value = TypeVar("_Value")


def _validate_path(value: object) -> str | os.PathLike[str]:
    if isinstance(value, str | os.PathLike) and os.fspath(value):
        return value
    raise ValueError(f"expected a file path, got {format_value(value)}")


def _validate_files(value: object) -> list[Path]:
    if not isinstance(value, list | tuple) or None in value:
        raise ValueError(f"expected a list of files and directories, got {format_value(value)}")
    paths = [Path(_validate_path(item)).absolute() for item in value]
    for path in paths:
        # Unlike Path.exists, this accepts any string without raising.
        if not os.path.exists(path):  # noqa: PTH110
            raise ValueError(f"there is no file or directory {path}")
    return paths


def _validate_fidelity(value: _Value) -> _Value:
    """Keep text as it is, because a store and the service hold flags as JSON."""
    parse_fidelity(value)
    return value


def parse_resources(value: object) -> Resources:
    """Convert the keyword `resources`."""
    if isinstance(value, Resources):
        return value
    if not (isinstance(value, Mapping) and all(isinstance(name, str) for name in value)):
        raise ValueError(f"expected a dict of cpus, gpus and memory, got {format_value(value)}")
    return construct_instance(Resources, **value)


_Algorithm = Annotated[AlgorithmConfig, AfterValidator(reject_class)]
_Constraint = Mapping[str, Mapping[str, float]] | Callable[..., object]

Algorithms = Annotated[
    _Algorithm | Annotated[list[_Algorithm], Field(min_length=1)],
    report_expected("an algorithm such as GA() or DE(), or a list of them for the islands"),
]
Callback = Annotated[
    Callable[[Result], object], report_expected("a function of the intermediate result")
]
ClusterAddress = Annotated[
    str,
    Field(pattern=r"^(auto|[^\s/]+:\d{1,5}|(ray|https?)://\S+)$"),
    report_expected('a Ray cluster\'s "host:port" or "ray://host:port", or "auto"'),
]
Constraints = Annotated[_Constraint | Sequence[_Constraint], SkipValidation]
"""`parse_objectives` validates these."""
FidelityRange = Annotated[Fidelity | str, PlainValidator(_validate_fidelity)]
FidelityText = Annotated[str, AfterValidator(_validate_fidelity)]
FilePaths = Annotated[Sequence[str | os.PathLike[str]], PlainValidator(_validate_files)]
IslandLayout = Annotated[
    PositiveInt | InstanceOf[Islands], report_expected("an integer of at least 1, or Islands(...)")
]
PriorSources = Annotated[Any, PlainValidator(validate_prior_sources)]
ResourceRequest = Annotated[Mapping[str, float | str] | Resources, PlainValidator(parse_resources)]
StorePath = Annotated[str | os.PathLike[str], PlainValidator(_validate_path)]
WorkerCount = Annotated[
    Literal["auto"] | Annotated[NonNegativeInt, Field(le=MAX_WORKERS)],
    report_expected(f'"auto", or an integer from 0 to {MAX_WORKERS:,}'),
]


def resolve_annotation(annotation: str) -> Any:
    """Evaluate an annotation of `RunConfig`, which may name this module's and the shared types."""
    return eval(annotation, vars(validation) | globals())


def validate_value(value: object, annotation: str) -> object:
    """Return `value` converted to the annotated type, or raise `InputError`."""
    with translate_errors([]):
        return _build_adapter(annotation).validate_python(value)


@functools.cache
def _build_adapter(annotation: str) -> TypeAdapter[object]:
    return TypeAdapter(resolve_annotation(annotation), config=PYDANTIC_CONFIG)
