"""Each likelihood's intervals against the truth, and its EM against MCMC.

    python benchmarks/likelihoods.py [NAME ...] [--tables N] [--checked N] [--brief]
    python benchmarks/likelihoods.py --speed      # a gamma beside glmmTMB, which needs Rscript

Exits with 1 unless 90% intervals for the weights cover 85% to 94%, and 8 in 10 checks agree; or
unless the gamma of 1,000 tasks of 50 rows is fitted in less time than glmmTMB's, and under 1.5 GB.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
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
IN_R = """suppressMessages(library(glmmTMB)); d <- read.csv("{}")
took <- system.time(m <- glmmTMB({}, d, family = Gamma(link = "log")))
cat(took[["user.self"]] + took[["sys.self"]], fixef(m)$cond[["x"]])"""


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


def coverage(name: str, seed: int) -> float:
    data, weights = table(name, seed, 16, 4, 30)
    fit = tg.fit(data, seed=seed, progress=False)
    if name == "ordinal":  # whose intercept is relative to cut points with this weighted mean
        shares = np.bincount(data.y.astype(int), minlength=len(CUTS) + 1) / len(data)
        below = shares.cumsum()[:-1]
        weights[:, 0] -= np.average(CUTS, weights=below * (1 - below) * (shares[:-1] + shares[1:]))
    return float(np.mean(np.abs(fit.weights - weights) < ndtri(0.95) * fit.weights_sd))


def agrees(name: str, seed: int, is_brief: bool) -> bool | None:
    fit = tg.fit(table(name, seed, 8, 3, 30)[0], seed=seed, progress=False)
    method = tg.inference.NUTS(chains=2, warmup=250, draws=600) if is_brief else None
    found = tg.validate(fit, method=method, progress=False)
    if not found.agrees:
        print(f"  {name}, seed {seed}: {found.verdict.splitlines()[0]}", flush=True)
    return found.agrees


def is_fast() -> bool:
    """Set the processor time of a gamma fit against glmmTMB's, after one that warms the caches."""
    rng = np.random.default_rng(0)
    task, (x, z) = np.repeat(np.arange(1000), 50), rng.normal(size=(2, 50_000))
    own = rng.normal([1, 0.5], [0.5, 0.2], (1000, 2))[task]
    y = TARGETS["gamma"](own[:, 0] + own[:, 1] * x - 0.3 * z, rng)
    frame = pd.DataFrame({"g": task, "x": x, "z": z, "y": y})
    formula = "y ~ x + z + (x | g)"
    for rows in (frame[:2000], frame):
        started = time.process_time()
        fit = tg.fit(tg.Tasks.from_formula(formula, rows, likelihood="gamma"), "yu", progress=False)
        ours = time.process_time() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        printed = subprocess.check_output(["Rscript", "-e", IN_R.format(file.name, formula)])
    theirs, slope = map(float, printed.split())
    print(f"gamma: {ours / theirs:.2f} of glmmTMB's {theirs:.1f} s, in {gigabytes:.2f} GB")
    print(f"The slope is {fit.effects.loc['x', 'mean']:.4f}, and glmmTMB's {slope:.4f}")
    return ours < theirs and gigabytes < 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(TARGETS))
    parser.add_argument("--tables", type=int, default=60, help="For the coverage.")
    parser.add_argument("--checked", type=int, default=10, help="Tables, against MCMC.")
    parser.add_argument("--brief", action="store_true", help="Two chains of 600 draws.")
    parser.add_argument("--speed", action="store_true", help="Time a gamma beside glmmTMB.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    if options.speed:
        return int(not is_fast())
    short = False
    for name in options.names:
        covered = np.mean([coverage(name, seed) for seed in range(options.tables)])
        agreed = sum(bool(agrees(name, seed, options.brief)) for seed in range(options.checked))
        print(f"{name:20}covers {covered:.1%}; agrees in {agreed} of {options.checked}", flush=True)
        short |= not 0.85 <= covered <= 0.94 or agreed < 0.8 * options.checked
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
