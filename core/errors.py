"""The package's error and warning, and help with wording them."""

import difflib
import operator
import sys
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from reprlib import repr as brief
from typing import Any, SupportsInt

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_JOINERS = "\u200c\u200d"  # part of the spelling in Persian, in Indic scripts and in emoji
_SIGNS = {"\n": "↵", "\t": "⇥"}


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
    messages = _collected.get()
    if messages is not None:
        return messages.append(message)
    level = 1
    frame = sys._getframe()  # noqa: SLF001  (documented, despite its name)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "taskgrove":
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, TaskgroveWarning, stacklevel=level)


def quoted(name: object) -> str:
    """A name in quotes, as its owner wrote it. Only what could steer a terminal, or could not be
    seen at all, is shown by its code."""
    text = "".join(map(_visible, str(name)))
    if "'" not in text:
        return f"'{text}'"
    return f"“{text}”" if '"' in text else f'"{text}"'


def _visible(character: str) -> str:
    is_space = unicodedata.category(character) == "Zs"
    if character.isprintable() or is_space or character in _JOINERS:
        return character
    return _SIGNS.get(character, f"<U+{ord(character):04X}>")


def plural(count: SupportsInt, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"1 {noun}" if int(count) == 1 else f"{int(count):,} {noun}s"


def printable(text: str) -> str:
    """A name whose control characters cannot steer a terminal."""
    return text if text.isprintable() else quoted(text)


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, with text in quotes, and a count of the rest."""
    values = list(items)
    shown = ", ".join(quoted(v) if isinstance(v, str) else str(v) for v in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), known, n=1)
    if nearest:
        return f"Did you mean {quoted(known[nearest[0]])}?"
    return f"Choose from {listing(known.values(), 12)}."


def whole_number(value: Any, name: str, least: int) -> int:
    """Check a count or a seed."""
    with suppress(TypeError):  # an array has `__index__`, and refuses it unless it is one number
        if not isinstance(value, bool) and operator.index(value) >= least:
            return operator.index(value)
    raise InputError(f"{name} must be a whole number of at least {least}, not {brief(value)}.")
