"""Reading `varying`, `groupings` and `smooth`, and the curves' bases."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tables import BLOCK, rated_shops, tasks

import taskgrove as tg
from taskgrove.datasets._bases import Tally, spline_for
from taskgrove.datasets._tasks import table_of


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"varying": ["prize"]}, "varying names 'prize', which is not a feature.*'price'"),
        ({"varying": ["price", "price"]}, "varying names 'price' twice"),
        ({"varying": ["shop"]}, "It is the task, so leave it out"),
        ({"varying": ["rater"], "groupings": ["rater"]}, "It is a grouping"),
        ({"varying": ["size"], "features": ["price"]}, "'size', which is not a feature"),
        ({"varying": True}, "varying takes a list of columns' names"),
        ({"smooth": ["sales"]}, "It is the target"),
        ({"smooth": ["rater"]}, "3 different numbers or more, and 'rater' is not one"),
        ({"smooth": True}, "names, or 'auto', not bool"),
        ({"groupings": ["raters"]}, "no column 'raters'"),
        ({"groupings": ["shop"]}, "'shop' is used twice"),
        ({"groupings": ["rater", "rater"]}, "'rater' is used twice"),
        ({"groupings": ["rater"], "features": ["rater"]}, "'rater' is used twice"),
        ({"groupings": ["one"]}, "'one' is 'k' in every row.*Leave it out"),
        ({"groupings": ["store"]}, "'store' splits the rows just as the task column 'shop'"),
        ({"groupings": ["rater", "judge"]}, "'judge' splits the rows just as the grouping 'rater'"),
        ({"groupings": ["age"]}, "'age' differs in every row"),
        ({"groupings": [np.arange(240)]}, "groupings takes a list of columns' names"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    frame = rated_shops()
    frame = frame.assign(one="k", store=frame["shop"].str.upper(), judge="j" + frame["rater"])
    with pytest.raises(tg.InputError, match=message):
        tasks(frame, **options)


def test_too_many_levels_are_refused_with_the_way_out():
    rows = np.arange(12_000)
    frame = pd.DataFrame({"shop": rows % 7, "sales": np.sin(rows), "buyer": rows // 2})
    with pytest.raises(
        tg.InputError, match=r"limit is 5,000.*'buyer' has 6,000 levels. Make it the"
    ):
        tasks(frame, groupings=["buyer"])


def test_levels_get_the_care_that_task_labels_get(tmp_path):
    frame = rated_shops()
    labels = {"v": "007", "w": "7", "x": "9007199254740993", "y": "9007199254740992", "z": "10"}
    frame.replace(labels).to_csv(tmp_path / "table.csv", index=False)
    data = tg.Tasks.from_file(tmp_path / "table.csv", "sales", "shop", groupings=["Rater "])
    assert set(table_of(data).schema.structure.groupings[0].levels) == set(labels.values())

    with pytest.warns(tg.TaskgroveWarning, match="'rater' has both 'W' and 'w'"):
        tasks(frame.replace({"v": "W"}), groupings="rater")
    gappy = frame.assign(rater=frame["rater"].mask(frame.index == 3))
    with pytest.raises(tg.InputError, match=r"column 'rater' \(row 3\)"):
        tasks(gappy, groupings=["rater"])
    with pytest.warns(tg.TaskgroveWarning, match="Dropped 1 of 240"):
        assert len(tasks(gappy, groupings=["rater"], missing="drop")) == 239


def test_a_split_keeps_the_options():
    data = tasks(rated_shops(), **BLOCK)
    for part in data.split(0.5):
        assert table_of(part).schema.structure == table_of(data).schema.structure
    assert data.features == ("price", "size", "age")
    assert "2 shared columns, 1 curve, 1 grouping" in repr(data)


@given(seed=st.integers(0, 1000), values=st.integers(3, 200), skew=st.sampled_from([1, 3, 9]))
def test_a_basis_has_no_line_and_a_mean_square_of_one(seed, values, skew):
    rng = np.random.default_rng(seed)
    x = np.tile(rng.random(values) ** skew, 2)
    x = (x - x.mean()) / x.std()
    spline = spline_for(Tally.of(x))
    basis = spline.basis(x)
    assert_allclose(np.vander(x, 2).T @ basis / len(x), 0, atol=1e-6)
    assert np.square(basis).sum(1).mean() <= 1 + 1e-6
    assert not basis[:, -1].any()  # that column holds the doubt beyond the rows


def test_a_basis_is_whitened_by_the_second_derivative():
    x = np.random.default_rng(0).normal(size=500)
    grid, step = np.linspace(x.min(), x.max(), 20_001, retstep=True)
    spline = spline_for(Tally.of(x))
    second = np.diff(spline.basis(grid)[:, :-1], 2, axis=0) / step**2
    roughness = second.T @ second
    assert_allclose(roughness / roughness[0, 0], np.eye(10), atol=2e-3)
    assert np.square(spline.basis(x)).sum(1).mean() == pytest.approx(1)
