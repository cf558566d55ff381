"""A tagger as an extractor of fields: its constraints, its splitting and its confidence."""

import json
import pickle
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import structured_cases as cases
from numpy.testing import assert_allclose

import taskgrove as tg
from taskgrove.models.structured import _chain
from taskgrove.structured import Tagger

SAVED = Path(__file__).parents[1] / "saved"
FEW = cases.citations(20, 0)
SENTENCES, TAGS = cases.citations(300, 1)
TEXTS = list(map(cases.written, SENTENCES))
FIELDS = ("author", "date", "title", "venue")
NEITHER = {"once": (), "at_punctuation": False}
FREE = {"once": False, "at_punctuation": False}


@pytest.fixture(scope="module")
def tagger():
    return Tagger().fit(*FEW)


def repeats(tags):
    return len(list(groupby(tags))) > len(set(tags))


def ends_bare(tokens, tags):
    return any(tags[i] != tags[i + 1] and tokens[i] not in ",." for i in range(len(tags) - 1))


def with_example(text, tags, count=1):
    return [*FEW[0], *[text.split()] * count], [*FEW[1], *[tags.split()] * count]


def on_spaces(sentences, tags):
    """The same examples, with each mark attached to its word."""
    kept = [
        [tag for token, tag in zip(*each, strict=True) if token not in ",."]
        for each in zip(sentences, tags, strict=True)
    ]
    return [cases.written(tokens).split() for tokens in sentences], kept


def test_constraints_that_the_labels_keep_are_on_unasked_and_help(tagger):
    free = Tagger(**FREE).fit(*FEW)
    assert tagger.constraints == {"once": FIELDS, "at_punctuation": True}
    assert free.constraints == NEITHER
    shuffles = [list(np.random.default_rng(0).permutation(x)) for x in SENTENCES]
    for fit, obeys in ((tagger, True), (free, False)):
        found = fit.predict(shuffles)
        assert any(map(repeats, found)) != obeys
        assert any(map(ends_bare, shuffles, found)) != obeys
    assert tagger.evaluate(SENTENCES, TAGS).field_f1 > free.evaluate(SENTENCES, TAGS).field_f1


@pytest.mark.parametrize("method", ["jlis", "map", "hmm"])
def test_every_method_trains_and_predicts_under_the_constraints(method):
    data = *cases.citations(6, 0), SENTENCES[:8]
    fit = Tagger("word", method=method, once=True, at_punctuation=True).fit(*data)
    backwards = [[*x[-2::-1], "."] for x in SENTENCES[:40]]
    found = fit.predict(backwards)
    assert not any(map(repeats, found))
    assert not any(map(ends_bare, backwards, found))


def test_the_svm_spends_no_weight_on_rivals_that_the_constraints_bar():
    """Tokens that must share a tag are right or wrong together, so they get the same weights."""
    data = [["a", "b", ",", "c"]], [["x", "x", "x", "y"]]
    weights = Tagger("word", at_punctuation=True).fit(*data).weights
    assert weights["word=a & x"] == pytest.approx(weights["word=, & x"])
    weights = Tagger("word").fit(*data).weights
    assert weights["word=a & x"] != pytest.approx(weights["word=, & x"])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (cases.citations(4, 0), NEITHER),
        (cases.references(20, 0), {"once": ("author", "title", "venue"), "at_punctuation": False}),
        (with_example("a b c", "date title date"), {"once": FIELDS, "at_punctuation": True}),
        (
            with_example("a , b , c", "date date title title date", 3),
            {"once": ("author", "title", "venue"), "at_punctuation": True},
        ),
        (with_example("a b c", "date title date", 8), NEITHER),
        (
            ([["a", ",", "b", ",", "c"]] * 7, [["x", "O", "y", "O", "z"]] * 7),
            {"once": ("x", "y", "z"), "at_punctuation": True},
        ),
        ((FEW[0], [[f"I-{tag}" for tag in tags] for tags in FEW[1]]), NEITHER),
    ],
)
def test_which_constraints_are_found(data, expected):
    assert Tagger().fit(*data).constraints == expected


