"""The data sets, each as labelled examples to draw from, raw ones, and a set to score on."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taskgrove import InputError
from taskgrove.structured import read_corpus


class Labelled(NamedTuple):
    inputs: list[Any]
    outputs: list[Any]

    def take(self, rows: Any) -> "Labelled":
        return Labelled([self.inputs[k] for k in rows], [self.outputs[k] for k in rows])


class Task(NamedTuple):
    pool: Labelled
    raw: list[Any]
    test: Labelled


def _read(path: Path, **how: Any) -> Labelled:
    corpus = read_corpus(path, **how)
    return Labelled(corpus.sentences, corpus.tags)


def citations(folder: Path) -> Task:
    """Cora (McCallum et al. 2000), as split by Chang, Ratinov and Roth (2007)."""
    folder = folder / "cora" / "codl-split"
    return Task(
        _read(folder / "citation_train.300.0.txt", tag_column=2),
        read_corpus(folder / "citation_unlabeled.txt", labelled=False).sentences,
        _read(folder / "citation_test.txt", tag_column=2),
    )


def treebank(folder: Path) -> tuple[Labelled, Labelled]:
    """The dev and test files of the English Web Treebank (Silveira et al. 2014)."""
    dev, test = (_read(folder / "ud-ewt" / f"en_ewt-ud-{part}.conllu") for part in ("dev", "test"))
    return dev, test


def parts_of_speech(folder: Path) -> Task:
    """Shorter sentences are left out of training, since their shuffles are often well-formed."""
    dev, test = treebank(folder)
    pool = dev.take([k for k, tokens in enumerate(dev.inputs) if len(tokens) >= 5])
    return Task(pool, pool.inputs, test)


def _thirds(data: Labelled, sizes: tuple[int, int]) -> Task:
    order = np.random.default_rng(0).permutation(len(data.inputs))
    test, raw, pool = (data.take(rows) for rows in np.split(order, np.cumsum(sizes)))
    return Task(pool, raw.inputs, test)


def transliterations(folder: Path) -> Task:
    """English and Japanese phonemes, after Knight and Graehl (1998), without repeated pairs.

    Three lines make a pair: its two sides, and each Japanese phoneme's English position, from 1.
    """
    path = folder / "transliteration" / "epron-jpron.data"
    try:
        rows = [line.replace('"', "").split() for line in path.read_text("utf-8").splitlines()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    found = {
        (tuple(source), tuple(target)): [int(position) - 1 for position in positions]
        for source, target, positions in zip(rows[::3], rows[1::3], rows[2::3], strict=True)
    }
    share = min(1000, 2 * len(found) // 5)
    return _thirds(Labelled(list(found), list(found.values())), (share, share))


def advertisements(path: Path) -> Task:
    """A file of your own: a quarter to test on, half without tags, and a quarter to draw from."""
    data = _read(path)
    return _thirds(data, (len(data.inputs) // 4, len(data.inputs) // 2))


def draw(pool: Labelled, seed: int, size: int, unit: str) -> Labelled:
    """So many examples at random, or as many as it takes to reach so many tokens."""
    order = np.random.default_rng(seed).permutation(len(pool.inputs))
    if unit == "tokens":
        size = 1 + np.searchsorted(np.cumsum([len(pool.outputs[k]) for k in order]), size)
    return pool.take(order[:size])
