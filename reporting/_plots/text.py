"""Names and numbers as a reader sees them in a picture or a table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from taskgrove._core import power_of_ten

_WIDEST = 2.4  # inches that a name may take: some 30 Latin letters
_SIGNS = {"\n": "↵", "\t": "⇥"}
_UNITS = {-9: "billionths", -6: "millionths", 6: "millions", 9: "billions", 12: "trillions"}


def inches_of(text: str) -> float:
    """About the width of a text on an axis."""
    wide = sum(unicodedata.east_asian_width(x) in "WF" or x in "MWmw@%" for x in text)
    capitals = sum(x.isupper() and x not in "MW" for x in text)
    return 0.08 * len(text) + 0.05 * wide + 0.01 * capitals


def _on_one_line(name: str) -> str:
    return "".join(x if x.isprintable() else _SIGNS.get(x, " ") for x in name)


def _start(text: str, inches: float) -> str:
    """As much of it as fits."""
    end = min(len(text), int(inches / inches_of("a")))
    while inches_of(text[:end]) > inches:
        end -= 1
    return text[:end]


def short(name: str, inches: float = _WIDEST) -> str:
    """The name, without its middle if it is too wide."""
    name = _on_one_line(name)
    if inches_of(name) <= inches:
        return name
    half = (inches - inches_of("…")) / 2
    return f"{_start(name, half)}…{_start(name[::-1], half)[::-1]}"


def _common_start(texts: list[str]) -> str:
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in agreed)


def _by_difference(names: list[str]) -> list[str]:
    """Their common start, and then the stretch in which they differ."""
    before = _common_start(names)
    after = _common_start([name[len(before) :][::-1] for name in names])[::-1]
    # The stretch grows to the ends of its words, so that a name or a number can be recognised.
    before = re.sub(r"[^\W_]{1,8}\Z", "", before)
    after = re.sub(r"\A[^\W_]{1,8}", "", after)
    tail = "…" if after else ""
    stretches = [name[len(before) : len(name) - len(after)] for name in names]
    stretches = [short(each, 0.7 * _WIDEST) + tail for each in stretches]
    head = _on_one_line(before)
    room = _WIDEST - max(map(inches_of, stretches))
    if inches_of(head) > room:
        head = _start(head, room - inches_of("…")) + "…"
    return [head + each for each in stretches]


def _clashes(labels: dict[str, str]) -> list[list[str]]:
    """The sets of names that have one label."""
    owners = defaultdict(list)
    for name, label in labels.items():
        owners[label].append(name)
    return [sorted(names) for names in owners.values() if len(names) > 1]


def short_names(names: Iterable[object]) -> list[str]:
    """Labels that fit beside a plot. Names that differ get labels that differ."""
    texts = [str(name) for name in names]
    labels = {text: short(text) for text in texts}
    for clash in _clashes(labels):
        labels.update(zip(clash, _by_difference(clash), strict=True))
    while clashes := _clashes(labels):
        for clash in clashes:
            for number, text in enumerate(clash, 1):
                labels[text] += f" #{number}"
    return [labels[text] for text in texts]


def common_unit(largest: float) -> tuple[float, str]:
    """A unit in which numbers up to this size are short, and its name, which is empty for 1."""
    if largest == 0 or 1e-3 <= largest < 1e6:
        return 1.0, ""
    power = 3 * int(np.floor(np.log10(largest) / 3))
    return 10.0**power, _UNITS.get(power, f"units of {power_of_ten(power)}")
