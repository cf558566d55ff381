"""The experiments. Each prints a table, and the two with curves return them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import numpy as np
from corpora import Labelled, Task, draw

from taskgrove.structured import Aligner, Tagger

Curves = dict[str, dict[int, np.ndarray]]  # by name and size, a score for each draw


class Plan(NamedTuple):
    folder: Path
    advertisements: Path | None
    seeds: range
    quick: bool

    def task(self, read: Callable[[Path], Task], path: Path | None = None) -> Task:
        task = read(path or self.folder)
        return task._replace(raw=task.raw[:100]) if self.quick else task

    def some(self, choices: list) -> list:
        return choices[:2] if self.quick else choices


def accuracy(learner: Any, test: Labelled, *examples: Any) -> float:
    return 100 * learner.fit(*examples, progress=False).score(*test)


def mean_and_error(scores: np.ndarray) -> str:
    return f"{scores.mean():z.1f} ± {scores.std(ddof=1) / np.sqrt(len(scores)):.1f}"


def row(name: str, *cells: Any) -> None:
    shown = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{name:44}", *(f"{cell:>12}" for cell in shown), sep="", flush=True)


def _paired(plan: Plan, name: str, make: Callable, task: Task, size: int, unit: str) -> None:
    """The same draws of the labelled set, without and with the yes/no examples."""
    alone, joint = (
        np.array(
            [
                accuracy(make(seed=seed), task.test, *draw(task.pool, seed, size, unit), raw)
                for seed in plan.seeds
            ]
        )
        for raw in (None, task.raw)
    )
    features = make().features or "context"
    row(
        f"{name}, {size:,} {unit}, {features}",
        alone.mean(),
        joint.mean(),
        mean_and_error(joint - alone),
    )


def accuracies(plan: Plan) -> None:
    """Structural SVM against J-LIS: test accuracy (%), and the paired gain ± its standard error"""
    row("Task, labelled set, features", "SVM", "J-LIS", "Gain")
    pairs = plan.task(corpora.transliterations)
    _paired(plan, "Alignment", Aligner, pairs, 10, "pairs")
    scores = [
        accuracy(Aligner(seed=seed), pairs.test, None, None, pairs.raw) for seed in plan.seeds
    ]
    row("Alignment, no labels, pair", "", np.mean(scores))
    speech, citations = plan.task(corpora.parts_of_speech), plan.task(corpora.citations)
    for tokens in (200, 1600):
        _paired(plan, "Parts of speech", partial(Tagger, "affix"), speech, tokens, "tokens")
    for size in (5, 20):
        _paired(plan, "Citations", partial(Tagger, "word"), citations, size, "citations")
    if plan.advertisements is None:
        print(
            "The slides' advertisements are not available. --advertisements takes a copy of yours."
        )
    else:
        own = plan.task(corpora.advertisements, plan.advertisements)
        _paired(plan, "Advertisements", Tagger, own, min(20, len(own.pool.inputs)), "texts")


def twin(plan: Plan) -> None:
    """The probabilistic twin at its mode: test accuracy (%), without and with yes/no examples"""
    row("Task, labelled set, features", "CRF", "Twin", "Gain")
    pairs, speech = plan.task(corpora.transliterations), plan.task(corpora.parts_of_speech)
    cases = [
        ("Alignment", partial(Aligner, method="map"), pairs, 10, "pairs"),
        ("Parts of speech", partial(Tagger, "affix", method="map"), speech, 200, "tokens"),
        (
            "Citations",
            partial(Tagger, "word", method="map"),
            plan.task(corpora.citations),
            20,
            "citations",
        ),
    ]
    for case in cases[:1] if plan.quick else cases:
        _paired(plan, *case)


def negatives(plan: Plan) -> Curves:
    """Parts of speech from 200 labelled tokens: test accuracy (%) by the tokens in the negatives"""
    row("Tokens in the negatives", "SVM", "J-LIS", "Gain")
    task, curves = plan.task(corpora.parts_of_speech), defaultdict(dict)
    draws = {seed: draw(task.pool, seed, 200, "tokens") for seed in plan.seeds}
    alone = np.array([accuracy(Tagger("affix", seed=k), task.test, *draws[k]) for k in draws])
    total = sum(map(len, task.raw))
    for size in (*plan.some([n for n in (100, 400, 1600, 6400) if n < total]), total):
        scores = []
        for seed, labelled in draws.items():
            chosen, rng = (
                draw(Labelled(task.raw, task.raw), seed + 1000, size, "tokens"),
                np.random.default_rng(seed),
            )
            shuffles = [[x[k] for k in rng.permutation(len(x))] for x in chosen.inputs]
            scores.append(
                accuracy(Tagger("affix", seed=seed), task.test, *labelled, task.raw, shuffles)
            )
        curves["J-LIS"][size], curves["Structural SVM"][size] = np.array(scores), alone
        row(f"{size:,}", alone.mean(), np.mean(scores), mean_and_error(scores - alone))
    return curves


def dictionary(plan: Plan) -> None:
    """Parts of speech from a tag dictionary: test accuracy (%), on all and on ambiguous tokens"""
    row("Method, and its best setting on the dev file", "All", "Ambiguous")
    task, allowed = plan.task(corpora.parts_of_speech), defaultdict(set)
    # As is usual for this task, the dictionary knows every word, those of the test file too.
    for part in corpora.treebank(plan.folder):
        for word, tag in zip(
            np.concatenate(part.inputs), np.concatenate(part.outputs), strict=True
        ):
            allowed[word.lower()].add(tag)
    choices = np.array([len(allowed[word.lower()]) for x in task.test.inputs for word in x])

    def report(name: str, *hits: np.ndarray) -> None:
        right = 100 * np.mean(hits, 0)
        row(name, right.mean(), right[choices > 1].mean())

    def fitted(settings: dict, seed: int, size: int) -> Tagger:
        tagger = Tagger(dictionary=allowed, seed=seed, **settings)
        return tagger.fit(*draw(task.pool, seed, size, "sentences"), task.raw, progress=False)

    report("A tag from the dictionary, at random", 1 / choices)
    margins = [{"features": f, "c2": c2} for f in ("word", "affix") for c2 in (1.0, 0.1, 10.0)]
    contrasts = [{"method": "contrastive", "c1": 1.0, **each} for each in margins]
    for name, grid, size, seeds in [
        ("EM", [{"method": "hmm", "rounds": n} for n in (5, 20, 80)], 0, plan.seeds[:1]),
        ("Contrastive estimation", contrasts, 0, plan.seeds[:1]),
        ("J-LIS", margins, 0, plan.seeds),
        ("J-LIS, 5 labelled", margins, 5, plan.seeds),
    ]:
        tried = [
            (fitted(each, seeds[0], size), each) for each in (grid[:1] if plan.quick else grid)
        ]
        first, best = max(tried, key=lambda pair: pair[0].score(*task.pool))
        taggers = [first, *(fitted(best, seed, size) for seed in seeds[1:])]
        found = [np.concatenate(tagger.predict(task.test.inputs)) for tagger in taggers]
        setting = (
            f"{best['rounds']} rounds"
            if "rounds" in best
            else f"{best['features']}, c1=1, c2={best['c2']:g}"
        )
        report(f"{name}: {setting}", *(tags == np.concatenate(task.test.outputs) for tags in found))


def _false_pairs(pairs: list) -> list:
    """Each source with the next target of the same length."""
    groups, true = defaultdict(list), set(pairs)
    for pair in pairs:
        groups[len(pair[1])].append(pair)
    mixed = [(g[k - 1][0], g[k][1]) for g in groups.values() for k in range(len(g))]
    return [pair for pair in mixed if pair not in true]


def companion(plan: Plan) -> Curves:
    """Is this pair a transliteration? Test accuracy (%) when labelled alignments give only the
    starting weights, and when they are learned jointly"""
    row("Labelled pairs, yes/no examples", "No labels", "Start only", "Joint", "Gain")
    task, curves = corpora.transliterations(plan.folder), defaultdict(dict)
    true, false = task.test.inputs, _false_pairs(task.test.inputs)
    truth = np.arange(len(true) + len(false)) < len(true)

    def score(labelled: int, size: int, joint: bool, seed: int) -> float:
        positives = draw(Labelled(task.raw, task.raw), seed, size // 2, "pairs").inputs
        aligner = Aligner(joint=joint, seed=seed)
        aligner.fit(*draw(task.pool, seed, labelled, "pairs"), positives, progress=False)
        return 100 * np.mean((aligner.decision_function(true + false) > 0) == truth)

    for labelled in (10, 20):
        for size in plan.some([100, 200, 400, 800, 1600]):
            start, joint = (
                np.array([score(labelled, size, j, k) for k in plan.seeds]) for j in (False, True)
            )
            curves[f"{labelled} labelled, joint"][size] = joint
            curves[f"{labelled} labelled, start only"][size] = start
            none = np.mean([score(0, size, True, k) for k in plan.seeds])
            gain = mean_and_error(joint - start)
            row(f"{labelled}, {size:,}", none, start.mean(), joint.mean(), gain)
    return curves
