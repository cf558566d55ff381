"""Other priors for a user's own model, and the paper's for ours."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.stats import halfnorm, invwishart, laplace, norm, t
from tables import BRIEF, few_rows, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError
from taskgrove.models._editing import adjustable_sites, loosened_sites, with_site_priors


def layered(X, task, y=None, *, num_tasks, likelihood):
    with numpyro.plate("feature", X.shape[1]):
        shared = numpyro.sample("shared", dist.Normal(1.0, 2.0))
        scales = numpyro.sample("scales", dist.HalfNormal(0.5))
        with numpyro.plate("task", num_tasks):
            weights = numpyro.sample("weights", dist.Normal(shared, scales))
    noise = numpyro.sample("noise", dist.HalfNormal().expand([num_tasks]).to_event(1))
    numpyro.sample("y", dist.Normal((X * weights[task]).sum(1), noise[task]), obs=y)


@pytest.fixture(scope="module")
def arguments():
    return tg.prepare(tasks(few_rows()))


def values_for(arguments):
    count, size = arguments["num_tasks"], arguments["X"].shape[1]
    sizes = {"shared": size, "scales": size, "weights": (count, size), "noise": count}
    return {name: np.random.default_rng(0).uniform(0.5, 1, shape) for name, shape in sizes.items()}


def gain(model, arguments):
    """Over the plain model's log density, at one point."""
    new, old = (
        log_density(each, (), arguments, values_for(arguments))[0] for each in (model, layered)
    )
    return float(new - old)


def test_a_sites_prior_is_swapped_inside_a_plate_or_an_event(arguments, float64):
    at = values_for(arguments)
    priors = {"shared": dist.Laplace(0.0, 3.0), "noise": dist.HalfNormal(4.0)}
    expected = (laplace(0, 3).logpdf(at["shared"]) - norm(1, 2).logpdf(at["shared"])).sum()
    expected += (halfnorm(0, 4).logpdf(at["noise"]) - halfnorm.logpdf(at["noise"])).sum()
    assert gain(with_site_priors(layered, priors, arguments), arguments) == pytest.approx(expected)


def test_only_the_top_priors_are_widened_and_each_about_its_centre(arguments, float64):
    assert adjustable_sites(layered, arguments) == ["shared", "scales", "noise"]
    wide = {"shared": dist.Normal(1.0, 8.0), "scales": dist.HalfNormal(2.0)}
    expected = gain(with_site_priors(layered, wide, arguments), arguments)
    assert gain(loosened_sites(layered, [*wide], 4), arguments) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"scale": 1.0}, "layered has no site 'scale'. Did you mean 'scales'"),
        ({"y": 1.0}, "no site 'y'"),
        ({"scales": "wide"}, "'scales' has the shape .* not 'wide'"),
        ({"scales": dist.Normal(np.zeros(11))}, "'scales' has the shape"),
        ({"scales": np.nan}, "'scales' has the shape"),
        ({"scales": -1.0}, "outside its support"),
    ],
)
def test_a_bad_swap_is_refused(arguments, priors, message):
    with pytest.raises(InputError, match=message):
        with_site_priors(layered, priors, arguments)


@pytest.mark.filterwarnings("ignore:MCMC did not converge", "ignore:The fit with")
@pytest.mark.mcmc
def test_refit_and_sensitivity_serve_an_own_model():
    first = fit(few_rows(), layered, BRIEF)
    tight = first.refit(scales=0.01)
    assert "layered by nuts" in repr(tight)
    assert (tight.weights.std() < 0.2 * first.weights.std()).all()
    assert set(tight.to_arviz(prior=False)["log_prior"]) == {"shared", "weights", "noise"}
    found = tg.sensitivity(first, priors=["scales"], factor=100).fits
    assert (found["a stronger prior on scales"].weights.std() < first.weights.std()).all()


def test_the_papers_priors_are_normal_inverse_wishart_and_nothing_else(float64):
    model = tg.models.from_paper("weight-diffusion", sigma=0.5, noise=1.0)
    sites = handlers.trace(handlers.seed(model, 0)).get_trace(**tg.prepare(tasks(shops())))
    drawn = {name for name, site in sites.items() if site["type"] == "sample"}
    assert drawn == {"covariance", "tree", "root", "steps", "y"}
    matrix = np.asarray(sites["covariance"]["value"])
    assert sites["covariance"]["fn"].log_prob(matrix).item() == pytest.approx(
        invwishart(4, np.eye(3)).logpdf(matrix)
    )
    assert_allclose(sites["scales"]["value"], 0.5 * np.sqrt(matrix.diagonal()))
    assert (sites["root_scale"]["value"], sites["tree_share"]["value"]) == (1, 1)


def test_the_command_line_takes_the_papers_priors(run):
    arguments = "table.csv", "--target", "sales", "--task", "shop", "--paper-priors", "--quick"
    run("fit", *arguments, "--model", "yu", "--out", "out")
    assert tg.load("out/fit.nc").model.root_scale == 1
    refused = run("fit", *arguments, "--model", "xue", "--out", "other", status=2)
    assert "The paper gives priors for" in refused.err


def test_a_folded_prior_is_widened_and_keeps_its_density(float64):
    def half_t():
        numpyro.sample("sds", dist.FoldedDistribution(dist.StudentT(3.0, 0.0, np.array([1, 2.0]))))

    at = np.array([0.7, 5.0])
    found, _ = log_density(loosened_sites(half_t, ["sds"], 4), (), {}, {"sds": at})
    assert found == pytest.approx(np.log(2 * t(3, 0, [4, 8]).pdf(at)).sum())
