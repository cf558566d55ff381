"""Progress on stderr, for a fit that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from taskgrove._core.progress import Progress, silent

_PATIENCE = 3.0  # seconds before anything is shown, and between the lines of a log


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

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        bar = bar or _new_bar()
        if not bar.console.is_terminal:
            count = f"{done} of {total}" if total else f"round {done + 1}"
            print(f"{stage}: {count}", file=sys.stderr, flush=True)
            due = time.monotonic() + _PATIENCE
            return
        if not bar.tasks:
            bar.add_task(stage, total=total)
            bar.start()
        bar.update(bar.task_ids[0], description=stage, completed=done, total=total)

    try:
        yield report
    finally:
        if bar and bar.tasks:
            bar.stop()
