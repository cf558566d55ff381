"""Files of sentences, with or without tags."""

from collections import defaultdict
from os import PathLike
from pathlib import Path

from taskgrove._core import (
    InputError,
    listing,
    quoted,
    read_text,
    suggestion,
    user_path,
    warn,
    whole_number,
)
from taskgrove.datasets._corpora.conllu import conllu_sentences, looks_like_conllu
from taskgrove.datasets._corpora.corpus import (
    SPLITS,
    Corpus,
    Line,
    Sentence,
    is_unspaced_phrase,
    numbered,
    tokenise,
)
from taskgrove.datasets._corpora.inline_tags import inline_sentences, looks_inline
from taskgrove.datasets._corpora.token_columns import column_sentences, looks_like_columns

FORMATS = ("conllu", "columns", "inline", "text")


def read_corpus(
    path: str | PathLike,
    format: str | None = None,
    *,
    labelled: bool = True,
    token_column: int | None = None,
    tag_column: int | None = None,
    split: str = "punctuation",
    encoding: str | None = None,
) -> Corpus:
    """Read sentences and their tags.

    Args:
        path: A file, which may be compressed, or "-" for standard input.
        format: "conllu", "columns", "inline", or "text" with a sentence on each line. By default it
            is found from the content.
        labelled: If False, the file needs no tags, and any that it has are passed over.
        token_column: The tokens' column, counted from 1. The default is 1, or in CoNLL-U the form.
        tag_column: The tags' column, which is needed if there are more than two. In CoNLL-U the
            default is UPOS.
        split: How "inline" and "text" become tokens: "punctuation", "punctuation-only" or "spaces",
            as in `tokenise`.
        encoding: Such as "cp1250". By default UTF-8, UTF-16 or, with a warning, Windows-1252.

    Returns:
        The sentences, with their tags and the lines on which they start.
    """
    for name, value, choices in (("format", format or "text", FORMATS), ("split", split, SPLITS)):
        if value not in choices:
            raise InputError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")
    token_at, tag_at = (
        None if column is None else whole_number(column, "A column's number", 1)
        for column in (token_column, tag_column)
    )
    source = user_path(path)
    text = read_text(source, encoding)
    lines = numbered(text.replace("\ufeff", ""))  # joined files have several marks
    format = format or _format_of(source, lines, labelled, bool(token_at or tag_at))
    if format in ("conllu", "columns"):
        reader = conllu_sentences if format == "conllu" else column_sentences
        found = list(reader(source, lines, labelled, token_at, tag_at))
    elif token_at or tag_at:
        raise InputError(f"{source} is read as {format}, which has no columns to choose from.")
    elif format == "inline":
        found = list(inline_sentences(source, lines, labelled, split))
    elif labelled:
        raise InputError(f"{source} is read as text, which has no tags. Pass labelled=False.")
    else:
        found = [Sentence(tokenise(x, split), [], n, x.strip()) for n, x in lines if x.strip()]
    if not found:
        raise InputError(f"{source} holds no sentences.")
    sentences, tags, starts, texts = map(list, zip(*found, strict=True))
    if labelled:
        _check_tags(source, found)
    if format in ("inline", "text"):
        _check_split(source, found, split)
    return Corpus(sentences, tags if labelled else [], starts, texts, format)


def _format_of(path: Path, lines: list[Line], labelled: bool, has_columns: bool) -> str:
    if path.suffix.lower() == ".conllu" or looks_like_conllu(lines):
        return "conllu"
    if has_columns:
        return "columns"
    # A column file may have </s> as a token, and raw text may have a stray </i>.
    marked = sum(looks_inline([line]) for line in lines)
    if marked and 5 * marked >= sum(bool(line.strip()) for _, line in lines):
        return "inline"
    if looks_like_columns(lines):
        return "columns"
    return ("inline" if marked else "columns") if labelled else "text"


def _check_split(path: Path, found: list[Sentence], split: str) -> None:
    unsplit = [
        sentence.line
        for sentence in found
        if " " not in sentence.text and any(map(is_unspaced_phrase, sentence.tokens))
    ]
    if split != "punctuation" and 2 * len(unsplit) > len(found):
        warn(
            f"{path}, line {unsplit[0]}, has no spaces between its words, so the split {split!r} "
            "takes whole phrases for tokens. Put spaces between the words, or train on text "
            "with inline tags and the split 'punctuation', which makes each letter a token."
        )


def _check_tags(path: Path, found: list[Sentence]) -> None:
    tokens = {token for sentence in found for token in sentence.tokens}
    tags = {tag for sentence in found for tag in sentence.tags}
    if len(tags) > 2 * len(tokens):
        warn(
            f"{path} has {len(tags):,} different tags for only {len(tokens):,} different tokens. "
            "If its columns are the other way round, choose the tokens' and the tags' column."
        )
    spellings: dict[str, dict[str, int]] = defaultdict(dict)
    for sentence in found:
        for tag in dict.fromkeys(sentence.tags):
            spellings[tag.casefold()].setdefault(tag, sentence.line)
    for lines in spellings.values():
        if len(lines) > 1:
            warn(
                f"{path} has the tags {listing(lines)}, which count as different. They first occur "
                f"in the sentences at lines {listing(lines.values())}."
            )


def read_dictionary(path: Path, encoding: str | None = None) -> dict[str, list[str]]:
    """Lines of a token and then its tags, between tabs or spaces. A token may recur."""
    found: dict[str, list[str]] = defaultdict(list)
    for number, line in numbered(read_text(path, encoding)):
        if line.strip():
            entry = line.strip()
            # Other spaces come last, since a token may hold a no-break one.
            token, *rest = entry.split(next((gap for gap in "\t " if gap in entry), None), 1)
            if not rest:
                raise InputError(
                    f"{path}, line {number}: {quoted(token)} needs its tags, after a tab."
                )
            joined = [tag for tag in rest[0].split() if "," in tag and tag != ","]
            if joined:
                raise InputError(
                    f"{path}, line {number}: put spaces between tags, not {quoted(joined[0])}."
                )
            found[token.strip()] += rest[0].split()
    return dict(found)
