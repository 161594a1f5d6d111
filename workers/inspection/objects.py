"""Classification and introspection of arbitrary objects, without running user code."""

import argparse
import collections
import enum
import functools
import inspect
import itertools
import numbers
import random
import re
import sys
from collections.abc import Callable, Hashable, Iterable
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from skerry.shared.packages import is_user_module
from skerry.shared.storage_names import is_skerry_definition

MAX_ITEM_COUNT = 200
"""A container with more items is treated as one value, and its items are not followed."""

RandomGenerator = np.random.Generator | np.random.RandomState | random.Random
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
CONTAINER_TYPES = (list, tuple, set, frozenset, dict, collections.deque)
PROPERTY_TYPES = (property, functools.cached_property)

MISSING = object()
"""Sentinel for an attribute or a variable that has no value."""

_SCALAR_TYPES = (
    *(type(None), str, bytes, numbers.Number, np.generic, np.dtype),
    *(range, slice, enum.Enum, re.Pattern),
)
_BINDING_PACKAGE_PREFIXES = ("_cython", "pybind11", "nanobind")
"""Pseudo-modules of compiled extensions. Like a notebook's `__main__`, they have no file."""


def is_user_code(definition: object) -> bool:
    """Return whether a function, class or module is user code, rather than a library's."""
    if isinstance(definition, FunctionType):
        module_name = definition.__globals__.get("__name__")
        file = definition.__globals__.get("__file__")
    elif isinstance(definition, ModuleType):
        module_name = definition.__name__
        file = getattr(definition, "__file__", None)
    else:
        module_name = definition.__module__
        file = getattr(sys.modules.get(module_name), "__file__", None)
    package = str(module_name).partition(".")[0]
    if isinstance(file, str):
        return package == "__main__" or is_user_module(package, file)
    if package.startswith(_BINDING_PACKAGE_PREFIXES):
        return False
    return package != "skerry" and package not in sys.stdlib_module_names


def is_skerry_method(value: object) -> bool:
    """Return whether `value` is a skerry method, whose qualified name may name a private class."""
    if not (isinstance(value, FunctionType) and is_skerry_definition(value)):
        return False
    return "." in value.__qualname__


def has_user_attributes(value: object) -> bool:
    """Return whether `value` is a user module, class or instance, or a namespace object."""
    if isinstance(value, ModuleType | type):
        return is_user_code(value)
    return isinstance(value, argparse.Namespace | SimpleNamespace) or is_user_code(type(value))


def get_location(owner: object, name: Hashable) -> Hashable:
    """Return a key that identifies the assignment target `owner.name`.

    A module attribute has the same key as the global variable of that module's functions.
    """
    namespace = vars(owner) if isinstance(owner, ModuleType) else owner
    return id(namespace), name


def get_attribute(owner: object, name: str) -> object:
    """Return `owner.name` or `MISSING`. For a property, return its bound getter uncalled."""
    owner_type = owner if isinstance(owner, type) else type(owner)
    descriptor = inspect.getattr_static(owner_type, name, None)
    if isinstance(descriptor, PROPERTY_TYPES):
        return MethodType(get_property_getter(descriptor), owner)
    if inspect.getattr_static(owner, name, MISSING) is MISSING:
        return MISSING
    return getattr(owner, name, MISSING)


def get_property_getter(
    descriptor: "property | functools.cached_property[object]",
) -> Callable[..., object]:
    """Return the function that computes a property. Raise `AttributeError` if it has none."""
    return getattr(descriptor, "fget", None) or descriptor.func  # type: ignore[union-attr]


def is_data(value: object) -> bool:
    """Return whether `value` is a scalar, or an array or a flat built-in collection of scalars."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if type(value) in (list, tuple, set, frozenset):
        return all(isinstance(item, _SCALAR_TYPES) for item in list_children(value))
    return isinstance(value, _SCALAR_TYPES)


def list_children(value: object) -> list[object]:
    """Return up to `MAX_ITEM_COUNT` of the closure values, items or attributes of `value`."""
    children: Iterable[object]
    if isinstance(value, FunctionType):
        closure_values = [get_cell_value(cell) for cell in value.__closure__ or ()]
        children = [*closure_values, getattr(value, "__wrapped__", None)]
    elif isinstance(value, CONTAINER_TYPES):
        children = value.values() if isinstance(value, dict) else value
    else:
        attributes = getattr(value, "__dict__", None)
        children = attributes.values() if isinstance(attributes, dict) else ()
    return list(itertools.islice(children, MAX_ITEM_COUNT))


def get_cell_value(cell: CellType) -> object:
    """Return the value of a closure variable, or `MISSING` if it is not yet assigned."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