def test_labels_that_break_a_constraint_that_was_asked_for():
    data = with_example("a b c", "date title date")
    with pytest.warns(tg.TaskgroveWarning, match="1 of the 21 .* at 20.*'date' occurs 2 times"):
        Tagger(once=True).fit(*data)
    with pytest.warns(tg.TaskgroveWarning, match="at 20.*'date' ends at 'a'"):
        Tagger(at_punctuation=True).fit(*data)
    assert Tagger(once={"title"}).fit(*data).constraints["once"] == ("title",)
    with pytest.warns(tg.TaskgroveWarning, match="constraints name 'year'"):
        Tagger(once=["year"]).fit(*FEW)


def test_only_a_constraint_that_nobody_asked_for_gives_way():
    known = {"A": "author", "T": "title"}
    fit = Tagger(dictionary=known).fit(*FEW)
    assert fit.predict([list("ATA")]) == [["author", "title", "author"]]
    for asked in ({"once": True}, {"at_punctuation": True}):
        with pytest.raises(tg.InputError, match=r"texts\[1\]: the constraints allow no tags"):
            Tagger(dictionary=known, **asked).fit(*FEW).extract(["A", "A T A"])


def test_a_search_that_is_cut_short_says_so_and_obeys(monkeypatch):
    tags = [f"t{k}" for k in range(20)]
    fit = Tagger("word", once=True).fit([tags], [tags])
    monkeypatch.setattr(_chain, "MOST_WIDTH", 2)
    with pytest.warns(tg.TaskgroveWarning, match="limit for the sentences at 1,"):
        found = fit.predict([tags, list(np.random.default_rng(0).choice(tags, 150))])
    assert not any(map(repeats, found))


def test_fields_have_their_text_and_span_as_written(tagger):
    text = "  w1 w2,\n\tw15  w16 .w30, 1992. "
    found, nothing, blank = tagger.extract([text, "", " \n"])
    assert [(field.name, field.text) for field in found] == [
        ("author", "w1 w2,"),
        ("title", "w15  w16 ."),
        ("venue", "w30,"),
        ("date", "1992."),
    ]
    assert all(text[slice(*field.span)] == field.text for field in found)
    assert nothing == blank == tagger.extract([]) == []


def confidences_and_hits(fit):
    pairs = []
    for fields, tokens, tags in zip(fit.extract(TEXTS), SENTENCES, TAGS, strict=True):
        runs = groupby(zip(tokens, tags, strict=True), lambda pair: pair[1])
        true = {(tag, cases.written([token for token, _ in run])) for tag, run in runs}
        pairs += [(field.confidence, (field.name, field.text) in true) for field in fields]
    return np.array(pairs).T


def test_the_confidence_is_calibrated(tagger):
    confidence, hits = confidences_and_hits(tagger)
    assert abs(confidence.mean() - hits.mean()) < 0.1
    assert hits[confidence > 0.9].mean() > 0.9 > 0.6 > hits[confidence < 0.5].mean()
    # With no punctuation the one field is forced, and that is no reason to trust it.
    ((forced,),) = tagger.extract(["w1 w2 w15 w16 w30 w31 1992"])
    assert forced.confidence < 0.5


def test_too_few_labels_give_no_confidence_until_calibrated():
    fit = Tagger().fit(*cases.citations(4, 0))
    with pytest.warns(tg.TaskgroveWarning, match="not calibrated"):
        assert np.isnan(fit.extract(TEXTS[:1])[0][0].confidence)
    confidence, hits = confidences_and_hits(fit.calibrate(*cases.citations(200, 2)))
    assert abs(confidence.mean() - hits.mean()) < 0.05


