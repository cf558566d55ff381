"""`fit(frame, formula=...)`, and tasks that a formula makes from its columns."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from tables import rated_shops
from typer.testing import CliRunner

import taskgrove as tg
from taskgrove._cli.commands import app
from taskgrove._cli.options import Source

FORMULA = "sales ~ price + size + (price | shop) + (1 | rater)"


def table():
    rng = np.random.default_rng(3)
    frame = rated_shops().assign(year=rng.integers(2001, 2009, 240), floor=rng.integers(1, 4, 240))
    return frame.assign(sales=frame["sales"] + rng.normal(size=9)[frame["year"] - 2000])


def predicted_by_the_command(fit, rows, folder):
    fit.save(folder / "fit.nc")
    rows.drop(columns="sales").to_csv(folder / "new.csv", index=False)
    result = CliRunner().invoke(app, ["predict", str(folder / "fit.nc"), str(folder / "new.csv")])
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), index_col=0)["prediction"]


def test_a_frame_and_a_file_give_the_fit_of_their_tasks(tmp_path):
    frame = table().assign(weight=lambda f: f["floor"])
    frame.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    expected = tg.fit(tg.Tasks.from_formula(FORMULA, frame, sample_weight="weight"), "yu").effects
    for data in (frame, tmp_path / "rows.csv", str(tmp_path / "rows.csv")):
        found = tg.fit(data, "yu", formula=FORMULA, sample_weight="weight")
        assert_frame_equal(found.effects, expected, rtol=1e-6)
    named = {"target": "sales", "task": "shop", "features": ["price"]}
    expected = tg.fit(tg.Tasks.from_frame(frame, **named), "yu").effects
    for data in (frame, tmp_path / "rows.csv"):
        assert_frame_equal(tg.fit(data, "yu", **named).effects, expected, rtol=1e-6)


def test_compare_and_prepare_take_a_formula_too():
    data = tg.Tasks.from_formula(FORMULA, table())
    found = tg.compare(table(), ["yu"], formula=FORMULA, folds=2)
    assert_allclose(found["loss"], tg.compare(data, ["yu"], folds=2)["loss"])
    assert_array_equal(tg.prepare(table(), formula=FORMULA)["X"], tg.prepare(data)["X"])


def test_task_names_another_grouping():
    swapped = tg.fit(table(), "yu", formula="sales ~ price + (1 | rater) + (price | shop)")
    found = tg.fit(
        table(), "yu", formula="sales ~ price + (price | shop) + (1 | rater)", task="rater"
    )
    assert_frame_equal(found.weights, swapped.weights)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: tg.fit(FORMULA, f), r"The table comes first.*fit\(frame, formula='sales"),
        (lambda f: tg.fit(f, FORMULA), "The table comes first"),
        (lambda f: tg.fit(f), "say what to fit"),
        (lambda f: tg.fit(f, formula=FORMULA, target="sales"), "leave out target="),
        (lambda f: tg.fit(f, formula=FORMULA, task="age"), "Its groupings are 'shop', 'rater'"),
        (lambda f: tg.fit(f, formula=FORMULA, family="poisson"), "Name the likelihood="),
        (lambda f: tg.fit(tg.Tasks.from_formula(FORMULA, f), formula=FORMULA), "read already"),
        (lambda f: tg.fit(tg.Tasks.from_formula(FORMULA, f), sead=1), "take no 'sead'"),
        (lambda f: tg.fit(f, formula="sales ~ price", random="~ 1 | shop"), r"e \+ \(1 \| shop\)$"),
    ],
)
def test_a_call_that_cannot_be_meant_is_refused(call, message):
    with pytest.raises(tg.InputError, match=message):
        call(table())


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("sales ~ price + (price | shop:floor)", "sales ~ price + (price | pair)"),
        ("sales ~ price + (1 | interaction(shop, floor))", "sales ~ price + (1 | pair)"),
        ("sales ~ price + (1 | factor(year))", "sales ~ price + (1 | period)"),
        ("sales ~ year + (1 | year)", "sales ~ year + (1 | period)"),
        (
            "sales ~ year * price + (year | shop) + (price | year)",
            "sales ~ year * price + (year | shop) + (price | period)",
        ),
    ],
)
def test_a_task_or_grouping_from_a_recipe_is_that_of_a_column_made_first(formula, plain, tmp_path):
    frame = table()
    made = frame.assign(
        pair=frame["shop"] + ":" + frame["floor"].astype(str), period=frame["year"].astype(str)
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    found = tg.fit(tmp_path / "rows.csv", "yu", formula=formula)
    expected = tg.fit(made, "yu", formula=plain)
    assert_allclose(found.weights, expected.weights, rtol=1e-5)
    assert list(found.weights.index) == list(expected.weights.index)
    assert_allclose(found.predict(frame), expected.predict(made), atol=1e-5)
    printed = predicted_by_the_command(found, frame[:9], tmp_path)
    assert_allclose(printed, expected.predict(made[:9]), atol=1e-4)

    errors = []
    for data in (tg.Tasks.from_formula(formula, frame), tg.Tasks.from_formula(plain, made)):
        train, test = data.split(0.7)
        errors.append(tg.fit(train, "yu").predict(test) - test.y)
    assert_allclose(*errors, atol=1e-5)


def test_a_pair_is_predicted_from_its_label_or_its_columns():
    fit = tg.fit(table(), "yu", formula="sales ~ price + (1 | shop:floor)")
    row = pd.DataFrame({"price": [1.0], "shop": ["a"], "floor": [2.0]})
    assert fit.predict(row) == fit.predict(row[["price"]], task="a:2")
    with pytest.warns(tg.TaskgroveWarning, match="not seen in training: 'a:7'"):
        fit.predict(row.assign(floor=7))
    with pytest.raises(tg.InputError, match="Missing or infinite values in column 'floor'"):
        fit.predict(row.assign(floor=np.nan))


def test_with_no_bar_a_prediction_needs_no_task(tmp_path):
    frame = table().assign(task=lambda f: f["age"])
    fit = tg.fit(frame, formula="sales ~ price + task")
    X = np.column_stack([np.ones(240), frame["price"], frame["task"]])
    expected = X @ np.linalg.lstsq(X, frame["sales"])[0]
    assert_allclose(fit.predict(frame[["price", "task"]]), expected, atol=0.01)
    assert_allclose(predicted_by_the_command(fit, frame, tmp_path), expected, atol=0.01)
    with pytest.raises(tg.InputError, match="no bar, and so no tasks"):
        fit.predict(frame, task="a")


def test_the_command_takes_a_task_beside_a_formula(tmp_path):
    table().to_csv(tmp_path / "rows.csv", index=False)
    source = Source(tmp_path / "rows.csv", formula=FORMULA, task="rater")
    assert set(source.read().tasks) == set(table()["rater"].astype(str))
    assert "task='rater'" in source.code()


@pytest.mark.slow
def test_the_report_describes_a_feature_that_is_also_the_task(tmp_path):
    tg.fit(table(), "yu", formula="sales ~ year + (1 | year)").report(
        tmp_path / "r.html", quick=True
    )
    assert '<span class="name">year</span></th><td>2,00' in (tmp_path / "r.html").read_text("utf-8")
