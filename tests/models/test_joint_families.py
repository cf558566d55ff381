"""The families with several predictors: against SciPy, against quadrature, and against their own
samplers."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, softmax

from taskgrove._core import jnp
from taskgrove.datasets._families import FAMILIES
from taskgrove.datasets._joint import JointForecast, takes_part, with_parts
from taskgrove.inference._runtime import numerics
from taskgrove.inference._stacked.updates import expanded, sites_for

TRIALS = 9
# Each family as SciPy has it, from its mean's predictor and its dispersion; and a value for that.
SCIPY = {
    "gaussian": (lambda f, d: stats.norm(f, d), None),
    "student-t": (lambda f, d: stats.t(5, f, d), 5.0),
    "poisson": (lambda f, d: stats.poisson(np.exp(f)), None),
    "negative-binomial": (lambda f, d: stats.nbinom(d, d / (d + np.exp(f))), 2.0),
    "negative-binomial-1": (lambda f, d: stats.nbinom(np.exp(f) / d, 1 / (1 + d)), 1.5),
    "binomial": (lambda f, d: stats.binom(TRIALS, expit(f)), None),
    "beta-binomial": (lambda f, d: stats.betabinom(TRIALS, d * expit(f), d * expit(-f)), 4.0),
    "gamma": (lambda f, d: stats.gamma(d, scale=np.exp(f) / d), 2.5),
    "lognormal": (lambda f, d: stats.lognorm(d, scale=np.exp(f)), 0.6),
    "weibull": (lambda f, d: stats.weibull_min(d, scale=np.exp(f)), 1.7),
    "beta": (lambda f, d: stats.beta(d * expit(f), d * expit(-f)), 6.0),
}
PAIRS = [
    (name, (kind,))
    for name, family in FAMILIES.items()
    for kind in ("zero", "hurdle", "dispersion")
    if takes_part(family, kind) and (family.is_discrete or kind != "zero")
]
TRIPLES = [("negative-binomial", ("zero", "dispersion")), ("gamma", ("hurdle", "dispersion"))]


def each_of(cases):
    return pytest.mark.parametrize(("name", "parts"), cases, ids=lambda x: "+".join(np.ravel(x)))


def family_of(name, parts):
    own = SCIPY[name][1]
    family = with_parts(FAMILIES[name], parts).given(trials=float(TRIALS))
    return family.given(parameter=None if own is None or family.field is None else np.array(own))


def density(name, parts, y, f):
    """p(y | f), written out from SciPy's distributions."""
    make, dispersion = SCIPY[name]
    if "dispersion" in parts:
        base = FAMILIES[name]
        dispersion = (1 if base.has_noise else base.first_value) * np.exp(f[..., -1])
    rest = make(f[..., 0], dispersion)
    is_count = FAMILIES[name].is_discrete
    own = rest.pmf(y) if is_count else rest.pdf(y)
    if parts[0] == "dispersion":
        return own
    if parts[0] == "hurdle":
        own = np.where(y == 0, 0, own / rest.sf(0))
    return expit(f[..., 1]) * (y == 0) + expit(-f[..., 1]) * own


def some_rows(name, parts, count):
    """Predictors, and targets drawn at them, of which the first is zero if any can be."""
    rng = np.random.default_rng(3)
    f = rng.normal([0.7, -0.5, 0.0][: 1 + len(parts)], 0.5, (count, 1 + len(parts)))
    y = family_of(name, parts).sample(f, rng).astype(float)
    if parts[0] != "dispersion":
        y[:2] = 0, 3 if FAMILIES[name].is_discrete else 0.4
    return y, f


@each_of(PAIRS + TRIPLES)
def test_the_density_is_scipys(name, parts):
    y, f = some_rows(name, parts, 40)
    found = family_of(name, parts).log_density(y, f)
    np.testing.assert_allclose(found, np.log(density(name, parts, y, f)), atol=1e-8)


@each_of([("poisson", ("hurdle",)), ("beta", ("hurdle",)), ("gaussian", ("dispersion",)), *TRIPLES])
def test_numpyro_has_the_same_density(name, parts):
    y, f = some_rows(name, parts, 40)
    with numerics():
        found = np.array(family_of(name, parts).distribution(jnp.asarray(f)).log_prob(y))
    np.testing.assert_allclose(found, np.log(density(name, parts, y, f)), atol=1e-6)


@each_of(PAIRS + TRIPLES)
def test_the_sampler_follows_the_density(name, parts):
    family = family_of(name, parts)
    f = np.array([-0.4, -0.8, 0.3][: 1 + len(parts)])
    y = family.sample(np.tile(f, (40_000, 1)), np.random.default_rng(0))
    assert y.mean() == pytest.approx(family.mean(f), abs=4.5 * y.std() / 200)
    for end in np.quantile(y, [0.2, 0.6, 0.95], method="nearest"):
        if family.is_discrete:
            mass = density(name, parts, np.arange(end + 1), f).sum()
        else:
            low = -np.inf if family.has_identity_link else 0
            mass = integrate.quad(lambda x: density(name, parts, x, f), low, end)[0]
            mass += expit(f[1]) * family.has_zeros
        assert np.mean(y <= end) == pytest.approx(mass, abs=0.01)
        assert family.cdf(np.array(end), f) == pytest.approx(mass, abs=1e-6)


