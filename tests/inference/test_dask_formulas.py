"""Formulas, groupings and curves on Dask, held to the fit of the same rows in memory."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import cut, dask_frame
from scipy.special import expit

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.datasets._dask import terms, transforms
from taskgrove.datasets._tasks import table_of
from taskgrove.models import LinearMultitask, WeightDiffusion


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def pupils(rows=600, seed=0):
    """Sorted by arm and then by x, so that no partition is like the whole."""
    rng = np.random.default_rng(seed)
    school, room, rater = rng.integers([6, 3, 7], size=(rows, 3)).T
    frame = pd.DataFrame({"school": school, "room": room, "rater": [f"r{x}" for x in rater]})
    frame["x"], frame["z"] = rng.normal(size=rows), rng.gamma(2, size=rows)
    frame["year"] = 2000 + rng.integers(12, size=rows)
    frame["arm"] = pd.Categorical(rng.choice(["lo", "mid", "hi"], rows), ["lo", "mid", "hi"])
    frame["sex"] = rng.choice(["f", "m"], rows)
    f = np.sin(2 * frame["x"]) + rng.normal(0, 0.5, 6)[school] + rng.normal(0, 0.5, 7)[rater]
    f += rng.normal(0, 0.4, (6, 3))[school, room] * (1 + frame["x"] / 2) + (frame["arm"] == "hi")
    frame["y"] = 5 + f + rng.normal(0, 0.5, rows)
    frame["uneven"] = f + rng.normal(0, 0.2 + 0.4 * school)
    frame["count"], frame["n"] = rng.poisson(np.exp(f / 2)), rng.integers(1, 5, rows)
    frame["won"] = rng.binomial(frame["n"], expit(f))
    return frame.sort_values(["arm", "x"])


def on_dask(frame):
    return dask_frame(cut(frame, 40, 40, 330))


def assert_same_fit(fit, local, frame, tolerance):
    effects = fit.effects
    assert list(effects.index) == list(local.effects.index)
    for name in ("mean", "sd"):
        assert (abs(effects[name] - local.effects[name]) < tolerance * effects["sd"]).all()
    assert_allclose(fit.predict(on_dask(frame)).compute(), local.predict(frame), atol=tolerance)


@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ poly(year, 2) * arm + ns(z, 3) + scale(x) + (scale(x) || school)",
        "y ~ 0 + relevel(sex, 'm') + ave(z, rater) + cut(z, 3) + I(x > median(x)) + bs(z, 4)",
        "factor(y > 5) ~ ordered(arm) + interaction(sex, room) + year + (1 | year) + (1 | rater)",
        "y ~ s(x, by = sex) + sex + te(z, year) + offset(z / 9) + (1 | school:room)",
    ],
)
def test_a_formula_learns_from_partitions_what_it_learns_in_memory(formula):
    frame = pupils()
    frame.loc[frame.index[::50], "y"] = np.nan
    with pytest.warns(tg.TaskgroveWarning, match="[Dd]ropp|[Ll]eft out"):
        whole, parted = (
            table_of(tg.Tasks.from_formula(formula, rows, missing="drop"))
            for rows in (frame, on_dask(frame))
        )
    assert parted.schema.weight_names == whole.schema.weight_names
    assert parted.schema.contrasts()[0] == whole.schema.contrasts()[0]
    assert (parted.schema.target, parted.schema.structure) == (
        whole.schema.target,
        whole.schema.structure,
    )
    new = frame.dropna()[::7]
    first, second = (x.scaling.standardise(x.schema.read(new), x.schema) for x in (whole, parted))
    assert_allclose(second.X, first.X, atol=1e-9)
    assert_allclose(*(x.block.basis @ x.block.basis.T for x in (first, second)), atol=1e-6)
    assert_allclose(parted.scaling[2:4], whole.scaling[2:4])


RICH = "~ s(x) + arm + (x | school/room) + (1 | rater)"


@pytest.mark.parametrize(
    ("formula", "model", "options", "tolerance"),
    [
        (f"y {RICH}", "yu", {"sample_weight": "n"}, 1e-4),
        (f"uneven {RICH}", LinearMultitask(noise_spread=0.5), {}, 1e-4),
        ("uneven ~ x + (1 | school) + (0 + x | rater)", "yu", {}, 1e-4),
        ("y ~ s(x) + (1 | school/room)", WeightDiffusion(tree="((9,5),(0,1,2),(3,4));"), {}, 1e-4),
        (f"cbind(won, n - won) {RICH}", "yu", {}, 0.02),
        ("count ~ x + I(x^2) + (1 | school) + (1 | rater)", "yu", {"likelihood": "poisson"}, 0.02),
    ],
)
@pytest.mark.filterwarnings("ignore:Leaves of the tree")
def test_the_fit_is_that_in_memory(formula, model, options, tolerance):
    frame = pupils()
    local, fit = (tg.fit(x, model, formula=formula, **options) for x in (frame, on_dask(frame)))
    assert_same_fit(fit, local, frame, tolerance)
    assert fit.diagnostics.objective[-1] == pytest.approx(local.diagnostics.objective[-1], abs=0.01)
    assert record_of(fit).learned_noise == record_of(local).learned_noise == ("uneven" in formula)
    assert_allclose(fit.weights, local.weights, atol=tolerance)


def test_the_options_serve_too_and_a_large_table_gives_its_curves_a_sample(monkeypatch):
    frame = pupils(3000)
    options = {"target": "y", "task": "school", "features": ["x", "z"], "groupings": ["rater"]}
    local = tg.fit(frame, "yu", smooth=["x", "z"], **options)
    monkeypatch.setattr(terms, "MOST_SAMPLED", 0)
    monkeypatch.setattr(terms, "_LEAST_SAMPLED", 1000)
    data = tg.Tasks.from_dask(on_dask(frame), smooth=["x", "z"], **options)
    fit = tg.fit(data, "yu")
    curves = fit.curve("x"), local.curve("x")
    assert_allclose(curves[0]["x"], curves[1]["x"])
    assert np.std(fit.predict(data).compute() - local.predict(frame)) < 0.06  # of a noise of 0.9
    assert_allclose(fit.levels("rater"), local.levels("rater"), atol=0.01)


def test_a_folder_takes_a_formula_and_its_tasks_are_predicted(tmp_path):
    frame = pupils()
    frame.to_parquet(tmp_path / "rows", partition_cols=["school"], index=False)
    formula = "y ~ log(z) + arm + (1 | school) + (1 | rater)"
    data = tg.Tasks.from_formula(formula, tmp_path / "rows")
    fit, local = tg.fit(data, "yu"), tg.fit(frame, "yu", formula=formula)
    assert_allclose(fit.effects["mean"], local.effects["mean"], atol=1e-6)
    assert_allclose(np.sort(fit.predict(data).compute()), np.sort(local.predict(frame)), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | school) + ar(x, school)", r"ar\(x, school\) needs the rows in memory"),
        ("y ~ ns(z, 3) + (1 | school)", "every value at once.*up to 100 rows"),
        ("y ~ log(x) + (1 | school)", r"In partition 0: 'log\(x\)' is not a finite number"),
        ("y ~ xx + (1 | school)", "no column 'xx'"),
        ("y ~ (1 | school) + (1 | I(2 * school))", "splits the rows just as"),
        ("ordered(room) ~ x + (1 | school)", "'ordinal' needs the rows in memory"),
    ],
)
def test_what_is_not_served_is_refused_by_name(formula, message, monkeypatch):
    monkeypatch.setattr(transforms, "MOST_GATHERED", 100)
    with pytest.raises(tg.InputError, match=message):
        tg.Tasks.from_formula(formula, on_dask(pupils()))
