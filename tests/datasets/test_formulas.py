"""Formulas, against patsy's matrices and NumPy, and what they refuse."""

import builtins
import json
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tables import BLOCK, rated_shops, tasks

import taskgrove as tg
from taskgrove._storage.schemas import schema_from_json, schema_to_json
from taskgrove.datasets._tasks import table_of


def frame(seed=0):
    rng = np.random.default_rng(seed)
    more = {"kind": rng.choice(["new", "old"], 240), "floor": rng.integers(1, 4, 240)}
    return rated_shops(seed=seed).assign(**more)


def columns(formula, data=None):
    data = tg.Tasks.from_formula(formula, frame() if data is None else data)
    return pd.DataFrame(table_of(data).rows.X, columns=data.features)


def test_it_is_the_table_of_the_same_options():
    formula = "sales ~ price + size + s(age) + (price | shop) + (1 | rater)"
    found = tg.fit(tg.Tasks.from_formula(formula, rated_shops()), "yu")
    assert_array_equal(found.weights, tg.fit(tasks(rated_shops(), **BLOCK), "yu").weights)
    assert f"Formula: {formula}\n" in found.summary()
    assert f"Formula: {formula}\n" in tg.fit(tasks(rated_shops(), **BLOCK), "yu").summary()


@pytest.mark.parametrize(
    "terms",
    [
        "price * size",
        "price * kind",
        "kind * C(floor)",
        "kind / price",
        "price:kind",
        "(price + size + kind)**2",
        "price * kind * rater - price:kind:rater",
        "1 + price + I(size * age + 1):kind",
    ],
)
def test_its_columns_span_what_patsys_do(terms):
    data = tg.Tasks.from_formula(f"sales ~ {terms} + (1 | shop)", frame())
    names, contrasts = table_of(data).schema.contrasts()
    ours = np.column_stack([np.ones(240), table_of(data).rows.X])[:, (contrasts > 0)[1:].any(0)]
    theirs = np.asarray(patsy.dmatrix(terms, frame()))
    assert len(names) == theirs.shape[1]
    assert np.linalg.matrix_rank(np.column_stack([np.ones(240), ours])) == len(names)
    assert np.linalg.matrix_rank(np.hstack([ours, theirs])) == len(names)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(age)", lambda f: np.log(f.age)),
        ("sqrt(log1p(age))", lambda f: np.sqrt(np.log1p(f.age))),
        ("scale(age)", lambda f: (f.age - f.age.mean()) / f.age.std()),
        ("I(-price^2)", lambda f: -(f.price**2)),
        ("I((-price)^2)", lambda f: f.price**2),
        ("I(age^0.5^2)", lambda f: f.age**0.25),
        ("I(2^-price)", lambda f: 2**-f.price),
        ("I(age - price - 2 * size/4)", lambda f: f.age - f.price - f["size"] / 2),
        ("I(age - (price - 1))", lambda f: f.age - f.price + 1),
    ],
)
def test_transforms_and_their_names(term, expected):
    assert_allclose(columns(f"sales ~ {term} + (1 | shop)")[term], expected(frame()))


def test_poly_is_rs():
    found = columns("sales ~ poly(age, 3) + (1 | shop)")
    q, r = np.linalg.qr(np.vander(frame()["age"] - 40, 4, increasing=True))
    assert_allclose(found, (q * np.sign(r.diagonal()))[:, 1:], atol=1e-9)
    assert list(found) == ["poly(age, 3)1", "poly(age, 3)2", "poly(age, 3)3"]


