"""Fits of several predictors: their intervals against the truth, and their EM against MCMC.

    python benchmarks/parts.py [NAME ...] [--tables N] [--checked N]
    python benchmarks/parts.py --speed      # extra zeros beside glmmTMB, which needs Rscript

Exits with 1 unless 90% intervals cover 85% to 94%, and 8 in 10 checks agree; or unless the
zero-inflated fit of 1,000 tasks of 50 rows takes less time than glmmTMB's, and under 1.5 GB.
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

import taskgrove as tg

FORMULA = "y ~ x + (1 | g)"
PART = "~ x + (1 | g)"
OPTIONS = {
    "zero": {"likelihood": "poisson", "zero_formula": PART},
    "hurdle": {"likelihood": "gamma", "hurdle_formula": PART},
    "dispersion": {"likelihood": "gaussian", "dispersion_formula": PART},
    "categorical": {"likelihood": "categorical"},
}
TRUTH = np.array([[1.0, 0.4], [-0.6, 0.5]])  # each predictor's intercept and slope
SPREAD = 0.5  # of the tasks' intercepts
IN_R = """suppressMessages(library(glmmTMB)); d <- read.csv("{}")
took <- system.time(m <- glmmTMB({}, d, family = poisson, ziformula = {}))
cat(took[["user.self"]] + took[["sys.self"]], fixef(m)$zi[["x"]])"""


def table(name: str, seed: int, tasks: int, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return some rows, and each task's two intercepts."""
    rng = np.random.default_rng([seed, len(name)])
    task = np.repeat(np.arange(tasks), rows)
    x = rng.normal(size=len(task))
    own = rng.normal(0, SPREAD, (tasks, 2))
    if name == "categorical":  # whose first class strays too
        own -= rng.normal(0, SPREAD, (tasks, 1))
    own += TRUTH[:, 0]
    first, second = (own[task] + np.outer(x, TRUTH[:, 1])).T
    is_kept = rng.random(len(x)) > expit(second)
    utilities = np.column_stack([0 * x, first, second]) + rng.gumbel(size=(len(x), 3))
    y = {
        "zero": is_kept * rng.poisson(np.exp(first)),
        "hurdle": is_kept * rng.gamma(2, np.exp(first) / 2),
        "dispersion": rng.normal(first, np.exp(second)),
        "categorical": np.array(list("abc"))[utilities.argmax(1)],
    }[name]
    return pd.DataFrame({"g": task, "x": x, "y": y}), own


def fitted(name: str, frame: pd.DataFrame) -> tg.Fit:
    return tg.fit(frame, "yu", formula=FORMULA, progress=False, **OPTIONS[name])


def coverage(name: str, seed: int) -> list[float]:
    """Return the share of the effects that are covered, and of each predictor's tasks."""
    frame, own = table(name, seed, 16, 30)
    fit = fitted(name, frame)
    names = {"categorical": ["b", "c"], "hurdle": ["mean", "zero"]}.get(name, ["mean", name])
    effects = pd.concat([fit.estimates(part=part) for part in names])
    is_inside = (effects["lower"] < TRUTH.ravel()) & (TRUTH.ravel() < effects["upper"])
    tasks = [fit.part(part).task_effects("intercept").loc[map(str, range(16))] for part in names]
    errors = [(x["mean"] - truth) / x["sd"] for x, truth in zip(tasks, own.T, strict=True)]
    return [is_inside.mean(), *np.mean(np.abs(errors) < ndtri(0.95), 1)]


def agrees(name: str, seed: int) -> bool | None:
    found = tg.validate(fitted(name, table(name, seed, 8, 30)[0]), progress=False)
    if not found.agrees:
        print(f"  {name}, seed {seed}: {found.verdict.splitlines()[0]}", flush=True)
    return found.agrees


def is_fast() -> bool:
    """Set the processor time of a fit against glmmTMB's, after one that warms the caches."""
    frame = table("zero", 0, 1000, 50)[0]
    for rows in (frame[:2000], frame):
        started = time.process_time()
        fit = fitted("zero", rows)
        ours = time.process_time() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        printed = subprocess.check_output(["Rscript", "-e", IN_R.format(file.name, FORMULA, PART)])
    theirs, slope = map(float, printed.split())
    own = fit.estimates(part="zero").loc["x", "mean"]
    print(f"zero: {ours / theirs:.2f} of glmmTMB's {theirs:.1f} s, in {gigabytes:.2f} GB")
    print(f"The zeros' slope is {own:.4f}, and glmmTMB's {slope:.4f}")
    return ours < theirs and gigabytes < 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(OPTIONS))
    parser.add_argument("--tables", type=int, default=60, help="For the coverage.")
    parser.add_argument("--checked", type=int, default=10, help="Tables, against MCMC.")
    parser.add_argument("--speed", action="store_true", help="Time extra zeros beside glmmTMB.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    if options.speed:
        return int(not is_fast())
    short = False
    for name in options.names:
        covered = np.mean([coverage(name, seed) for seed in range(options.tables)], 0)
        agreed = sum(bool(agrees(name, seed)) for seed in range(options.checked))
        print(
            f"{name:12}covers {covered[0]:.1%} of effects, and {covered[1]:.1%} and "
            f"{covered[2]:.1%} of tasks; agrees in {agreed} of {options.checked}",
            flush=True,
        )
        short |= covered.min() < 0.85 or covered.max() > 0.94 or agreed < 0.8 * options.checked
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
