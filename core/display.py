"""Progress on stderr, for a fit that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import event

from taskgrove._core.progress import Progress, silent

_PATIENCE = 3.0  # seconds before anything is shown, and between the lines of a log


@cache  # so that it is said once
def _explain_the_wait() -> None:
    print(
        "Compiling for this machine, which only a first fit waits for.", file=sys.stderr, flush=True
    )


class _Compilations(event.Listener):
    """It hears of each kernel that was not in the cache."""

    def __init__(self, after: Callable[[], None]) -> None:
        self._after = after

    def on_start(self, _: event.Event) -> None:
        _explain_the_wait()

    def on_end(self, _: event.Event) -> None:
        self._after()


def _new_bar() -> Any:
    from rich import progress as bars  # which a quick fit need not wait for
    from rich.console import Console

    return bars.Progress(
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        console=Console(stderr=True, force_jupyter=False),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress_display(wanted: bool | Progress) -> Iterator[Progress]:
    """Show a bar in a terminal, or a line now and then elsewhere. A function takes their place."""
    if callable(wanted) or not wanted:
        yield wanted or silent
        return
    due = time.monotonic() + _PATIENCE
    bar: Any = None

    def wait_anew() -> None:
        nonlocal due
        due = time.monotonic() + _PATIENCE

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal bar
        if time.monotonic() < due:
            return
        bar = bar or _new_bar()
        if not bar.console.is_terminal:
            count = f"{done} of {total}" if total else f"round {done + 1}"
            print(f"{stage}: {count}", file=sys.stderr, flush=True)
            wait_anew()
            return
        if not bar.tasks:
            bar.add_task(stage, total=total)
            bar.start()
        bar.update(bar.task_ids[0], description=stage, completed=done, total=total)

    try:
        with event.install_listener("numba:compile", _Compilations(wait_anew)):
            yield report
    finally:
        if bar and bar.tasks:
            bar.stop()
