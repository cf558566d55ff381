"""A target of three classes or more, which have no order."""

import re

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import AnySeries, factorise, positions
from taskgrove.datasets._joint import MOST_CLASSES

# A number with a sign, a currency or a short unit, as in "$1,200" or "12 kg".
_DRESSED_NUMBER = re.compile(r"\W*\d[\d.,\s]*(\W|[^\W\d]{0,3})")
_STRAYS = 0.02  # of the rows, beside two classes


def are_words(labels: tuple[str, ...]) -> bool:
    """Say whether a target's labels name classes, and are no numbers with some text among them."""
    has_numbers = pd.to_numeric(pd.Series(labels), errors="coerce").notna().any()
    dressed = sum(bool(_DRESSED_NUMBER.fullmatch(text)) for text in labels)
    return not has_numbers and 2 * dressed < len(labels)


def may_be_slips(values: AnySeries, counts: np.ndarray | None) -> bool:
    """Say whether some classes look like slips for others: by their case, or as a very few rows
    beside two classes that hold all the rest."""
    codes, labels = factorise(values)
    rows = np.sort(np.bincount(codes, counts))
    are_alike = len({text.strip().casefold() for text in labels}) < len(labels)
    return are_alike or bool(rows[:-2].sum() < _STRAYS * rows.sum())


def categories_of(values: AnySeries, declared: tuple[str, ...]) -> tuple[str, ...]:
    """List the classes that the rows have, in any order that the column has `declared`."""
    labels = factorise(values)[1]
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"The target {quoted(values.name)} has {len(labels):,} classes: {listing(labels)}. "
            f"The likelihood 'categorical' takes {MOST_CLASSES} at most, so merge the rare ones."
        )
    places = positions(labels, declared)
    return labels if (places < 0).any() else tuple(labels[k] for k in np.argsort(places))


def class_codes(values: AnySeries, classes: tuple[str, ...]) -> np.ndarray:
    """Return the place of each row's class among these."""
    codes, labels = factorise(values)
    places = positions(labels, classes)
    if (places < 0).any():
        strays = [text for text, place in zip(labels, places, strict=True) if place < 0]
        raise InputError(
            f"{quoted(values.name)} has {listing(strays)}, but its classes are {listing(classes)}."
        )
    return places[codes].astype(float)
