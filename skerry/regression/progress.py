"""One progress display for all the searches of a fit."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from skerry.results.progress import open_progress_bar
from skerry.shared.jit import read_work_clock

_UPDATE_SECONDS = 0.1


@contextlib.contextmanager
def open_fit_progress(options: Mapping[str, Any]) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each generation. `options` has `progress` and the limits."""
    start_time = update_time = read_work_clock()
    generation_count = 0
    with open_progress_bar(options.get("progress")) as update_bar:

        def on_generation() -> None:
            nonlocal generation_count, update_time
            generation_count += 1
            if update_bar and (now := read_work_clock()) > update_time + _UPDATE_SECONDS:
                update_time = now
                fraction = max(
                    generation_count / max(options.get("generations", math.inf), 1),
                    (now - start_time) / options.get("seconds", math.inf),
                )
                update_bar(f"generation {generation_count:,}", min(fraction, 1.0))

        yield on_generation
