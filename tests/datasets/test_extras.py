"""Reading counts, ratings, several targets, and the columns that go with a target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import shops, tasks

import taskgrove as tg


def spoilt(column, value):
    frame = shops("binomial").assign(n=6.0).astype({"sales": float})
    frame.loc[[4, 9], column] = value
    return frame


@pytest.mark.parametrize(
    ("column", "value", "options", "cause"),
    [
        ("sales", -1, {"likelihood": "poisson"}, "Counts are whole numbers from 0"),
        ("sales", 2.5, {"likelihood": "negative-binomial"}, "Counts are whole"),
        ("sales", 0.5, {"trials": "n"}, "Successes are whole"),
        ("sales", 7, {"trials": "n"}, "more successes than the trials in 'n'"),
        ("n", 6.5, {"trials": "n"}, "Trials are whole"),
        ("n", 0, {"exposure": "n"}, "exposure must be positive"),
        ("n", -2, {"se": "n"}, "se must be positive"),
        ("n", -1, {"sample_weight": "n"}, "cannot be negative"),
        ("n", 3650, {"offset": "n", "likelihood": "poisson"}, "offset is in logs"),
    ],
)
def test_a_bad_value_is_named_with_its_column_and_rows(column, value, options, cause):
    with pytest.raises(tg.InputError, match=f"{cause}.* '{column}' has {value} in rows 4, 9"):
        tasks(spoilt(column, value), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "binomial"}, "needs trials="),
        ({"likelihood": "poisson", "trials": "n"}, "trials= goes with the likelihood 'binomial'"),
        ({"likelihood": "gaussian", "exposure": "n"}, "'poisson' or 'negative-binomial'.*, not"),
        ({"likelihood": "student-t", "se": "n"}, "se= goes with the likelihood 'gaussian'"),
        ({"likelihood": "poisson", "order": [0, 1]}, "order= goes with"),
        ({"likelihood": "poisson", "positive": 1}, "logistic likelihood only"),
        ({"offset": "n", "sample_weight": "n"}, "'n' is used twice"),
        ({"offset": np.ones(240)}, "offset takes a column's name"),
        ({"offset": "nn"}, "no column 'nn'"),
        ({"order": [0, 1, 2]}, "not among the ratings"),
        ({"order": [0, 0]}, "names a rating twice"),
        ({"order": "low"}, "a list of the ratings"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(tg.InputError, match=message):
        tasks(spoilt("n", 6), **options)


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(tg.InputError, match="Every row's sample_weight is zero"):
        tasks(shops().assign(w=0), sample_weight="w")


@pytest.mark.parametrize("kind", [object, "category"])
def test_words_have_no_order_of_their_own(kind):
    words = pd.Series(["low", "high", "middling"] * 80, dtype=kind)
    with pytest.raises(tg.InputError, match=r"order of the ratings in 'sales' .* rows 0, 1"):
        tasks(shops().assign(sales=words), likelihood="ordinal")


@pytest.mark.parametrize(
    ("values", "ranks"),
    [
        ([0, 1, 2], [0, 1, 2]),
        ([-1, 0, 1], [-1, 0, 1]),
        ([1, 2, 5], [1, 2, 5]),
        (["10", "9", "8"], [10, 9, 8]),
        ([10, 50, 100], [1, 2, 3]),
        ([1.5, 1, 0.5], [3, 2, 1]),
    ],
)
def test_a_scale_of_whole_numbers_is_its_own_ranks(values, ranks):
    assert list(tasks(shops().assign(sales=values * 80), likelihood="ordinal").y[:3]) == ranks


def test_the_extras_follow_their_rows_and_are_no_features(tmp_path):
    frame = shops("poisson").assign(days=np.arange(240.0) + 1)
    frame.loc[5, "days"] = np.nan
    frame.to_csv(tmp_path / "table.csv", sep=";", decimal=",", index=False)
    with pytest.warns(tg.TaskgroveWarning, match="Dropped 1 of 240"):
        data = tg.Tasks.from_file(
            tmp_path / "table.csv", "sales", "shop", exposure="Days", missing="drop"
        )
    assert data.features == ("price", "size")
    for part in data.split(10):
        offset = tg.prepare(part)["offset"]
        logs = np.log(part.to_frame()["Days"].to_numpy(float))
        assert_allclose(offset - offset.mean(), logs - logs.mean())


def test_in_a_formula_a_column_may_be_a_feature_and_the_trials():
    frame = shops("binomial").assign(n=np.arange(240) % 3 + 6)
    data = tg.Tasks.from_formula(
        "sales ~ n + offset(price) + offset(size) + (1 | shop)", frame, trials="n"
    )
    arguments = tg.prepare(data.split(0.9)[0])
    assert data.features == ("n",)
    assert set(arguments["trials"]) == {6, 7, 8}
    total = (frame["price"] + frame["size"]).to_numpy()
    assert_allclose(np.diff(tg.prepare(data)["offset"]), np.diff(total))


def test_a_gap_in_one_of_several_targets_costs_only_that_cell():
    frame = shops().drop(columns="shop")
    frame.loc[3, "size"] = np.nan
    with pytest.raises(tg.InputError, match=r"column 'size' \(row 3\)"):
        tg.Tasks.from_frame(frame, ["sales", "size"])
    with pytest.warns(tg.TaskgroveWarning, match="Dropped 1 of 480"):
        data = tg.Tasks.from_frame(frame, ["sales", "size"], missing="drop")
    assert (len(data), data.tasks, data.features) == (479, ("sales", "size"), ("price",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["sales", "size"], "shop"), "leave task= out"),
        ((["sales"],), "two different columns or more"),
        (("sales",), "with task="),
        ((["sales", "shop"],), "Column 'shop' should hold numbers"),
        ((["sales", "size"], None, ["size"]), "'size' is used twice"),
    ],
)
def test_a_list_of_targets_is_checked(arguments, message):
    with pytest.raises(tg.InputError, match=message):
        tg.Tasks.from_frame(shops(), *arguments)
