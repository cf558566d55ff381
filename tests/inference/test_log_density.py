"""EM's objective, which is NumPy, against the NumPyro model that is its definition."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.distributions import biject_to
from scipy.stats import multivariate_normal
from tables import POSITIVE_FAMILIES, shops, tasks, tasks_under

from taskgrove import Tasks
from taskgrove.datasets._tasks.tasks import table_of
from taskgrove.inference._base import Job
from taskgrove.inference._em.likelihood_parameters import LearningSites
from taskgrove.inference._mstep import BlockEvidence, Hyperprior, TreeEvidence
from taskgrove.inference._mstep.objective import Objective
from taskgrove.inference._sites import summariser
from taskgrove.inference._tree_search.share import share_prior
from taskgrove.models import LKJ, Barnard, InverseWishart, Pooled
from taskgrove.models._priors import FORMS, Variable, as_prior, specs_of
from taskgrove.models._zoo import MODELS, known_edges, traits_of

NEWICK = "(((a:0.1,b:0.3):0,c:0.2):0.9,(d:0.5,e:0.5,f:0):0.7);"
# Other values for each field. Most are made late, so that they are in float64.
SWAPS = {
    "scale": [lambda: dist.TruncatedNormal(0.5, 0.3, low=0.1), 0.6],
    "root_scale": [lambda: dist.Uniform(0.5, 4.0)],
    "noise": [lambda: dist.InverseGamma(3.0, 2.0), 0.8],
    "noise_spread": [lambda: dist.HalfNormal(0.5), 0.3],
    "spread": [0.2],
    "level": [lambda: dist.HalfCauchy(0.5)],
    "level_spread": [0.0],
    "correlation": [LKJ(2.5), Barnard(), None],
    "weight_correlation": [Barnard(), None],
    "covariance": [lambda: InverseWishart(5.5, dist.Exponential(2.0))],
    "concentration": [lambda: dist.Weibull(1.0, 2.0)],
    "feature_concentration": [1.5],
    "shared_scale": [lambda: dist.LogNormal(0.0, 0.5)],
    "curve_scale": [0.3],
    "grouping_scale": [lambda: dist.Kumaraswamy(2.0, 3.0)],
    "grouping_correlation": [LKJ(), Barnard(), None],
}
OF_THE_BLOCK = ("shared_scale", "curve_scale", "grouping_scale")
OF_A_LIKELIHOOD = {"dispersion": "negative-binomial", "df": "student-t", "cut_spacing": "ordinal"}
OF_A_LIKELIHOOD |= {"shape": "weibull", "sigma": "lognormal", "precision": "beta", "phi": "tweedie"}
GAUSSIAN = ("root", "steps", "block")
# What EM's E-steps take care of, so that its objective has no term for them.
LATENT = (*GAUSSIAN, "innovations", "sticks", "task_sticks", "assignments", "picks")


def cases():
    for name, cls in MODELS.items():
        if traits_of(cls()).is_generative:
            yield name, {}
            for field in SWAPS.keys() & specs_of(cls()).keys():
                yield from ((name, {field: value}) for value in SWAPS[field])
    yield "yu", {"covariance": InverseWishart(), "correlation": None}
    yield "xue", {"components": 3}


def title(case):
    values = (f"{k}={'drawn' if callable(v) else v}" for k, v in case[1].items())
    return " ".join([case[0], *values])


def design_for(fields, likelihood=None):
    frame = shops(rows=10)
    if likelihood is not None:
        ranks = frame["sales"].rank().to_numpy() // 16
        return table_of(tasks(frame.assign(sales=ranks), likelihood=likelihood)).design()
    if "grouping_correlation" in fields:
        frame = frame.assign(clerk=np.arange(len(frame)) % 4, till=np.arange(len(frame)) // 5)
        formula = "sales ~ price + size + (price | shop) + (size + price | clerk) + (size | till)"
        return table_of(Tasks.from_formula(formula, frame)).design()
    if not fields.keys() & OF_THE_BLOCK:
        return table_of(tasks(frame)).design()
    frame["clerk"] = np.arange(len(frame)) % 4
    return table_of(tasks(frame, varying=["price"], smooth=["size"], groupings=["clerk"])).design()


def run(model, design, free, gaussian=None):
    """The NumPyro model's sites at these unbounded values, and the sum of their log priors."""
    terms = []

    def choose(site):
        name, prior = site["name"], site.get("fn")
        if site["type"] != "sample" or name not in free:
            return (gaussian or {}).get(name)
        transform = biject_to(prior.support)
        u = np.reshape(free[name], transform.inverse_shape(prior.shape()))
        value = transform(u)
        if type(prior).__name__ == "MarginallyUniform":  # which has no mode: see the manual
            terms.append(-(np.linalg.slogdet(value)[1] + np.trace(np.linalg.inv(value))) / 2)
        elif len(prior.event_shape) == 2:
            terms.append(prior.log_prob(value))
        else:
            terms.append(prior.log_prob(value) + transform.log_abs_det_jacobian(u, value))
        return value

    seeded = handlers.seed(handlers.substitute(model, substitute_fn=choose), 0)
    return handlers.trace(seeded).get_trace(**design.arguments()), float(sum(terms))


