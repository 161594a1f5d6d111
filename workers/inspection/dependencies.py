"""Traversal of a function's references, to find the user code and the values that it captures.

Stored fingerprints use the labels that this module builds as keys. Neither their text nor the
order of the traversal, which decides the label of a shared object, may change between releases.
"""

import builtins
import collections
import functools
import inspect
import itertools
import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import NamedTuple

import numpy as np

from skerry.workers.inspection.objects import (
    CONTAINER_TYPES,
    GENERATOR_TYPES,
    MAX_ITEM_COUNT,
    MISSING,
    PROPERTY_TYPES,
    RandomGenerator,
    get_attribute,
    get_cell_value,
    get_location,
    get_property_getter,
    has_user_attributes,
    is_data,
    is_skerry_method,
    is_user_code,
    list_children,
)
from skerry.workers.inspection.references import (
    ATTRIBUTE,
    CALL_STEP,
    ITEM,
    AccessPath,
    References,
    Step,
    find_references,
)

MAX_VISIT_COUNT = 5000
MAX_DEPTH = 40
"""Objects beyond either limit are not followed. Together they form one value."""
MAX_SEARCH_COUNT = 5 * MAX_ITEM_COUNT
"""The number of objects that are examined inside one library object."""

_OVERFLOW_LABEL = "an object that the function reaches"

_APPENDING_METHODS = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
_REMOVING_METHODS = {"pop", "popleft", "popitem", "remove", "discard", "setdefault"}
_PURE_PACKAGES = {
    *("builtins", "math", "cmath", "operator", "_operator", "functools", "_functools"),
    *("itertools", "collections", "heapq", "bisect", "statistics", "fractions", "decimal"),
    *("copy", "dataclasses", "typing", "re", "json", "zlib", "numpy", "scipy", "numba"),
}
_IMPURE_NAMES = {
    *("random", "stats", "optimize", "sparse", "cluster", "io", "ctypeslib", "lib"),
    *("open", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "_npyio_impl"),
    *("input", "eval", "exec", "id", "hash", "getattr", "setattr", "globals", "__import__"),
}
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__setstate__")


@dataclass
class Dependencies:
    """The inputs of a function other than its arguments.

    The dict keys are labels: access paths such as `fitness > config.price`, for error messages.

    Attributes:
        code: The code of the user functions that it can reach.
        values: Captured constants. State that the code modifies is excluded.
        modified: Dicts and library objects that the code modifies. Parts of them may be constant.
        modules: Modules that are imported inside a function, or passed around as objects.
        strings: String constants in the code.
        generators: Pairs of a random generator and whether user code calls its methods.
        reads_environment: Whether the code may read environment variables.
        has_state: Whether the code both modifies and reads a captured object.
        is_pure: Whether the return value can depend only on the arguments and on constants.
    """

    code: dict[str, CodeType] = field(default_factory=dict)
    values: dict[str, object] = field(default_factory=dict)
    modified: dict[str, object] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    generators: list[tuple[RandomGenerator, bool]] = field(default_factory=list)
    reads_environment: bool = False
    has_state: bool = False
    is_pure: bool = True


def find_dependencies(roots: Mapping[str, object]) -> Dependencies:
    """Find the dependencies of `roots`, which maps labels to functions, classes or objects."""
    walker = _walk_roots(roots, state_locations=frozenset())
    if walker.written_locations:
        # The first pass has found the mutable state, which the second pass does not follow.
        walker = _walk_roots(roots, state_locations=frozenset(walker.written_locations))
    return walker.dependencies


def find_generators(function: object) -> Dependencies:
    """Find the dependencies of `function`, including the generators in its mutable state."""
    roots = {"": function}
    dependencies = find_dependencies(roots)
    walker = _walk_roots(roots, state_locations=frozenset())
    dependencies.generators = walker.dependencies.generators
    return dependencies


def _walk_roots(roots: Mapping[str, object], state_locations: frozenset[Hashable]) -> "_Walker":
    walker = _Walker(state_locations)
    for label, root in roots.items():
        walker.follow_path(label, root, (CALL_STEP,))
    return walker


class _Variable(NamedTuple):
    value: object
    location: Hashable


def _find_variables(function: FunctionType, names: set[str]) -> dict[str, _Variable]:
    """Look up the global and built-in variables in `names`, and all closure variables."""
    namespace = function.__globals__
    variables = {}
    for name in names:
        value = namespace.get(name, getattr(builtins, name, MISSING))
        variables[name] = _Variable(value=value, location=(id(namespace), name))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        variables[name] = _Variable(value=get_cell_value(cell), location=id(cell))
    return variables


