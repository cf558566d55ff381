"""Curves, interactions and tasks' own curves that a fit finds unasked."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report_pages import report_of
from tables import TARGETS, TRIALS

import taskgrove as tg

TASKS, ROWS = 16, 70
PLANTED = {
    "dose": lambda d, own: 1.2 * np.sin(1.6 * d.dose),
    "age:plan": lambda d, own: 1.2 * (d.age - 50) / 10 * (d.plan == "gold"),
    "week | clinic": lambda d, own: 1.3 * own * np.cos(2 * np.pi * d.week / 12),
}


def clinics(planted=tuple(PLANTED), likelihood="gaussian", seed=0, rows=ROWS):
    """The tasks' own curves are the same for every seed, and have a mean of zero."""
    rng = np.random.default_rng(seed)
    task = np.arange(TASKS).repeat(rows)
    frame = pd.DataFrame(
        {
            "clinic": task,
            "dose": rng.normal(size=len(task)),
            "age": rng.normal(50, 10, len(task)),
            "plan": rng.choice(["basic", "gold", "silver"], len(task)),
            "week": rng.integers(13, size=len(task)),
        }
    )
    own = np.linspace(-1, 1, TASKS)[task]
    f = 0.5 * np.sin(task) + 0.02 * (frame.age - 50) + sum(PLANTED[x](frame, own) for x in planted)
    return frame.assign(y=TARGETS[likelihood](f.to_numpy(), rng))


def table(frame, **options):
    return tg.Tasks.from_frame(frame, "y", "clinic", **options)


@pytest.fixture(scope="module")
def fit():
    return tg.fit(table(clinics()))


@pytest.mark.parametrize("name", PLANTED)
def test_each_kind_of_term_is_found_alone(name):
    found = tg.fit(table(clinics([name])), "yu").found
    assert list(found.index) == [name]
    assert found.loc[name, "evidence"] > 20


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", TARGETS)
def test_all_three_are_found_under_every_likelihood(likelihood):
    frame, options = clinics(likelihood=likelihood), {"likelihood": likelihood, "na": []}
    if likelihood in ("binomial", "beta-binomial"):
        frame, options = frame.assign(n=TRIALS), options | {"trials": "n"}
    found = tg.fit(table(frame, **options), "yu").found
    assert set(found.index[:3]) == set(PLANTED)


def test_a_straight_table_gets_just_the_fit_of_lines():
    frame = clinics([])
    default, lines = (tg.fit(table(frame, smooth=smooth)) for smooth in (None, []))
    assert default.found.empty
    assert_allclose(default.predict_interval(frame), lines.predict_interval(frame), atol=1e-12)
    assert_allclose(np.diff(default.curve("dose")["mean"], 2), 0, atol=1e-9)


def test_few_straight_tables_have_any_term():
    frames = (clinics([], seed=seed, rows=12) for seed in range(40))
    assert sum(len(tg.fit(table(frame), "pooled").found) > 0 for frame in frames) <= 4


@pytest.mark.parametrize("likelihood", ["gaussian", "logistic", "poisson"])
@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
def test_copies_and_weights_do_not_pass_for_terms(likelihood):
    found = 0
    for seed in range(4):
        frame = clinics([], likelihood, seed, rows=15)
        weights = np.random.default_rng(seed).lognormal(4, 1, len(frame))
        for rows, options in (
            (pd.concat([frame] * 4), {}),
            (frame.assign(w=weights), {"sample_weight": "w"}),
            (frame.assign(w=weights.round()), {"sample_weight": "w"}),
        ):
            found += len(tg.fit(table(rows, likelihood=likelihood, **options), "pooled").found) > 0
    assert found <= 3


def test_counted_cells_keep_their_evidence():
    cells = pd.DataFrame(product(range(8), range(6), [0, 1]), columns=["clinic", "dose", "y"])
    chance = 0.5 + 0.08 * np.cos(cells["dose"] * 1.3)
    cells["n"] = (200 * np.where(cells["y"], chance, 1 - chance)).round()
    assert list(tg.fit(table(cells, sample_weight="n"), "pooled").found.index) == ["dose"]


def test_overdispersion_does_not_pass_for_terms():
    def counts(seed):
        frame = clinics([], seed=seed, rows=20)
        rng = np.random.default_rng(seed)
        means = np.exp(1.5 + frame["dose"] / 2) * rng.exponential(size=len(frame))
        return table(frame.assign(y=rng.poisson(means)), likelihood="poisson")

    with pytest.warns(tg.TaskgroveWarning, match="overdispersed"):
        fits = [tg.fit(counts(seed), "yu") for seed in range(12)]
    assert sum(len(fit.found) > 0 for fit in fits) <= 2


