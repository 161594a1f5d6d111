"""Pickling of objects that hold a user's lambdas, closures or definitions in `__main__`."""

import contextlib
import copy
import copyreg
import io
import pickle
from collections.abc import Callable

_ReduceValue = tuple[Callable[..., object], tuple[object, ...]]


class PortablePickle:
    """A mixin that makes `pickle` serialize functions by value if they cannot be imported."""

    def __getstate__(self) -> dict[str, object]:
        return make_portable(vars(self))


def make_portable(attributes: dict[str, object]) -> dict[str, object]:
    """Wrap `attributes` as a return value for `__getstate__`. It is unpickled as a `dict`."""
    import cloudpickle  # slow to import, and most runs pickle nothing

    # cloudpickle already serializes by value, and a nested pickle would duplicate the globals that
    # these functions share with the fitness function.
    cloudpickle.Pickler.dispatch_table[_PortableState] = _reduce_to_dict
    return _PortableState(attributes)


class _PortableState(dict[str, object]):
    """A dict that the standard pickler stores by reference, by value, or in both forms."""

    def __reduce__(self) -> _ReduceValue:
        import cloudpickle

        by_reference = _dump_by_reference(self)
        if by_reference is None:
            return _load_state, (None, cloudpickle.dumps(self))
        if b"__main__" in by_reference:  # another process has a different __main__
            with contextlib.suppress(Exception):
                return _load_state, (by_reference, cloudpickle.dumps(self))
        return _reduce_to_dict(self)

    def __deepcopy__(self, memo: dict[int, object]) -> dict[str, object]:
        return copy.deepcopy(dict(self), memo)


def _reduce_to_dict(state: _PortableState) -> _ReduceValue:
    return dict, (dict(state),)


def _dump_by_reference(state: _PortableState) -> bytes | None:
    """Return the standard pickle of `state`, or None if pickling fails."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.dispatch_table = copyreg.dispatch_table | {_PortableState: _reduce_to_dict}
    try:
        pickler.dump(state)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return buffer.getvalue()


def _load_state(by_reference: bytes | None, by_value: bytes) -> object:
    """Unpickle by reference if possible, which preserves each function's identity.

    Users' pickles refer to this function, so its module, name and parameters must not change.
    """
    if by_reference is not None:
        with contextlib.suppress(AttributeError):
            return pickle.loads(by_reference)
    return pickle.loads(by_value)
