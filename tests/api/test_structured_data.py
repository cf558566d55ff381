"""Structured prediction on the public data sets, the slides' command, and the manual's code."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from taskgrove.structured import Aligner, Tagger, read_corpus

ROOT = Path(__file__).parents[2]


@pytest.fixture
def corpora(data_dir, monkeypatch):
    if not all((data_dir / name).is_dir() for name in ("cora", "ud-ewt", "transliteration")):
        pytest.skip("the structured data sets are absent from $TASKGROVE_DATA")
    monkeypatch.syspath_prepend(ROOT / "examples" / "slides")
    return __import__("corpora")


def test_the_real_files_are_read_whole(corpora, data_dir):
    inline = read_corpus(data_dir / "cora" / "tagged_references.txt")
    assert (len(inline.sentences), len({tag for tags in inline.tags for tag in tags})) == (500, 13)
    assert inline.sentences[0][:4] == ["A", ".", "Cau", ","]
    task = corpora.citations(data_dir)
    assert [sum(map(len, x)) for x in (task.pool.inputs, task.raw)] == [10_803, 34_767]
    text = (data_dir / "ud-ewt" / "en_ewt-ud-dev.conllu").read_text("utf-8")
    words = [word for sentence in corpora.treebank(data_dir)[0].inputs for word in sentence]
    assert words == re.findall(r"^\d+\t([^\t]+)", text, re.M)


def test_alignment_needs_few_labels_or_none(corpora, data_dir):
    task = corpora.transliterations(data_dir)
    few = corpora.draw(task.pool, 0, 10, "pairs")
    assert Aligner().fit(*few, task.raw).score(*task.test) >= 0.96
    assert Aligner().fit(positives=task.raw).score(*task.test) >= 0.95


@pytest.mark.slow
def test_jlis_beats_the_structural_svm(corpora, data_dir):
    task, gains = corpora.parts_of_speech(data_dir), []
    for seed in range(4):
        few, tagger = corpora.draw(task.pool, seed, 200, "tokens"), Tagger("affix", seed=seed)
        alone, joint = (tagger.fit(*few, raw).score(*task.test) for raw in (None, task.raw))
        assert tagger.constraints == {"once": (), "at_punctuation": False}
        gains.append(100 * (joint - alone))
    assert np.mean(gains) >= 1


@pytest.mark.slow
def test_constraints_and_raw_citations_each_help_to_find_fields(corpora, data_dir):
    task, scores = corpora.citations(data_dir), []
    for seed in range(2):
        few = corpora.draw(task.pool, seed, 20, "citations")
        free = Tagger(once=False, at_punctuation=False).fit(*few)
        fits = free, Tagger().fit(*few), Tagger().fit(*few, task.raw)
        scores.append([fit.evaluate(*task.test)[["field_f1", "token_accuracy"]] for fit in fits])
    free, alone, joint = np.mean(scores, 0)
    assert alone[0] > free[0] + 0.1
    assert joint[1] > alone[1] + 0.005


@pytest.mark.slow
def test_the_svm_is_as_accurate_as_crfsuite(corpora, data_dir):
    pytest.importorskip("pycrfsuite")
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "structured.py"))
    task = corpora.citations(data_dir)
    fits = benchmark["fit_svm"](*task.pool), benchmark["fit_crfsuite"](*task.pool, 0.1, False)
    ours, theirs = (benchmark["accuracy"](fit, *task.test) for fit in fits)
    assert ours >= theirs - 0.5


@pytest.mark.slow
def test_the_slides_command(corpora, data_dir, tmp_path, monkeypatch, capsys):
    picture, own = tmp_path / "curves.png", data_dir / "cora" / "tagged_references.txt"
    options = ["--data-dir", data_dir, "--picture", picture, "--advertisements", own]
    monkeypatch.setattr(sys, "argv", ["run.py", "--quick", *map(str, options)])
    runpy.run_path(str(ROOT / "examples" / "slides" / "run.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for name in (
        "Alignment, no labels",
        "Citations",
        "Advertisements",
        "EM",
        "Contrastive",
        "20, 200",
    ):
        assert float(re.search(rf"^{name}.*? (\d\d\.\d)\b", printed, re.M)[1]) > 50
    assert matplotlib.image.imread(picture).std() > 0.05


def test_the_manuals_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual, names = (ROOT / "docs" / "how-to" / "structured.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names)
    assert Tagger.load("tagger.npz").predict(names["new"]) == [
        ["author"] * 4 + ["title"] * 2 + ["date"] * 2
    ]
    assert [field.text for field in names["fields"]] == ["S. Horwitz.", "Slicing.", "1988."]