def test_new_rows_are_predicted_nearly_to_the_noise_and_covered(fit):
    new = clinics(seed=1)
    assert np.sqrt(np.mean((fit.predict(new) - new.y) ** 2)) < 0.56
    lower, upper = fit.predict_interval(new).T
    assert 0.87 < new.y.between(lower, upper).mean() < 0.93


@pytest.mark.filterwarnings("ignore:Tasks not seen")
def test_a_new_task_is_least_sure_where_the_tasks_curves_differ_most(fit):
    rows = pd.DataFrame(
        {"clinic": "new", "dose": 0.0, "age": 50.0, "plan": "basic", "week": [3, 6]}
    )
    for given in (rows, rows.drop(columns="clinic")):
        at_the_node, at_the_peak = np.ptp(fit.predict_interval(given), axis=1)
        assert at_the_peak > at_the_node


def test_overall_effects_stay_average_effects(fit):
    frame = clinics()
    expected = 0.02 + 0.12 * np.mean(frame.plan == "gold")
    assert fit.effects.loc["age", "mean"] == pytest.approx(expected, abs=0.004)
    assert fit.slopes("age")["mean"].item() == pytest.approx(expected, abs=0.004)
    assert_allclose(fit.slopes("age", by="plan")["mean"], [0.02, 0.14, 0.02], atol=0.012)


@pytest.mark.parametrize("name", ["dose", "age"])
def test_a_curve_is_the_mean_prediction_with_its_feature_set(fit, name):
    frame = clinics()
    curve = fit.curve(name).iloc[5::12]
    means = [fit.predict(frame.drop(columns="clinic").assign(**{name: x})).mean() for x in curve.x]
    assert_allclose(curve["mean"], means, atol=0.01)


def test_the_tables_of_a_pair_and_of_the_tasks_curves_are_mean_predictions_too(fit):
    frame = clinics()
    for row in fit.curve("age:plan").iloc[::25].itertuples():
        rows = frame.drop(columns="clinic").assign(age=row.x, plan=row.level)
        assert row.mean == pytest.approx(fit.predict(rows).mean(), abs=0.01)
    for row in fit.curve("week | clinic").iloc[::150].itertuples():
        rows = frame.assign(week=row.x, clinic=row.level)
        assert row.mean == pytest.approx(fit.predict(rows).mean(), abs=0.01)


def test_the_summary_words_each_term(fit):
    text = str(fit.summary())
    assert "The effect of 'dose' bends: it goes up and down" in text
    assert "The effect of 'age' depends on 'plan': from " in text
    assert "where that is 'gold'" in text
    assert "Each 'clinic' has its own curve in 'week'" in text


def test_the_features_units_and_the_rows_order_change_nothing():
    frame = clinics()
    other = frame.assign(age=2000 + frame.age / 7, dose=1e6 * frame.dose)
    first, second = (tg.fit(table(x), "yu") for x in (frame, other.sample(frac=1, random_state=0)))
    assert list(first.found.index) == list(second.found.index)
    assert_allclose(first.predict(frame), second.predict(other), atol=1e-3)


def test_a_saved_fit_has_them_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, new = tg.load(tmp_path / "fit.nc"), clinics(seed=1, rows=3)
    pd.testing.assert_frame_equal(loaded.found, fit.found)
    assert_allclose(loaded.predict_interval(new), fit.predict_interval(new))
    assert str(loaded.summary()) == str(fit.summary())
    assert list(loaded.refit(data=clinics(), spread=0.5).found.index) == list(fit.found.index)


