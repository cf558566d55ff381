"""What R's record cannot say of a formula's functions: other spellings, new rows, and refusals."""

import json

import numpy as np
import pandas as pd
import pytest
from designs import NEW_ROWS, ROWS, bars_of, read
from numpy.testing import assert_allclose, assert_array_equal

import taskgrove as tg
from taskgrove._storage.schemas import schema_from_json, schema_to_json
from taskgrove.datasets._tasks import table_of


def table(formula, rows=ROWS, **options):
    return table_of(tg.Tasks.from_formula(formula, rows, **options))


def fixed(terms):
    recipes = read(f"y ~ {terms}")[2].fixed
    return np.column_stack([step.values(ROWS, name) for name, step in recipes.items()])


@pytest.mark.parametrize(
    ("spelling", "in_r"),
    [
        ("np.log(z) + np.power(x, 2) + np.square(z)", "log(z) + I(x^2) + I(z^2)"),
        ("{x**2 / z} + np.sin(2 * np.pi * z)", "I(x^2 / z) + sin(2 * pi * z)"),
        ("np.where(x > 0, x, 0) + np.clip(z, 3, 6)", "pmax(x, 0) + pmin(pmax(z, 3), 6)"),
        ("center(x) + I(z - z.mean())", "scale(x, scale = F) + scale(z, TRUE, FALSE)"),
        (
            "standardize(x) + I(z / np.std(z))",
            "I(scale(x) * sqrt(60/59)) + I(z / sd(z) * sqrt(60/59))",
        ),
        ("C(f, Treatment('b'))", 'relevel(f, "b")'),
        ("C(k, Treatment(reference=2))", 'relevel(factor(k), "2")'),
        ("C(f, Treatment(2)) + T(h, ref='yes')", 'relevel(f, "c") + relevel(h, "yes")'),
        ("C(f, base = 2) + C(k, contr.treatment(3, base = 3))", "relevel(f, 2) + relevel(k, 3)"),
        ("C(f, levels=['c', 'b', 'a'])", "forcats::fct_relevel(f, 'c', 'b')"),
        ("C(f, Sum) + S(h)", "C(f, contr.sum) + C(h, sum)"),
        ("B(h, 'yes') + I(flag == True)", "as.numeric(h == 'yes') + flag"),
        (
            "bs(z, knots=[3, 6], lower_bound=0, upper_bound=10)",
            "bs(z, NULL, c(3, 6), Bound = c(0, 10))",
        ),
        ("ns(z, knots = 1:2 * 3L)", "ns(z, knots = seq(3, 6, length.out = 2))"),
        ("Q('x') + d$z  # a comment", "`x` + z"),
        ("poly(x, 2)[, 2]", "I(c(poly(x, 3)[, 2]))"),
        ("I(x > 1 | !flag)", "I(!(x <= 1 && flag))"),
        ("I(ordered(f) >= 'b')", "I('a' != f)"),
        ("I(f == ifelse(x > 0, 'a', 'b'))", "I((x > 0 & f == 'a') | (x <= 0 & f == 'b'))"),
    ],
)
def test_another_spelling_gives_the_same_columns(spelling, in_r):
    assert_allclose(fixed(spelling), fixed(in_r), atol=1e-12)


@pytest.mark.parametrize(
    ("spelling", "in_lme4"),
    [
        ("diag(x + z | g)", "(x + z || g)"),
        ("us(x | g) + diag(0 + z | g)", "(x | g) + (0 + z | g)"),
        ("(1 | g) + (1 | item %in% g)", "(1 | g / item)"),
        ("(1 | paste0(g, '_', item))", "(1 | g:item)"),
    ],
)
def test_another_spelling_gives_the_same_bars(spelling, in_lme4):
    assert bars_of(read(f"y ~ {spelling}")[2]).keys() == bars_of(read(f"y ~ {in_lme4}")[2]).keys()


