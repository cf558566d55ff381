"""`Tagger` and `Aligner` as their users meet them."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import structured_cases as cases
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import taskgrove as tg
from taskgrove._core import jit as _jit
from taskgrove.models.structured import _features
from taskgrove.structured import Aligner, Tagger
from taskgrove.structured._negatives import mismatched, shuffled

ROOT = Path(__file__).parents[2]
LABELLED, ALIGNED = (cases.SENTENCES, cases.TAGS), (cases.PAIRS, cases.ALIGNMENTS)


@pytest.fixture(scope="module")
def tagger():
    return Tagger("word").fit(*cases.references(3, 0), positives=cases.references(300, 1)[0])


@pytest.fixture(scope="module")
def aligner():
    return Aligner(longest_run=3).fit(positives=cases.transliterations(300, 1)[0])


def test_raw_sentences_help_the_tags_and_teach_the_yes_no_task(tagger):
    sentences, tags = cases.references(200, 2)
    alone = Tagger("word").fit(*cases.references(3, 0))
    assert tagger.score(sentences, tags) > alone.score(sentences, tags) + 0.05
    assert np.mean(tagger.decision_function(sentences) > 0) > 0.85
    assert np.mean(tagger.decision_function([x[::-1] for x in sentences]) < 0) > 0.85
    with pytest.warns(tg.TaskgroveWarning, match="0 is no threshold"):
        alone.decision_function(sentences)


def test_alignments_are_learned_from_no_labels(aligner):
    assert aligner.score(*cases.transliterations(200, 2)) > 0.95


def test_the_seed_settles_the_fit():
    data = *cases.references(3, 0), cases.references(30, 1)[0]
    first, again, other = (Tagger(seed=seed).fit(*data).weights for seed in (4, 4, 5))
    assert first.equals(again)
    assert not first.equals(other)


def test_empty_sequences_and_unseen_tokens(tagger, aligner):
    assert tagger.predict([]) == aligner.predict([]) == []
    assert tagger.predict([[], ["?", "new", "字"]]) == [[], ["author", "title", "venue"]]
    assert tagger.decision_function([[]]).tolist() == [0]
    assert aligner.predict([([], []), (["?", "b"], ["!", "B", "U"])]) == [[], [0, 1, 1]]
    padded = Tagger(tolerance=1e-8).fit([[], *cases.SENTENCES], [[], *cases.TAGS], [[]], [[]])
    assert_allclose(padded.weights, Tagger(tolerance=1e-8).fit(*LABELLED).weights, atol=1e-3)
    assert Tagger().fit([["x"]], [["only"]]).predict([["y", "z"]]) == [["only", "only"]]


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ((["a", "b"], ["A"]), "fewer tokens .* skips=True"),
        ((["a"], []), "fewer tokens"),
        (([], ["A"]), "source is empty"),
        ((["a"], list("AAAA")), "runs of at most 3"),
    ],
)
def test_a_pair_that_cannot_be_aligned(aligner, pair, cause):
    with pytest.raises(tg.InputError, match=rf"pairs\[1\]: it cannot be aligned, as .*{cause}"):
        aligner.predict([cases.PAIRS[0], pair])
    assert aligner.decision_function([pair]).tolist() == [-np.inf]
    with pytest.warns(tg.TaskgroveWarning, match="1 of the 3 positives .* at 2"):
        Aligner(longest_run=3).fit(*ALIGNED, [*cases.TRUE_PAIRS, pair], [*cases.FALSE_PAIRS, pair])


def test_silent_letters_are_learned():
    pairs = [(list(word), list(word.replace("h", "").upper())) for word in ("aha", "hob", "boh")]
    fit = Aligner(skips=True).fit(pairs, [[0, 2], [1, 2], [0, 1]])
    assert fit.predict([(list("hahb"), list("AB")), (["h"], [])]) == [[1, 3], []]


def test_predictions_obey_the_constraints():
    rules = {"dictionary": {"cat": "N", "Cat": ["X"]}, "forbidden": [("N", "N")], "longest_run": 1}
    fit = Tagger(**rules).fit(*LABELLED)
    assert fit.tags == ("D", "N", "V", "X")
    assert fit.predict([["Cat", "CAT"]]) == [["X", "N"]]
    (tags,) = fit.predict([["the"] * 4])
    assert all(tags[k] != tags[k + 1] for k in range(3))
    with pytest.raises(tg.InputError, match=r"sentences\[0\]: .* no tags for 'cat cat'"):
        fit.predict([["cat", "cat"]])
    with pytest.warns(tg.TaskgroveWarning, match="constraints name 'Noun'"):
        Tagger(forbidden=[("D", "Noun")]).fit(*LABELLED)


def test_the_built_in_features_never_change():
    assert list(_features.context(["Dr.", "McCallum", "94-3"], 1)) == [
        *("word=mccallum", "shape=XxXx", "suffix1=m", "suffix2=um", "suffix3=lum", "prefix3=mcc"),
        *("previous word=dr.", "previous shape=Xx.", "next word=94-3", "next shape=d-d"),
    ]


@pytest.mark.parametrize("form", [list, set, iter, lambda names: dict.fromkeys(names, True)])
def test_a_feature_function_may_return_any_collection(form):
    own = Tagger(lambda tokens, i: form([f"word={tokens[i]}"])).fit(*LABELLED)
    assert own.weights.equals(Tagger("word").fit(*LABELLED).weights)


@given(st.lists(cases.pairs, min_size=1, max_size=6), st.integers(0, 99))
def test_a_negative_keeps_its_positives_length_and_differs_from_it(pairs, seed):
    rng, tokens = np.random.default_rng(seed), pairs[0][1]
    other = shuffled(tokens, rng)
    assert other != tokens
    assert sorted(other) == sorted(tokens) if len(set(tokens)) > 1 else other is None
    for source, target in mismatched(pairs, rng):
        assert (source, target) not in pairs
        assert (source, len(target)) in [(a, len(b)) for a, b in pairs]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Tagger().fit([["a", "b"]], [["X"]]), r"tags\[0\] has 1 tags for the 2 tokens"),
        (lambda: Tagger().fit(cases.SENTENCES, cases.TAGS[:1]), "has 4 items and tags has 1"),
        (lambda: Tagger().fit(["the dog"], [["D", "N"]]), r"sentences\[0\] .* Split text"),
        (lambda: Tagger().fit([["a", None]], [["D", "N"]]), r"\[0\]\[1\] must be a string"),
        (lambda: Tagger().fit([["a"]], [[1]]), r"tags\[0\]\[0\] must be a string"),
        (lambda: Tagger().fit(positives=cases.POSITIVES), "no tags to learn"),
        (lambda: Tagger().fit([["a"] * 1001], [list(map(str, range(1001)))]), "right way round"),
        (lambda: Tagger().predict([["a"]]), "Call fit first"),
        (lambda: Tagger().fit(*LABELLED).to_arviz(), "method='nuts'"),
        (lambda: Tagger().fit(*LABELLED).score([[]], [[]]), "no tokens"),
        (lambda: Tagger("contxt"), "Did you mean 'context'"),
        (lambda: Tagger(loss="squared_hinge"), "Did you mean 'squared-hinge'"),
        (lambda: Tagger(c1=0), "c1 must be a number above 0"),
        (lambda: Tagger(tolerance=1), "between 0 and 1"),
        (lambda: Tagger(longest_run={"N": 0}), "at least 1"),
        (lambda: Tagger(forbidden=("D", "N")), "must hold pairs"),
        (lambda: Tagger(dictionary={"a": []}), "is empty"),
        (lambda: Tagger("affix", method="hmm"), "features='word'"),
        (lambda: Tagger(method="contrastive").fit(*LABELLED, [], []), "cannot use negatives"),
        (lambda: Tagger(lambda x, i: x[i]).fit(*LABELLED), "must return a list of names"),
        (lambda: Tagger(lambda x, i: [i]).fit(*LABELLED), "name must be text"),
        (lambda: Tagger(lambda x, i: {"f": np.inf}).fit(*LABELLED), "'f' is inf"),
        (lambda: Tagger(lambda x, i: []).fit(*LABELLED), "no features at all"),
        (lambda: Tagger(dictionary={"cat": "V"}).fit(*LABELLED), r"tags\[1\]: .* 'N' for 'cat'"),
        (lambda: Tagger(forbidden=[(None, "V")]).fit(*LABELLED), r"tags\[2\]: .* forbidden"),
        (lambda: Aligner().fit(), "nothing to learn"),
        (lambda: Aligner(method="hmm"), "no method 'hmm'"),
        (lambda: Aligner().fit([("ab", "xy")], [[0, 1]]), "Split text"),
        (lambda: Aligner().fit(cases.PAIRS[:1], [[0, 1]]), "2 positions for 3 target tokens"),
        (lambda: Aligner().fit(cases.PAIRS[:1], [[1, 1, 2]]), "count from 0"),
        (lambda: Aligner().fit(cases.PAIRS[:1], [[0, 1, 0]]), "go backwards"),
        (lambda: Aligner().fit(cases.PAIRS[:1], [[0, 0, 0]]), "skips=True"),
        (lambda: Aligner().fit(cases.PAIRS[:1], [[0, 0.5, 1]]), "whole number"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(tg.InputError, match=message):
        attempt()


def test_positives_without_negatives_get_a_warning():
    with pytest.warns(tg.TaskgroveWarning, match="no usable negatives"):
        Tagger().fit(*LABELLED, cases.POSITIVES, [])


def test_a_saved_fit_does_all_that_it_did(aligner, tmp_path):
    rules = {"dictionary": {"=1+1\n\0": {"X"}}, "forbidden": {(None, "N")}, "longest_run": {"D": 1}}
    tagger = Tagger("context", c2=0.5, **rules).fit(*LABELLED, cases.POSITIVES)
    for fit, inputs in [(tagger, [["=1+1\n\0", "the", "the"], ["dog"]]), (aligner, cases.PAIRS)]:
        fit.save(tmp_path / "fit")
        loaded = type(fit).load(tmp_path / "fit")
        assert repr(loaded) == repr(fit)
        assert loaded.weights.equals(fit.weights)
        assert loaded.predict(inputs) == fit.predict(inputs)
        assert_array_equal(loaded.decision_function(inputs), fit.decision_function(inputs))
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_a_feature_function_is_asked_for_again(tmp_path):
    fit, path = Tagger(cases.valued).fit(*LABELLED), tmp_path / "fit.npz"
    fit.save(path)
    assert Tagger.load(path, cases.valued).predict(cases.NEGATIVES) == fit.predict(cases.NEGATIVES)
    with pytest.raises(tg.InputError, match="feature function 'valued'"):
        Tagger.load(path)
    with pytest.warns(tg.TaskgroveWarning, match="'valued', not 'word'"):
        Tagger.load(path, _features.word)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Tagger, "tagger-1"), (Aligner, "aligner-1"), (Tagger, "tagger-2"), (Tagger, "tagger-3")],
)
def test_files_of_each_format_still_open(kind, name):
    fit = kind.load(ROOT / "tests" / "saved" / f"{name}.npz")
    then = json.loads((ROOT / "tests" / "saved" / f"{name}.json").read_text("utf-8"))
    assert fit.predict(then["inputs"]) == then["predictions"]
    assert_allclose(fit.decision_function(then["inputs"]), then["decisions"])


def test_other_files_are_refused(tagger, tmp_path):
    tagger.save(path := tmp_path / "fit.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))

    def changed(header=None, **others):
        text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {})).encode()
        np.savez(
            file := io.BytesIO(), **arrays | {"header": np.frombuffer(text, np.uint8)} | others
        )
        return file.getvalue()

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as file:
        file.writestr("sheet.xml", "")
    middle = len(whole) // 2
    for content, message in [
        (whole[:middle], "damaged or cut short"),
        (whole[:middle] + bytes(8) + whole[middle + 8 :], "damaged or cut short"),
        (b"", "damaged or cut short"),
        (pickle.dumps(Trap()), "not a saved taskgrove tagger"),
        (workbook.getvalue(), "not a saved taskgrove tagger"),
        (changed(weights=np.array([Trap()])), "damaged"),
        (changed(weights=np.zeros(3)), "do not match its features"),
        (changed({"format_version": 4}), "version 4, from a newer taskgrove"),
        (changed({"format": "taskgrove aligner"}), "holds a taskgrove aligner"),
    ]:
        path.write_bytes(content)
        with pytest.raises(tg.InputError, match=message):
            Tagger.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_kernel_is_cached_where_it_can_be_and_runs_where_it_cannot():
    from taskgrove.models.structured._viterbi import best_tags

    assert Path(best_tags.compiled.stats.cache_path).is_dir()
    # numba has nowhere to cache a function without a file, just as on a read-only machine.
    assert _jit.numba_kernel(eval("lambda x: x + 1"))(1) == 2


def test_arrays_series_and_huge_limits_mean_what_plain_ones_do():
    data = [["a", "b", "c"]], [["x", "y", "y"]]
    plain = Tagger(lambda t, i: {"w": t[i]}, forbidden=[("y", "x")]).fit(*data)
    other = Tagger(
        lambda t, i: pd.Series({"w": t[i]}), forbidden=np.array([["y", "x"]]), longest_run=10**20
    ).fit(*data)
    pd.testing.assert_series_equal(other.weights, plain.weights)
    assert other.forbidden == plain.forbidden
