"""The constraints on fields, and the probability of a field, against enumeration."""

from itertools import groupby, pairwise

import numpy as np
import pytest
import structured_cases as cases
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

from taskgrove.inference.structured import log_partitions
from taskgrove.models.structured import FieldRules, Scheme, Vocabulary, field_log_odds
from taskgrove.models.structured._fields import unpunctuated
from taskgrove.structured import Tagger


def chain(tags, rules, **local):
    return Tagger("word", **local)._structure(Vocabulary(), tags, rules)


def bare_changes(tokens, path):
    return sum(a != b and tokens[i] != "," for i, (a, b) in enumerate(pairwise(path)))


def allowed(tokens, tags, rules, **local):
    """Here the only punctuation is a comma, and a field never ends before one."""
    return [
        path
        for path in cases.all_tags(tokens, tags, **local)
        if all([tag for tag, _ in groupby(path)].count(tag) <= 1 for tag in rules.once)
        and not (
            rules.at_punctuation
            and any(
                a != b and (tokens[i] != "," or tokens[i + 1] == ",")
                for i, (a, b) in enumerate(pairwise(path))
            )
        )
    ]


def scores_of(structure, weights, tokens, paths):
    named = dict(zip(structure.weight_names(), weights, strict=True))
    counts = (cases.tag_features(tokens, path) for path in paths)
    return np.array([sum(named[name] * n for name, n in each.items()) for each in counts])


field_rules = st.builds(
    FieldRules,
    st.sampled_from(["ABC", "AB", "C", ""]).map(tuple),
    st.sampled_from([None, "after"]),
)


@settings(max_examples=120)
@given(
    field_rules,
    cases.tag_rules,
    st.lists(st.sampled_from("xyz,,"), min_size=1, max_size=6),
    st.integers(0, 999),
)
def test_the_best_tags_are_those_of_enumeration(rules, local, tokens, seed):
    structure, rng = chain("ABC", rules, **local), np.random.default_rng(seed)
    batch = structure.batch([tokens], grow=True)
    # Whole numbers tie often.
    weights = rng.standard_normal(batch.size).round(9 if seed % 2 else 0)
    paths = allowed(tokens, "ABC", rules, **local)
    (best,), (score,) = batch.decode(weights)
    assert not batch.unproved.any()
    if not paths:
        assert (best, score) == (None, -np.inf)
        return
    every = scores_of(structure, weights, tokens, paths)
    assert_allclose([score, every[paths.index(["ABC"[k] for k in best])]], every.max(), atol=1e-8)

    gold = paths[rng.integers(len(paths))]
    every += [cases.hamming(path, gold) for path in paths]
    rival, _ = structure.best_with_loss(tokens, weights, list(map("ABC".index, gold)))
    assert_allclose(every[paths.index(["ABC"[k] for k in rival])], every.max(), atol=1e-8)


def best_by_sets(own, step):
    """The best score with no tag in two runs, by Viterbi over every set of used tags."""
    K = own.shape[1]
    sets = np.arange(2**K)
    table = np.full((2**K, K), -np.inf)
    table[1 << np.arange(K), np.arange(K)] = step[K, :K] + own[0]
    for scores in own[1:]:
        new = table + np.diag(step)[:K]
        for k in range(K):
            without = sets[sets >> k & 1 == 0]
            opened = (table[without] + step[:K, k]).max(1)
            new[without | 1 << k, k] = np.maximum(new[without | 1 << k, k], opened)
        table = new + scores
    return (table + step[:K, K]).max()


@pytest.mark.parametrize("seed", range(12))
def test_long_sentences_with_many_fields_are_decoded_exactly(seed):
    """Random weights repeat every tag, so that prices alone seldom settle these."""
    tags = tuple("ABCDEFGHI")
    batch = chain(tags, FieldRules(tags)).batch([list(map(str, range(30)))], grow=True)
    weights = np.random.default_rng(seed).standard_normal(batch.size)
    step, own = weights[:100].reshape(10, 10), weights[100:].reshape(30, 9)
    (path,), (score,) = batch.decode(weights)
    reached = own[range(30), path].sum() + step[[9, *path], [*path, 9]].sum()
    assert_allclose([score, reached], best_by_sets(own, step))
    assert len(list(groupby(path))) == len(set(path))


def test_the_twins_sums_keep_to_punctuation():
    rules, local = FieldRules((), "after"), {"longest_run": {"A": 2}, "forbidden": [("B", "C")]}
    sentences = [list(text) for text in ("x,yz,x", "x", ",,y", "xyz")]
    structure = chain("ABC", rules, **local)
    batch = structure.batch(sentences, grow=True)
    weights = np.random.default_rng(0).standard_normal(batch.size)
    exact = [
        logsumexp(scores_of(structure, weights, x, allowed(x, "ABC", rules, **local)))
        for x in sentences
    ]
    assert_allclose(log_partitions(batch, np.arange(4), weights), exact)


@pytest.mark.parametrize(
    ("tags", "place"), [("ABO", None), ("ABO", "after"), (("B-x", "I-x", "O"), None)]
)
def test_a_fields_probability_is_that_of_enumeration(tags, place):
    tokens, local = list("xy,z,x"), {"dictionary": {"z": list(tags[:2])}}
    structure, scheme = chain(tags, FieldRules((), place), **local), Scheme(tags)
    batch = structure.batch([tokens], grow=True)
    weights = np.random.default_rng(1).standard_normal(batch.size)
    paths = cases.all_tags(tokens, tags, **local)
    logs = scores_of(structure, weights, tokens, paths) / 2
    logs += [np.log(0.002) * bare_changes(tokens, path) * bool(place) for path in paths]
    best = [tags[k] for k in (0, 1, 1, 0, 0, 2)]
    exact = [
        softmax(logs) @ [(name, a, b) in scheme.fields(p) and p[a:b] == best[a:b] for p in paths]
        for name, a, b in scheme.fields(best)
    ]
    found = field_log_odds(batch, weights, [list(map(tags.index, best))], 2.0)
    assert_allclose(expit(found), np.clip(exact, 1e-6, 1))


@pytest.mark.parametrize(
    ("place", "parts"),
    [
        ("after", "W .|- P .|Cau,|On it|( 1992 ) ,|a / b .NET|“ Hi ” 。|京"),
        ("beside", "W|.|-|P|.|Cau,|On it|(|1992|)|,|a|/|b|.NET|“|Hi|”|。|京"),
    ],
)
def test_where_a_field_may_end_never_changes(place, parts):
    expected = [bool(i) for part in parts.split("|") for i in range(len(part.split()))]
    assert unpunctuated(parts.replace("|", " ").split(), place) == expected


def test_tags_spell_fields_as_runs_or_with_prefixes():
    plain, prefixed = ["a", "a", "O", "a", "b"], ["B-a", "I-a", "B-a", "O", "I-b", "E-b", "S-b"]
    assert Scheme(plain).fields(plain) == [("a", 0, 2), ("a", 3, 4), ("b", 4, 5)]
    assert Scheme(prefixed).fields(prefixed) == [("a", 0, 2), ("a", 2, 3), ("b", 4, 6), ("b", 6, 7)]
