"""The scikit-learn estimators."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks
from tables import fit, shops

import taskgrove as tg
from taskgrove import MultitaskClassifier, MultitaskRegressor


def xy(likelihood="gaussian"):
    frame = shops(likelihood)
    return frame[["price", "shop", "size"]], frame["sales"]


# Each new shape compiles, and this model compiles least.
QUICK = tg.models.Pooled(root_scale=1.0, noise=0.3)


@pytest.mark.filterwarnings("ignore:The prior holds")
@pytest.mark.filterwarnings("ignore:task= names no column")
@parametrize_with_checks([MultitaskRegressor(model=QUICK), MultitaskClassifier(model=QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("estimator", [MultitaskRegressor(), MultitaskClassifier()], ids=repr)
def test_the_defaults_pass_the_checks_that_the_manual_says(estimator):
    inexact = {"check_sample_weight_equivalence_on_dense_data": "Its rows are fitted exactly."}
    expected = inexact if isinstance(estimator, MultitaskRegressor) else {}
    check_estimator(estimator, expected_failed_checks=expected, on_skip=None)


def test_weights_are_repeats_even_where_they_are_fractions():
    X, y = xy()
    weights = np.arange(240) % 3
    weighted = MultitaskRegressor("shop", model="yu").fit(X, y, weights)
    rows = X.index.repeat(weights)
    repeated = MultitaskRegressor("shop", model="yu").fit(X.loc[rows], y.loc[rows])
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-4)
    more = MultitaskRegressor("shop", model="yu").fit(X, y, 4.5 * weights)
    assert_allclose(more.fit_.weights_sd, weighted.fit_.weights_sd / 4.5**0.5, rtol=0.15)


def test_the_regressor_is_the_fit_whatever_holds_the_rows(fitted):
    X, y = xy()
    expected, model = fitted.predict(X), MultitaskRegressor(task="shop").fit(X, y)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(shops().iloc[:, ::-1]), expected)
    assert_array_equal(model.predict_interval(X, 0.5), fitted.predict_interval(X, prob=0.5))
    assert list(model.feature_names_in_) == ["price", "shop", "size"]
    assert model.fit_.tree == fitted.tree
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)

    numbered = X.assign(shop=np.repeat(range(6), 40))
    frames = pl.DataFrame(X.to_dict("list")), numbered.set_axis([5, 1, 0], axis=1)
    for rows in (X.to_numpy(), X.to_numpy().tolist(), numbered.to_numpy(), *frames):
        assert_allclose(MultitaskRegressor(task=1).fit(rows, list(y)).predict(rows), expected)
    model = MultitaskRegressor(task=1).fit(frames[1], y)
    assert_allclose(model.predict(frames[1].iloc[:, ::-1]), expected)


def test_the_classifier_keeps_its_classes():
    X, y = xy("logistic")
    model = MultitaskClassifier(task="shop").fit(X, y.map({0: "yes", 1: "no"}))
    assert list(model.classes_) == ["no", "yes"]
    expected = fit(shops("logistic").assign(sales=1 - y)).predict(X)
    assert_allclose(model.predict_proba(X), np.c_[1 - expected, expected])
    assert_array_equal(model.predict(X), np.where(expected > 0.5, "yes", "no"))


def test_a_grid_search_over_models_and_priors_in_a_pipeline():
    X, y = xy()
    scale = make_column_transformer(
        (StandardScaler(), ["price"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale, MultitaskRegressor(task="shop", model="yu"))
    grid = [
        {"multitaskregressor__model": ["pooled"]},
        {
            "multitaskregressor__model__scale": [0.001, 0.5],
            "multitaskregressor__model__spread": [0],
        },
    ]
    folds = list(StratifiedKFold(2).split(X, X["shop"]))
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=folds).fit(X, y)
    assert list(search.cv_results_["rank_test_score"]).index(1) == 2
    assert search.best_score_ > 0.85
    assert clone(search.best_estimator_)[-1].model.scale == 0.5
    assert pipeline[-1].model == "yu"


def test_mistakes_are_named():
    X, y = xy()
    for task, rows, message in (
        ("shp", X, "Did you mean 'shop'"),
        ("shop", X.to_numpy(), "set_output"),
        (3, X, "no position among 3"),
    ):
        with pytest.raises(tg.InputError, match=message):
            MultitaskRegressor(task=task).fit(rows, y)
    with pytest.raises(tg.InputError, match="same index in different orders"):
        MultitaskRegressor(task="shop").fit(X, y[::-1])
    with pytest.raises(tg.InputError, match="from 2 to 50 classes"):
        MultitaskClassifier(task="shop").fit(X, np.arange(240) % 60)
    with pytest.raises(tg.TaskgroveWarning, match="all rows are one task"):
        MultitaskRegressor().fit(X, y)