def test_diag_parts_a_factors_columns_and_a_double_bar_does_not():
    columns = {
        bars: [key[1:] for key in bars_of(read(f"y ~ {bars}")[2])]
        for bars in ("diag(f | g)", "(f || g)")
    }
    assert columns["diag(f | g)"] == [("(Intercept)",), ("fb",), ("fc",)]
    assert columns["(f || g)"] == [("(Intercept)",), ("fa", "fb", "fc")]


@pytest.mark.parametrize(
    ("bars", "merged"),
    [
        ("(1 | g) + (x | g)", [("(Intercept)", "x")]),
        ("(x | g) + (0 + k | g) + (z | g)", [("(Intercept)", "x", "z"), ("k",)]),
        ("(1 | g) + (0 + x | g) + (x + z | g)", [("(Intercept)", "x", "z")]),
        ("(x || g) + (z || g)", [("(Intercept)",), ("x",), ("z",)]),
    ],
)
def test_bars_that_repeat_a_column_are_merged(bars, merged):
    with pytest.warns(tg.TaskgroveWarning, match="'g' the same effect twice"):
        assert [key[1:] for key in bars_of(read(f"y ~ {bars}")[2])] == merged


def test_a_bar_without_brackets_is_lme4s_with_a_warning():
    with pytest.warns(tg.TaskgroveWarning, match="slopes have no fixed effect"):
        model = read("y ~ x + 1 | g")[2]
    assert (list(model.fixed), [key[1:] for key in bars_of(model)]) == ([], [("(Intercept)", "x")])


def test_a_dot_leaves_out_the_groupings_and_the_options_columns(tmp_path):
    rows = ROWS[["y", "x", "f", "g", "n", "id"]].assign(id=np.nan)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in (rows, tmp_path / "rows.csv"):
        found = table("y ~ . - ID + (1 | g)", data, sample_weight="n")
        assert [each.name for each in found.schema.columns] == ["x", "f"]
    with pytest.raises(tg.InputError, match="no column 'idd'"):
        table("y ~ . - idd + (1 | g)", rows)