def test_scores_count_tokens_fields_and_examples():
    fit = Tagger(dictionary={"a": "x", "b": "y", "o": "O"}).fit([list("abo")], [list("xyO")])
    scores = fit.evaluate([list("aabo"), list("aab"), []], [list("xxyO"), list("xyO"), []])
    assert scores.to_dict() == pytest.approx(
        {
            "token_accuracy": 5 / 7,
            "field_precision": 2 / 4,
            "field_recall": 2 / 4,
            "field_f1": 2 / 4,
            "whole_examples": 1 / 2,
        }
    )
    scores = fit.evaluate([list("ab")], [list("xO")])
    assert_allclose(scores[1:4], [1 / 2, 1, 2 / 3])


def test_a_tagger_splits_text_as_its_examples_were_split(tagger):
    assert tagger.tokenise("A. Cau") == ["A", ".", "Cau"]
    spaced = Tagger().fit(*on_spaces(*FEW))
    assert spaced.tokenise("A. Cau") == ["A.", "Cau"]
    assert spaced.constraints["at_punctuation"]
    assert Tagger().fit([["小林", "去了"]], [["who", "O"]]).tokenise("阿美。") == ["阿美", "。"]
    assert Tagger(split="spaces").fit([["a"]], [["x"]]).tokenise("A. Cau") == ["A.", "Cau"]


@pytest.mark.parametrize(
    "use",
    [
        lambda fit, x, tags: fit.predict(x),
        lambda fit, x, tags: fit.score(x, tags),
        lambda fit, x, tags: fit.evaluate(x, tags),
        lambda fit, x, tags: fit.calibrate(x, tags),
        lambda fit, x, tags: fit.decision_function(x),
    ],
)
def test_tokens_that_were_split_otherwise_get_a_warning(use):
    apart = cases.citations(3, 0)
    attached = on_spaces(*apart)
    for learned, given, split in ((apart, attached, "punctuation"), (attached, apart, "spaces")):
        fit = Tagger().fit(*learned, positives=learned[0])
        with pytest.warns(tg.TaskgroveWarning, match=f"3 of the 3 sentences .* as '{split}'"):
            use(fit, *given)


def test_so_do_positives_and_the_letters_of_older_files():
    with pytest.warns(tg.TaskgroveWarning, match="2 of the 2 positives are split otherwise"):
        Tagger().fit(*FEW, positives=[text.split() for text in TEXTS[:2]])
    with pytest.warns(tg.TaskgroveWarning, match="script without spaces as tokens of their own"):
        Tagger.load(SAVED / "tagger-2.npz").predict([["小林", "去了", "北京"]])


def test_a_saved_or_pickled_tagger_extracts_as_it_did(tmp_path):
    fit = Tagger(once=["date"]).fit(*on_spaces(*FEW))
    pickled = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "fit.npz")
    for other in (pickled, Tagger.load(tmp_path / "fit.npz")):
        assert (other.once, other.constraints) == (("date",), fit.constraints)
        assert other.extract(TEXTS[:20]) == fit.extract(TEXTS[:20])


def test_older_files_gain_no_constraints_and_format_3_keeps_its_confidence():
    for name in ("tagger-1", "tagger-2"):
        old = Tagger.load(SAVED / f"{name}.npz")
        assert old.constraints == NEITHER
        with pytest.warns(tg.TaskgroveWarning, match="not calibrated"):
            assert old.extract(["小林"])[0][0].span[0] == 0
    then = json.loads((SAVED / "tagger-3.json").read_text("utf-8"))
    found = Tagger.load(SAVED / "tagger-3.npz").extract(map(cases.written, then["inputs"]))
    assert_allclose([field.confidence for each in found for field in each], then["confidences"])


