"""Describing a user's subclass of a space or parameter in terms of its built-in base class.

The fingerprint's description holds the name of the subclass. The metadata entry "base_space"
describes the base class, which has the same encoding. Without that entry, the base is inferred.
"""

import json
import logging
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skerry.shared.errors import StoreError
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import get_search_space
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import MAX_INTEGER, MAX_REAL
from skerry.shared.spaces.parameters import Integer, Parameter, Real
from skerry.shared.storage_names import is_skerry_definition
from skerry.storage import format_v1
from skerry.storage.checkpoint import read_last_checkpoint
from skerry.storage.database import Database
from skerry.storage.space_codec import BUILT_IN_TYPES, OPAQUE_TYPE

_OVERRIDES_DECODING_KEY = "has_own_decoding"
_RANGE_FIELDS = ("low", "high", "log", "step")
_TYPES_BY_DTYPE = {"uint64": "Bits", "int32": "Permutation", "uint8": "Custom"}

_logger = logging.getLogger("skerry")


def create_base_space_metadata(space: Space) -> dict[str, object]:
    """Return the metadata entry "base_space", or no entry if `space` has only built-in classes."""
    space = get_search_space(space)
    components = space.parameters.values() if isinstance(space, MixedSpace) else ()
    if all(map(_is_built_in, [space, *components])):
        return {}
    return {format_v1.BASE_SPACE_KEY: _describe_base(space)}


def _is_built_in(component: Space | Parameter) -> bool:
    return is_skerry_definition(type(component))


def _describe_base(component: Space | Parameter) -> dict[str, object]:
    """Describe a space or parameter as an instance of its built-in base class."""
    type_names = [name for name, base in BUILT_IN_TYPES.items() if isinstance(component, base)]
    if not type_names:
        return _describe_encoding(component) | {_OVERRIDES_DECODING_KEY: True}
    base = BUILT_IN_TYPES[type_names[0]]
    fields: dict[str, object]
    if isinstance(component, MixedSpace):
        parameters = {name: _describe_base(value) for name, value in component.parameters.items()}
        fields = {"parameters": parameters} | component.describe_conditions()
    elif isinstance(component, Real | Integer):
        fields = {field: getattr(component, field) for field in _RANGE_FIELDS}
    else:
        fields = component.describe() if _is_built_in(component) else base.describe(component)
    return fields | {
        "type": type_names[0],
        _OVERRIDES_DECODING_KEY: _has_decoding_override(component, base),
    }


def _describe_encoding(component: Space | Parameter) -> dict[str, object]:
    """Describe the raw genes of a space or parameter that has no built-in base class."""
    if isinstance(component, Parameter):
        return {"type": "Real", "low": -MAX_REAL, "high": MAX_REAL}
    genomes = component.allocate_genomes(0)
    return {"type": OPAQUE_TYPE, "dtype": genomes.dtype.str, "size": genomes.shape[1]}


def _has_decoding_override(component: Space | Parameter, base: Any) -> bool:
    if _is_built_in(component):
        return False
    if isinstance(component, Parameter):
        return type(component).decode_genes is not base.decode_genes
    return type(component).decode is not base.decode


def read_description(database: Database) -> dict[str, Any]:
    """Return the stored space's description, in terms of built-in classes."""
    metadata = database.read_metadata()
    description: dict[str, Any] = (
        metadata.get(format_v1.BASE_SPACE_KEY) or metadata[format_v1.IDENTITY_KEY]["space"]
    )
    parameters = description.get("parameters", {})
    components = [description, *parameters.values()]
    override_flags = [component.pop(_OVERRIDES_DECODING_KEY, False) for component in components]
    if any(override_flags):
        _logger.warning(
            "%s: a class of this run's space overrides decoding, and its code is not stored. "
            "Genomes are shown without that decoding.",
            database.path,
        )
    if format_v1.BASE_SPACE_KEY in metadata:
        return description
    for name, parameter in parameters.items():
        if parameter["type"] not in BUILT_IN_TYPES:
            best_value = _read_best_genome(metadata).get(name)
            parameters[name] = _infer_parameter(parameter, best_value, database)
    if description["type"] not in BUILT_IN_TYPES:
        description["type"] = _infer_space_type(description, database)
    return description


def _read_best_genome(metadata: dict[str, Any]) -> dict[str, object]:
    """Return the best genome of a dict space as the run itself decoded it, or an empty dict."""
    best = metadata.get(format_v1.DETAIL_KEY, {}).get("best") or {}
    genome: dict[str, object] = json.loads(best.get("whole") or "{}")
    return genome


def _infer_parameter(
    description: dict[str, Any], best_value: object, database: Database
) -> dict[str, object]:
    """Return the built-in description that matches a subclass's fields and its best value."""
    if "values" in description:
        return description | {"type": "Choice"}
    if description.keys() >= set(_RANGE_FIELDS):
        type_name = "Integer" if isinstance(description["low"], int) else "Real"
        return {field: description[field] for field in _RANGE_FIELDS} | {"type": type_name}
    gene_type = type(best_value[0]) if isinstance(best_value, list) else None
    has_bounds = "low" in description
    if has_bounds and (
        gene_type is float or _has_non_integers(description["low"], description["high"])
    ):
        return description | {"type": "Reals"}
    if gene_type is int:
        return description | {"type": "Integers" if has_bounds else "Permutation"}
    if gene_type is bool:
        return description | {"type": "Bits"}
    raise _make_unknown_base_error(description["type"], database)


def _infer_space_type(description: dict[str, Any], database: Database) -> str:
    """Return the built-in type that matches a subclass's fields and its stored genomes."""
    if "primitives" in description:
        return "Trees"
    checkpoint = read_last_checkpoint(database)
    if checkpoint is None:
        raise _make_unknown_base_error(description["type"], database)
    genomes = np.concatenate([island.state.population.genomes for island in checkpoint.islands])
    if "low" in description:
        # A population of reals can converge onto integer bounds, so earlier genomes count too.
        rows = database.query("SELECT genome FROM evaluations WHERE genome NOTNULL LIMIT 1000")
        earlier_genes = np.frombuffer(b"".join(genome for (genome,) in rows))
        is_real = _has_non_integers(description["low"], description["high"], genomes, earlier_genes)
        return "Reals" if is_real else "Integers"
    if genomes.dtype.name not in _TYPES_BY_DTYPE:
        raise _make_unknown_base_error(description["type"], database)
    return _TYPES_BY_DTYPE[genomes.dtype.name]


def _has_non_integers(*arrays: ArrayLike) -> bool:
    """Return whether any value is one that `Integers` cannot hold."""
    return any(np.any(np.mod(array, 1)) or np.any(np.abs(array) > MAX_INTEGER) for array in arrays)


def _make_unknown_base_error(class_name: str, database: Database) -> StoreError:
    return StoreError(
        f"{database.path}: the base class of {class_name} is not stored. "
        "Resume the run once, which records it"
    )