def test_a_word_is_a_column_only_if_the_table_spells_it_so(tmp_path):
    rows = ROWS.assign(PI=ROWS["z"], T=ROWS["x"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in (rows, tmp_path / "rows.csv"):
        found = table("y ~ I(pi * T) + poly(z, 1, raw = T) + (1 | g)", data)
        assert_allclose(found.rows.X, np.column_stack([np.pi * ROWS["x"], ROWS["z"]]))


def test_every_recipe_is_saved_and_reads_a_row_as_it_did_in_training():
    formula = (
        "y ~ ns(z, 2) + bs(x, degree = 2) + ave(x, g) + I(k - mean(k)) + relevel(f, 'c') * I(x > 0)"
        " + ordered(item) + cut(z, c(-Inf, 4, Inf)) + ifelse(h == 'no', 'p', 'q') + (1 | g:flag)"
    )
    found = table(formula)
    loaded = schema_from_json(json.loads(json.dumps(schema_to_json(found.schema), allow_nan=False)))
    assert loaded == found.schema
    for place in (0, 17, 59):
        row = loaded.read(ROWS.iloc[[place]])
        assert_allclose(row.X[0], found.rows.X[place])
        assert row.task[0] == found.rows.task[place]
    assert loaded.read(ROWS[:0]).X.shape == (0, found.rows.X.shape[1])


def test_ave_keeps_a_known_groups_mean_and_works_out_a_new_ones():
    schema = table("y ~ ave(x, item) + (1 | g)").schema
    rows = NEW_ROWS[:4].assign(item=["u", "new", "new", "u"], x=[9.0, 1.0, 2.0, 9.0])
    with pytest.warns(tg.TaskgroveWarning, match="'new'. Each gets the mean of its own rows"):
        found = schema.read(rows).X[:, 0]
    known = ROWS.query("item == 'u'")["x"].mean()
    assert_allclose(found, [known, 1.5, 1.5, known])


def test_a_new_value_does_not_pass_for_the_label_of_an_old_one():
    schema = table("y ~ factor(k, labels = c(2, 3, 4)) + (1 | g)").schema
    with pytest.warns(tg.TaskgroveWarning, match=r"not seen in training: '3 \(new\)'"):
        assert_allclose(schema.read(ROWS[:1].assign(k=3)).X[0], schema.columns[0].shares)


def test_the_reference_level_reaches_the_effects_and_survives_a_split():
    data = tg.Tasks.from_formula("y ~ relevel(factor(k), '10') + (1 | g)", ROWS)
    for each in (data, data.split(0.8)[0]):
        names = table_of(each).schema.contrasts()[0]
        assert [name.rpartition("=")[2] for name in names] == ["intercept", "1", "2"]


def test_as_numeric_of_a_category_of_numbers_warns_that_it_gives_places():
    rows = ROWS.astype({"k": "category"})
    with pytest.warns(tg.TaskgroveWarning, match=r"as.numeric\(as.character\(k\)\)"):
        assert set(table("y ~ as.numeric(k) + (1 | g)", rows).rows.X[:, 0]) == {1, 2, 3}
    assert_array_equal(table("y ~ as.numeric(as.character(k))", rows).rows.X[:, 0], ROWS["k"])


def test_as_numeric_counts_a_dates_days_however_it_is_held():
    dates = pd.Timestamp("1970-02-01") + pd.to_timedelta(ROWS["k"], "D")
    schema = table("y ~ as.numeric(when)", ROWS.assign(when=dates)).schema
    for held in (dates, dates.dt.date, dates.dt.strftime("%Y-%m-%d")):
        rows = ROWS.assign(when=held)
        assert_array_equal(table("y ~ as.numeric(when)", rows).rows.X[:, 0], 31 + ROWS["k"])
        assert_array_equal(schema.read(rows).X[:, 0], 31 + ROWS["k"])
    with pytest.raises(tg.InputError, match="text such as 2024-03-31"):
        table("y ~ as.numeric(when)", ROWS.assign(when=dates.dt.strftime("%d/%m/%Y")))


@pytest.mark.parametrize(
    ("target", "likelihood", "expected"),
    [
        ("h['no']", "logistic", ROWS["h"] == "no"),
        ("h[no]", "logistic", ROWS["h"] == "no"),
        ("factor(h, levels = c('yes', 'no'))", "logistic", ROWS["h"] == "no"),
        ("p(s, n)", "binomial", ROWS["s"]),
        ("p(s, 30)", "binomial", ROWS["s"]),
        ("s | trials(n)", "binomial", ROWS["s"]),
        ("cbind(yes = s, no = n)", "binomial", ROWS["s"]),
        ("ordered(k)", "ordinal", ROWS["k"].rank(method="dense")),
        (
            "ordered(f, levels = c('c', 'a', 'b'))",
            "ordinal",
            ROWS["f"].map({"c": 1, "a": 2, "b": 3}),
        ),
    ],
)
def test_a_target_says_its_likelihood(target, likelihood, expected):
    data = tg.Tasks.from_formula(f"{target} ~ x + (1 | g)", ROWS)
    assert data.likelihood == likelihood
    assert_array_equal(data.y, expected)
    assert len(table_of(data).schema.read(ROWS)) == len(ROWS)


def test_a_row_is_unlabelled_if_any_of_its_targets_own_columns_is_missing():
    rows = ROWS.assign(y=ROWS["y"].mask(ROWS.index == 2), z=ROWS["z"].mask(ROWS.index == 5))
    for target in ("I(y - z)", "y > z"):
        data = tg.Tasks.from_formula(f"{target} ~ x + (1 | g)", rows, missing="unlabelled")
        assert np.flatnonzero(np.isnan(data.y)).tolist() == [2, 5]


@pytest.mark.parametrize(
    ("formula", "to_use"),
    [
        ("y ~ x, random = ~ 1 | g", "y ~ x + (1 | g)"),
        (
            "fixed = y ~ poly(x, 2), data = d, random = ~ x | g/item, method = 'ML'",
            "y ~ poly(x, 2) + (x | g/item)",
        ),
        ("y ~ x, random = list(g = pdDiag(~ x), item = ~ 1)", "y ~ x + (x || g) + (1 | g:item)"),
        (
            "y ~ x, random = ~1|g, correlation = corAR1(form = ~ k | g)",
            "y ~ x + (1 | g) + ar(k, g)",
        ),
        ("y ~ s(z) + s(g, bs = 're')", "y ~ s(z) + (1 | g)"),
        ('y ~ x + s(g, bs="re") + s(g, x, bs="re")', "y ~ x + (1 | g) + (0 + x | g)"),
        (
            'y ~ x + s(g, x, bs="re") + s(item, by = z, bs="re")',
            "y ~ x + (0 + x | g) + (0 + z | item)",
        ),
    ],
)
def test_the_error_for_nlme_and_mgcv_gives_the_formula_to_use(formula, to_use):
    with pytest.raises(tg.InputError, match=r"nlme|mgcv") as refusal:
        table(formula)
    assert str(refusal.value).splitlines()[0].endswith(f" {to_use}")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(f == 'bb')", "No row has the level 'bb'. Did you mean 'b'"),
        ("y ~ ifelse(x > 0, 'a', '')", "An empty label"),
        ("y ~ I(x * T)", "no such column"),
        ("y ~ log(T)", "The table has none called 'T'"),
        ("y ~ I(f > 'a')", "Labels have no order"),
        ("y ~ I(log(x) > 0)", "not a finite number"),
        ("y ~ I(mean(x))", "same in every row"),
        ("y ~ log(factor(k))", "gives labels"),
        ("y ~ log(ns(z, 2))", "cannot stand inside"),
        ("y ~ sqrtt(z)", r"Did you mean sqrt\(\)"),
        ("y ~ log(z, bse = 2)", "no option 'bse'"),
        ("y ~ ifelse(x > 0, 1)", r"It is written ifelse\(test, yes, no\)"),
        ("y ~ relevel(f, 'z')", "No row has the level 'z'"),
        ("y ~ relevel(factor(k), 10)", "A number counts the levels from 1"),
        ("y ~ relevel(f, ref = h)", "A level stands in quotes"),
        ("y ~ factor(f, levels = c('a', 'b'))", "Some rows have 'c'"),
        ("y ~ factor(f, labels = c('p', 'q'))", "a label for each"),
        ("y ~ C(f, Diff)", "The contrasts are"),
        ("y ~ cut(z, c(2, 5, 9))", "has no interval for the value in rows"),
        ("y ~ ns(z, knots = 20)", "strictly between"),
        ("y ~ ns(k, df = 6)", "Its knots must differ"),
        ("y ~ ns(z, df = 1e9)", "df is a whole number"),
        ("y ~ ns(z, knots = 1:1e9)", "within 1,000 values"),
        ("y ~ poly(x, z, degree = 2)", "raw is TRUE or FALSE|two columns"),
        ("y ~ ave(x, g, FUN = rank)", "FUN is one of"),
        ("y ~ ave(y, g)", "both sides"),
        ("y ~ a$x + b$z", "of one table"),
        ("y ~ x * (1 | g)", "added by itself"),
        ("y ~ x + (0 | g)", "Nothing varies"),
        ("y ~ (1 | g) + ar1(f + 0 | g)", r"write ar\(time, group\)"),
        ("y ~ g + (x | g)", "already gives each level of g its own mean"),
        ("y ~ f * h + (1 | g) + (1 | h:f)", "The fixed term f:h already"),
        ("cbind(s, n, k) ~ x", "For several targets"),
    ],
)
def test_what_would_be_misread_is_refused(formula, message):
    with pytest.raises(tg.InputError, match=message) as refusal:
        table(formula)
    assert type(refusal.value) is tg.InputError
