"""Tagged sentences as text. `read_corpus` reads the first two forms back."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from xml.sax.saxutils import escape

import pandas as pd

from taskgrove._cli.csv_text import as_text, to_csv
from taskgrove._core import InputError, quoted
from taskgrove.datasets._corpora import OUTSIDE, TAG, Corpus
from taskgrove.structured import Field, token_spans


def _fields(text: str, tokens: list[str], tags: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each run of one tag, as the space before it, the tag, and the text as it was written."""
    end = 0
    spans = token_spans(text, tokens)
    for tag, run in groupby(range(len(tags)), tags.__getitem__):
        places = list(run)
        start, stop = spans[places[0]][0], spans[places[-1]][1]
        yield text[end:start], tag, text[start:stop]
        end = stop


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


def as_json_lines(corpus: Corpus, fields: list[list[Field]]) -> str:
    """Write a line of JSON for each sentence, with its text and its fields. JSON has no NaN."""
    lines = []
    for line, text, found in zip(corpus.lines, corpus.texts, fields, strict=True):
        records = [asdict(field) for field in found]
        for record in records:
            confidence = record["confidence"]
            record["confidence"] = None if math.isnan(confidence) else round(confidence, 4)
        lines.append(json.dumps({"line": line, "text": text, "fields": records}) + "\n")
    return "".join(lines)


WRITERS = {"columns": as_columns, "inline": as_inline, "csv": as_csv}
