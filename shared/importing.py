"""Speeding up the import of large libraries."""

import contextlib
import gc
from collections.abc import Iterator

_MIN_PROMOTED_OBJECTS = 10_000
_MAX_PREFROZEN_OBJECTS = 1000
"""Python 3.12 keeps a few hundred objects frozen. After a `gc.freeze`, there are many more."""


@contextlib.contextmanager
def disable_gc() -> Iterator[None]:
    """Disable garbage collection in a block.

    An import creates many objects but little garbage, and collections take a fifth of its time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            _promote_young_objects()
            gc.enable()


def _promote_young_objects() -> None:
    """Move many new objects to the oldest generation, which saves two scans of them."""
    young_count, *_ = gc.get_count()
    if young_count >= _MIN_PROMOTED_OBJECTS and gc.get_freeze_count() <= _MAX_PREFROZEN_OBJECTS:
        gc.freeze()
        gc.unfreeze()