MANY = [f"t{k}" for k in range(61)]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fit: fit.extract("A. Cau"), r"For one, pass \['A. Cau'\]"),
        (lambda fit: fit.extract(["A. Cau", np.nan]), r"texts\[1\] must be a string, not nan"),
        (lambda fit: fit.extract([["A", "Cau"]]), r"texts\[0\] must be a string"),
        (lambda fit: fit.evaluate([["a"]], [["x", "y"]]), r"tags\[0\] has 2 tags"),
        (lambda fit: fit.evaluate([[]], [[]]), "no tokens"),
        (lambda fit: fit.calibrate([], []), "no fields"),
        (lambda fit: Tagger().extract(["a"]), "Call fit first"),
        (lambda fit: Tagger(once=1), "once must be True, False, None or a list"),
        (lambda fit: Tagger(at_punctuation="yes"), "must be True or False"),
        (lambda fit: Tagger(split="space"), "Did you mean 'spaces'"),
        (lambda fit: Tagger(once=True).fit([MANY], [MANY]), "at most 60 tags"),
        (lambda fit: Tagger(once=True).fit([list("abc")], [list("xyx")]), r"tags\[0\]: 'x' occurs"),
        (lambda fit: Tagger(once=True).fit([["a"]], [["B-x"]]), "once is .* prefixes"),
        (lambda fit: Tagger(once=True).twin(*FEW), "cannot keep to once"),
    ],
)
def test_bad_input_names_its_cause(tagger, attempt, message):
    with pytest.raises(tg.InputError, match=message):
        attempt(tagger)


def write_columns(name, sentences, tags):
    rows = (zip(*each, strict=True) for each in zip(sentences, tags, strict=True))
    Path(name).write_text("\n".join("".join(f"{a}\t{b}\n" for a, b in row) for row in rows))


TRAIN = "tagger", "train", "few.tsv", "--out", "t.npz"


def test_the_commands_extract_and_score_as_the_class_does(run, tagger):
    write_columns("few.tsv", *FEW)
    write_columns("test.tsv", SENTENCES, TAGS)
    Path("new.txt").write_text("\n".join(TEXTS[:5]))
    assert "at most once.\nA field ends only at punctuation." in run(*TRAIN).out
    printed = run("tagger", "predict", "t.npz", "new.txt", "--output", "jsonl").out
    for n, (line, fields) in enumerate(
        zip(printed.splitlines(), tagger.extract(TEXTS[:5]), strict=True)
    ):
        records = [
            {**vars(each), "span": list(each.span), "confidence": round(each.confidence, 4)}
            for each in fields
        ]
        assert json.loads(line) == {"line": n + 1, "text": TEXTS[n], "fields": records}
    scores = tagger.evaluate(SENTENCES, TAGS)
    printed = run("tagger", "predict", "t.npz", "test.tsv", "--score").out
    assert f"F1 on fields: {scores.field_f1:.3f}" in printed
    assert f"Wholly right: {scores.whole_examples:.2%}" in printed
    assert "split otherwise" in run("tagger", "predict", "t.npz", "new.txt", "--split=spaces").err


def test_the_commands_take_the_constraints_and_find_the_split(run):
    write_columns("few.tsv", *on_spaces(*FEW))
    Path("raw.txt").write_text("\n".join(TEXTS[:5]))
    printed = run(*TRAIN, "--no-once", "--no-at-punctuation", "--positives", "raw.txt")
    assert "split otherwise" not in printed.err
    saved = Tagger.load("t.npz")
    assert (saved.constraints, saved.tokenise("A. Cau")) == (NEITHER, ["A.", "Cau"])
    assert "but for 'author'" in run(*TRAIN, "--once-for", "date,title,venue").out
    assert "without --once" in run(*TRAIN, "--once-for", "date", "--once", status=2).err
    write_columns("few.tsv", [list("abc")], [list("xyx")])
    assert "few.tsv, line 1: 'x' occurs 2 times" in run(*TRAIN, "--once", status=2).err
    run(*TRAIN)
    printed = run("tagger", "predict", "t.npz", "few.tsv", "--output", "jsonl")
    assert json.loads(printed.out)["fields"][0]["confidence"] is None
