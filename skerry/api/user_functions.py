"""Collection of the user's code that an evaluation runs, for inspection.

The labels are keys of a store's function fingerprint, and must not change.
"""

from collections.abc import Callable, Sequence

from skerry.shared.json_utils import to_jsonable
from skerry.shared.problem import Problem
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.parameters import Choice
from skerry.shared.spaces.trees import Trees
from skerry.workers.evaluation.command import Command
from skerry.workers.inspection.objects import is_user_code


def collect_user_functions(
    fitness: object, space: Space, constraint_functions: Sequence[Callable[..., object]]
) -> dict[str, object]:
    """Return the fitness, the constraint functions and the objects in genomes, by label."""
    functions: dict[str, object] = {}
    if not isinstance(fitness, Problem | Command):
        functions["fitness"] = fitness
    for index, function in enumerate(constraint_functions):
        functions[f"constraints[{index}]"] = function
    for label, choice in _find_choices(space).items():
        functions[label] = choice.values
    if isinstance(space, Trees):
        for name, function in space.get_functions().items():
            functions[f"functions[{name!r}]"] = function
    if is_user_code(type(space)):
        functions["type(space)"] = type(space)
    return functions


def collect_ambiguous_choices(space: Space) -> dict[str, object]:
    """Return the values of each `Choice` in which two values have the same stored description."""
    return {
        label: choice.values
        for label, choice in _find_choices(space).items()
        if len({repr(to_jsonable(value)) for value in choice.values}) < len(choice.values)
    }


def _find_choices(space: Space) -> dict[str, Choice]:
    parameters = space.parameters if isinstance(space, MixedSpace) else {}
    components: dict[str, object] = {
        f"space[{name!r}]": parameter for name, parameter in parameters.items()
    }
    return {
        label: component.choice if isinstance(component, Categories) else component
        for label, component in (components or {"space": space}).items()
        if isinstance(component, Choice | Categories)
    }
