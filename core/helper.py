"""A second process, which does some of a command's jobs ahead of it.

A small fit is mostly Python, so threads would not share it out. Nothing waits for the helper, and
the command does whatever it has not delivered, so its failure costs only time.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from taskgrove._core.start import start_quickly


class Helper:
    """Make it before the slow imports, so that the two processes import side by side."""

    def __init__(self, wanted: bool) -> None:
        self.done: dict[int, Any] = {}  # by the job's number
        self._process: subprocess.Popen[bytes] | None = None
        self._talk: threading.Thread | None = None
        if not wanted:
            return
        # It may be killed at any moment, so it must write nothing to the cache of compiled code.
        settings = os.environ | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1e9"}
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=settings,
            )

    @property
    def running(self) -> bool:
        return self._process is not None

    def begin(self, function: Callable[..., Any], jobs: Sequence[tuple]) -> None:
        """The helper takes the jobs from the last, and the command should take them in order."""
        if (process := self._process) is None:
            return
        orders = pickle.dumps((function, jobs[::-1]))

        def talk() -> None:
            assert process.stdin
            assert process.stdout
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                process.stdin.write(orders)
                process.stdin.flush()
                for number in reversed(range(len(jobs))):
                    self.done[number] = pickle.load(process.stdout)

        self._talk = threading.Thread(target=talk, daemon=True)
        self._talk.start()

    def dismiss(self) -> None:
        if (process := self._process) is not None:
            process.kill()
            if self._talk is not None:
                self._talk.join()
            with suppress(OSError), process:  # which closes the pipes
                self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed falls among the replies
    start_quickly()
    import taskgrove._evaluation.cross_validation  # noqa: F401  (the slow imports, while the table is read)

    function, jobs = pickle.load(sys.stdin.buffer)
    for job in jobs:
        pickle.dump(function(*job), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
