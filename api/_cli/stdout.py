"""A standard output whose every failure is an error."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def checked_stdout() -> Iterator[None]:
    """In UTF-8. If any of what is printed cannot be written, this raises an OSError."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
        if isinstance(sys.stdout.buffer, io.FileIO):
            # Under `python -u`, what a full disk leaves of one write is dropped without a word.
            sys.stdout = open(sys.stdout.fileno(), "w", 1, "utf-8", closefd=False)  # noqa: SIM115
    try:
        yield
    finally:
        _flush()


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try again as it exits, and put a status of its own in place of ours.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
