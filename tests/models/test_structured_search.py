"""Best structures and partition functions, against enumeration."""

import numpy as np
import pytest
import structured_cases as cases
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from taskgrove.inference.structured._twin_fits import log_partitions
from taskgrove.models.structured._vocabulary import Vocabulary
from taskgrove.structured import Aligner, Structure, Tagger


class Chains:
    def __init__(self, rules):
        self.rules = rules
        self.structure = Tagger(cases.valued, **rules)._structure(Vocabulary(), "ABC")

    def every(self, x):
        paths = cases.all_tags(x, "ABC", **self.rules)
        return {(*map("ABC".index, p),): cases.tag_features(x, p, True) for p in paths}


class Alignments:
    def __init__(self, rules):
        self.rules, self.structure = rules, Aligner(**rules)._structure(Vocabulary(), ())

    def every(self, x):
        return {(*p,): cases.link_features(x, p) for p in cases.all_alignments(x, **self.rules)}


def scored(kind, inputs, seed, scale=1.0):
    batch = kind.structure.batch(inputs, grow=True)
    weights = scale * np.random.default_rng(seed).standard_normal(batch.size)
    names = kind.structure.weight_names()
    every = [{h: cases.vector(f, names) for h, f in kind.every(x).items()} for x in inputs]
    return batch, weights, every


def check_search(kind, inputs, seed):
    batch, weights, every = scored(kind, inputs, seed)
    structure, rng = kind.structure, np.random.default_rng(seed)
    assert isinstance(structure, Structure)
    for x, options, best, score in zip(inputs, every, *batch.decode(weights), strict=True):
        if not options:
            assert (best, score) == (None, -np.inf)
            continue
        assert_allclose(
            [score, options[*best,] @ weights], max(f @ weights for f in options.values())
        )
        assert structure.best(x, weights) == best
        assert structure.length(x) == len(best)

        gold = list(options)[rng.integers(len(options))]
        assert structure.fault(x, gold) is None
        assert_allclose(structure.features(x, gold), options[gold], atol=1e-12)
        rival, loss = structure.best_with_loss(x, weights, gold)
        assert loss == cases.hamming(rival, gold)
        top = max(f @ weights + cases.hamming(h, gold) for h, f in options.items())
        assert_allclose(options[*rival,] @ weights + loss, top)


@settings(max_examples=150)
@given(cases.tag_rules, st.lists(cases.sentences, min_size=1, max_size=3), st.integers(0, 999))
def test_a_chains_best_tags(rules, sentences, seed):
    check_search(Chains(rules), sentences, seed)


@settings(max_examples=150)
@given(cases.link_rules, st.lists(cases.pairs, min_size=1, max_size=3), st.integers(0, 999))
def test_a_pairs_best_alignment(rules, pairs, seed):
    check_search(Alignments(rules), pairs, seed)


@given(cases.tag_rules, cases.sentences, cases.link_rules, cases.pairs)
def test_labels_are_refused_just_when_they_break_a_constraint(tag_rules, tokens, link_rules, pair):
    for kind, free, x in [
        (Chains(tag_rules), Chains({}), tokens),
        (Alignments(link_rules), Alignments({"skips": True}), pair),
    ]:
        accepted = {h for h in free.every(x) if kind.structure.fault(x, h) is None}
        assert accepted == set(kind.every(x))


SENTENCES = [list(text) for text in ("xyzzy", "x", "zy", "yyy", "zx", "xxxxx", "y")]
PAIRS = [
    (list(a), list(b)) for a, b in [("abc", "xyzzy"), ("a", "xx"), ("ab", "y"), ("cb", "zxyy")]
]
TAG_RULES = {
    "dictionary": {"z": ["A", "C"]},
    "forbidden": [("A", "B"), (None, "C"), ("B", None)],
    "longest_run": {"A": 2, "B": 1},
}
LINK_RULES = {"dictionary": {"a": ["x", "y"]}, "forbidden": [("c", "x")], "longest_run": 2}


@pytest.mark.parametrize(
    ("kind", "rules", "inputs"),
    [
        (Chains, {}, SENTENCES),
        (Chains, TAG_RULES, SENTENCES),
        (Alignments, {}, PAIRS),
        (Alignments, LINK_RULES | {"skips": True}, PAIRS),
    ],
)
def test_the_partition_function(kind, rules, inputs):
    for scale in (1.0, 30.0):
        batch, weights, every = scored(kind(rules), inputs, 0, scale)
        rows = np.flatnonzero([len(options) for options in every])
        exact = [logsumexp([f @ weights for f in every[row].values()]) for row in rows]
        assert len(exact) >= 3
        assert_allclose(log_partitions(batch, rows, weights), exact, rtol=1e-9)
