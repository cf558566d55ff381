"""Named features as numbered ones."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np

from taskgrove._core import InputError
from taskgrove.models.structured._features import Features
from taskgrove.models.structured._protocol import Rows

_LARGEST = 1e6


class Vocabulary:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self.places = {name: place for place, name in enumerate(names)}

    def encode(self, parts: Iterable[Features], grow: bool) -> Rows:
        """One row for each part: a token, or a link between two."""
        names: list[str] = []
        starts = [0]
        valued = {}
        for part in parts:
            if type(part) is not tuple and type(part) is not list:
                for name, value in _with_values(part):
                    valued[len(names)] = value
                    names.append(name)
            else:
                names += part
            starts.append(len(names))
        if not all(issubclass(kind, str) for kind in set(map(type, names))):
            odd = next(name for name in names if not isinstance(name, str))
            raise InputError(f"A feature's name must be text, not {odd!r}.")

        known = self.places
        if grow:
            for name in dict.fromkeys(names):
                known.setdefault(name, len(known))
        places = np.array([known.get(name, -1) for name in names])
        values = np.ones(len(names))
        values[list(valued)] = list(valued.values())
        kept = (places >= 0) & (values != 0)
        return Rows.of(np.append(0, np.cumsum(kept))[starts], places[kept], values[kept])


def _with_values(part: Features) -> Iterable[tuple[str, float]]:
    if isinstance(part, str | bytes) or not isinstance(part, Iterable):
        raise InputError(
            "A feature function must return a list of names, or a mapping from names to values, "
            f"not {part!r}."
        )
    if not hasattr(part, "items"):  # a Series has them too, and is no Mapping
        # A set's order differs between processes, and the fit would with it.
        names = sorted(part, key=str) if isinstance(part, set | frozenset) else part
        return [(name, 1.0) for name in names]
    found = []
    for name, value in part.items():
        if isinstance(value, str):
            found.append((f"{name}={value}", 1.0))
        elif isinstance(value, Real | np.bool_) and math.fabs(value) <= _LARGEST:
            found.append((name, float(value)))
        else:
            raise InputError(
                f"The feature {name!r} is {value!r}. It must be text, or a number of a size up to "
                f"{_LARGEST:,.0f}; those near 1 work best."
            )
    return found
