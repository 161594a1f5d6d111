"""Decorators that give the public functions the keywords and documentation of `RunConfig`.

At run time, `add_keywords` sets `__signature__` and `__doc__`. For type checkers and editors, the
decorators' return types forward the parameters of `RunConfig`'s constructor through a `ParamSpec`.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Literal, ParamSpec, Protocol, TypeVar

from skerry.results.result import Result
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.parameters import Parameter

FitnessFunction = Callable[..., object]
SpaceLike = Space | Mapping[str, Parameter | Space]
Objectives = Mapping[str, Literal["min", "max"]]

_Keywords = ParamSpec("_Keywords")
_Function = TypeVar("_Function", bound=Callable[..., object])
_Decorator = Callable[[Callable[..., Result]], _Function]
"""Jedi supports no `ParamSpec`. It does not resolve this alias either, so it reads the undecorated
function instead, and finds the keywords by following `**options` to `RunConfig(**options)`.
"""

_ARGS_HEADING = "\n\nArgs:\n"
_PLACEHOLDER = "    **options: The keywords of `RunConfig`."


# A docstring on `__call__` would hide that of `RunConfig` from an editor's signature help.
class SingleObjectiveFunction(Protocol[_Keywords]):
    def __call__(
        self,
        fitness: FitnessFunction,
        space: SpaceLike,
        *args: _Keywords.args,
        **kwargs: _Keywords.kwargs,
    ) -> Result: ...


class NamedObjectivesFunction(Protocol[_Keywords]):
    def __call__(
        self,
        fitness: FitnessFunction,
        space: SpaceLike,
        objectives: Objectives,
        *args: _Keywords.args,
        **kwargs: _Keywords.kwargs,
    ) -> Result: ...


def with_keywords(
    config_type: Callable[_Keywords, object],
) -> _Decorator[SingleObjectiveFunction[_Keywords]]:
    """Return a decorator for a function `(fitness, space, **options)`."""
    return lambda function: add_keywords(function, config_type)


def with_objectives_and_keywords(
    config_type: Callable[_Keywords, object],
) -> _Decorator[NamedObjectivesFunction[_Keywords]]:
    """Return a decorator for a function `(fitness, space, *, objectives, **options)`."""
    return lambda function: add_keywords(function, config_type)


def add_keywords(function: _Function, config_type: Callable[..., object]) -> _Function:
    """Expand `**options` in the function's signature and docstring to `config_type`'s keywords."""
    signature = inspect.signature(function)
    *parameters, _options = signature.parameters.values()
    parameters += inspect.signature(config_type).parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    if function.__doc__ and config_type.__doc__:  # `python -OO` removes docstrings
        keyword_entries = inspect.cleandoc(config_type.__doc__).partition(_ARGS_HEADING)[2]
        function.__doc__ = inspect.cleandoc(function.__doc__).replace(_PLACEHOLDER, keyword_entries)
    return function
