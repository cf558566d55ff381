"""Each likelihood's intervals against the truth, and its EM against MCMC.

    python benchmarks/likelihoods.py [NAME ...] [--tables N] [--checked N]

Exits with 1 unless 90% intervals for the weights cover 85% to 94%, and 8 in 10 checks agree.
"""

import argparse
import sys
import warnings

import numpy as np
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
        "ordinal": {"order": range(len(CUTS) + 1)},
    }
    return tg.Tasks.from_arrays(X, y, task, likelihood=name, **options.get(name, {})), weights


def coverage(name: str, seed: int) -> float:
    data, weights = table(name, seed, 16, 4, 30)
    fit = tg.fit(data, seed=seed, progress=False)
    if name == "ordinal":  # whose intercept is relative to cut points with this weighted mean
        shares = np.bincount(data.y.astype(int), minlength=len(CUTS) + 1) / len(data)
        below = shares.cumsum()[:-1]
        weights[:, 0] -= np.average(CUTS, weights=below * (1 - below) * (shares[:-1] + shares[1:]))
    return float(np.mean(np.abs(fit.weights - weights) < ndtri(0.95) * fit.weights_sd))


def agrees(name: str, seed: int) -> bool | None:
    fit = tg.fit(table(name, seed, 8, 3, 30)[0], seed=seed, progress=False)
    found = tg.validate(fit, progress=False)
    if not found.agrees:
        print(f"  {name}, seed {seed}: {found.verdict.splitlines()[0]}", flush=True)
    return found.agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(TARGETS))
    parser.add_argument("--tables", type=int, default=60, help="For the coverage.")
    parser.add_argument("--checked", type=int, default=10, help="Tables, against MCMC.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    short = False
    for name in options.names:
        covered = np.mean([coverage(name, seed) for seed in range(options.tables)])
        agreed = sum(bool(agrees(name, seed)) for seed in range(options.checked))
        print(f"{name:20}covers {covered:.1%}; agrees in {agreed} of {options.checked}", flush=True)
        short |= not 0.85 <= covered <= 0.94 or agreed < 0.8 * options.checked
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