def test_transforms_are_applied_again_with_the_training_constants(tmp_path):
    formula = (
        "sales ~ scale(age) + poly(size, 2) + kind * price + (price | shop) + (1 | shop:floor)"
    )
    found = tg.fit(tg.Tasks.from_formula(formula, frame()), "yu")
    whole = found.predict(frame())
    found.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    part = frame().iloc[::7]
    assert_allclose(loaded.predict(part.drop(columns="sales")), whole[::7])
    assert_allclose(loaded.predict(tg.Tasks.from_formula(formula, part)), whole[::7])
    assert_allclose(loaded.predict(part[:1].drop(columns="shop"), task="a"), whole[:1])
    assert loaded.levels("shop:floor").index[0] == "a:1"
    train, test = tg.Tasks.from_formula(formula, frame()).split(0.5)
    again = tg.fit(train, "yu")
    assert_array_equal(again.predict(test), again.predict(frame().loc[test.to_frame().index]))


def test_names_may_hold_dots_or_stand_in_backticks():
    odd = {"price": "unit.price", "size": "m² (net)", "shop": "the shop", "age": "_age"}
    formula = "sales ~ unit.price + `m² (net)` + log(_age) + (`m² (net)` | `the shop`)"
    assert list(columns(formula, frame().rename(columns=odd))) == [
        "unit.price",
        "m² (net)",
        "log(_age)",
    ]


def test_nesting_and_labels_that_hold_a_colon():
    rows = pd.DataFrame({"a": ["x:y", "x"] * 4, "b": ["z", "y:z", "w", "w"] * 2, "y": range(8)})
    (nested,) = table_of(
        tg.Tasks.from_formula("y ~ 1 + (1 | a/b)", rows)
    ).schema.structure.groupings
    assert (nested.name, len(nested.levels)) == ("a:b", 4)


def test_gaps_and_a_transformed_target():
    rows = frame().assign(price=lambda f: f["price"].mask(f.index == 5), unused=np.nan)
    with pytest.warns(tg.TaskgroveWarning, match="Dropped 1 of 240"):
        data = tg.Tasks.from_formula("log(age) ~ I(2 * price) + (1 | shop)", rows, missing="drop")
    assert_allclose(data.y, np.log(rows["age"].drop(5)))
    assert_array_equal(data.to_frame()["price"], rows["price"].drop(5))
    with pytest.raises(
        tg.InputError, match=r"'log\(size\)' is not a finite number in rows .*'size' is -"
    ):
        tg.Tasks.from_formula("sales ~ log(size) + (1 | shop)", rows)


def test_few_levels_that_look_partly_numeric_are_levels_with_a_warning():
    rows = frame().assign(floor=lambda f: f["floor"].astype(str).replace("3", "3+"))
    with pytest.warns(tg.TaskgroveWarning, match=r"taken for levels.*Write C\(floor\)"):
        assert list(columns("sales ~ floor + (1 | shop)", rows)) == [
            "floor=1",
            "floor=2",
            "floor=3+",
        ]


@pytest.mark.parametrize(
    ("formula", "message", "marked"),
    [
        ("sales ~ prize + (1 | shop)", "no column 'prize'.*'price'", "prize"),
        ("sales ~ price size + (1 | shop)", "'size' was not expected", "size"),
        ("sales ~ price + (1 | shop", "bracket open", ""),
        ("sales ~ price + (1 | shop))", r"'\)' was not expected", ")"),
        ("sales ~ (1 | rater) + 1 | shop", "stands in brackets", "| shop"),
        ("sales ~ price + @ + (1 | shop)", "Unexpected character", "@"),
        ("sales ~ `price + (1 | shop)", "never closed", "`price"),
        ("sales ~ price ~ (1 | shop)", "only one ~", "~ (1"),
        ("price + (1 | shop)", "starts with its target", "price"),
        ("sales ~ price^2 + (1 | shop)", r"write I\(x\^2\)", "^2"),
        ("sales ~ price:offset(age) + (1 | shop)", "a term of its own", "offset"),
        ("sales ~ rcs(age, 3) + (1 | shop)", r"write ns\(x", "rcs"),
        ("sales ~ s(age, m=5) + (1 | shop)", "no option", "s(age"),
        ("sales ~ s(age):price + (1 | shop)", "stands alone", "s(age"),
        ("sales ~ poly(age, 0) + (1 | shop)", "from 1 to 10", "poly"),
        ("sales ~ cbind(price, age) + (1 | shop)", "It stands before the ~", "cbind"),
    ],
)
def test_a_refusal_says_why_and_points_at_the_place(formula, message, marked):
    with pytest.raises(tg.InputError, match=message) as refusal:
        tg.Tasks.from_formula(formula, frame())
    *_, shown, mark = str(refusal.value).splitlines()
    assert mark.strip() == "^"
    if marked is not None:
        assert shown[mark.index("^") :].startswith(marked)
        assert bool(shown[mark.index("^") :]) == bool(marked)


