"""Weaker and stronger priors, and the conclusions that change under them."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from tables import POSITIVE_FAMILIES, fit, shops, tasks

import taskgrove as tg
from taskgrove._evaluation.conclusions import changes
from taskgrove.datasets._families import family_named
from taskgrove.models import LKJ, InverseWishart, LinearMultitask, WeightDiffusion
from taskgrove.models._editing.spelling import model_code
from taskgrove.models._editing.swapping import adjustable, loosened
from taskgrove.models._priors import FORMS
from taskgrove.models._priors.prior import stretched

FAMILIES = POSITIVE_FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stretched_prior_is_that_of_a_larger_value(family):
    prior = family(*(0.25, 1.5)[: len(FORMS[family.__name__].arguments)])
    x = np.array([0.3, 0.9])
    assert_allclose(stretched(prior, 4).log_prob(4 * x), prior.log_prob(x) - np.log(4), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The data overruled")
def test_a_folded_prior_is_varied_too():
    prior = dist.FoldedDistribution(dist.Normal(0.0, 0.02))
    found, expected = (
        tg.sensitivity(fit(shops(), LinearMultitask(scale=each)), folds=None).fits["weaker priors"]
        for each in (prior, dist.HalfNormal(0.02))
    )
    assert_allclose(found.weights, expected.weights, atol=1e-4)
    assert "scale=...,  # put your own" in model_code(LinearMultitask(scale=prior))


def test_every_prior_that_bears_on_the_fit_moves():
    model = WeightDiffusion(root_scale=2.0, noise_spread=0.2)
    weaker = loosened(model, adjustable(model, family_named("gaussian"), 3), 4, 3, 2)
    assert (weaker.scale.scale, weaker.root_scale, weaker.noise.scale) == (4, 8, 4)
    assert (weaker.spread, weaker.noise_spread, weaker.correlation) == (1.4, 0.4, LKJ(11.125 / 4))
    model = LinearMultitask(covariance=InverseWishart(5, 2))
    assert adjustable(model, family_named("logistic"), 3) == ["root_scale", "covariance"]
    assert loosened(model, ["covariance"], 0.25, 3, 2).covariance == InverseWishart(5, 0.5)


def test_a_model_is_spelled_as_the_python_that_makes_it():
    model = WeightDiffusion(
        noise=dist.Gamma(2, 1 / 3), covariance=InverseWishart(), tree="(a,'b''s');", root_scale=0.1
    )
    again = eval(model_code(model), {"tg": tg, "dist": dist})
    assert (again.tree, again.covariance, again.root_scale) == (model.tree, model.covariance, 0.1)
    assert (again.noise.concentration, again.noise.rate) == (2, 1 / 3)


def test_with_many_rows_nothing_changes_and_the_refits_are_the_real_ones(fitted):
    result = tg.sensitivity(fitted, folds=2)
    assert result.robust
    assert repr(result).startswith("No conclusion changes")
    assert list(result.table.index) == ["weaker priors", "stronger priors"]
    quarter = dist.HalfNormal(0.25)
    fields = {"scale": quarter, "noise": quarter, "root_scale": dist.Pareto(2.5 / 4, 1.0)}
    expected = fit(shops(), WeightDiffusion(**fields, spread=0.35, correlation=LKJ(4 * 11.125)))
    assert_allclose(result.fits["stronger priors"].weights, expected.weights, atol=3e-3)
    shifts = ((expected.weights - fitted.weights) / fitted.weights_sd).abs()
    assert result.table["max_shift"].iloc[1] == pytest.approx(shifts.max(axis=None), abs=0.03)


def test_another_seed_changes_no_conclusion(fitted):
    assert not [
        c for seed in range(1, 6) for c in changes(fitted._record, fit(shops(), seed=seed)._record)
    ]


def test_the_prior_that_decides_is_found():
    result = tg.sensitivity(
        fit(shops(), LinearMultitask(scale=0.05, spread=0)),
        priors=["scale", "root_scale"],
        factor=10,
        folds=2,
    )
    assert not result.robust
    assert set(result.changes["priors"]) == {
        f"a {x} prior on scale" for x in ("weaker", "stronger")
    }
    weaker = result.changes.query("priors == 'a weaker prior on scale'").set_index("subject")
    assert weaker.loc["sharing", "before"] == "a clear loss"
    assert "0.9" in weaker.loc["the weight of 'price' in task 'd'", "after"]
    assert "whether sharing helps" in result.verdict.splitlines()[0]


def test_a_lost_group_and_a_parted_pair_are_changes(fitted):
    other = fitted.refit(tree="((a:0.1,d:0.1):0.9,(b:0.1,e:0.1):0.9,(c:0.1,f:0.1):0.9);")
    found = {change.subject: change for change in changes(fitted._record, other._record)}
    before, after = found["the set of tasks 'a', 'b', 'c'"][2:]
    assert before.startswith("a group (9")
    assert after == "not a group (0% alike)"
    assert found["the pair of tasks 'a' and 'd'"].after == "alike (similarity 0.90)"


def test_a_loaded_fit_needs_its_rows(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    with pytest.raises(tg.InputError, match="needs the training rows"):
        tg.sensitivity(loaded)
    found = tg.sensitivity(loaded, tasks(shops()), priors="each", folds=None)
    assert len(found.table) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": ["scael"]}, "Did you mean 'scale'"),
        ({"priors": []}, "priors is empty"),
        ({"factor": 0.5}, "above 1"),
        ({"fit": "yu"}, "takes a Fit"),
    ],
)
def test_bad_options_are_refused(fitted, options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.sensitivity(**{"fit": fitted, **options})
