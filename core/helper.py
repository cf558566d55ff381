"""A second process, which does some of a command's jobs ahead of it.

A small fit is mostly Python, so threads would not share it out. Nothing waits for the helper, and
the command does whatever it has not delivered, so its failure costs only time.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

from taskgrove._core.start import start_quickly

# It may be killed at any moment, so it must write nothing to the cache of compiled code.
_SETTINGS = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1e9"}


class Helper:
    """Make it before the slow imports, so that the two processes import side by side."""

    def __init__(self, wanted: bool) -> None:
        self._jobs: dict[int, Future] = {}
        self._pool: Any = None
        if not wanted:
            return
        from joblib.externals.loky import ProcessPoolExecutor

        # Or a user's pickle.py, beside their table, would be imported in place of Python's.
        os.environ["PYTHONSAFEPATH"] = "1"
        with suppress(OSError):
            pool = ProcessPoolExecutor(1, env=_SETTINGS)
            pool.submit(_prepare)
            self._pool = pool

    @property
    def running(self) -> bool:
        return self._pool is not None

    def begin(self, function: Callable[..., Any], jobs: Sequence[tuple]) -> None:
        """The helper takes the jobs from the last, and the command should take them in order."""
        with suppress(RuntimeError):  # it has died
            for number in reversed(range(len(jobs) if self.running else 0)):
                self._jobs[number] = self._pool.submit(function, *jobs[number])

    def result(self, number: int) -> Any:
        """That job's, or None if it has not been delivered."""
        job = self._jobs.get(number)
        if job is None or not job.done() or job.exception():
            return None
        return job.result()

    def dismiss(self) -> None:
        if self.running:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()


def _prepare() -> None:
    """In the helper, while the command reads its table."""
    for stream in (1, 2):  # the command alone speaks to the user, even of Ctrl-C
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    start_quickly()
    import_module("taskgrove._evaluation")
