"""A warning that a fit keeps, with what it is about."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Subject(StrEnum):
    """What a warning is about. A saved fit holds these values."""

    ROWS = "rows"  # the table, so that it holds for any fit of the same rows
    MIXING = "mixing"  # why MCMC's chains cannot be trusted, and what to try
    FIT = "fit"  # anything else about this model on this table


class Caveat(NamedTuple):
    subject: Subject
    text: str


def about(subject: Subject, texts: Iterable[str]) -> list[Caveat]:
    """Give each of these warnings its subject."""
    return [Caveat(subject, text) for text in texts]
