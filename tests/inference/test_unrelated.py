"""A task that has nothing in common with the others is flagged, and does them no harm."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from tables import LIKELIHOODS, SHOPS

import taskgrove as tg
from taskgrove.inference._em.long_edges import grafted
from taskgrove.inference._em.relatedness import left_out, log_evidence
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees.edges import Edges, stacked, unstacked
from taskgrove.models._trees.paths import shared_paths

SHARED = np.array([0.3, 1.5, -1.0])


def table(last, likelihood="gaussian", rows=40, seed=0):
    """The shops are nearly alike, but for the last one or two, which have these weights."""
    rng, task = np.random.default_rng(seed), np.repeat(range(6), rows)
    weights = np.vstack([SHARED + rng.normal(0, 0.05, (6 - len(np.atleast_2d(last)), 3)), last])
    X = rng.normal(size=(len(task), 2))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    y = (
        f + rng.normal(0, 0.5, len(f))
        if likelihood == "gaussian"
        else rng.logistic(size=len(f)) < f
    )
    return tg.Tasks.from_arrays(X, y, np.array(SHOPS)[task]), weights


@pytest.mark.parametrize("seed", range(3))
def test_the_evidence_of_one_task_given_the_others_is_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(4, 2, 3)), rng.normal(size=(4, 2))  # fewer rows than weights
    step, root = (f @ f.T for f in rng.normal(size=(2, 3, 3)))
    sites = Site(X.mT @ X, np.einsum("knd,kn->kd", X, y))

    def dense(tasks):
        rows, own = np.vstack(X[tasks]), np.kron(np.eye(len(tasks)), np.ones((2, 2)))
        covariance = rows @ root @ rows.T + own * (rows @ step @ rows.T) + np.eye(len(rows))
        values = y[tasks].ravel()
        at_zero = multivariate_normal(cov=np.eye(len(rows))).logpdf(values)
        return multivariate_normal(cov=covariance).logpdf(values) - at_zero

    roots, others = left_out(sites, step, Gaussian(np.zeros(3), root))
    np.testing.assert_allclose(others, [dense(np.delete(range(4), k)) for k in range(4)])
    given = log_evidence(sites, Gaussian(roots.mean, roots.covariance + step))
    np.testing.assert_allclose(given + others, dense(np.arange(4)))


def test_a_graft_leaves_the_others_tree_as_it_was():
    tree = Edges(np.array([3, 3, 4, 4]), np.array([0.25, 0.25, 1, 0.75]))
    apart = np.array([True, False, False, True, False])
    for lengths, ends in ((np.array([8.0, 1, 1, 4, 1]), [8, 4]), (None, [1, 1])):
        (whole,) = unstacked(grafted(stacked([tree]), apart, lengths))
        expected = np.zeros((5, 5))
        expected[np.ix_(~apart, ~apart)], expected[apart, apart] = shared_paths([tree]), ends
        np.testing.assert_allclose(shared_paths([whole]), expected)


@pytest.mark.parametrize(
    "last", [-SHARED, -3 * SHARED, [0.3, 0, 0], [0.3, -1, 1.5], [0, 5, 7.5]], ids=str
)
def test_an_unrelated_task_leaves_the_others_as_they_would_be_without_it(last):
    data, weights = table(last)
    fit, yu = tg.fit(data), tg.fit(data, "yu")
    without = tg.fit(tg.Tasks.from_frame(data.to_frame()[:200], "y", "task"))
    assert fit.unrelated == yu.unrelated == ("f",)

    def moved(other):
        return ((other.weights[:5] - without.weights) / without.weights_sd).abs().max(axis=None)

    assert moved(fit) < 0.35 < moved(yu)
    np.testing.assert_allclose(fit.weights_sd[:5], without.weights_sd, rtol=0.2)
    assert (np.abs(fit.weights.loc["f"] - weights[5]) < 3 * fit.weights_sd.loc["f"]).all()
    assert fit.noise.iloc[0] == pytest.approx(0.5, rel=0.12)
    assert fit.tree.clades()[frozenset("abcde")] == 1
    assert (fit.similarity.loc["f"].drop("f") == 0).all()


@pytest.mark.parametrize("noise_spread", [0.0, 0.5])
def test_beside_a_shared_block_it_has_no_say_in_the_variance_components(noise_spread):
    frame = table(-SHARED)[0].to_frame().assign(rater=np.arange(240) % 8)
    frame["y"] += np.linspace(-1, 1, 8)[frame["rater"]]
    frame.loc[200:, "rater"] += 8  # so that it tells nothing of the others' raters
    frame.loc[200:, "y"] += np.linspace(-2, 2, 8)[frame["rater"][200:] - 8]
    model = tg.models.WeightDiffusion(noise_spread=noise_spread)

    def components(rows):
        fit = tg.fit(
            tg.Tasks.from_formula("y ~ x0 + x1 + (x0 + x1 | task) + (1 | rater)", rows), model
        )
        found = fit.diagnostics.hyperparameters
        return fit.unrelated, rows["y"].std() * np.append(found["scales"], found["grouping_scale"])

    (flagged, sds), (_, without) = components(frame), components(frame[:200])
    assert flagged == ("f",)
    np.testing.assert_allclose(sds, without, rtol=0.05)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_it_is_flagged_in_the_diagnostics_and_in_a_saved_fit(likelihood, tmp_path):
    data, _ = table(-SHARED, likelihood)
    fit = tg.fit(data)
    fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    assert fit.diagnostics.converged
    assert "unrelated to the rest: 'f'" in str(loaded.diagnostics)
    assert "were set apart" in loaded._repr_html_()
    np.testing.assert_array_equal(loaded.predict(data), fit.predict(data))
    draws = loaded.to_arviz(prior=False)["posterior"]["weights"].mean(("chain", "draw"))
    assert (np.abs(draws.to_numpy() - fit.weights) < 0.2 * fit.weights_sd).all(axis=None)


@pytest.mark.parametrize("other", [[0, 1, 1.5], [0, 0, 0]], ids=str)
def test_two_unrelated_tasks_do_not_hide_each_other(other):
    assert tg.fit(table([-SHARED, other])[0], "yu").unrelated == ("e", "f")


def test_two_odd_tasks_that_are_alike_are_a_group():
    assert tg.fit(table([-SHARED, -SHARED])[0], "yu").unrelated == ()


def test_an_odd_task_stays_in_the_tree_for_an_unlabelled_one_like_it():
    frame = table([-SHARED, -SHARED])[0].to_frame()
    frame.loc[160:, ["x0", "y"]] += [3, -3 * SHARED[1]]
    hidden = frame.assign(y=frame["y"].mask(frame["task"] == "f"))
    data = tg.Tasks.from_frame(hidden, "y", "task", missing="unlabelled")
    fit = tg.fit(data, tg.models.WeightDiffusion(inputs="joint"))
    assert (
        np.mean((fit.predict(frame[200:]) - frame["y"][200:]) ** 2) < 5
    )  # and 25 among the others


def test_the_objective_is_still_the_evidence_of_all_the_rows():
    data, _ = table(-SHARED, "logistic")
    apart, star = (
        tg.fit(data, name).diagnostics.objective[-1] for name in ("weight-diffusion", "yu")
    )
    assert star < apart < star + 30


def test_the_report_flags_it(tmp_path):
    tg.fit(table(-SHARED)[0]).report(tmp_path / "report.html", quick=True)
    summary = (tmp_path / "report.html").read_text("utf-8").split("</dl>")[0]
    assert summary.count("unrelated to the rest: &#39;f&#39;") == 1


def test_with_its_own_noise_it_keeps_that_noise():
    frame = table(-SHARED)[0].to_frame()
    frame.loc[200:, "y"] += np.random.default_rng(1).normal(0, 2**0.5, 40)
    fit = tg.fit(
        tg.Tasks.from_frame(frame, "y", "task"), tg.models.WeightDiffusion(noise_spread=0.5)
    )
    assert fit.unrelated == ("f",)
    np.testing.assert_allclose(fit.noise, [0.5] * 5 + [1.5], rtol=0.3)


@pytest.mark.parametrize(
    "last", [SHARED, [9, 1.5, -1], 2 * SHARED], ids=["same", "level", "double"]
)
def test_a_task_that_differs_but_shares_its_slopes_is_not_flagged(last):
    assert tg.fit(table(last)[0], "yu").unrelated == ()


def test_opposite_clusters_are_groups_and_not_unrelated(fitted):
    assert fitted.unrelated == ()
    assert "No task clearly stands apart" in fitted._repr_html_()
    assert tg.fit(table(-SHARED)[0], "independent").unrelated is None


@pytest.mark.parametrize("spoil", ["scrambled", "flipped"])
@pytest.mark.slow
def test_on_sentiment_an_extra_task_costs_at_most_half_a_percent(spoil, data_dir):
    domains = ["apparel", "baby", "books", "dvd", "electronics", "music", "software", "video"]
    train, test = tg.datasets.load("sentiment", data_dir, tasks=domains).split(400, seed=7)
    extra = test.to_frame().query("domain == 'music'").sample(400, random_state=0)
    kept = test.to_frame().drop(extra.index)
    if spoil == "flipped":
        extra["positive"] = 1 - extra["positive"]
    else:
        extra.iloc[:, 2:] = np.random.default_rng(0).permutation(extra.iloc[:, 2:], axis=1)
    both = pd.concat([train.to_frame(), extra.assign(domain="extra")])
    fits = tg.fit(train), tg.fit(tg.Tasks.from_frame(both, "positive", "domain"))
    before, after = (-np.log(np.abs(1 - kept["positive"] - f.predict(kept))).mean() for f in fits)
    assert after < 1.005 * before
    assert [fit.unrelated for fit in fits] == [(), ("extra",)]
