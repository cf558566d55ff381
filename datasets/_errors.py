"""The package's error and warning, and help with wording them."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class InputError(ValueError):
    """The user's data, file or settings cannot be used. The message names the cause."""

    __module__ = "taskgrove"


class TaskgroveWarning(UserWarning):
    """The work was done, but the user should know how."""

    __module__ = "taskgrove"


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the package's warnings in a list. Unlike `catch_warnings`, this is safe in a thread."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Warn from the line that called into the package."""
    if (messages := _collected.get()) is not None:
        return messages.append(message)
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "taskgrove":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TaskgroveWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, with text in quotes, and a count of the rest."""
    values = list(items)
    shown = ", ".join(repr(str(v)) if isinstance(v, str) else str(v) for v in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), known, n=1)
    if nearest:
        return f"Did you mean {known[nearest[0]]!r}?"
    return f"Choose from {listing(known.values(), 12)}."


def whole_number(value: object, name: str, least: int) -> int:
    """Check a count or a seed."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value.__index__()