class _Walker:
    """One depth-first traversal, which fills `dependencies` and `written_locations`.

    A location identifies something that code can modify: a variable, attribute or item (see
    `get_location`), or a mutable object (its id).

    Args:
        state_locations: The locations that hold mutable state. Their values are not followed.
    """

    def __init__(self, state_locations: frozenset[Hashable]) -> None:
        self.dependencies = Dependencies()
        self.written_locations: set[Hashable] = set()
        self._state_locations = state_locations
        self._depth = 0
        self._overflow_values: list[object] = []
        self._visited: dict[Hashable, object] = {}
        """Holds each visited object, so that its id is not reused."""

    def follow_path(
        self, label: str, value: object, steps: tuple[Step, ...], location: Hashable = None
    ) -> None:
        """Apply as many of `steps` to `value` as can be resolved, and visit the result."""
        dependencies = self.dependencies
        is_too_large = len(self._visited) + len(dependencies.values) > MAX_VISIT_COUNT
        if (is_too_large and not steps) or self._depth > MAX_DEPTH:
            self._overflow_values.append(value)
            dependencies.values[_OVERFLOW_LABEL] = self._overflow_values
            dependencies.is_pure = False
            return
        self._depth += 1
        try:
            self._resolve_path(label, value, steps, location)
        except Exception:  # a proxy or a lazy object can raise anything when it is read
            dependencies.is_pure = False
        finally:
            self._depth -= 1

    def _resolve_path(
        self, label: str, value: object, steps: tuple[Step, ...], location: Hashable
    ) -> None:
        method_name = steps[0][1] if steps[1:2] == (CALL_STEP,) else None
        if isinstance(value, CONTAINER_TYPES) and isinstance(method_name, str):
            if method_name in _APPENDING_METHODS | _REMOVING_METHODS:
                self.written_locations.add(id(value))
            if method_name in _APPENDING_METHODS:  # these write without reading
                return
        is_reassigned = location in self._state_locations
        is_state = is_reassigned or id(value) in self._state_locations
        if is_state:
            self._mark_stateful()
        if is_state or value is MISSING:
            if not is_reassigned:
                self.dependencies.modified[label] = value
            return
        if isinstance(value, ModuleType) and not is_user_code(value):
            self._follow_library_module(value, steps)
            return
        if isinstance(value, GENERATOR_TYPES):
            self.dependencies.generators.append((value, bool(steps)))
        elif type(value) in (list, dict, set) and not value:  # only an alias can give it content
            self.dependencies.is_pure = False
        if steps:
            self._apply_first_step(label, value, steps)
        else:
            self._visit_value(label, value)

    def _apply_first_step(self, label: str, value: object, steps: tuple[Step, ...]) -> None:
        """Follow `steps[0]`. If that needs running code, visit all of `value` instead."""
        if steps[0] == CALL_STEP and not isinstance(value, type) and is_user_code(type(value)):
            steps = ((ATTRIBUTE, "__call__"), *steps)
        (operation, key), remaining_steps = steps[0], steps[1:]
        if operation == ITEM and type(value) is dict:
            self.follow_path(f"{label}[{key!r}]", value.get(key), remaining_steps, (id(value), key))
        elif operation == ATTRIBUTE and has_user_attributes(value):
            attribute = get_attribute(value, str(key))
            is_call = key == "__call__"
            if attribute is MISSING and (is_call or hasattr(value, "__getattr__")):
                self._visit_value(label, value)
            else:
                child_label = label if is_call else f"{label}.{key}"
                self.follow_path(child_label, attribute, remaining_steps, get_location(value, key))
        else:
            self._visit_value(label, value)

    def _mark_stateful(self) -> None:
        self.dependencies.has_state = True
        self.dependencies.is_pure = False

    def _record_visit(self, key: Hashable, value: object) -> bool:
        """Mark `key` as visited, and return whether this is its first visit."""
        if key in self._visited:
            return False
        self._visited[key] = value
        return True

    def _visit_value(self, label: str, value: object) -> None:
        dependencies = self.dependencies
        if is_data(value):
            dependencies.values[label] = value
        elif isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            self._visit_function(label, value.__func__, value.__self__)
        elif isinstance(value, FunctionType):
            self._visit_function(label, value)
        elif not self._record_visit(id(value), value):
            return
        elif isinstance(value, ModuleType):
            dependencies.modules.add(value.__name__)
            dependencies.is_pure = False
        elif isinstance(value, functools.partial):
            self.follow_path(label, value.func, (CALL_STEP,))
            for name, argument in (*enumerate(value.args), *value.keywords.items()):
                self.follow_path(f"{label} > argument {name}", argument, ())
        elif isinstance(value, type) and is_user_code(value):
            self._visit_class(label, value)
        elif has_user_attributes(value):
            self._visit_instance(label, value)
        elif isinstance(value, CONTAINER_TYPES):
            self._visit_container(label, value)
        else:
            self._visit_library_object(label, value)

    def _visit_function(
        self, label: str, function: FunctionType, instance: object = MISSING
    ) -> None:
        """Visit a function, or a method if `instance` is its `self`."""
        dependencies, code = self.dependencies, function.__code__
        if not self._record_visit((id(function), id(instance)), (function, instance)):
            return
        if not is_user_code(function):
            self._visit_library_object(label, function)
            if instance is not MISSING:
                self._visit_value(f"{label}.__self__", instance)
            if isinstance(instance, GENERATOR_TYPES):
                dependencies.generators.append((instance, True))
            return
        references = find_references(code)
        dependencies.code[label] = code
        dependencies.strings |= references.strings
        dependencies.modules |= references.imports
        packages = {name.partition(".")[0] for name in references.imports}
        dependencies.is_pure &= references.has_source and packages <= _PURE_PACKAGES
        imported_names = {part for name in references.imports for part in name.split(".")}
        self._add_names(references.names | imported_names)
        self._visit_defaults(label, function)
        self._follow_references(label, function, instance, references)

    def _follow_references(
        self, label: str, function: FunctionType, instance: object, references: References
    ) -> None:
        code = function.__code__
        variables = _find_variables(function, references.external_names)
        if code.co_argcount and instance is not MISSING:
            self_name = code.co_varnames[0]
            variables[self_name] = _Variable(value=instance, location=None)
            if "super" in references.external_names:
                self._visit_value(f"{label} > {self_name}", instance)
        for path in references.writes:
            if path.root in variables:
                self._record_write(variables[path.root], path)
            elif path.steps and path.steps[0][0] == ATTRIBUTE and code.co_name not in _CONSTRUCTORS:
                self._mark_stateful()  # the local variable may refer to a captured object
        for path in sorted(references.reads, key=repr):
            if path.root in variables:
                value, location = variables[path.root]
                self.follow_path(f"{label} > {path.root}", value, path.steps, location)
        for path in references.guard_reads:
            value = variables[path.root].value if path.root in variables else None
            if isinstance(value, ModuleType):
                self._follow_library_module(value, path.steps)
            elif CALL_STEP in path.steps and getattr(value, "__module__", "") != "builtins":
                self.dependencies.is_pure = False

    def _visit_defaults(self, label: str, function: FunctionType) -> None:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        keyword_defaults = function.__kwdefaults__ or {}
        for name, value in [*zip(names, defaults, strict=False), *keyword_defaults.items()]:
            self.follow_path(f"{label} > {name}", value, ())
            self.dependencies.is_pure &= not isinstance(value, list | dict | set)

    def _record_write(self, variable: _Variable, path: AccessPath) -> None:
        """Add the location that an assignment to `path` modifies to `written_locations`."""
        value, location = variable
        for operation, key in path.steps:
            if operation == ATTRIBUTE and has_user_attributes(value):
                value, location = get_attribute(value, str(key)), get_location(value, key)
            elif operation == ITEM and type(value) is dict and key is not ...:
                value, location = value.get(key, MISSING), (id(value), key)
            else:
                if value is not MISSING and value is not None:
                    location = id(value)  # the step is not resolved, so all of `value` is state
                break
        if location is not None:
            self.written_locations.add(location)

    def _visit_class(self, label: str, cls: type) -> None:
        for base in filter(is_user_code, cls.__mro__):
            for name, member in list(vars(base).items()):
                if isinstance(member, staticmethod | classmethod):
                    member = member.__func__
                elif isinstance(member, PROPERTY_TYPES):
                    member = get_property_getter(member)
                is_generated = name.startswith(("__", "_abc")) or inspect.isdatadescriptor(member)
                if isinstance(member, FunctionType) or not is_generated:
                    member_label = f"{label}.{name}" if base is cls else f"{label}.super().{name}"
                    self.follow_path(member_label, member, (), get_location(base, name))
        library_bases = [base for base in cls.__mro__ if not is_user_code(base)]
        for base in library_bases:
            self._add_library_name(f"{base.__module__}.{base.__qualname__}")

    def _visit_instance(self, label: str, instance: object) -> None:
        self._visit_value(f"type({label})", type(instance))
        if isinstance(instance, CONTAINER_TYPES):
            self._visit_container(label, instance)
        slots = dict(inspect.getmembers_static(type(instance), inspect.ismemberdescriptor))
        for name in sorted({*getattr(instance, "__dict__", ()), *slots}):
            value = get_attribute(instance, name)
            self.follow_path(f"{label}.{name}", value, (), get_location(instance, name))

    def _visit_container(self, label: str, container: Collection[object]) -> None:
        """Follow each item, unless there are too many or their keys cannot serve as labels."""
        keys = list(itertools.islice(container, MAX_ITEM_COUNT + 1))
        is_set = isinstance(container, set | frozenset)
        has_stable_keys = is_data(keys) if isinstance(container, dict) else not is_set
        if len(keys) > MAX_ITEM_COUNT or not has_stable_keys:
            self.dependencies.values[label] = container
            self.dependencies.is_pure &= all(map(is_data, list_children(container)))
            if not is_set:  # labels need a stable order
                self._search_library_object(label, container)
            return
        items = list(container.items() if isinstance(container, dict) else enumerate(container))
        self.dependencies.values[label] = {repr(key) for key, _ in items}
        for key, value in items:
            self.follow_path(f"{label}[{key!r}]", value, (), (id(container), key))

    def _follow_library_module(self, module: ModuleType, steps: tuple[Step, ...]) -> None:
        attributes = [str(key) for operation, key in steps if operation == ATTRIBUTE]
        self._add_library_name(".".join([module.__name__, *attributes]))
        self.dependencies.is_pure &= bool(attributes)

    def _visit_library_object(self, label: str, value: object) -> None:
        dependencies = self.dependencies
        wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
        if isinstance(wrapped, FunctionType) and is_user_code(wrapped):  # numba.njit, lru_cache
            self._add_library_name(type(value).__module__)
            dependencies.is_pure &= not isinstance(value, FunctionType)
            dependencies.has_state |= hasattr(value, "cache_info")
            self._visit_value(label, wrapped)
        elif inspect.isroutine(value) or isinstance(value, type | np.ufunc):
            name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
            dependencies.values[label] = value if is_skerry_method(value) else name
            package = getattr(value, "__module__", None) or type(value).__module__
            self._add_library_name(f"{package}.{name}")
            # A descriptor such as partialmethod, or a compiled class's __call__, hides its code.
            dependencies.is_pure &= bool(name) and not isinstance(value, MethodWrapperType)
            owner = getattr(value, "__self__", None)
            if owner is not None and not isinstance(owner, ModuleType):
                self.follow_path(f"{label}.__self__", owner, ((ATTRIBUTE, name),))
            self._search_library_object(label, value)
        else:
            dependencies.values[label] = value
            dependencies.is_pure = False
            dependencies.reads_environment |= value is os.environ
            self._search_library_object(label, value)

    def _search_library_object(self, label: str, root: object) -> None:
        """Search a library object breadth-first for user objects and random generators."""
        queue = collections.deque(list_children(root))
        user_object_count = 0
        for _ in range(MAX_SEARCH_COUNT):
            if not queue:
                break
            value = queue.popleft()
            if is_data(value) or isinstance(value, ModuleType | type):
                continue
            if type(value).__module__.startswith("logging"):  # a logger refers to every handler
                continue
            if is_user_code(value if isinstance(value, FunctionType) else type(value)):
                self.follow_path(f"{label} > object {user_object_count}", value, ())
                user_object_count += 1
            elif self._record_visit(("searched", id(value)), value):
                if isinstance(value, GENERATOR_TYPES):
                    self.dependencies.generators.append((value, False))
                queue.extend(list_children(value))

    def _add_library_name(self, qualified_name: str) -> None:
        parts = qualified_name.split(".")
        self.dependencies.is_pure &= parts[0] in _PURE_PACKAGES
        self._add_names(set(parts))

    def _add_names(self, names: set[str]) -> None:
        self.dependencies.is_pure &= not names & _IMPURE_NAMES
        self.dependencies.reads_environment |= bool(names & {"environ", "getenv"})
