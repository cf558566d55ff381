"""Tagged sentences as text. `read_corpus` reads the first two forms back."""

from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import escape

import pandas as pd

from taskgrove._cli.csv_text import as_text, to_csv
from taskgrove._core import InputError, quoted
from taskgrove.datasets._corpora import OUTSIDE, TAG, Corpus


def _fields(text: str, tokens: list[str], tags: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each run of one tag, as the space before it, the tag, and the text as it was written."""
    end = 0
    for tag, run in groupby(zip(tokens, tags, strict=True), lambda pair: pair[1]):
        before = end
        start = None
        for token, _ in run:
            place = text.index(token, end)
            start = place if start is None else start
            end = place + len(token)
        yield text[before:start], tag, text[start:end]


def _all_fields(corpus: Corpus, tags: list[list[str]]) -> list[list[tuple[str, str, str]]]:
    return [list(_fields(*each)) for each in zip(corpus.texts, corpus.sentences, tags, strict=True)]


def as_columns(corpus: Corpus, tags: list[list[str]]) -> str:
    return "".join(
        "".join(f"{token}\t{tag}\n" for token, tag in zip(*each, strict=True)) + "\n"
        for each in zip(corpus.sentences, tags, strict=True)
    )


def as_inline(corpus: Corpus, tags: list[list[str]]) -> str:
    for tag in {tag for each in tags for tag in each}:
        found = TAG.fullmatch(f"<{tag}>")
        if not found or found[1]:
            raise InputError(
                f"The tag {quoted(tag)} cannot stand between < and >. Use another --output."
            )
    return "".join(
        "".join(
            space
            + (
                escape(text)
                if tag == OUTSIDE and len(fields) > 1
                else f"<{tag}>{escape(text)}</{tag}>"
            )
            for space, tag, text in fields
        )
        + "\n"
        for fields in _all_fields(corpus, tags)
    )


def as_csv(corpus: Corpus, tags: list[list[str]]) -> str:
    """A row for each sentence, and a column for each tag that occurs."""
    rows = []
    for fields in _all_fields(corpus, tags):
        row: dict[str, list[str]] = {}
        for _, tag, text in fields:
            row.setdefault(tag, []).append(text)
        rows.append({tag: as_text(" | ".join(texts)) for tag, texts in row.items()})
    return to_csv(pd.DataFrame(rows, list(map(str, corpus.lines))).sort_index(axis=1), "line")


WRITERS = {"columns": as_columns, "inline": as_inline, "csv": as_csv}
