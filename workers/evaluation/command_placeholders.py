"""The placeholders `{{NAME:FORMAT|DEFAULT}}` in a `Command`'s arguments and templates."""

import json
import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from skerry.shared.errors import EvaluationError, InputError
from skerry.shared.fidelity import Fidelity
from skerry.shared.json_utils import to_jsonable
from skerry.shared.population import RAISED
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.parameters import Choice, Parameter
from skerry.shared.validation import format_value, make_unknown_name_error

_PLACEHOLDER_PATTERN = re.compile(r"\{\{\s*([^{}\s][^{}\n]*?)\s*\}\}")
_GENOME_NAME = "genome"
_FIDELITY_NAME = "fidelity"


class _Placeholder(NamedTuple):
    name: str
    format_spec: str = ""
    default: str = ""
    """The text for an inactive parameter."""


def convert_genome(genome: object) -> object:
    """Convert a decoded genome to JSON types. Bits become 0 and 1, which any language can parse."""
    if isinstance(genome, np.ndarray) and genome.dtype == bool:
        genome = genome.astype(int)
    return to_jsonable(genome)


def substitute_placeholders(text: str, genome: Any, fidelity: float | None = None) -> str:
    """Replace each placeholder in one pass, so that a value which contains one is not expanded.

    Raises:
        EvaluationError: If a placeholder's format does not apply to its value.
    """
    parameters = genome if isinstance(genome, dict) else {}
    if fidelity is not None:
        parameters = parameters | {_FIDELITY_NAME: fidelity}

    def format_placeholder(match: re.Match[str]) -> str:
        name, format_spec, default = _parse_placeholder(match[1], parameters)
        if name in parameters:
            value = parameters[name]
        elif isinstance(genome, dict) and name != _GENOME_NAME:
            return default
        else:
            value = genome[int(name)] if name.isdecimal() else genome
        try:
            return _apply_format(value, format_spec)
        except InputError as error:
            raise EvaluationError(RAISED, f"{match[0]}: {error}.") from None

    return _PLACEHOLDER_PATTERN.sub(format_placeholder, text)


def has_fidelity_placeholder(text: str) -> bool:
    contents = _PLACEHOLDER_PATTERN.findall(text)
    return any(_parse_placeholder(content, ()).name == _FIDELITY_NAME for content in contents)


def validate_placeholders(text: str, space: Space, fidelity: Fidelity | None = None) -> None:
    """Raise `InputError` for an unknown name, or a format that does not apply to the values."""
    parameters = space.parameters if isinstance(space, MixedSpace) else {}
    if fidelity:
        parameters = parameters | {_FIDELITY_NAME: Choice([1 if fidelity.is_integer else 1.0])}
    gene_count = 0 if isinstance(space, MixedSpace) else space.gene_count
    for content in dict.fromkeys(_PLACEHOLDER_PATTERN.findall(text)):
        name, format_spec, _ = _parse_placeholder(content, parameters)
        is_gene_index = name.isdecimal() and int(name) < gene_count
        if not (name in parameters or name == _GENOME_NAME or is_gene_index):
            indices = [f"an index from 0 to {gene_count - 1}"] if gene_count else []
            valid_names = [_GENOME_NAME, *parameters, *indices]
            raise make_unknown_name_error("placeholder", name, valid_names)
        if format_spec:
            try:
                for value in _list_sample_values(parameters.get(name, space)):
                    _apply_format(to_jsonable(value), format_spec)
            except InputError as error:
                raise InputError(f"{{{{{content}}}}}: {error}") from None


def _parse_placeholder(content: str, parameter_names: Container[str]) -> _Placeholder:
    """Split the text between the braces. A parameter's name may contain the separators."""
    if content in parameter_names:
        return _Placeholder(content)
    formatted_name, _, default = content.partition("|")
    name, format_spec = formatted_name.strip(), ""
    if name not in parameter_names and ":" in name:
        name, _, format_spec = name.rpartition(":")
    return _Placeholder(name.strip(), format_spec, default.strip())


def _apply_format(value: object, format_spec: str) -> str:
    """Format a value, or each element of a list. Without a format, all but strings become JSON."""
    if not format_spec:
        return value if isinstance(value, str) else json.dumps(value)
    if isinstance(value, list):
        return f"[{', '.join(_apply_format(item, format_spec) for item in value)}]"
    try:
        return format(value, format_spec)
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"expected a format for values such as {format_value(value)}, got {format_spec!r}"
        ) from None


def _list_sample_values(component: Parameter | Space) -> Sequence[object]:
    """Return a value of each type that a parameter or a gene can have, if these are known."""
    if isinstance(component, Parameter):
        values: Sequence[object] = getattr(component, "values", ())
        return values or component.decode_genes([component.get_gene_bounds()[0]])
    if isinstance(component, Categories):
        return list(component.decode(np.arange(component.value_count)))
    if isinstance(component, MixedSpace):
        return [{}]
    return (
        [component.allocate_genomes(0).dtype.type(0)] if isinstance(component, VectorSpace) else []
    )
