"""Conversion between a Ray Tune `param_space` and a dict space.

A parameter's name is its path, such as "optimizer/rate". The gene of a `choice` is an index, and
activates the domains that are nested in that category.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from ray.tune.search import sample
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from skerry.integrations.trial_search import Genome
from skerry.shared.errors import InputError
from skerry.shared.spaces.parameters import Choice, Integer, Parameter, Real
from skerry.shared.validation import error_context, format_value

_NORMAL_RANGE = 3
"""The number of standard deviations on each side of the mean that is searched."""
_Condition = dict[str, int] | None


def convert_domains(
    node: Any, path: str = "", condition: _Condition = None
) -> dict[str, Parameter]:
    """Return a parameter for each domain in a `param_space`, or in its part at `path`."""
    if isinstance(node, Parameter):
        raise InputError(f"{path}: expected a domain of Tune; pass {node!r} in TuneSearcher(space)")
    if isinstance(node, dict) and list(node) == ["grid_search"]:
        raise InputError(f"{path}: expected a domain such as tune.choice, got grid_search")
    if isinstance(node, sample.Float | sample.Integer):
        with error_context(path):
            return {path: _convert_range(node, condition)}
    parameters: dict[str, Parameter] = {}
    is_choice = isinstance(node, sample.Categorical)
    if is_choice:
        parameters[path] = Choice(range(len(node.categories)), active_if=condition)
    for key, child in _list_children(node):
        child_condition = {path: key} if is_choice else condition
        parameters |= convert_domains(child, _join_path(path, key), child_condition)
    return parameters


def create_config(param_space: dict[str, Any], genome: Genome, seed: int) -> dict[str, Any]:
    """Return the entries of `param_space` that have a domain, with the values of `genome`."""
    config = _substitute_values(param_space, "", genome)
    _, functions, _ = parse_spec_vars(config)
    if functions:  # `sample_from`, which may read the other values
        _, config = next(generate_variants(config, random_state=seed))
    _, domains, _ = parse_spec_vars(param_space)
    return {path[0]: config[path[0]] for path, _ in domains}


def read_genome(node: Any, value: Any, path: str = "") -> Genome:
    """Invert `create_config`, or raise `InputError` if `value` does not match `node`."""
    if isinstance(node, sample.Float | sample.Integer):
        return {path: value}
    if isinstance(node, sample.Categorical):
        for index, category in enumerate(node.categories):
            if _matches_category(category, value):
                return {path: index} | read_genome(category, value, _join_path(path, index))
        raise InputError(f"{path}: expected one of {node.domain_str}, got {format_value(value)}")
    genome: Genome = {}
    values = dict(_list_children(value))
    for key, child in _list_children(node):
        if convert_domains(child, _join_path(path, key)):
            if key not in values:
                raise InputError(f"{_join_path(path, key)}: missing")
            genome |= read_genome(child, values[key], _join_path(path, key))
    return genome


def _matches_category(category: Any, value: Any) -> bool:
    if isinstance(category, sample.Categorical):
        return any(_matches_category(item, value) for item in category.categories)
    if isinstance(category, sample.Domain):
        is_number = isinstance(value, int | float | np.number)
        return category.is_function() or (is_number and category.is_valid(value))
    if children := dict(_list_children(category)):
        values = dict(_list_children(value))
        has_same_keys = children.keys() == values.keys()
        return has_same_keys and all(_matches_category(children[k], values[k]) for k in children)
    return category is value or np.array_equal(category, value)


def _substitute_values(node: Any, path: str, genome: Genome) -> Any:
    if isinstance(node, sample.Float | sample.Integer):
        return genome[path]
    if isinstance(node, sample.Categorical):
        index = genome[path]
        return _substitute_values(node.categories[index], _join_path(path, index), genome)
    children = dict(_list_children(node))
    values = {
        key: _substitute_values(child, _join_path(path, key), genome)
        for key, child in children.items()
    }
    if all(values[key] is child for key, child in children.items()):
        return node
    if isinstance(node, dict):
        return values
    return getattr(node, "_make", type(node))(values.values())  # `_make` builds a named tuple


def _list_children(node: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(node, sample.Categorical):
        return enumerate(node.categories)
    if isinstance(node, Mapping):
        return node.items()
    return enumerate(node) if isinstance(node, list | tuple) else ()


def _join_path(path: str, key: object) -> str:
    return f"{path}/{key}" if path else str(key)


def _convert_range(domain: Any, condition: _Condition) -> Parameter:
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.sampler, sampler.q
    low, high = domain.lower, domain.upper
    if isinstance(sampler, sample.Normal):
        margin = max(_NORMAL_RANGE * sampler.sd, step or 0)
        low, high = sampler.mean - margin, sampler.mean + margin
    is_log = isinstance(sampler, sample.LogUniform)
    if isinstance(domain, sample.Integer):
        step = step or 1
        high -= step == 1  # Tune excludes the upper bound, except with a larger step
        return Integer(low + -low % step, high, is_log, step, active_if=condition)
    if step:  # the values are multiples of `step`, and rounding removes the product's binary error
        low = float(f"{math.ceil(low / step - 1e-9) * step:.15g}")
    return Real(low, high, is_log, step, active_if=condition)
