"""Small tables. Most have 6 tasks and 3 weights, so that the tests share compiled code."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import taskgrove as tg
from taskgrove.models._priors import FORMS

POSITIVE_FAMILIES = [getattr(dist, x) for x in FORMS if x not in ("Normal", "SoftLaplace")]
LIKELIHOODS = ("gaussian", "logistic")
SHOPS = ("a", "b", "c", "d", "e", "f")
# The intercept, price and size of two tight clusters of three shops.
TRUE_WEIGHTS = np.repeat([[1.0, -1.5, 0.8], [-1.0, 1.0, -0.6]], 3, axis=0)
TRIALS, DISPERSION, DF, CUTS = 6, 2.5, 3.0, np.array([-1.5, 0.0, 1.5])
SHAPE, PRECISION = 3.0, 12.0
TARGETS = {
    "gaussian": lambda f, rng: f + rng.normal(0, 0.5, len(f)),
    "logistic": lambda f, rng: (rng.logistic(size=len(f)) < f).astype(int),
    "poisson": lambda f, rng: rng.poisson(np.exp(f)),
    "negative-binomial": lambda f, rng: rng.poisson(rng.gamma(DISPERSION, np.exp(f) / DISPERSION)),
    "binomial": lambda f, rng: rng.binomial(TRIALS, 1 / (1 + np.exp(-f))),
    "student-t": lambda f, rng: f + 0.5 * rng.standard_t(DF, len(f)),
    "ordinal": lambda f, rng: 1 + np.searchsorted(CUTS, rng.logistic(f)),
    "gamma": lambda f, rng: rng.gamma(SHAPE, np.exp(f) / SHAPE),
    "lognormal": lambda f, rng: rng.lognormal(f, 0.5),
    "weibull": lambda f, rng: np.exp(f) * rng.weibull(SHAPE, len(f)),
    "beta": lambda f, rng: chances(f, rng).clip(1e-300, 1 - 1e-15),
    "tweedie": lambda f, rng: rng.gamma(rng.poisson(2 * np.exp(f / 2)), np.exp(f / 2) / 2),
    "beta-binomial": lambda f, rng: rng.binomial(TRIALS, chances(f, rng)),
    "negative-binomial-1": lambda f, rng: rng.poisson(rng.gamma(np.exp(f))),
}


def chances(f, rng):
    return rng.beta(PRECISION / (1 + np.exp(-f)), PRECISION / (1 + np.exp(f)))


def shops(likelihood="gaussian", rows=40, seed=0):
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(6), rows)
    X = rng.normal(size=(len(task), 2))
    f = TRUE_WEIGHTS[task, 0] + (X * TRUE_WEIGHTS[task, 1:]).sum(1)
    y = TARGETS[likelihood](f, rng)
    return pd.DataFrame(
        {"shop": np.array(SHOPS)[task], "sales": y, "price": X[:, 0], "size": X[:, 1]}
    )


def tasks(frame, **options):
    return tg.Tasks.from_frame(frame, "sales", "shop", **options)


def tasks_under(likelihood, frame=None, **options):
    """Of any likelihood, with the trials that it may need."""
    frame = shops(likelihood) if frame is None else frame
    if likelihood in ("binomial", "beta-binomial"):
        frame, options = frame.assign(n=TRIALS), options | {"trials": "n"}
    return tasks(frame, likelihood=likelihood, **options)


def fit(frame, *args, **options):
    return tg.fit(tasks(frame), *args, **options)


def noisy_shops():
    """Shops a to c have a residual sd of 0.5, and d to f one of 1.5."""
    frame = shops()
    extra = np.random.default_rng(5).normal(0, 2**0.5, 240) * (np.arange(240) >= 120)
    return frame.assign(sales=frame["sales"] + extra)


def few_rows(likelihood="gaussian"):
    """So few that importance sampling from the prior finds the posterior."""
    frame = shops(likelihood, rows=2, seed=2)
    return frame.iloc[[0, 1, 2, 4, 6, 8, 10]]


def shifted_shops(likelihood="gaussian"):
    """The inputs pair the shops off, across the clusters of their weights: ad, be and cf."""
    frame = shops(likelihood)
    pair = np.tile(np.repeat(range(3), 40), 2)
    usual = np.random.default_rng(0).random(240) < 0.8
    return frame.assign(price=frame["price"] + 3 * pair, size=(pair == 1) == usual)


# The warm-up is compiled in, so tests share these. The first is compiled in haste.
BRIEF = tg.inference.NUTS(chains=2, warmup=100, draws=200, max_tree_depth=6)
SAMPLER = tg.inference.NUTS(chains=2, warmup=250, draws=500)

ODD_NAMES = ("<script>", "a,b (c):d'", "$x$", "=1+1", "Zürich/東京", r"-$\bad{$")


def odd_shops():
    """The task, the target and the two features, under names that something might run."""
    frame = shops().replace(dict(zip(SHOPS, ODD_NAMES, strict=True)))
    return frame.set_axis(["=shop", "<i>$y$", "<iframe>$x^$", "@intercept"], axis=1)


RATER_EFFECTS = np.array([-1.2, -0.5, 0.0, 0.6, 1.1])
BLOCK = {"varying": ["price"], "groupings": ["rater"], "smooth": ["age"]}


def bend(age):
    return 1.2 * np.sin(age / 6)


def rated_shops(likelihood="gaussian", rows=40, seed=0):
    """The slope of size is 0.7 in every shop. Five raters see all shops, and age has a curve."""
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(6), rows)
    price, size = rng.normal(size=(2, len(task)))
    age, rater = rng.uniform(20, 60, len(task)), rng.integers(5, size=len(task))
    f = TRUE_WEIGHTS[task, 0] + TRUE_WEIGHTS[task, 1] * price + 0.7 * size
    f += RATER_EFFECTS[rater] + bend(age)
    y = f + rng.normal(0, 0.5, len(f))
    if likelihood != "gaussian":
        y = TARGETS[likelihood](f, rng)
    columns = {"price": price, "rater": np.array(list("vwxyz"))[rater], "size": size, "age": age}
    return pd.DataFrame({"shop": np.array(SHOPS)[task], "sales": y, **columns})