def tilted_by_cubature(likelihood, mean, covariance):
    """The mass, the mean and the covariance of likelihood(f) N(f; mean, covariance)."""
    size = len(mean)
    factor = np.linalg.cholesky(covariance)

    def integrand(z):
        apart = z @ factor.T
        mass = likelihood(mean + apart) * stats.norm.pdf(z).prod(1)
        squares = (apart[:, :, None] * apart[:, None]).reshape(len(z), -1)
        return mass[:, None] * np.column_stack([np.ones(len(z)), apart, squares])

    found = integrate.cubature(integrand, [-7] * size, [7] * size, rtol=1e-3, atol=1e-7).estimate
    shift = found[1 : 1 + size] / found[0]
    return (
        found[0],
        mean + shift,
        found[1 + size :].reshape(size, -1) / found[0] - np.outer(shift, shift),
    )


def assert_tilts_as(family, y, mean, covariance, expected, tolerance):
    forecast = JointForecast(mean[None], covariance[None])
    _, (slope,), (curvature,) = family.joint_tilted(np.array([y]), forecast)
    mass, their_mean, their_covariance = expected
    sds = np.sqrt(their_covariance.diagonal())
    log_mass = family.predictive_log_density(forecast, np.array([y]))
    assert log_mass[0] == pytest.approx(np.log(mass), abs=tolerance)
    np.testing.assert_allclose((mean + covariance @ slope - their_mean) / sds, 0, atol=tolerance)
    gap = covariance - covariance @ curvature @ covariance - their_covariance
    np.testing.assert_allclose(gap / np.outer(sds, sds), 0, atol=2 * tolerance)


@each_of([*PAIRS, TRIPLES[0]])
def test_the_tilted_moments_are_those_of_adaptive_quadrature(name, parts):
    y, f = some_rows(name, parts, 2)
    sds = np.array([0.7, *(0.3 if kind == "dispersion" else 0.9 for kind in parts)])
    covariance = (0.3 + 0.7 * np.eye(len(sds))) * np.outer(sds, sds)
    for value, mean in zip(y, f, strict=True):
        expected = tilted_by_cubature(
            lambda x, y=value: density(name, parts, y, x), mean, covariance
        )
        assert_tilts_as(family_of(name, parts), value, mean, covariance, expected, 1e-2)


def test_a_wild_row_pulls_a_narrow_dispersion_rightly():
    mean, covariance, y = np.zeros(2), np.diag([0.1, 0.06]) ** 2, 7.0
    peak = density("gaussian", ("dispersion",), y, np.array([0.05, 0.13]))
    mass, *moments = tilted_by_cubature(
        lambda f: density("gaussian", ("dispersion",), y, f) / peak, mean, covariance
    )
    family = family_of("gaussian", ("dispersion",))
    assert_tilts_as(family, y, mean, covariance, (mass * peak, *moments), 5e-3)


@pytest.mark.parametrize(
    ("count", "sd"), [(3, 0.08), (3, 0.45), (3, 1.2), (4, 0.9), (7, 0.45), (7, 1.0)]
)
def test_the_softmax_is_tilted_as_many_draws_are(count, sd):
    rng = np.random.default_rng(count)
    mean = rng.normal(size=count)
    covariance = sd**2 * np.eye(count) + 4.0  # what all classes share tells nothing
    z = stats.qmc.MultivariateNormalQMC(mean, covariance, seed=0).random(2**15)
    chances = softmax(z, 1)[:, 1]
    expected = chances.mean(), np.average(z, 0, chances), np.cov(z.T, aweights=chances)
    assert_tilts_as(FAMILIES["categorical"], 1.0, mean, covariance, expected, 0.02)


def test_classes_are_drawn_as_often_as_their_density_says():
    family, f = FAMILIES["categorical"], np.array([0.3, -1.0, 1.2, 0.0])
    y = family.sample(np.tile(f, (40_000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(y) / len(y), softmax(f), atol=0.008)
    np.testing.assert_allclose(np.exp(family.log_density(np.arange(4.0), f)), softmax(f))


@pytest.mark.parametrize(
    ("name", "parts"),
    [("poisson", ("zero",)), ("negative-binomial", ("dispersion",)), ("weibull", ("dispersion",))],
)
def test_sites_are_positive_and_add_up_to_the_rows_information(name, parts):
    """Exact sites are indefinite here, and to cut off their negative part would add too much."""
    family, count = family_of(name, parts), 20_000
    f = np.tile([1.0, -0.5], (count, 1))
    y = family.sample(f, np.random.default_rng(1)).astype(float)
    cavity = JointForecast.of_independent(f, np.full(f.shape, 1e-3))
    _, slope, precision = expanded(family, y, cavity)
    sites = sites_for(family, slope, precision, cavity, np.ones(count))
    assert np.linalg.eigvalsh(sites.precision).min() > -1e-9
    information = slope.T @ slope / count
    found, expected = (np.linalg.inv(x).diagonal() for x in (sites.precision.mean(0), information))
    np.testing.assert_allclose(np.sqrt(found / expected), 1, atol=0.06)


@each_of(
    [
        ("negative-binomial", ("zero",)),
        ("poisson", ("hurdle",)),
        ("student-t", ("dispersion",)),
        TRIPLES[1],
    ]
)
def test_predictions_average_over_the_forecast(name, parts):
    family, rng = family_of(name, parts), np.random.default_rng(2)
    mean = np.array([1.0, -1.5, 0.2][: 1 + len(parts)])
    covariance = 0.2 * np.eye(len(mean)) + 0.04
    y = family.sample(rng.multivariate_normal(mean, covariance, 100_000), rng)
    forecast = JointForecast(mean[None], covariance[None])
    assert family.predictive_mean(forecast)[0] == pytest.approx(y.mean(), rel=0.02)
    ends = family.predictive_interval(forecast, 0.5)[0]
    np.testing.assert_allclose(ends, np.quantile(y, [0.25, 0.75], method="inverted_cdf"), rtol=0.04)