@pytest.mark.parametrize(
    "formula",
    [
        "sales ~ " + "(" * 5000 + "price" + ")" * 5000 + " + (1 | shop)",
        "sales ~ " + "-" * 5000 + "price + (1 | shop)",
        "sales ~ " + "price:" * 2000 + "size + (1 | shop)",
        "sales ~ " + "price + " * 100_000 + "(1 | shop)",
        "sales ~ " + " * ".join(f"x{n}" for n in range(60)) + " + (1 | shop)",
        "sales ~ (" + " + ".join(f"x{n}" for n in range(99)) + ")^10 + (1 | shop)",
    ],
    ids=range(6),
)
def test_an_absurd_formula_is_refused(formula):
    with pytest.raises(tg.InputError, match=r"too deeply|the limit|over 1,000 terms"):
        tg.Tasks.from_formula(formula, frame())


@pytest.mark.parametrize(
    "term",
    [
        "I(open('ran', 'w'))",
        "eval('1')",
        "np.save(age)",
        "__import__('os').mkdir('ran')",
        "{exit()}",
    ],
)
def test_a_formula_never_runs_code(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tg.InputError):
        tg.Tasks.from_formula(f"sales ~ {term} + (1 | shop)", frame())
    assert not list(tmp_path.iterdir())


def test_nor_does_one_that_is_loaded(monkeypatch):
    rows = frame().rename(columns={"price": "True"})
    formula = "sales ~ log(age) + True + (1 | shop)"
    tg.Tasks.from_formula(formula, rows)  # which imports what it needs
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "eval", None)
        patch.setattr(builtins, "exec", None)
        schema = table_of(tg.Tasks.from_formula(formula, rows)).schema
        stored = json.loads(json.dumps(schema_to_json(schema)))
        stored["formula"]["text"] = "1 / 0"
        assert_array_equal(schema_from_json(stored).read(rows).X, schema.read(rows).X)
    stored["formula"]["recipes"][0]["step"]["kind"] = "eval"
    with pytest.raises(ValueError, match="the step 'eval'"):
        schema_from_json(stored)


LEAVES = st.sampled_from(["price", "age", "kind", "floor", "rater", "shop", "sales", "1", "0", "2"])
TREES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from("++*:/-^|"), inner),
        st.builds("{}({})".format, st.sampled_from(["", "", "C", "s", "I", "log", "scale"]), inner),
        st.builds("{}({}, 2)".format, st.sampled_from(["poly", "ns", "cut", "relevel"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["ave", "pmax", "te"]), inner, inner),
        st.builds("s({}, by = {})".format, inner, inner),
        st.builds("I({} > {})".format, inner, inner),
    ),
    max_leaves=5,
)
NOISE = st.text("ab1. `'\"~+-*/:^|(),=<²\n\0", max_size=6)


@pytest.mark.slow
@settings(max_examples=300)
@given(TREES, st.sampled_from(["1", "1", "price"]) | TREES, st.just("") | st.just("") | NOISE)
def test_a_random_formula_is_refused_as_it_is_read_or_else_is_fitted(fixed, varying, noise):
    formula = f"sales ~ price + {fixed}{noise} + ({varying} | shop)"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tg.TaskgroveWarning)
        try:
            data = tg.Tasks.from_formula(formula, frame())
        except tg.InputError:
            return
        # A formula that was accepted must be fitted, and must predict its own rows.
        assert np.isfinite(tg.fit(data, "pooled").predict(frame())).all()
