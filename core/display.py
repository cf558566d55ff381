"""Progress on stderr, for a fit that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from taskgrove._core.progress import Progress, silent

_PATIENCE = 3.0  # seconds before anything is shown, and between the lines of a log


@contextmanager
def progress_display(wanted: bool | Progress) -> Iterator[Progress]:
    """A bar in a terminal, and an occasional line anywhere else. A function takes their place."""
    if callable(wanted) or not wanted:
        yield wanted or silent
        return
    from rich import progress as bars  # slow to import
    from rich.console import Console

    console = Console(stderr=True, force_jupyter=False)
    bar = bars.Progress(
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    due = time.monotonic() + _PATIENCE

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if not console.is_terminal:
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
        if bar.tasks:
            bar.stop()
