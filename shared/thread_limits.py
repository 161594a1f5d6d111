"""Limiting BLAS and OpenMP threads: to its CPU count for an evaluation, and to 1 for a model.

The thread count changes the last bits of a result, and unlimited workers oversubscribe the cores.
"""

import functools
import sys
from contextlib import AbstractContextManager, nullcontext

from threadpoolctl import ThreadpoolController


def limit_threads(count: int = 1) -> AbstractContextManager[object]:
    """Apply the limit immediately. As a context manager, restore the previous limits on exit."""
    controller = _get_controller(len(sys.modules))
    if all(library.num_threads == count for library in controller.lib_controllers):
        return nullcontext()  # as in a nested call; setting and restoring takes five times as long
    limiter: AbstractContextManager[object] = controller.limit(limits=count)
    return limiter


@functools.lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Cache the scan for libraries, which takes milliseconds, until another module is imported."""
    return ThreadpoolController()