def test_a_loaded_fit_swaps_a_prior_without_its_rows(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, new = tg.load(tmp_path / "fit.nc"), clinics(seed=1, rows=3)
    from_sums, from_rows = (each.refit(scale=0.05) for each in (loaded, fit))
    assert_allclose(from_sums.predict_interval(new), from_rows.predict_interval(new), atol=0.05)
    assert_allclose(from_sums.noise, fit.noise)
    assert_allclose(from_sums.found["size"], from_rows.found["size"], rtol=0.05)
    with pytest.raises(tg.InputError, match="A refit of the noise"):
        loaded.refit(noise=0.3)


@pytest.mark.parametrize(
    ("model", "method", "cause"),
    [("xue", "em", "The model 'xue'"), ("weight-diffusion", "hard-em", "The method 'hard-em'")],
)
@pytest.mark.slow
def test_what_cannot_take_them_fits_lines_and_says_so(model, method, cause):
    lines = tg.fit(table(clinics(rows=20)[["clinic", "dose", "age", "y"]]), model, method)
    assert lines.found.empty
    assert f"{cause} finds no curves or interactions" in str(lines.diagnostics)


def test_pooled_tasks_get_no_curves_of_their_own():
    assert set(tg.fit(table(clinics()), "pooled").found["kind"]) == {"curve", "interaction"}


def test_a_refit_on_more_rows_searches_them_all():
    few, more = clinics(rows=2, seed=3), clinics()
    first = tg.fit(table(few), "yu")
    assert "week | clinic" not in first.found.index
    assert set(first.refit(data=pd.concat([few, more])).found.index) == set(PLANTED)


def test_a_shared_feature_gets_no_curve_for_each_task():
    found = tg.fit(table(clinics(), varying=["dose"]), "yu").found
    assert "week | clinic" not in found.index


def test_a_known_tree_may_have_more_leaves_than_the_table_has_tasks():
    frame = clinics()
    tree = f"(({','.join(map(str, range(TASKS - 1, -1, -1)))}),spare);"
    with pytest.warns(tg.TaskgroveWarning, match="Leaves of the tree with no rows"):
        known = tg.fit(table(frame), tg.models.WeightDiffusion(tree=tree))
    assert np.std(known.predict(frame) - frame.y) < 0.52


def test_each_fold_finds_its_own(monkeypatch):
    from taskgrove.datasets._tables import table as tables

    sizes, search = [], tables.found_terms
    monkeypatch.setattr(
        tables, "found_terms", lambda rows, *x: sizes.append(len(rows)) or search(rows, *x)
    )
    tg.compare(table(clinics(rows=20)), ["yu", "pooled"], folds=2)
    assert sizes == [TASKS * 10] * 2


@pytest.mark.slow
def test_a_formulas_report_gives_the_formula_that_adds_what_would_be_found(tmp_path):
    frame = clinics()
    plain = tg.fit(frame, "yu", formula="y ~ dose + age + plan + week + (week | clinic)")
    assert plain.found.empty
    text = report_of(plain, tmp_path, quick=True).words
    assert "the effect of 'age' depends on 'plan'" in text
    terms = ["s(dose)", "s(age, by = plan)", 's(week, clinic, bs = "fs")']
    assert all(f"+ {term}" in text for term in terms)

    new = clinics(seed=1)
    whole = tg.fit(frame, "yu", formula=f"y ~ {' + '.join(terms)} + (week | clinic)")
    assert np.sqrt(np.mean((whole.predict(new) - new.y) ** 2)) < 0.56
    text = report_of(whole, tmp_path, quick=True).words
    assert "finds no curve or interaction that this fit lacks" in text


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ s(week, clinic, bs = 'fs')", r"add \(week \| clinic\)"),
        ("y ~ s(week, plan, bs = 'fs') + (1 | clinic) + (1 | plan)", "Only the task"),
    ],
)
def test_only_the_task_can_have_its_own_curves(formula, words):
    with pytest.raises(tg.InputError, match=words):
        tg.Tasks.from_formula(formula, clinics())


@pytest.mark.slow
def test_the_questions_the_report_and_arviz_take_found_terms(fit, tmp_path):
    assert set(fit.tests().index) == {"dose", "age", "plan", "week"}
    assert 0.8 < fit.r2["conditional"] < 0.9
    assert fit.simulate(clinics(), seed=0).std() == pytest.approx(clinics().y.std(), rel=0.2)
    assert np.isfinite(fit.draws(clinics(rows=1).drop(columns="clinic"))).all()
    assert "noise" in fit.variation.index
    assert set(fit.to_arviz(prior=False)["posterior"]["curve"].to_numpy()) == set(PLANTED)
    pictures = report_of(fit, tmp_path, quick=True).pictures
    titles = ["Curve of dose", "Curves of age, by plan", "Curves of week, by clinic"]
    assert set(titles) <= pictures.keys()


def test_the_report_does_not_deny_an_interaction_that_averages_to_nothing(tmp_path):
    frame = clinics([])
    frame["y"] += 1.5 * np.cos(2 * frame["dose"]) * (frame["plan"] == "gold")
    page = report_of(tg.fit(table(frame), "yu"), tmp_path, quick=True)
    assert "The effect of 'dose' depends on 'plan'" in page.words
    assert "does not clearly depend" not in page.words


@pytest.mark.mcmc
@pytest.mark.filterwarnings("ignore:MCMC did not converge")
def test_nuts_takes_them_as_given():
    frame = clinics(rows=25).drop(columns="plan").query("clinic % 2 == 0")
    em = tg.fit(table(frame), "yu")
    mcmc = em.refit(method=tg.inference.NUTS(warmup=100, draws=400, max_tree_depth=5, chains=1))
    assert {"dose", "week | clinic"} <= set(mcmc.found.index) == set(em.found.index)
    assert np.abs(mcmc.predict(frame) - em.predict(frame)).mean() < 0.05


def test_many_rows_are_predicted_as_a_few_are(fit):
    """The terms' columns are made in chunks."""
    frame = clinics(seed=1)
    many = pd.concat([frame] * 20, ignore_index=True)
    assert_allclose(fit.predict(many), np.tile(fit.predict(frame), 20), atol=1e-10)
