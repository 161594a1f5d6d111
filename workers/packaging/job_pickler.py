"""Pickling a job together with the user's code.

Installed libraries are pickled by reference. The user's modules are pickled by value, as they are
in memory now, so that a global that was set or reloaded after import is the same on a worker.
"""

import contextlib
import functools
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from skerry.shared.errors import WorkerError
from skerry.shared.packages import is_user_module
from skerry.workers.packaging.definitions import Definition, register_definitions
from skerry.workers.packaging.global_generators import get_global_generator, get_global_generators

_LRU_CACHE_TYPE = type(functools.cache(len))
_RAY_HANDLE_TYPE_NAMES = ("ObjectRef", "ActorHandle")

_Pickler = TypeVar("_Pickler", bound="JobPickler")


class JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A single-use pickler for a process on this machine.

    Attributes:
        file: The pickle.
        code_objects: The code that was pickled by value.
        module_names: The modules of all pickled functions and classes, and all pickled modules.
    """

    def __init__(
        self, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None
    ) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=5, buffer_callback=buffer_callback)
        self.code_objects: list[CodeType] = []
        self.module_names: set[str] = set()
        self._definitions: list[Definition] = []
        self._visited_objects: list[object] = []
        self._generator_indices = {
            id(generator): index for index, generator in enumerate(get_global_generators())
        }

    def dump_job(self, job: object) -> None:
        main_path = getattr(sys.modules["__main__"], "__file__", None)
        # `_definitions` is filled while `job` is pickled, and is pickled after it.
        self.dump(_DeferredCall(register_definitions, job, self._definitions, main_path))

    def reducer_override(self, obj: object) -> object:
        self._visited_objects.append(obj)
        if isinstance(obj, CodeType):
            self.code_objects.append(obj)
            # cloudpickle would drop the file name, and with it the source lines of a traceback.
            return marshal.loads, (marshal.dumps(obj),)
        if id(obj) in self._generator_indices:  # as in `from numpy.random import normal`
            return get_global_generator, (self._generator_indices[id(obj)],)
        if isinstance(obj, _LRU_CACHE_TYPE):  # it pickles by name, which a worker's __main__ lacks
            return _apply_lru_cache, (obj.__wrapped__, obj.cache_parameters())
        if type(obj).__name__ in _RAY_HANDLE_TYPE_NAMES and "ray" in sys.modules:
            return self.reduce_ray_handle(obj)
        reduced = super().reducer_override(obj)
        if isinstance(obj, ModuleType):
            self.module_names.add(obj.__name__)
        elif isinstance(obj, Definition):
            self.module_names.add(obj.__module__ or "")
            is_pickled_by_value = reduced is not NotImplemented
            if is_pickled_by_value and "<" not in obj.__qualname__:  # not a lambda or a local
                self._definitions.append(obj)
        return reduced

    def reduce_ray_handle(self, handle: object) -> object:
        """Return the reduce value of an `ObjectRef` or an `ActorHandle`."""
        raise pickle.PicklingError("that process is not connected to Ray")

    def describe_unpicklable_object(self) -> str:
        """Describe the last object visited, with its variable or attribute name if one is found."""
        *containers, obj = self._visited_objects
        type_name = type(obj).__name__
        for container in reversed(containers):
            for name, value in _get_namespace(container).items():
                if value is obj:
                    container_name = getattr(container, "__qualname__", type(container).__name__)
                    return f"{name!r} (a {type_name}) in {container_name}"
        return f"a {type_name}"


def pickle_job(
    job: object, create_pickler: Callable[[], _Pickler], destination: str, alternative: str
) -> _Pickler:
    """Pickle `job`, and return the pickler that holds the result.

    Args:
        destination: The receiver of the pickle, for the error message.
        alternative: How to run without pickling, for the error message.

    Raises:
        WorkerError: An object in `job` cannot be pickled. The message names it.
    """
    with contextlib.suppress(Exception), _pickle_by_value(_list_user_modules()):
        pickler = create_pickler()
        pickler.dump_job(job)
        return pickler
    # Retry by reference: a module may hold a lock or a file, which a worker's import recreates.
    pickler = create_pickler()
    try:
        pickler.dump_job(job)
    except Exception as error:
        raise WorkerError(
            f"The run cannot be sent to {destination}, because of "
            f"{pickler.describe_unpicklable_object()}: {error}. "
            f"Create it inside the function, or {alternative}."
        ) from None
    return pickler


class _DeferredCall:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._function = function
        self._arguments = arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._function, self._arguments


def _apply_lru_cache(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _get_namespace(container: object) -> Mapping[str, object]:
    """Return the globals and closure variables of a function, or the attributes of an object."""
    if not isinstance(container, FunctionType):
        return getattr(container, "__dict__", {})
    values = [cell.cell_contents for cell in container.__closure__ or ()]
    return container.__globals__ | dict(zip(container.__code__.co_freevars, values, strict=True))


@contextlib.contextmanager
def _pickle_by_value(modules: list[ModuleType]) -> Iterator[None]:
    registered_names = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as cleanup:
        for module in modules:
            if module.__name__ not in registered_names:
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _list_user_modules() -> list[ModuleType]:
    """Return the user's imported modules, except those of packages with compiled extensions."""
    modules = {}
    compiled_packages = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and module.__name__ == name and is_user_module(name, file):
            modules[name] = module
            if file.endswith(".so"):
                compiled_packages.add(name.partition(".")[0])
    return [
        module
        for name, module in modules.items()
        if name.partition(".")[0] not in compiled_packages
    ]
