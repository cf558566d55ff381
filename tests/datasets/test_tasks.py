"""Frames and arrays at the door."""

import pydoc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from tables import shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning, Tasks
from taskgrove.datasets._tasks.tasks import table_of


def labelled(labels):
    return Tasks.from_arrays(np.arange(len(labels)), np.arange(len(labels)) ** 2, labels)


def with_target(values, **options):
    return Tasks.from_arrays(np.arange(4), values, list("aabb"), **options)


def with_column(values):
    return tasks(shops(rows=2)[["shop", "sales"]].assign(extra=values))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([3, 3.0, "3", "3.0", " 3", np.int8(3)], ("3",)),
        (["03", "3", "3"], ("03", "3")),
        (["1.10", "1.1", "NA"], ("1.1", "1.10", "NA")),
        ([10, 2, -1], ("-1", "2", "10")),
        (["s10", "s2", "S3"], ("s2", "S3", "s10")),
        (np.float32([0.1, 0.2, 2]), ("0.1", "0.2", "2")),
        ([2**60, 2**60 + 1, 0], ("0", str(2**60), str(2**60 + 1))),
        (["Zu\u0308rich", "Z\u00fcrich", b"Bern"], ("Bern", "Zürich")),
        (pd.Categorical(list("aab"), categories=list("abz")), ("a", "b")),
    ],
)
def test_task_labels(labels, expected):
    assert labelled(labels).tasks == expected


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(0, 1), (-1, 1), (2, 10), (False, True), ("no", "yes"), ("N", "Y"), ("-1", "+1"), ("-", "+")],
)
def test_two_values_are_binary(negative, positive):
    data = with_target([positive, negative, negative, positive])
    assert (data.likelihood, data.positive) == ("logistic", str(positive))
    assert_array_equal(data.y, [1, 0, 0, 1])
    assert f"positive class '{positive}'" in repr(data)


def test_a_stray_code_in_a_binary_target_gets_a_warning():
    frame = shops("logistic")
    frame.loc[7, "sales"] = 9
    with pytest.warns(TaskgroveWarning, match="nearly binary.*'9', in row 7"):
        tasks(frame)
    assert with_target(["0", "1", "1.00", "0.0"]).likelihood == "logistic"


def test_a_doubtful_positive_class_is_announced_and_can_be_chosen():
    values = ["ill", "well", "well", "ill"]
    with pytest.warns(TaskgroveWarning, match="taken to be 'well'"):
        with_target(values)
    assert_array_equal(with_target(values, positive="ill").y, [1, 0, 0, 1])
    assert_array_equal(with_target([2, 5, 5, 2], likelihood="gaussian").y, [2, 5, 5, 2])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["yes", "no", "Yes", "no"], {}, "or classes, but 'y' has 3 values"),
        ([1, 1, 1, 1], {}, "'1' in every row"),
        ([0, 1, 2, 1], {"likelihood": "logistic"}, "has 3 values"),
        ([0, 1, 0, 1], {"likelihood": "logstic"}, "Did you mean 'logistic'"),
        ([0, 1, 0, 1], {"positive": "yes"}, "'yes' is not a value"),
        ([0, 1, 0, 1], {"missing": "skip"}, "missing must be"),
        ([0.5, 1, "oops", 3], {}, "'oops' in row 2"),
        (["a", "b", "a", "b"], {"likelihood": "gaussian"}, "should hold numbers"),
        (pd.date_range("2020", periods=4), {}, "'y'"),
    ],
)
def test_a_bad_target_is_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        with_target(values, **options)


@pytest.mark.parametrize("column", ["shop", "sales", "price"])
@pytest.mark.parametrize("hole", [None, np.nan, np.inf])
def test_a_gap_is_named_or_dropped(column, hole):
    frame = shops().astype({"shop": object}).set_index(np.arange(240) + 100)
    frame.loc[[103, 150], column] = hole
    with pytest.raises(InputError, match=rf"column '{column}' \(rows 103, 150\)"):
        tasks(frame)
    with pytest.warns(TaskgroveWarning, match="Dropped 2 of 240"):
        dropped = tg.prepare(tasks(frame, missing="drop"))
    np.testing.assert_equal(dropped, tg.prepare(tasks(frame.drop([103, 150]))))


def test_other_kinds_of_gap():
    for X in (
        np.ma.masked_equal([1, 2, 9], 9),
        pd.Series([1, 2, None], dtype="Int64"),
        ["a", "b", " "],
    ):
        with pytest.raises(InputError, match=r"'x0' \(row 2\)"):
            Tasks.from_arrays(X, [1, 2, 4], list("aab"))
    with pytest.raises(InputError, match=r"'task' \(row 1\)"):
        labelled(["a", float("nan"), "b"])


