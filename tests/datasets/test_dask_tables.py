"""`Tasks.from_dask` against `Tasks.from_frame` on the same rows. Nothing here is fitted."""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import cut, dask_frame, on_dask
from tables import shops, tasks

import taskgrove as tg
from taskgrove import InputError
from taskgrove._core.errors import collected_warnings
from taskgrove.datasets._tasks.tasks import table_of

ROW = np.arange(240)
NOISE = np.random.default_rng(1).normal(size=240)


def thirds(**columns):
    return cut(shops().assign(**columns), 80, 80, 160)


def retyped(parts, name, *kinds):
    return [part.astype({name: kind}) for part, kind in zip(parts, kinds, strict=True)]


def where(rows, value, others):
    return pd.Series(others, dtype=object).mask(np.isin(ROW, rows), value).infer_objects()


WORDS = np.array(["s10", "s2", "S2", " s2"])[ROW % 4]
TABLES = {
    "plain": (thirds(), {}),
    "many partitions": (cut(shops().sample(frac=1, random_state=0), *range(3, 240, 3)), {}),
    "an empty first partition of no type": ([shops().iloc[:0].astype(object), shops()], {}),
    "no features": (thirds(), {"features": []}),
    "names in another case": (thirds(), {"features": ["PRICE "]}),
    "huge and tiny": (
        thirds(a=1e9 + NOISE, b=1e-9 * NOISE, c=1e200 * NOISE, sales=1e9 + NOISE),
        {},
    ),
    "constant in each partition": (thirds(a=7.5, b=ROW // 160 * 3, c=ROW // 80, d=0), {}),
    "booleans": (thirds(a=ROW % 5 == 0, b=pd.Series(ROW % 3 == 0, dtype=object)), {}),
    "a level in one partition": (thirds(a=where([239], "rare", WORDS)), {}),
    "other categories": (retyped(thirds(a=ROW // 50), "a", *["category"] * 4), {}),
    "categories and text": (retyped(thirds(a=WORDS), "a", str, str, object, "category"), {}),
    "tasks of several types": (retyped(thirds(shop=ROW % 12), "shop", int, int, float, str), {}),
    "numbers as text": (retyped(thirds(a=NOISE), "a", str, str, float, str), {}),
    "whole numbers as text": (retyped(thirds(a=ROW % 3), "a", str, str, int, str), {}),
    "one fraction in text": (thirds(a=where([200], "0.5", (ROW % 3).astype(str))), {}),
    "levels that are numbers in one partition": (
        [*thirds(a=WORDS)[:3], thirds(a=ROW % 2 + 0.5)[3]],
        {},
    ),
    "a class in one partition": (thirds(sales=np.where(ROW > 230, "cat", "dog")), {}),
    "a chosen class": (
        retyped(thirds(sales=ROW % 2), "sales", int, int, float, str),
        {"positive": 0},
    ),
    "two values as amounts": (thirds(sales=ROW // 160), {"likelihood": "gaussian"}),
    "nearly binary": (thirds(sales=where([100], 9, ROW % 2)), {}),
    "IDs": (thirds(user_id=ROW % 50, row=ROW, name=[f"n{i}" for i in ROW], number=ROW % 80), {}),
    "dropped rows": (
        thirds(a=where(range(80), None, WORDS), size=where([100, 200], np.inf, NOISE)),
        {"missing": "drop"},
    ),
    "unlabelled rows": (
        thirds(sales=where(range(150, 240), np.nan, NOISE), a=where([239], "rare", WORDS)),
        {"missing": "unlabelled"},
    ),
}


def gist(message):
    """Without the rows, which a partitioned table names in its own way."""
    return message.split("row ")[0].split("rows ")[0]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_read_as_in_memory(name):
    parts, options = TABLES[name]
    with collected_warnings() as expected:
        whole = tasks(dask_frame(parts).compute(), **options)
    with collected_warnings() as given:
        data = on_dask(parts, **options)
    assert table_of(data).schema == table_of(whole).schema
    assert len(data) == len(whole)
    assert repr(data).startswith(repr(whole)[:-1])
    assert list(map(gist, given)) == list(map(gist, expected))
    found, known = table_of(data).reader.scaling, table_of(whole).scaling
    assert_allclose(found.unit, known.unit, rtol=1e-7)
    assert_allclose((found.centre - known.centre) / known.unit, 0, atol=1e-6)
    assert_allclose(found[2:4], known[2:4], rtol=1e-7, atol=1e-12)
    read = [part for part in map(table_of(data).reader.read, parts) if part]
    X = table_of(whole).design().X
    assert_allclose(np.vstack([part.design.X for part in read]), X, atol=1e-6)
    task = np.hstack([part.present[part.design.task] for part in read])
    assert task.tolist() == table_of(whole).rows.task[table_of(whole).rows.labelled].tolist()


REFUSED = {
    "a gap": (thirds(size=where([90, 200], np.nan, NOISE)), {}, "row 90 of partition 2, and 1 in"),
    "no target": (thirds(sales=where([200], np.nan, NOISE)), {}, "partition 3.*'unlabelled'"),
    "no task": (thirds(shop=where([5], " ", WORDS)), {"missing": "unlabelled"}, "partition 0"),
    "no complete row": (thirds(size=np.nan), {"missing": "drop"}, "No row is complete"),
    "no label": (thirds(sales=np.nan), {"missing": "unlabelled"}, "missing in every row"),
    "an infinite target": (
        thirds(sales=where([99], np.inf, NOISE)),
        {"missing": "unlabelled"},
        "In partition 2.*row 99",
    ),
    "no rows": ([shops().iloc[:0]] * 2, {}, "no rows"),
    "a stray word": (
        [*thirds()[:3], thirds(size=where([170], "big", NOISE))[3]],
        {},
        "'big' in row 170 of partition 3",
    ),
    "a word in the target": (thirds(sales=where([170], "n", NOISE)), {}, "row 170 of partition 3"),
    "dates": (thirds(a=pd.date_range("2024", periods=240)), {}, "dates"),
    "lists": (thirds(a=[[1]] * 240), {}, "In partition 0.*lists"),
    "one class": (thirds(sales=1), {}, "in every row"),
    "a class a partition": (
        thirds(sales=np.repeat([*"abc"], 80)),
        {"likelihood": "logistic"},
        "3 values",
    ),
    "not binary": (thirds(), {"likelihood": "logistic"}, "has over 20"),
    "no such class": (thirds(sales=ROW % 2), {"positive": 2}, "not a value"),
    "no such column": (thirds(), {"features": ["prize"]}, "Did you mean 'price'"),
    "a column twice": (thirds(), {"features": ["shop"]}, "twice"),
    "no such option": (thirds(), {"missing": "skip"}, "missing must be"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_table_is_refused_as_in_memory(name):
    parts, options, message = REFUSED[name]
    with pytest.raises(InputError) as expected:
        tasks(pd.concat(parts), **options)
    with pytest.raises(InputError, match=message) as given:
        on_dask(parts, **options)
    assert str(expected.value)[:24] in str(given.value)


def test_partitions_must_have_the_same_columns():
    first, *_, last = thirds()
    with pytest.raises(InputError, match="In partition 1: The table has no column 'size'"):
        on_dask([first, last.drop(columns="size")])
    with pytest.raises(InputError, match=r"In partition 1: .* lacks: 'more'"):
        on_dask([first, last.assign(more=1)])
    with pytest.raises(InputError, match="booleans in partition 0, and numbers in partition 1"):
        on_dask([first.assign(sales=True), last.assign(sales=0)])
    assert on_dask([first, last.iloc[:, ::-1]]).features == ("price", "size")


def test_columns_with_more_values_than_are_counted():
    long = shops(rows=500)
    row, text = np.arange(3000), long["size"].astype(str)
    assert on_dask(cut(long.assign(size=text), 1500)).features == ("price", "size")
    with pytest.raises(InputError, match=r"looks numeric.*'\?' in row 2999 of partition 1"):
        on_dask(cut(long.assign(size=text.mask(row == 2999, "?")), 1500))
    with pytest.raises(InputError, match="'size' has over 2,000 levels"):
        on_dask(cut(long.assign(size="x" + text), 1500))
    with pytest.raises(InputError, match="'size' has 1,200 levels"):
        on_dask(cut(long.assign(size=[f"x{i}" for i in row % 1200]), 1500))
    with pytest.warns(tg.TaskgroveWarning, match="'size' looks like an ID, with over 2,000"):
        on_dask(cut(long.assign(size=row), 1500))


def test_the_size_limit_counts_tasks_and_not_rows(monkeypatch):
    for module in ("_columns.limits", "_dask.survey", "_dask.decisions"):
        monkeypatch.setattr(f"taskgrove.datasets.{module}.MOST_BYTES", 100_000)
    long = shops(rows=500)
    with pytest.raises(InputError, match="too large"):
        tasks(long)
    assert len(on_dask(cut(long, 1500))) == 3000
    with pytest.raises(InputError, match="'shop' is not an ID"):
        on_dask(cut(long.assign(shop=range(3000)), 1500))


def test_each_door_points_to_the_other(monkeypatch):
    frame = dd.from_pandas(shops(), 2)
    with pytest.raises(InputError, match=r"Tasks\.from_dask"):
        tasks(frame)
    with pytest.raises(InputError, match=r"Tasks\.from_frame"):
        tg.Tasks.from_dask(shops(), "sales", "shop")
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    with pytest.raises(InputError, match=r"install .\.\[dask\]"):
        tg.Tasks.from_dask(frame, "sales", "shop")
