"""The structural SVM beside python-crfsuite, with all the labels and the same features, in one run.

    python benchmarks/structured.py DATA_DIR

DATA_DIR is laid out as docs/how-it-works/structured-results.md says. A time is the least of three
fits, and includes making the features. Exits with 1 if the SVM is slower in CPU time, or more than
0.5 points less accurate.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite

from taskgrove.models.structured._features import context
from taskgrove.structured import Corpus, Tagger, read_corpus

# crfsuite's penalty on the squared weights. It is given whichever does best on held-out sentences.
PENALTIES = (0.001, 0.01, 0.1, 1.0)


def described(tokens: list[str]) -> list[list[str]]:
    """With marks at both ends, where the SVM has weights of its own."""
    items = [list(context(tokens, i)) for i in range(len(tokens))]
    items[0].append("(start)")
    items[-1].append("(end)")
    return items


def fit_crfsuite(sentences: list, tags: list, penalty: float, every_pair: bool) -> Callable:
    """With `every_pair`, each feature has a weight for each tag, as in the SVM. crfsuite's default
    is quicker: it has weights only for the pairs that it saw."""
    settings = {"feature.possible_states": every_pair, "feature.possible_transitions": every_pair}
    trainer, tagger = (
        pycrfsuite.Trainer("lbfgs", {"c2": penalty, **settings}, False),
        pycrfsuite.Tagger(),
    )
    for tokens, labels in zip(sentences, tags, strict=True):
        trainer.append(described(tokens), labels)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger.open(f"{folder}/model")
    return lambda unseen: [tagger.tag(described(tokens)) for tokens in unseen]


def fit_svm(sentences: list, tags: list) -> Callable:
    return Tagger("context").fit(sentences, tags, progress=False).predict


def accuracy(predict: Callable, sentences: list, tags: list) -> float:
    return 100 * float(np.mean(np.concatenate(predict(sentences)) == np.concatenate(tags)))


def timed(fit: Callable) -> tuple[Any, np.ndarray]:
    """The fit, and its CPU and wall seconds."""
    times = []
    for _ in range(3):
        start = np.array([time.process_time(), time.perf_counter()])
        result = fit()
        times.append([time.process_time(), time.perf_counter()] - start)
    return result, np.min(times, 0)


def best_penalty(train: Corpus, every_pair: bool) -> float:
    kept = [[x for k, x in enumerate(side) if k % 5] for side in (train.sentences, train.tags)]
    held_out = train.sentences[::5], train.tags[::5]
    return max(PENALTIES, key=lambda c: accuracy(fit_crfsuite(*kept, c, every_pair), *held_out))


def compare(name: str, train: Corpus, test: Corpus) -> bool:
    data = train.sentences, train.tags
    predict, seconds = timed(partial(fit_svm, *data))
    ours, passed = accuracy(predict, test.sentences, test.tags), True
    print(f"{name}\n  {'structural SVM':42}{ours:5.1f}%  {seconds[0]:5.2f} s of CPU")
    for every_pair in (False, True):
        penalty = best_penalty(train, every_pair)
        predict, peer = timed(partial(fit_crfsuite, *data, penalty, every_pair))
        theirs, (cpu, wall) = accuracy(predict, test.sentences, test.tags), peer / seconds
        label = f"crfsuite, {'every pair' if every_pair else 'pairs seen'}, penalty {penalty:g}"
        print(
            f"  {label:42}{theirs:5.1f}%  {peer[0]:5.2f} s of CPU: {cpu:.1f} times the SVM's "
            f"({wall:.1f} by the clock)",
            flush=True,
        )
        passed &= ours >= theirs - 0.5 and cpu >= 1
    return passed


def main(folder: Path) -> int:
    cora = [folder / "cora" / "codl-split" / f"citation_{x}.txt" for x in ("train.300.0", "test")]
    ewt = [folder / "ud-ewt" / f"en_ewt-ud-{x}.conllu" for x in ("dev", "test")]
    passed = [
        compare("Citations", *(read_corpus(path, tag_column=2) for path in cora)),
        compare("Parts of speech", *map(read_corpus, ewt)),
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