def test_a_gap_in_an_unused_column_is_no_matter():
    assert tasks(shops().assign(note=None), features=["size"]).features == ("size",)


def test_text_and_categories_are_one_hot():
    for values in (list("xyz") * 4, pd.Categorical([1, 2, 3] * 4)):
        data = with_column(values)
        assert data.features == tuple(f"extra={level}" for level in values[:3])
        assert_array_equal(table_of(data).rows.X, np.tile(np.eye(3), (4, 1)))


def test_numbers_stay_numbers_whatever_holds_them():
    for values in (["0.5", "2", "1e1"], np.array([0.5, 2, 10], object), pd.array([0.5, 2, 10])):
        assert_array_equal(table_of(with_column(np.tile(values, 4))).rows.X[:3, 0], [0.5, 2, 10])
    assert_array_equal(table_of(with_column([True, False] * 6)).rows.X[:2, 0], [1, 0])


def test_whole_numbers_as_text_are_levels_with_a_warning():
    with pytest.warns(TaskgroveWarning, match="taken for levels"):
        assert len(with_column(["01", "02"] * 6).features) == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*np.arange(11) / 2, "oops"], "'oops' in row 11"),
        ([f"{n / 2} kg" for n in range(12)], "looks numeric"),
        (["5%", "7%"] * 6, "looks numeric"),
        (["$1,200", "$30"] * 6, "looks numeric"),
        (pd.date_range("2020", periods=12), "dates"),
        (pd.to_timedelta(range(12), "D"), "dates"),
        (["2020-01-05", "2020-02-01"] * 6, "dates"),
        (["1/5/2020", "2/1/2020"] * 6, "dates"),
        (np.arange(12) * 1j, "complex"),
        ([[1], [2]] * 6, "containers"),
    ],
)
def test_a_doubtful_column_is_refused(values, message):
    with pytest.raises(InputError, match=f"'extra'.*{message}"):
        with_column(values)


@pytest.mark.parametrize(
    "date",
    [
        *("March 2024", "Mar-24", "2024-03", "03/2024", "2024Q1", "Q1 2024", "2024-W05", "5-Mar"),
        *("March 5th, 2024", "Tue, 5 Mar 2024", "5. März 2024", "5 mars 2024", "2024年3月"),
        *("2024-03-05T10:00:00Z", "20240305T1000", "3:45 PM", "05MAR2024"),
    ],
)
def test_a_date_is_no_level_however_it_is_written(date):
    with pytest.raises(InputError, match="'extra' holds dates"):
        with_column([date] * 12)


@pytest.mark.parametrize("level", ["March", "Q1", "Market 12", "Junior-10", "18-24", "Mon"])
def test_a_level_may_resemble_a_date(level):
    assert with_column([level] * 12).features == (f"extra={level}",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customerId", np.arange(1200) // 3),
        ("Order no.", np.arange(1200) * 7),
        ("n", np.arange(1200) + 500),
        ("code", [f"A{n}" for n in range(120)]),
    ],
)
def test_a_likely_id_gets_a_warning(name, values):
    frame = shops(rows=len(values) // 6)
    with pytest.warns(TaskgroveWarning, match=f"'{name}'.*like an ID"):
        tasks(frame.assign(**{name: values}))
    tasks(frame.assign(paid=np.arange(len(frame)) * 7, day=np.arange(len(frame)) // 6))


def test_a_name_may_differ_in_case_and_spaces_if_it_can_mean_one_column():
    frame = shops()
    data = tasks(frame.rename(columns={"shop": " Shop", "sales": "SALES"}))
    assert data.features == ("price", "size")
    assert_array_equal(
        table_of(data).schema.read(frame.rename(columns=str.upper)).X, table_of(data).rows.X
    )
    with pytest.raises(InputError, match="no column 'price'"):
        table_of(data).schema.read(frame.rename(columns={"price": "Price"}).assign(PRICE=0))
    twins = tasks(frame.rename(columns={"price": "Sales"}))
    with pytest.raises(InputError, match="no column 'Sales'"):
        table_of(twins).schema.read(frame)


def test_true_and_false_are_known_in_any_case():
    data = with_column(["TRUE", "FALSE"] * 6)
    assert_array_equal(
        table_of(data).schema.read(data.to_frame().assign(extra=[True, False] * 6)).X,
        table_of(data).rows.X,
    )


@pytest.mark.parametrize("slip", ["Red", "red.", "ｒｅｄ", "red\u200b"])
def test_labels_that_look_alike_get_a_warning(slip):
    for make in (with_column, labelled):
        with pytest.warns(TaskgroveWarning, match="'red'.*kept apart"):
            make(["red", "blue", slip] * 4)


def test_names_never_collide():
    frame = shops().rename(columns={"price": "intercept", "size": "k=x"}).assign(k=["x", "y"] * 120)
    assert tasks(frame).features == ("intercept (column)", "k=x", "k=x (column)", "k=y")
    X = shops().rename(columns={"price": "y", "size": "task"})
    assert Tasks.from_arrays(X[["y", "task"]], X["sales"], X["shop"]).features == ("y", "task")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f: Tasks.from_frame(f, "sale", "shop"), "Did you mean 'sales'"),
        (lambda f: Tasks.from_frame(f, "sales", "sales"), "used twice"),
        (lambda f: Tasks.from_frame(f, f["sales"], "shop"), "name columns"),
        (lambda f: tasks(f, features=["price", "sales"]), "'sales' is used twice"),
        (lambda f: tasks(f.rename(columns={"size": "price"})), "2 columns called 'price'"),
        (lambda f: tasks(f[:0]), "no rows"),
        (lambda f: tasks(f.to_numpy()), "Expected a pandas DataFrame"),
        (lambda f: Tasks.from_arrays(f["size"], f["sales"][1:], f["shop"]), "but y has 239"),
        (lambda f: Tasks.from_arrays(f["size"], f["sales"][::-1], f["shop"]), "different orders"),
        (lambda f: Tasks.from_arrays(np.ones((240, 2, 2)), f["sales"], f["shop"]), "shape"),
        (lambda f: Tasks.from_arrays(range(240), f["sales"][::-1], f["shop"]), "y and task have"),
        (lambda f: tg.fit(f), "Expected Tasks"),
    ],
)
def test_a_bad_call_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make(shops())


