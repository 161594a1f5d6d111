"""Progress output: a bar on a terminal or in a notebook, and text lines in a log."""

import contextlib
import html
import sys
import time
from collections.abc import Callable, Iterator

from skerry.coordinator.engine.statistics import RunStatistics
from skerry.shared.json_utils import to_finite_or_none
from skerry.shared.objectives import ObjectiveSpec

ProgressDisplay = Callable[[RunStatistics, float | None], None]
"""Takes a run's statistics and its completed fraction, which is None if it is unknown."""
ProgressBar = Callable[[str, float | None], None]
"""Takes a status text and the completed fraction, which is None if it is unknown."""

_BarFactory = Callable[[], contextlib.AbstractContextManager[ProgressBar]]

_TERMINAL_BAR_TOTAL = 1.001
"""Above 1, because rich stops the elapsed time of a task that reaches its total."""
_MIN_LOG_INTERVAL_SECONDS = 1.0
_LOG_TIME_GROWTH = 1.1
"""Log lines are at least this factor apart in elapsed time, so that a long run's log is short."""


@contextlib.contextmanager
def open_progress_display(
    enabled: bool | None, objective_spec: ObjectiveSpec
) -> Iterator[ProgressDisplay | None]:
    """Open a progress bar that shows a run's statistics. See `open_progress_bar`."""
    with open_progress_bar(enabled) as update_bar:
        if update_bar is None:
            yield None
            return

        def show_stats(stats: RunStatistics, fraction: float | None) -> None:
            best = None
            if not objective_spec.is_multi_objective:
                best = to_finite_or_none(objective_spec.first_objective_sign * stats.best_objective)
            generation = max(stats.generation, 0)
            text = format_progress(best, generation, stats.evaluation_count, stats.failure_count)
            update_bar(text, fraction)

        yield show_stats


@contextlib.contextmanager
def open_progress_bar(enabled: bool | None) -> Iterator[ProgressBar | None]:
    """Yield a function that updates a progress bar, or None if no progress is to be shown.

    Nothing is drawn or imported until the first update, so a short run shows nothing.

    Args:
        enabled: False shows nothing. None shows a bar on a terminal or in a notebook. True does
            too, and prints log lines anywhere else.
    """
    open_bar = _select_bar_factory(enabled)
    if open_bar is None:
        yield None
        return
    with contextlib.ExitStack() as stack:
        bar: ProgressBar | None = None

        def update_bar(text: str, fraction: float | None) -> None:
            nonlocal bar
            if bar is None:
                bar = stack.enter_context(open_bar())
            bar(text, fraction)

        yield update_bar


def format_progress(best: float | None, generation: int, evaluations: int, failures: int) -> str:
    if not evaluations:
        return "starting"
    parts = [f"generation {generation:,}", f"{evaluations:,} evaluations"]
    if best is not None:
        parts.insert(0, f"best {best:.10g}")
    if failures:
        parts.append(f"{failures:,} failed")
    return ", ".join(parts)


def _select_bar_factory(enabled: bool | None) -> _BarFactory | None:
    if enabled is False:
        return None
    if _is_notebook():
        return _open_notebook_bar
    if sys.stderr and sys.stderr.isatty():
        return _open_terminal_bar
    return _open_log_output if enabled else None


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _open_terminal_bar() -> Iterator[ProgressBar]:
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(bar_width=12),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        # Redirecting a stdout that is a file would send its output to the terminal instead.
        redirect_stdout=sys.stdout.isatty(),
    )
    task_id = bar.add_task("", total=None)

    def update_bar(text: str, fraction: float | None) -> None:
        total = None if fraction is None else _TERMINAL_BAR_TOTAL
        bar.update(task_id, description=text, completed=fraction, total=total)

    with bar:
        yield update_bar


@contextlib.contextmanager
def _open_notebook_bar() -> Iterator[ProgressBar]:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def update_bar(text: str, fraction: float | None) -> None:
        value_attribute = "" if fraction is None else f' value="{fraction:.3f}"'
        markup = f"<progress{value_attribute}></progress> {html.escape(text)}"
        handle.update({"text/html": markup, "text/plain": text}, raw=True)

    try:
        yield update_bar
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextlib.contextmanager
def _open_log_output() -> Iterator[ProgressBar]:
    start_time = time.monotonic()
    next_line_seconds = 0.0
    previous_text = ""

    def print_line(text: str, fraction: float | None) -> None:
        nonlocal next_line_seconds, previous_text
        seconds = time.monotonic() - start_time
        if seconds < next_line_seconds or text == previous_text:
            return
        next_line_seconds = max(seconds + _MIN_LOG_INTERVAL_SECONDS, seconds * _LOG_TIME_GROWTH)
        previous_text = text
        percentage = "" if fraction is None else f" {fraction:4.0%}"
        print(f"{seconds:6.1f} s{percentage}  {text}", file=sys.stderr, flush=True)

    yield print_line
