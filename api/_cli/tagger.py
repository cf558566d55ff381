"""`taskgrove tagger`. As in `_cli`, each command imports what it needs."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from taskgrove._cli.destinations import check_tagger_file
from taskgrove._cli.options import (
    CORPUS_FORMATS,
    TAGGED_OUTPUTS,
    Encoding,
    Seed,
    names,
    option,
    path_option,
)
from taskgrove._core import STDIN, InputError, listing, suggestion, user_path, warn, writable
from taskgrove.datasets._corpora import SPLITS, Corpus, unspaced_letters

app = typer.Typer(
    help="Learn to tag text from a few labelled examples and many raw ones.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Format = Annotated[
    str | None, option("NAME", f"One of {', '.join(CORPUS_FORMATS)}. Default: found.")
]
TokenColumn = Annotated[int | None, option("N", "The column of the tokens, from 1.")]
TagColumn = Annotated[int | None, option("N", "The column of the tags, from 1.")]


def _read(path: Path, format: str | None, **how: Any) -> Corpus:
    from taskgrove.datasets._corpora import read_corpus

    corpus = read_corpus(path, format, **how)
    counts = f"{len(corpus.sentences):,} sentences, {sum(map(len, corpus.sentences)):,} tokens"
    print(f"Read {path} as {corpus.format}: {counts}.", file=sys.stderr, flush=True)
    return corpus


def _are_whole_words(tokens: Iterable[str]) -> bool:
    """Whether tokens in scripts without spaces are words, rather than single letters."""
    sizes = [size for size in map(unspaced_letters, tokens) if size]
    return 10 * sum(size > 1 for size in sizes) > len(sizes)


def _transition(text: str) -> tuple[str | None, ...]:
    pair = names(text) or []
    if len(pair) != 2:
        raise InputError(f"--forbid takes two tags with a comma between, not {text!r}.")
    return None if pair[0] == "(start)" else pair[0], None if pair[1] == "(end)" else pair[1]


def _longest_run(texts: list[str]) -> int | dict[str, int] | None:
    limits = {}
    for tag, _, count in (text.rpartition("=") for text in texts):
        if not count.isdecimal() or (not tag and len(texts) > 1):
            raise InputError("--longest-run takes one number, or TAG=N as often as you like.")
        limits[tag] = int(count)
    return limits.get("", limits) if limits else None


@contextmanager
def _by_line(path: Path | None, corpus: Corpus | None) -> Iterator[None]:
    """In a file, a sentence is known by its line."""
    from taskgrove.structured import ExampleError

    try:
        yield
    except ExampleError as error:
        assert corpus is not None
        raise InputError(f"{path}, line {corpus.lines[error.place]}: {error.cause}.") from None


@app.command()
def train(
    out: Annotated[Path, path_option("FILE", "Where to save the tagger, such as tagger.npz.")],
    labelled: Annotated[
        Path | None, typer.Argument(metavar="LABELLED", help="Inline tags, columns or CoNLL-U.")
    ] = None,
    positives: Annotated[Path | None, option("FILE", "Well-formed examples, without tags.")] = None,
    negatives: Annotated[Path | None, option("FILE", "Ill-formed ones. Default: shuffles.")] = None,
    features: Annotated[
        str | None, option("NAME", "word, affix or context. Default: context, or word for hmm.")
    ] = None,
    method: Annotated[str, option("NAME", "jlis, map, nuts, contrastive or hmm.")] = "jlis",
    loss: Annotated[str, option("NAME", "squared-hinge, hinge or logistic.")] = "squared-hinge",
    c1: Annotated[float | None, option("C", "The weight of the labelled examples.")] = None,
    c2: Annotated[float | None, option("C", "The weight of the yes/no examples.")] = None,
    rounds: Annotated[int | None, option("N", "The most rounds. Default: 3, or 20 of EM.")] = None,
    dictionary: Annotated[Path | None, option("FILE", "Lines of a token and its tags.")] = None,
    forbid: Annotated[list[str] | None, option("A,B", "Tag B never follows A. Repeatable.")] = None,
    longest_run: Annotated[
        list[str] | None, option("[TAG=]N", "The most tokens in a row with one tag.")
    ] = None,
    format: Format = None,
    raw_format: Annotated[str | None, option("NAME", "The same, for the yes/no files.")] = None,
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    raw_token_column: Annotated[int | None, option("N", "The yes/no files' tokens.")] = None,
    split: Annotated[str, option("HOW", f"One of {', '.join(SPLITS)}.")] = "punctuation",
    seed: Seed = 0,
    encoding: Encoding = None,
) -> None:
    """Train a tagger, and save it."""
    sources = [path for path in (labelled, positives, negatives, dictionary) if path]
    if writable(out) in [user_path(path).resolve() for path in sources]:
        raise InputError(f"--out would overwrite {out}, which is an input. Name another file.")
    check_tagger_file(out)
    if sources.count(STDIN) > 1:
        raise InputError("Only one file can be -, which is standard input.")
    if labelled is None and not (positives and dictionary):
        raise InputError("Name a labelled file, or give both --positives and --dictionary.")

    from taskgrove.datasets._corpora import read_dictionary
    from taskgrove.structured import Tagger, remember_splitting, splitting_of

    tagger = Tagger(
        features or ("word" if method == "hmm" else "context"),
        method=method,
        loss=loss,
        c1=c1,
        c2=c2,
        rounds=rounds,
        dictionary=read_dictionary(dictionary, encoding) if dictionary else None,
        forbidden=[_transition(text) for text in forbid or ()],
        longest_run=_longest_run(longest_run or []),
        seed=seed,
    )
    how = {"token_column": token_column, "tag_column": tag_column, "split": split}
    corpus = _read(labelled, format, encoding=encoding, **how) if labelled else None
    known = chain.from_iterable(corpus.sentences) if corpus else tagger.dictionary or ()
    remember_splitting(tagger, split, _are_whole_words(known))
    raw = {
        "labelled": False,
        "token_column": raw_token_column,
        "split": splitting_of(tagger, split),
    }
    yes, no = (
        _read(path, raw_format, encoding=encoding, **raw).sentences if path else None
        for path in (positives, negatives)
    )
    with _by_line(labelled, corpus):
        tagger.fit(corpus.sentences if corpus else None, corpus.tags if corpus else None, yes, no)
    tagger.save(out)
    print(f"Learned {len(tagger.tags):,} tags: {listing(tagger.tags, 20)}.\nWrote {out}")


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(metavar="TAGGER", help="A file that `train` wrote.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The text to tag, or - for stdin.")],
    output: Annotated[str, option("NAME", f"One of {', '.join(TAGGED_OUTPUTS)}.")] = "columns",
    score: Annotated[
        bool, typer.Option("--score", help="Print only the accuracy against the file's own tags.")
    ] = False,
    format: Format = None,
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    split: Annotated[str | None, option("HOW", "Default: as in training.")] = None,
    encoding: Encoding = None,
) -> None:
    """Print each token with its tag, in the file's order."""
    from taskgrove._cli.tagged_text import WRITERS
    from taskgrove.structured import Tagger, splitting_of

    if output not in WRITERS:
        raise InputError(f"There is no output {output!r}. {suggestion(output, WRITERS)}")
    tagger = Tagger.load(saved)
    how: dict[str, Any] = {
        "token_column": token_column,
        "tag_column": tag_column,
        "labelled": score,
    }
    chosen = splitting_of(tagger, split)
    how["split"] = chosen or splitting_of(tagger, "punctuation")
    corpus = _read(file, format, encoding=encoding, **how)
    if chosen is None and corpus.format in ("inline", "text"):
        warn(
            "This tagger was trained on ready-made tokens, and the text is split at punctuation. "
            "If those were split otherwise, use --split spaces."
        )
    with _by_line(file, corpus):
        tags = tagger.predict(corpus.sentences)
    if not score:
        sys.stdout.write(WRITERS[output](corpus, tags))
        return
    pairs = [
        pair for each in zip(tags, corpus.tags, strict=True) for pair in zip(*each, strict=True)
    ]
    unknown = sorted({gold for _, gold in pairs} - set(tagger.tags))
    if unknown:
        warn(f"The tagger never learned {listing(unknown)}, so those tokens count as wrong.")
    right = sum(found == gold for found, gold in pairs)
    print(f"Accuracy: {right / len(pairs):.2%} ({right:,} of {len(pairs):,} tokens)")
