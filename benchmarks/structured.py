"""The tagger as an extractor of fields, and its structural SVM beside python-crfsuite.

    python benchmarks/structured.py DATA_DIR [fields] [crfsuite]

DATA_DIR is laid out as docs/how-it-works/structured-results.md says.

`fields` learns from ten draws of 20 labelled citations, with and without the constraints on fields.
It fails unless they add 0.10 to J-LIS's F1, J-LIS leads the SVM, 85% of the fields with a
confidence over 0.9 are right, and a citation takes under 5 ms of CPU time to extract.

`crfsuite` gives both all the labels and the same features. A time is the least of three fits, and
includes making the features. It fails if the SVM without those constraints is slower in CPU time,
or more than 0.5 points less accurate.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskgrove.models.structured._features import context
from taskgrove.structured import Corpus, Tagger, read_corpus

# crfsuite's penalty on the squared weights. It is given whichever does best on held-out sentences.
PENALTIES = (0.001, 0.01, 0.1, 1.0)
FREE = {"once": False, "at_punctuation": False}


def described(tokens: list[str]) -> list[list[str]]:
    """With marks at both ends, where the SVM has weights of its own."""
    items = [list(context(tokens, i)) for i in range(len(tokens))]
    items[0].append("(start)")
    items[-1].append("(end)")
    return items


def fit_crfsuite(sentences: list, tags: list, penalty: float, every_pair: bool) -> Callable:
    """With `every_pair`, each feature has a weight for each tag, as in the SVM. crfsuite's default
    is quicker: it has weights only for the pairs that it saw."""
    import pycrfsuite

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


def fit_svm(sentences: list, tags: list, constrained: bool = False) -> Callable:
    tagger = Tagger() if constrained else Tagger(**FREE)
    return tagger.fit(sentences, tags, progress=False).predict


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
    predict, default = timed(partial(fit_svm, *data, True))
    found = accuracy(predict, test.sentences, test.tags)
    print(f"  {'with the constraints that it finds':42}{found:5.1f}%  {default[0]:5.2f} s of CPU")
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


def marked_fields(tagger: Tagger, test: Corpus) -> tuple[list[tuple[float, bool]], float]:
    """Extract the test citations one at a time, from their tokens between spaces. Return each
    field's confidence and whether it is right, and the CPU milliseconds for a citation."""
    tagger.extract(test.texts[:1])  # which calibrates
    start = time.process_time()
    found = [tagger.extract([text])[0] for text in test.texts]
    milliseconds = 1000 * (time.process_time() - start) / len(found)
    marked = []
    for fields, tokens, tags in zip(found, test.sentences, test.tags, strict=True):
        true = set()
        start = 0
        for tag, run in groupby(zip(tokens, tags, strict=True), lambda pair: pair[1]):
            stop = start + len(" ".join(token for token, _ in run))
            true.add((tag, (start, stop)))
            start = stop + 1
        marked += [(field.confidence, (field.name, field.span) in true) for field in fields]
    return marked, milliseconds


def fields(pool: Corpus, raw: Corpus, test: Corpus) -> bool:
    rows = []
    marked: dict[str, list] = {"SVM": [], "J-LIS": []}
    for seed in range(10):
        drawn = np.random.default_rng(seed).permutation(len(pool.sentences))[:20]
        few = [pool.sentences[k] for k in drawn], [pool.tags[k] for k in drawn]
        for method, positives in (("SVM", None), ("J-LIS", raw.sentences)):
            for constraints, settings in (("off", FREE), ("default", {})):
                start = time.process_time()
                tagger = Tagger(seed=seed, **settings).fit(*few, positives, progress=False)
                row = {"method": method, "constraints": constraints}
                row["fit_s"] = time.process_time() - start
                row |= dict(tagger.evaluate(test.sentences, test.tags))
                if not settings:
                    found, row["extract_ms"] = marked_fields(tagger, test)
                    marked[method] += found
                rows.append(row)
    table = pd.DataFrame(rows)
    means = table.groupby(["method", "constraints"], sort=False).mean()
    print(means.round(3).to_string())
    f1 = {key: part.field_f1.to_numpy() for key, part in table.groupby(["method", "constraints"])}
    gain, lead = (f1["J-LIS", "default"] - f1[k] for k in (("J-LIS", "off"), ("SVM", "default")))
    for name, change in (("The constraints add", gain), ("J-LIS leads by", lead)):
        print(f"{name} {change.mean():.3f} ± {change.std(ddof=1) / len(change) ** 0.5:.3f} in F1")
    passed = gain.mean() >= 0.1 and lead.mean() > 0 and means.extract_ms.max() < 5
    for method, pairs in marked.items():
        frame = pd.DataFrame(pairs, columns=["confidence", "right"])
        bins = frame.groupby(pd.cut(frame.confidence, [0, 0.5, 0.7, 0.9, 1]), observed=False)
        print(method, bins.mean().assign(share=bins.size() / len(frame)).round(3), sep="\n")
        passed &= frame.right[frame.confidence > 0.9].mean() >= 0.85
    return bool(passed)


def main(folder: Path, parts: list[str]) -> int:
    cora = folder / "cora" / "codl-split"
    train, test = (
        read_corpus(cora / f"citation_{x}.txt", tag_column=2) for x in ("train.300.0", "test")
    )
    Tagger().fit(train.sentences[:20], train.tags[:20], progress=False)  # which compiles
    passed = []
    if "fields" in parts:
        raw = read_corpus(cora / "citation_unlabeled.txt", labelled=False)
        passed.append(fields(train, raw, test))
    if "crfsuite" in parts:
        ewt = [folder / "ud-ewt" / f"en_ewt-ud-{x}.conllu" for x in ("dev", "test")]
        passed.append(compare("Citations", train, test))
        passed.append(compare("Parts of speech", *map(read_corpus, ewt)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    PARTS = ["fields", "crfsuite"]
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] or PARTS))
