"""The examples that need the public data sets, in their quick modes."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys, data_dir):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--quick", "--data-dir", str(data_dir), *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr()

    return run


@pytest.mark.slow
def test_the_papers_experiments_run_and_resume(example):
    first, folder = example("reproduce_paper.py"), Path("paper-results/quick")
    scores = pd.read_csv(folder / "scores.csv")
    table = scores.query("data == 'newsgroups' and rows == 'all'").groupby("model")
    assert len(table) == 13
    assert table["loss"].mean().nunique() >= 11  # no model stands in for another
    assert (table["accuracy"].mean().drop("Pool") > 0.7).all()
    pictures = list(folder.glob("*.png"))
    assert len(pictures) == 5
    assert all(imread(path).std() > 0.05 for path in pictures)

    lost, cut, *kept = sorted((folder / "fits").glob("*.json"))
    lost.unlink()
    cut.write_text(cut.read_text()[:20])
    times = [path.stat().st_mtime_ns for path in kept]
    second = example("reproduce_paper.py")
    assert second.err.startswith(f"{len(kept)} of {len(kept) + 2} fits are already")
    assert [path.stat().st_mtime_ns for path in kept] == times
    assert second.out == first.out


def test_no_case_trains_on_a_test_row(example, data_dir):
    from paper.cases import rows_of
    from paper.plan import QUICK, Case

    train, test = rows_of(Case("sentiment", 1, 60, extra="100"), QUICK, data_dir)
    assert train.index.is_unique
    assert train.index.intersection(test.index).empty
    assert (train["task"].value_counts() == 60).all()
    plain = rows_of(Case("sentiment", 1, 60, extra="0"), QUICK, data_dir)[0]
    columns = [each.query("task == 'extra'").iloc[:, 2:].to_numpy() for each in (train, plain)]
    assert (columns[0] != columns[1]).all()
    np.testing.assert_array_equal(*np.sort(columns))

    train, same = rows_of(Case("sentiment", 1, 10, "dvd"), QUICK, data_dir)
    assert same.index.equals(test.index)
    assert sorted(train["task"].value_counts()) == [10, 120, 120, 120]
    train, test = rows_of(Case("landmine", 0, target="field29", withheld="labels"), QUICK, data_dir)
    assert train["y"].isna().to_dict() == {row: row in test.index for row in train.index}


@pytest.mark.parametrize(
    ("name", "lines"), [("kernel_features.py", 3), ("better_text_features.py", 1)]
)
def test_an_example_prints_figures_above_chance(example, name, lines):
    _, *rows = example(name, "--splits", "1").out.splitlines()
    assert len(rows) == lines
    for row in rows:
        measure = float(next(word for word in row.split() if "." in word))
        assert 55 < measure < 100
