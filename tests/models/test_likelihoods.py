"""One suite over every family, with each of its links, and censored."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import tanhsinh
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp, softmax
from scipy.stats import (
    beta,
    betabinom,
    binom,
    gamma,
    gumbel_l,
    kstest,
    lognorm,
    nbinom,
    norm,
    poisson,
    weibull_min,
)
from scipy.stats import t as student

from taskgrove.datasets._families import (
    BINARY,
    FAMILIES,
    ContinuousFamily,
    Family,
    Forecast,
    with_censoring,
)
from taskgrove.datasets._glm.quadrature import differentiated

FACTS = {
    "negative-binomial": {"parameter": np.array(2.5)},
    "binomial": {"trials": np.array(6.0)},
    "student-t": {"parameter": np.array(4.0)},
    "ordinal": {"parameter": np.array([-1.5, 0.2, 1.0])},
    "gamma": {"parameter": np.array(2.5)},
    "lognormal": {"parameter": np.array(0.6)},
    "weibull": {"parameter": np.array(1.7)},
    "beta": {"parameter": np.array(30.0)},
    "tweedie": {"parameter": np.array(1.3), "power": np.array(1.4)},
    "beta-binomial": {"parameter": np.array(4.0), "trials": np.array(9.0)},
    "negative-binomial-1": {"parameter": np.array(1.5)},
}
EVERY = {
    (linked := each.given(link=link)).spelling: linked
    for each in FAMILIES.values()
    if each.name != "categorical"  # which is in test_joint_families.py
    for link in (each.link, *each.other_links)
}
ALL = [each.given(**FACTS.get(each.name, {})) for each in EVERY.values()]
EACH = pytest.mark.parametrize("likelihood", ALL, ids=lambda each: each.spelling)
SIDES = np.array([1.0, -1, 0, 1, -1, 1, -1])
CENSORED = [
    with_censoring(each).given(censored=SIDES) for each in ALL if isinstance(each, ContinuousFamily)
]
CENSORED_TOO = pytest.mark.parametrize("likelihood", ALL + CENSORED, ids=lambda x: x.spelling)
F = np.linspace(-3, 3.2, 7)  # without 0, where NumPyro's Bernoulli has a false gradient


def some_targets(likelihood):
    return likelihood.sample(F, np.random.default_rng(0)).astype(float)


def forecast_at(likelihood, sd):
    return Forecast(F[:, None], np.full((7, 1), sd**2), np.full((7, 1), 1 * likelihood.has_noise))


@CENSORED_TOO
def test_its_density_and_expansion_are_numpyros(likelihood, float64):
    y = some_targets(likelihood)
    kind = int if likelihood.is_discrete else float

    @jax.jit
    def by_jax(f, y):
        numpyros = differentiated(lambda f: likelihood.distribution(f).log_prob(y.astype(kind)), f)
        return numpyros, likelihood.expansion(y, f)

    (value, first, bend), traced = by_jax(F, y)
    assert_allclose(likelihood.log_density(y, F), value, 1e-6, 1e-12)
    _, slope, curvature = likelihood.expansion(y, F)
    is_by_differences = likelihood.is_censored or likelihood.spelling not in FAMILIES
    close = {"rtol": 1e-4, "atol": 1e-5} if is_by_differences else {"rtol": 1e-6}
    assert_allclose(slope, first, **close)
    assert_allclose(curvature, bend, **close)
    assert (
        likelihood.working(y, F).curvature >= (-1e-9 if likelihood.is_censored else 1e-12)
    ).all()
    assert_allclose(traced[1:], (slope, curvature), **close)


@CENSORED_TOO
@pytest.mark.parametrize("power", [1, 0.3])
def test_its_tilted_moments_are_those_on_a_grid(likelihood, power):
    y, sd = some_targets(likelihood), 0.8
    z, cell = np.linspace(-12, 12, 4001, retstep=True)
    f, prior = F[:, None] + sd * z, norm.pdf(z) * cell
    tilted = prior * np.exp(power * likelihood.expansion(y, f.T).value.T)
    mass = tilted.sum(1)
    mean = (tilted * f).sum(1) / mass
    value, slope, curvature = likelihood.powered(y, F, np.full(7, sd**2), np.full(7, power))
    assert_allclose(value, np.log(mass), atol=3e-4)
    assert_allclose(F + sd**2 * slope, mean, atol=1e-3)
    assert_allclose(sd**2 - sd**4 * curvature, (tilted * f**2).sum(1) / mass - mean**2, rtol=2e-3)


@EACH
@pytest.mark.parametrize("sd", [0, 0.8])
def test_its_predictions_are_those_on_a_grid(likelihood, sd):
    y = some_targets(likelihood)
    z, cell = np.linspace(-9, 9, 4001, retstep=True)
    f, prior = F[:, None] + sd * z, norm.pdf(z) * cell
    forecast = forecast_at(likelihood, sd)
    density = np.exp(likelihood.log_density(y[:, None], f)) @ prior
    assert_allclose(likelihood.predictive_log_density(forecast, y), np.log(density), atol=3e-4)
    assert_allclose(likelihood.predictive_mean(forecast), likelihood.mean(f) @ prior, atol=5e-5)


@EACH
def test_its_draws_have_its_mean_and_its_cdf(likelihood):
    draws = likelihood.sample(np.tile(F, (20_000, 1)), np.random.default_rng(0))
    assert (
        np.abs(draws.mean(0) - likelihood.mean(F)) < 4 * draws.std(0) / 20_000**0.5 + 1e-4
    ).all()
    y = some_targets(likelihood)
    assert_allclose((draws <= y).mean(0), likelihood.cdf(y, F), atol=0.012)


@pytest.mark.parametrize(
    "likelihood", [x for x in ALL if x.target_kind != BINARY], ids=lambda x: x.spelling
)
@pytest.mark.parametrize("sd", [0, 0.3, 3])
def test_its_intervals_are_the_quantiles_of_its_draws(likelihood, sd):
    rng = np.random.default_rng(0)
    draws = likelihood.sample(rng.normal(F, sd, (40_000, 7)), rng)
    forecast = forecast_at(likelihood, sd)
    lower, upper = ends = likelihood.predictive_interval(forecast, 0.8).T
    for end, level in ((lower, 0.1), (upper, 0.9)):
        assert ((draws < end).mean(0) < level + 0.006).all()
        assert ((draws <= end).mean(0) > level - 0.006).all()
    if likelihood.is_discrete:
        assert (ends == np.abs(ends).round()).all()
    many = Forecast(*(np.tile(part, (1000, 1)) for part in forecast))
    quantiles = likelihood.predictive_cdf(many, draws[:1000].ravel().astype(float))
    assert kstest(quantiles, "uniform").pvalue > 1e-3


def test_an_interval_for_millions_is_the_rates_own():
    forecast = Forecast(np.array([[15.0]]), np.array([[0.04]]), np.zeros((1, 1)))
    ends = EVERY["poisson"].predictive_interval(forecast, 0.9)[0]
    assert_allclose(ends, np.exp(15 + 0.2 * norm.ppf([0.05, 0.95])), rtol=1e-4)


def adaptive_moments(log_likelihood, peak, mean, variance):
    def log_tilted(f):
        return log_likelihood(f) + norm.logpdf(f, mean, variance**0.5)

    mode = minimize_scalar(lambda f: -log_tilted(f), bracket=(peak - 1e-3, peak)).x
    near = np.outer([-1, 1], 10.0 ** np.arange(-3, 1.5, 0.5)).ravel()
    points = np.unique(np.r_[mode + near, peak + near, mean + variance**0.5 * np.arange(-9, 10, 3)])
    top = log_tilted(points).max()
    pieces = [
        tanhsinh(
            lambda f, k=k: (f - mode) ** k * np.exp(log_tilted(f) - top), points[:-1], points[1:]
        )
        for k in range(3)
    ]
    mass, first, second = (each.integral.sum() for each in pieces)
    return top + np.log(mass), mode + first / mass, second / mass - (first / mass) ** 2


def tweedie_log_density(y, f, phi, power):
    """Add up the Poisson mixture of gamma densities at a mean of y. Then take off the
    deviance, as in any exponential dispersion model."""
    if y == 0:
        return -np.exp((2 - power) * f) / (phi * (2 - power))
    count = np.arange(1, 1000)
    chances = poisson.logpmf(count, y ** (2 - power) / (phi * (2 - power)))
    scale = phi * (power - 1) * y ** (power - 1)
    at_y = logsumexp(chances + gamma.logpdf(y, count * (2 - power) / (power - 1), scale=scale))
    ratio = np.exp(f) / y
    parts = (ratio ** (2 - power) - 1) / (2 - power) - (ratio ** (1 - power) - 1) / (1 - power)
    return at_y - y ** (2 - power) * parts / phi


CUTS = np.array([-2, -0.5, -0.49, 3])
NOISE = 0.2
SCIPYS = {  # given f, and the parameter or the trials
    "gaussian": lambda f, _: norm(f, NOISE),
    "student-t": lambda f, df: student(df, f, NOISE),
    "gamma": lambda f, shape: gamma(shape, scale=np.exp(f) / shape),
    "lognormal": lambda f, sigma: lognorm(sigma, scale=np.exp(f)),
    "weibull": lambda f, shape: weibull_min(shape, scale=np.exp(f)),
    "beta": lambda f, phi: beta(phi * expit(f), phi * expit(-f)),
    "logistic": lambda f, _: binom(1, expit(f)),
    "poisson": lambda f, _: poisson(np.exp(f)),
    "negative-binomial": lambda f, r: nbinom(r, expit(np.log(r) - f)),
    "negative-binomial-1": lambda f, phi: nbinom(np.exp(f) / phi, 1 / (1 + phi)),
    "binomial": lambda f, n: binom(n, expit(f)),
    "binomial(probit)": lambda f, n: binom(n, norm.cdf(f)),
    "binomial(cloglog)": lambda f, n: binom(n, gumbel_l.cdf(f)),
    "beta-binomial": lambda f, x: betabinom(x[1], x[0] * expit(f), x[0] * expit(-f)),
}
OTHERS = {  # which SciPy lacks, or has too few digits of
    "ordinal": lambda y, f, cuts: np.log(expit(cuts[y] - f) - expit(cuts[y - 1] - f)),
    "ordinal(probit)": lambda y, f, cuts: np.log(norm.cdf(cuts[y] - f) - norm.cdf(cuts[y - 1] - f)),
    "ordinal(cloglog)": lambda y, f, cuts: np.log(
        gumbel_l.cdf(cuts[y] - f) - gumbel_l.cdf(cuts[y - 1] - f)
    ),
    "logistic(probit)": lambda y, f, _: norm.logcdf(f) if y else norm.logsf(f),
    "logistic(cloglog)": lambda y, f, _: gumbel_l.logcdf(f) if y else gumbel_l.logsf(f),
    "tweedie": lambda y, f, x: tweedie_log_density(y, f, *x),
}
EXTREMES = [
    ("gaussian", 1.0, 0.0),
    ("logistic", 1, 0.0),
    *(("poisson", y, 0.0) for y in (0, 1, 3, 1e6)),
    *(("negative-binomial", y, r) for y, r in ((0, 0.1), (1e6, 0.1), (4, 500.0))),
    *(("negative-binomial-1", y, phi) for y, phi in ((0, 2.0), (3, 0.01), (40, 100.0), (5e3, 3.0))),
    *(("binomial", y, n) for y, n in ((0, 5.0), (3e5, 1e6))),
    *(("student-t", y, df) for y, df in ((0, 1.0), (200, 4.0), (3, 100.0))),
    *(("ordinal", y, CUTS) for y in (1, 2)),
    *((f"ordinal({link})", 1, CUTS) for link in ("probit", "cloglog")),
    *((f"logistic({link})", y, 0.0) for link in ("probit", "cloglog") for y in (0, 1)),
    *((f"binomial({link})", 30, 100.0) for link in ("probit", "cloglog")),
    *(("gamma", y, shape) for y, shape in ((1e-3, 0.3), (2, 2.5), (1e4, 500.0))),
    *(("weibull", y, shape) for y, shape in ((1e-3, 0.3), (3, 12.0))),
    ("lognormal", 5.0, 0.4),
    *(("beta", y, phi) for y, phi in ((0.5, 1.0), (1e-9, 5.0), (0.7, 20.0), (0.99, 2e3))),
    *(("beta-binomial", y, x) for y, x in ((0, (3.0, 10)), (7, (0.5, 9)), (300, (40.0, 500)))),
    *(("tweedie", y, x) for y, x in ((0, (2.0, 1.5)), (3, (0.5, 1.1)), (20, (0.05, 1.9)))),
]


def with_fact(name, fact):
    if name == "tweedie":
        return EVERY[name].given(parameter=np.array(fact[0]), power=np.array(fact[1]))
    parameter, trials = fact if name == "beta-binomial" else (fact, fact)
    return EVERY[name].given(parameter=np.array(parameter), trials=np.array(trials), noise=NOISE)


def log_density_of(name, y, f, fact):
    if name in OTHERS:
        return OTHERS[name](y, f, fact)
    theirs = SCIPYS[name](f, fact)
    return theirs.logpmf(y) if EVERY[name].is_discrete else theirs.logpdf(y)


def assert_tilted_moments(likelihood, y, log_likelihood, cavities):
    peak = float(y if likelihood.has_identity_link else likelihood.first_guess(np.array(float(y))))
    for mean, variance in cavities:
        value, slope, curvature = likelihood.tilted(*np.array([[y], [mean], [variance]], float))
        log_mass, centre, spread = adaptive_moments(log_likelihood, peak, mean, variance)
        if likelihood.name != "gaussian":  # which leaves out its constant
            assert_allclose(value, log_mass, atol=1e-4 if likelihood.is_log_concave else 3e-4)
        sds = 1e-3 if likelihood.is_log_concave else 2e-3
        assert_allclose(mean + variance * slope, centre, atol=sds * spread**0.5)
        assert_allclose(variance - variance**2 * curvature, spread, rtol=1e-3)


def test_every_family_and_link_has_its_extremes():
    assert {name for name, *_ in EXTREMES} >= EVERY.keys()


@pytest.mark.parametrize(("name", "y", "fact"), EXTREMES)
@np.errstate(all="ignore")
def test_densities_and_cdfs_are_scipys(name, y, fact):
    likelihood = with_fact(name, fact)
    y = np.array(y if name.startswith("ordinal") else float(y))
    f = likelihood.first_guess(y * 1.0) + np.array([-1.3, -0.1, 0.02, 0.9])
    assert_allclose(likelihood.log_density(y, f), log_density_of(name, y, f, fact), 1e-7, 1e-7)
    if name in SCIPYS:
        assert_allclose(likelihood.cdf(y, f), SCIPYS[name](f, fact).cdf(y), atol=2e-5)


@pytest.mark.parametrize(("name", "y", "fact"), EXTREMES)
@np.errstate(all="ignore")
def test_tilted_moments_match_adaptive_quadrature(name, y, fact):
    cavities = [(-6, 0.3), (0.5, 4), (8, 4), (-6, 400)]
    if name.startswith("ordinal("):  # the oracle's difference of cdfs loses its digits far out
        cavities = [(-2, 0.3), (0.5, 4), (-6, 400)]
    assert_tilted_moments(
        with_fact(name, fact), y, lambda f: log_density_of(name, y, f, fact), cavities
    )


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(
    ("name", "y", "fact"),
    [
        ("gaussian", 0.5, 0.0),
        ("student-t", 0.5, 3.0),
        ("gamma", 2.0, 0.5),
        ("gamma", 2.0, 80.0),
        ("lognormal", 2.0, 0.1),
        ("weibull", 2.0, 6.0),
        ("beta", 0.1, 12.0),
    ],
)
@np.errstate(all="ignore")
def test_a_censored_row_has_scipys_tail(name, y, fact, side):
    likelihood = with_censoring(with_fact(name, fact)).given(censored=np.array([side]))

    def log_tail(f):
        theirs = SCIPYS[name](f, fact)
        return theirs.logsf(y) if side > 0 else theirs.logcdf(y)

    f = likelihood.link.forward(y) + np.array([-1, -0.1, 0.3, 1])
    assert_allclose(likelihood.log_density(np.array(y), f), log_tail(f), 1e-7, 1e-12)
    assert_tilted_moments(likelihood, y, log_tail, [(-1, 0.3), (0.6, 0.01), (2, 25)])
    far = likelihood.expansion(np.array(y), np.array([-80.0, -25, 25, 80]))
    assert np.isfinite(far).all()


@pytest.mark.parametrize("name", ["beta", "beta-binomial", "negative-binomial-1"])
def test_a_second_mode_is_found_where_the_density_is_not_log_concave(name):
    rng = np.random.default_rng(0)
    count = 150
    facts = {"parameter": np.exp(rng.uniform(0, 5, count)), "trials": np.full(count, 60.0)}
    likelihood = EVERY[name].given(**facts)
    y = likelihood.sample(rng.normal(1, 1.5, count), rng).astype(float)
    mean, sd = rng.normal(0, 4, count), np.exp(rng.uniform(-2, 1, count))
    f, cell = np.linspace(-35, 35, 3501, retstep=True)
    logs = likelihood.log_density(y, f[:, None]) + norm.logpdf(f[:, None], mean, sd)
    shares = softmax(logs, 0)
    centre = f @ shares
    spread = f**2 @ shares - centre**2
    value, slope, curvature = likelihood.tilted(y, mean, sd**2)
    assert (spread > sd**2).any()  # which no log-concave density allows
    assert_allclose(value, logsumexp(logs, 0) + np.log(cell), atol=2e-3)
    assert_allclose((mean + sd**2 * slope - centre) / spread**0.5, 0, atol=5e-3)
    assert_allclose(sd**2 - sd**4 * curvature, spread, rtol=0.02)


@pytest.mark.parametrize("name", ["gaussian", "student-t", "negative-binomial", "binomial"])
def test_quadrature_alone_gives_what_the_closed_forms_do(name):
    closed = EVERY[name].given(**FACTS.get(name, {}))
    generic = ["step", "at_most", "predictive_mean", "predictive_interval"]
    bare = type("Bare", (type(closed),), {each: getattr(Family, each) for each in generic})()
    bare = bare.given(**FACTS.get(name, {}))
    forecast, y = forecast_at(closed, 0.8), some_targets(closed)
    assert_allclose(bare.at_most(forecast, y), closed.at_most(forecast, y), atol=1e-4)
    assert_allclose(bare.predictive_mean(forecast), closed.predictive_mean(forecast), atol=1e-4)
    ends = closed.predictive_interval(forecast, 0.9)
    assert_allclose(bare.predictive_interval(forecast, 0.9), ends, atol=2e-3)