def dense_evidence(model, design, sites):
    """The mean of y is linear in the model's standard normal sites, so y is Gaussian."""
    given = {name: site["value"] for name, site in sites.items() if site["type"] == "sample"}

    def mean(gaussian):
        fixed = handlers.substitute(model, data=given | gaussian)
        return handlers.trace(fixed).get_trace(**design.arguments())["y"]["fn"].mean

    slopes = jax.jacfwd(mean)({name: given[name] for name in GAUSSIAN if name in given})
    columns = np.hstack([np.reshape(each, (len(design), -1)) for each in slopes.values()])
    covariance = columns @ columns.T + np.diag(sites["y"]["fn"].variance)
    return multivariate_normal(cov=covariance).logpdf(design.y)


def assert_same_priors(hyperprior, x, model, design):
    """Returns the model's sites."""
    found = hyperprior.at(x)
    sites, log_prior = run(model, design, {name: x[at] for name, at in hyperprior.places.items()})
    assert found.log_prior == pytest.approx(log_prior, abs=1e-9)
    for name, value in found.values.items():
        assert_allclose(value, sites[name]["value"], atol=1e-12)
    return sites


@pytest.mark.parametrize("case", sorted(cases(), key=title), ids=title)
def test_ems_objective_is_the_numpyro_models_log_density(case, float64):
    """At a random point. Where the evidence is only approximate, the priors alone are compared."""
    name, fields = case
    fields = {field: value() if callable(value) else value for field, value in fields.items()}
    model = MODELS[name](**fields)
    traits = traits_of(model)
    model = replace(model, tree=NEWICK) if traits.has_tree else model
    design = design_for(fields)
    job = Job(design, 0)
    objective = Objective(model, job)
    x = objective.start + np.random.default_rng(0).normal(0, 0.4, len(objective.start))

    sites = assert_same_priors(objective.prior, x, model, design)
    drawn = {k for k, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
    assert drawn - set(LATENT) == objective.places.keys()
    if traits.has_atoms or traits.diffuses_scales:
        return

    rows = summariser(job).summary, known_edges(model, design.num_tasks)
    with_block = BlockEvidence(rows[0], design.layout, rows[1]) if design.layout else None
    objective.use(with_block or TreeEvidence(*rows))
    expected = dense_evidence(model, design, sites) + objective.point(x).log_prior
    if "noise_spread" in drawn:  # Laplace's term for the tasks' noises, each of ten rows
        expected -= 6 * np.log1p(20 * float(sites["noise_spread"]["value"]) ** 2) / 2
    value, gradient = objective.value_and_gradient(x)
    assert [value, objective.value(x)] == pytest.approx([expected] * 2, abs=1e-7)
    steps = 1e-5 * np.eye(len(x))
    slopes = [(objective.value(x + step) - objective.value(x - step)) / 2e-5 for step in steps]
    assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("prior", [None, lambda: dist.Weibull(2.0, 1.5)], ids=["usual", "given"])
@pytest.mark.parametrize("field", OF_A_LIKELIHOOD)
def test_so_are_the_priors_on_a_likelihoods_parameters(field, prior, float64):
    model = Pooled(root_scale=1.0, **{field: prior and prior()})
    name = OF_A_LIKELIHOOD[field]
    design = table_of(tasks_under(name, shops(name, rows=10), smooth=[])).design()
    rows = LearningSites(model, Job(design, 0))
    assert field in rows._priors.places
    assert_same_priors(rows._priors, rows.free + 0.3, model, design)


def test_so_is_the_prior_on_the_trees_share(float64):
    share = dist.Beta(4.0, 2.0)
    logits = np.linspace(-12, 12, 2401)
    on_logits = dist.TransformedDistribution(share, biject_to(share.support).inv)
    assert_allclose(share_prior(share, 1.0, 1.0).share, on_logits.log_prob(logits), atol=1e-8)


def test_every_field_is_among_those_cases():
    """`inputs` only guides the trees, which the objective does not hold."""
    checked = {*SWAPS, *OF_A_LIKELIHOOD, "tree", "tree_share", "components", "inputs"}
    checked.add("power")  # beside phi
    checked.add("autocorrelation")  # in test_autoregression.py
    assert {field for cls in MODELS.values() for field in specs_of(cls())} == checked


@pytest.mark.parametrize("family", POSITIVE_FAMILIES, ids=lambda family: family.__name__)
def test_a_closed_form_is_numpyros_distribution(family, float64):
    given = family(*(0.75, 2.5)[: len(FORMS[family.__name__].arguments)])
    transform = biject_to(given.support)

    def on_the_unbounded_scale(u):
        return given.log_prob(transform(u)) + transform.log_abs_det_jacobian(u, transform(u))

    u = np.linspace(-6, 3, 10)
    found = as_prior(given).at(u)
    taped = Hyperprior(Variable(name="x", prior=given, shape=u.shape)).at(u)
    rates, slopes = taped.gradient(np.ones(10)) - taped.gradient(), taped.gradient()
    assert type(as_prior(given)).__name__ == "ClosedForm"
    assert_allclose([found.value, rates], jax.jvp(transform, (u,), (np.ones(10),)), rtol=1e-7)
    expected = jax.jvp(on_the_unbounded_scale, (u,), (np.ones(10),))
    assert_allclose([found.log_density, slopes], expected, atol=1e-8)
    assert taped.log_prior == pytest.approx(expected[0].sum())
