"""A second process, which does jobs for the first and can be ended at any moment.

A small fit is mostly Python, so threads would not share it out, and no thread can be stopped while
it compiles. A pool of workers would report its own troubles to the user. This process has none of
the user's streams, and a job that it fails to do simply has no result.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, Self

from taskgrove._core.start import start_quickly

# Without -P, a user's pickle.py, beside their table, would be imported in place of Python's.
_ARGUMENTS = "-P", "-c", "from taskgrove._core.helper import serve; serve()"
# It may be killed at any moment, so it must write nothing to the cache of compiled code.
_SETTINGS = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1e9"}
_replies: IO[bytes] | None = None  # in the second process, the pipe to the first


class Helper:
    """Make it before the slow imports, so that the two processes import side by side."""

    def __init__(self, wanted: bool) -> None:
        self.news: Any = None  # the last that a job has sent by `tell`
        self._results: dict[int, bytes] = {}
        self._idle = threading.Event()
        self._idle.set()
        self._threads: list[threading.Thread] = []
        self._process: Any = None
        if not wanted:
            return
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, *_ARGUMENTS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _SETTINGS,
            )
            self._in_a_thread(self._listen, self._process)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def begin(self, function: Callable[..., Any], jobs: Sequence[tuple]) -> None:
        """Hand over these calls, once any earlier ones have ended.

        The helper takes them from the last, so a caller who shares the work takes them in order.
        """
        self._results = {}
        self.news = None
        if self.running:
            message = pickle.dumps((function, jobs))
            self._idle.clear()
            # A pipe holds little, and the helper reads nothing until its imports are done.
            self._in_a_thread(_send, self._process.stdin, message)

    def wait(self, seconds: float) -> bool:
        """Wait at most this long, and say whether the jobs have ended, well or badly."""
        return self._idle.wait(seconds) or not self.running

    def result(self, number: int) -> Any:
        """Return that job's result, or None if it has not been delivered."""
        found = self._results.get(number)
        return None if found is None else pickle.loads(found)

    def dismiss(self) -> None:
        """End the process at once. The results that it has delivered are kept."""
        process, self._process = self._process, None
        if process is None:
            return
        process.kill()
        process.wait()
        for thread in self._threads:
            thread.join()
        process.stdout.close()
        with suppress(OSError):  # closing would send what is left of a message
            process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def _in_a_thread(self, function: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=function, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _listen(self, process: Any) -> None:
        with suppress(Exception):  # unpickling reports a pipe's end under many types
            while True:
                match pickle.load(process.stdout):
                    case "result", number, result:
                        self._results[number] = result
                    case "news", news:
                        self.news = news
                    case "idle":
                        self._idle.set()
        process.kill()


def _send(pipe: IO[bytes], message: bytes) -> None:
    with suppress(OSError):  # the helper has ended
        pipe.write(message)
        pipe.flush()


def _reply(message: object) -> None:
    assert _replies is not None
    _replies.write(pickle.dumps(message))
    _replies.flush()


def tell(*news: object) -> None:
    """From within a job, set the `news` of the `Helper` that runs it."""
    _reply(("news", news))


def serve() -> None:
    """Be the second process. It ends by an error as soon as either pipe is found closed."""
    global _replies
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that what a job prints is thrown away
    start_quickly()
    import_module("taskgrove._evaluation")
    while True:
        function, jobs = pickle.load(sys.stdin.buffer)
        for number in reversed(range(len(jobs))):
            try:
                result = pickle.dumps(function(*jobs[number]))
            except Exception:
                continue
            _reply(("result", number, result))
        _reply("idle")