def test_arrays_frames_and_sparse_matrices_agree():
    frame = shops()
    X = frame[["price", "size"]].to_numpy()
    for given in (X, X.tolist(), sparse.csr_array(X)):
        data = Tasks.from_arrays(given, frame[["sales"]].to_numpy(), list(frame["shop"]))
        np.testing.assert_equal(tg.prepare(data), tg.prepare(tasks(frame)))


def test_later_changes_to_the_users_frame_do_not_reach_the_tasks():
    frame = shops()
    data = tasks(frame)
    frame.loc[:, ["sales", "price"]] = 0.0
    np.testing.assert_equal(tg.prepare(data), tg.prepare(tasks(shops())))


def test_an_id_column_is_refused_before_it_is_encoded():
    frame = shops(rows=5000).assign(order=[f"id{n // 2}" for n in range(30000)])
    tracemalloc.start()
    with pytest.raises(InputError, match=r"'order' has 15,000 levels.*leave it out"):
        tasks(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30000 * 15000  # an eighth of the matrix


def test_split_takes_rows_from_each_task():
    data = tasks(shops()[35:])
    train, test = data.split(10, seed=1)
    assert list(train.to_frame().groupby("shop").size()) == [5, 10, 10, 10, 10, 10]
    assert sorted([*train.y, *test.y]) == sorted(data.y)
    assert len(data.split(0.8)[0]) == 4 + 5 * 32
    assert list(data.split(10, seed=2)[0].y) != list(train.y)
    with pytest.raises(InputError, match="no row to hold out"):
        data.split(40)


def test_bikeshare():
    data = tg.datasets.load("bikeshare")
    assert (len(data), data.tasks) == (8645, tuple(map(str, range(24))))
    assert data.features == ("workingday", "temp", "hum", "windspeed", "rain", "day")
    assert data.y[0] == np.log(16)
    with pytest.raises(InputError, match="Did you mean 'bikeshare'"):
        tg.datasets.load("bikes")


def test_bikeshare_is_the_prepared_table(data_dir):
    data, stored = tg.datasets.load("bikeshare"), np.load(data_dir / "prepared" / "bikeshare.npz")
    assert_allclose(table_of(data).rows.X, stored["X"], atol=1e-6)
    assert_allclose(data.y, stored["y"], atol=1e-6)


@pytest.mark.parametrize("source", ["frame", "formula", "file", "arrays", "dask"])
def test_a_misspelt_option_is_named_and_the_help_lists_the_right_one(source):
    constructor = getattr(tg.Tasks, f"from_{source}")
    with pytest.raises(TypeError, match=f"from_{source} has no option 'ofset'.*mean 'offset'"):
        constructor(None, None, ofset="days")
    assert "offset: A column that is added" in pydoc.render_doc(constructor)
    assert ("smooth: " in constructor.__doc__) is (source != "formula")
