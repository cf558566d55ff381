"""The targets of `speed.py`, and the printing of the times that are set against them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from races import Result, Table, absence, race

OURS, YU, DIAGONAL = "taskgrove", "taskgrove yu", "taskgrove diagonal yu"


class Target(NamedTuple):
    what: str
    value: float
    least: float = -np.inf
    most: float = np.inf
    bound: bool = False  # whether the value is only a lower bound

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        wanted = f"at least {self.least:g}" if self.most == np.inf else f"at most {self.most:g}"
        outcome = "met" if self.met else "unknown" if self.bound else "MISSED"
        return f"{outcome:8}{self.what}: {'over ' * self.bound}{self.value:.4g} ({wanted})"


def heading(title: str) -> None:
    print(f"\n{title}\n{'':44}{'first, s':>10}{'later, s':>10}{'peak, GB':>10}{'loss':>10}")


def timed(name: str, table: Table, patience: float, label: str = "") -> Result | None:
    """GPBoost is tried on one thread and on all, and the quicker counts."""
    print(f"  {name + label:42}", end="", flush=True)
    if reason := absence(name):
        return print(reason)
    found = race(name, table, patience)
    if name == "GPBoost" and not found.stopped:
        found = min(found, race("GPBoost, threaded", table, patience), key=lambda x: x.later)
    figures = f"{found.first:10.2f}{found.later:10.3f}{found.peak / 1e9:10.2f}{found.loss:10.4f}"
    print(f"stopped after {patience:g} s" if found.stopped else figures)
    return found


def no_slower(found: dict, ours: str, peer: str, most: float, where: str) -> Iterator[Target]:
    if found[peer] and not found[peer].stopped:
        ratio = found[ours].later / found[peer].later
        yield Target(f"{where}: the time of {ours} over that of {peer}", ratio, most=most)


def faster(found: dict, ours: str, peer: str, least: float) -> Iterator[Target]:
    if found[peer]:
        ratio = found[peer].later / found[ours].later
        yield Target(f"{peer}'s time over that of {ours}", ratio, least, bound=found[peer].stopped)
