"""Each likelihood's intervals against the truth, and its EM against MCMC.

    python benchmarks/likelihoods.py [NAME ...] [--tables N] [--checked N] [--brief]
    python benchmarks/likelihoods.py --speed      # a gamma beside glmmTMB, which needs Rscript

Exits with 1 unless 90% intervals for the weights cover 85% to 94%, and 8 in 10 checks agree; or
unless the gamma of 1,000 tasks of 50 rows is fitted in less time than glmmTMB's, and under 1.5 GB.
"""

import sys

import numpy as np
import pandas as pd
from families import is_faster, main
from scipy.special import expit, ndtri
from simulation import TRUTHS, true_covariance

import taskgrove as tg

CUTS = np.array([-2.0, -0.7, 0.7, 2.0])
TRIALS = 5
TARGETS = {
    "poisson": lambda f, rng: rng.poisson(np.exp(f)),
    "negative-binomial": lambda f, rng: rng.poisson(rng.gamma(2, np.exp(f) / 2)),
    "binomial": lambda f, rng: rng.binomial(TRIALS, expit(f)),
    "student-t": lambda f, rng: f + rng.standard_t(3, len(f)),
    "ordinal": lambda f, rng: np.searchsorted(CUTS, rng.logistic(f)),
    "gamma": lambda f, rng: rng.gamma(2, np.exp(f) / 2),
    "lognormal": lambda f, rng: rng.lognormal(f, 0.8),
    "weibull": lambda f, rng: np.exp(f) * rng.weibull(1.4, len(f)),
    "beta": lambda f, rng: rng.beta(8 * expit(f), 8 * expit(-f)).clip(1e-300, 1 - 1e-16),
    "tweedie": lambda f, rng: rng.gamma(rng.poisson(2 * np.exp(f / 2)), np.exp(f / 2) / 2),
    "beta-binomial": lambda f, rng: rng.binomial(TRIALS, rng.beta(6 * expit(f), 6 * expit(-f))),
    "negative-binomial-1": lambda f, rng: rng.poisson(rng.gamma(np.exp(f))),
    "logistic(probit)": lambda f, rng: rng.normal(f) > 0,
    "logistic(cloglog)": lambda f, rng: rng.exponential(size=len(f)) < np.exp(f),
    "censored gaussian": lambda f, rng: rng.normal(f),
    "censored weibull": lambda f, rng: np.exp(f) * rng.weibull(1.4, len(f)),
}


def table(name: str, seed: int, tasks: int, size: int, rows: int) -> tuple[tg.Tasks, np.ndarray]:
    """The truths of `simulation.py` take turns."""
    rng = np.random.default_rng([seed, len(name)])
    factor = np.linalg.cholesky(true_covariance(rng, TRUTHS[seed % len(TRUTHS)], tasks))
    weights = rng.normal(0, 0.5, size) + 0.4 * factor @ rng.normal(size=(tasks, size))
    task = np.repeat(np.arange(tasks), rows)
    X = rng.normal(size=(len(task), size - 1))
    y = TARGETS[name](weights[task, 0] + (X * weights[task, 1:]).sum(1), rng)
    options = {
        "binomial": {"trials": np.full(len(y), TRIALS)},
        "beta-binomial": {"trials": np.full(len(y), TRIALS)},
        "ordinal": {"order": range(len(CUTS) + 1)},
    }.get(name, {})
    if name.startswith("censored "):  # each row is followed for as long as some other lasted
        limits = np.maximum(rng.permutation(y), rng.permutation(y))
        y, options = np.minimum(y, limits), {"censored": y > limits}
    likelihood = name.removeprefix("censored ")
    return tg.Tasks.from_arrays(X, y, task, likelihood=likelihood, smooth=[], **options), weights


def coverage(name: str, seed: int) -> list[float]:
    data, weights = table(name, seed, 16, 4, 30)
    fit = tg.fit(data, seed=seed, progress=False)
    if name == "ordinal":  # whose intercept is relative to cut points with this weighted mean
        shares = np.bincount(data.y.astype(int), minlength=len(CUTS) + 1) / len(data)
        below = shares.cumsum()[:-1]
        weights[:, 0] -= np.average(CUTS, weights=below * (1 - below) * (shares[:-1] + shares[1:]))
    return [np.mean(np.abs(fit.weights - weights) < ndtri(0.95) * fit.weights_sd)]


def small_fit(name: str, seed: int) -> tg.Fit:
    return tg.fit(table(name, seed, 8, 3, 30)[0], seed=seed, progress=False)


def is_fast() -> bool:
    rng = np.random.default_rng(0)
    task, (x, z) = np.repeat(np.arange(1000), 50), rng.normal(size=(2, 50_000))
    own = rng.normal([1, 0.5], [0.5, 0.2], (1000, 2))[task]
    y = TARGETS["gamma"](own[:, 0] + own[:, 1] * x - 0.3 * z, rng)
    frame = pd.DataFrame({"g": task, "x": x, "z": z, "y": y})
    formula = "y ~ x + z + (x | g)"

    def slope_of(rows: pd.DataFrame) -> float:
        fit = tg.fit(rows, "yu", formula=formula, likelihood="gamma", progress=False)
        return fit.effects.loc["x", "mean"]

    return is_faster(frame, slope_of, f'{formula}, family = Gamma(link = "log")', "cond")


if __name__ == "__main__":
    sys.exit(main(__doc__, TARGETS, coverage, small_fit, is_fast))
