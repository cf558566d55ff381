"""Which likelihoods `compare` can set side by side on a table."""

from collections.abc import Iterator, Mapping

import numpy as np

from taskgrove._core import InputError, listing
from taskgrove.datasets._families import AMOUNTS, BINARY, FAMILIES, RATINGS
from taskgrove.datasets._tables import LocalTable

AUTO = "auto"


def _masses(table: LocalTable) -> np.ndarray:
    """Mark the labelled rows whose likelihood is a probability, and not a density."""
    rows = table.rows.only_labelled()
    return table.schema.target.family.given(**rows.facts()).has_mass(rows.y)


def _spellings() -> Iterator[str]:
    for family in FAMILIES.values():
        yield from (family.given(link=x).spelling for x in (family.link, *family.other_links))


def suited_to(table: LocalTable) -> list[str]:
    """List each likelihood, with each of its links, that can read this target and be scored on the
    same scale as the table's own. Two classes and ratings keep their kind. A Tweedie is no
    rival to any other: it has a mass at zero, or else no zeros by which to tell its power."""
    own = table.schema.target
    masses = _masses(table)
    found = []
    for spelling in _spellings():
        try:
            other = table.with_likelihood(spelling)
        except InputError:
            continue
        kinds = {own.kind, other.schema.target.kind}
        is_alike = len(kinds) == 1 or not kinds & {BINARY, RATINGS}
        is_itself = other.schema.target.likelihood == spelling  # as a binomial of no trials is not
        is_tweedie = other.schema.target.kind == AMOUNTS and spelling != own.likelihood
        if is_itself and is_alike and not is_tweedie and np.array_equal(_masses(other), masses):
            found.append(spelling)
    return found


def check_one_sort(tables: Mapping[str, LocalTable]) -> None:
    """Refuse models, by label, of which one gives a row a density, and another a probability."""
    masses = {label: _masses(table) for label, table in tables.items()}
    most = max(each.sum() for each in masses.values())
    dense = [label for label, each in masses.items() if each.sum() < most]
    if not dense:
        return

    def likelihoods(labels: list[str]) -> str:
        return listing(dict.fromkeys(tables[x].schema.target.likelihood for x in labels))

    others = [label for label in tables if label not in dense]
    row = "a row" if most == len(masses[dense[0]]) else "a zero"
    raise InputError(
        f"Under {likelihoods(dense)}, as in {listing(dense)}, {row} has a density, and under "
        f"{likelihoods(others)} a probability, so setting them side by side would not be fair. "
        "Compare likelihoods of one sort, or compare each by itself with loss='squared'."
    )
