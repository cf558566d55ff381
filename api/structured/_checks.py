"""The user's sequences and constraints, checked once, at the door."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from taskgrove._core import InputError, suggestion


class ExampleError(InputError):
    """One example is at fault. The command line turns its place into a line of the file."""

    place: int
    cause: str


def example_error(name: str, place: int, cause: str, advice: str = "") -> ExampleError:
    error = ExampleError(f"{name}[{place}]: {cause}. {advice}".strip())
    error.place = place
    error.cause = cause
    return error


def as_list(items: Any, name: str, holding: str) -> list:
    ordered = isinstance(items, Iterable) and not isinstance(items, str | bytes | Mapping | Set)
    if not ordered or hasattr(items, "columns"):  # a frame would give its columns' names
        advice = " Split text into tokens first." if isinstance(items, str) else ""
        raise InputError(f"{name} must be a list of {holding}, not {items!r:.60}.{advice}")
    return list(items)


def as_words(items: Any, name: str) -> list[str]:
    words = as_list(items, name, "strings")
    for place, word in enumerate(words):
        if not isinstance(word, str):
            raise InputError(f"{name}[{place}] must be a string, not {word!r:.60}.")
    return list(map(str, words))


def one_of(value: Any, name: str, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")
    return value


def as_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_dictionary(dictionary: Any) -> dict[str, list[str]]:
    if dictionary is None:
        return {}
    if not isinstance(dictionary, Mapping):
        raise InputError(f"dictionary must map tokens to lists, not be {dictionary!r:.60}.")
    found = {}
    for token, allowed in zip(
        as_words(list(dictionary), "dictionary's keys"), dictionary.values(), strict=True
    ):
        listed = [allowed] if isinstance(allowed, str) else allowed
        listed = list(listed) if isinstance(listed, Set) else listed
        found[token] = sorted(set(as_words(listed, f"dictionary[{token!r}]")))
        if not found[token]:
            raise InputError(f"dictionary[{token!r}] is empty. Leave a token out to allow it all.")
    return found


def as_forbidden(pairs: Any, kinds: Any) -> list[tuple]:
    pairs = list(pairs) if isinstance(pairs, Set) else () if pairs is None else pairs
    listed = as_list(pairs, "forbidden", "pairs")
    listed = [pair.tolist() if isinstance(pair, np.ndarray) else pair for pair in listed]
    for pair in listed:
        two = isinstance(pair, tuple | list) and len(pair) == 2
        if not two or not all(isinstance(side, kinds) for side in pair):
            raise InputError(f"forbidden must hold pairs of strings, not {pair!r:.60}.")
    return sorted({tuple(pair) for pair in listed}, key=repr)


def same_number(inputs: list, outputs: list, names: tuple[str, str]) -> None:
    if len(inputs) != len(outputs):
        raise InputError(
            f"{names[0]} has {len(inputs):,} items and {names[1]} has {len(outputs):,}, but they "
            "must match. Unlabelled examples go in positives=."
        )
