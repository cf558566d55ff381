"""`taskgrove tagger`. As in `_cli`, each command imports what it needs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from taskgrove.datasets._corpora import OUTSIDE, SPLITS, Corpus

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
    context: typer.Context,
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
    once: Annotated[
        bool | None,
        typer.Option("--once/--no-once", help="Each field occurs at most once. Default: found."),
    ] = None,
    once_for: Annotated[str | None, option("A,B", "Only these fields occur at most once.")] = None,
    at_punctuation: Annotated[
        bool | None,
        typer.Option(
            "--at-punctuation/--no-at-punctuation",
            help="A field ends only at punctuation. Default: found.",
        ),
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
    if once_for is not None and once is not None:
        raise InputError("Give --once-for without --once or --no-once.")

    from taskgrove.datasets._corpora import read_dictionary
    from taskgrove.structured import Tagger, splitting_for

    tagger = Tagger(
        features,
        method=method,
        loss=loss,
        c1=c1,
        c2=c2,
        rounds=rounds,
        dictionary=read_dictionary(dictionary, encoding) if dictionary else None,
        forbidden=[_transition(text) for text in forbid or ()],
        longest_run=_longest_run(longest_run or []),
        once=once if once_for is None else names(once_for),
        at_punctuation=at_punctuation,
        split=split,
        seed=seed,
    )
    how = {"token_column": token_column, "tag_column": tag_column, "split": split}
    corpus = _read(labelled, format, encoding=encoding, **how) if labelled else None
    source = context.get_parameter_source("split")
    if corpus and corpus.format != "inline" and source and source.name == "DEFAULT":
        tagger = replace(tagger, split=None)  # ready-made tokens show how they were split
    known = corpus.sentences if corpus else [list(tagger.dictionary or ())]
    raw = {
        "labelled": False,
        "token_column": raw_token_column,
        "split": splitting_for(known, tagger.split).how(),
    }
    yes, no = (
        _read(path, raw_format, encoding=encoding, **raw).sentences if path else None
        for path in (positives, negatives)
    )
    with _by_line(labelled, corpus):
        tagger.fit(corpus.sentences if corpus else None, corpus.tags if corpus else None, yes, no)
    tagger.save(out)
    print(f"Learned {len(tagger.tags):,} tags: {listing(tagger.tags, 20)}.")
    single = tagger.constraints["once"]
    if single:
        free = [tag for tag in tagger.tags if tag not in (*single, OUTSIDE)]
        print(f"Each field occurs at most once{f', but for {listing(free, 20)}' if free else ''}.")
    if tagger.constraints["at_punctuation"]:
        print("A field ends only at punctuation.")
    print(f"Wrote {out}")


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(metavar="TAGGER", help="A file that `train` wrote.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The text to tag, or - for stdin.")],
    output: Annotated[str, option("NAME", f"One of {', '.join(TAGGED_OUTPUTS)}.")] = "columns",
    score: Annotated[
        bool, typer.Option("--score", help="Print only the scores against the file's own tags.")
    ] = False,
    format: Format = None,
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    split: Annotated[str | None, option("HOW", "Default: as in training.")] = None,
    encoding: Encoding = None,
) -> None:
    """Print each token with its tag, in the file's order."""
    from taskgrove._cli.tagged_text import WRITERS, as_json_lines
    from taskgrove.structured import Tagger, fields_of, splitting_of

    if output not in TAGGED_OUTPUTS:
        raise InputError(f"There is no output {output!r}. {suggestion(output, TAGGED_OUTPUTS)}")
    tagger = Tagger.load(saved)
    how: dict[str, Any] = {
        "token_column": token_column,
        "tag_column": tag_column,
        "labelled": score,
    }
    splitting = splitting_of(tagger)
    how["split"] = splitting.how(split)
    corpus = _read(file, format, encoding=encoding, **how)
    if not (split or splitting.split) and corpus.format in ("inline", "text"):
        warn(
            "This tagger was trained on ready-made tokens, and the text is split at punctuation. "
            "If those were split otherwise, use --split spaces."
        )
    with _by_line(file, corpus):
        if score:
            _print_scores(tagger, corpus)
        elif output == "jsonl":
            fields = fields_of(tagger, corpus.texts, corpus.sentences)
            sys.stdout.write(as_json_lines(corpus, fields))
        else:
            sys.stdout.write(WRITERS[output](corpus, tagger.predict(corpus.sentences)))


def _print_scores(tagger: Any, corpus: Corpus) -> None:
    scores = tagger.evaluate(corpus.sentences, corpus.tags)
    unknown = sorted({tag for tags in corpus.tags for tag in tags} - set(tagger.tags))
    if unknown:
        warn(f"The tagger never learned {listing(unknown)}, so those tokens count as wrong.")

    def counted(share: float, total: int, things: str) -> str:
        return f"{share:.2%} ({round(share * total):,} of {total:,} {things})"

    print(f"Accuracy: {counted(scores.token_accuracy, sum(map(len, corpus.tags)), 'tokens')}")
    print(
        f"F1 on fields: {scores.field_f1:.3f} (precision {scores.field_precision:.3f}, "
        f"recall {scores.field_recall:.3f})"
    )
    print(f"Wholly right: {counted(scores.whole_examples, len(corpus.tags), 'examples')}")
