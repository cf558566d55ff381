"""Fits of several predictors: their intervals against the truth, and their EM against MCMC.

    python benchmarks/parts.py [NAME ...] [--tables N] [--checked N] [--brief]
    python benchmarks/parts.py --speed      # extra zeros beside glmmTMB, which needs Rscript

It prints the coverage of the effects, and then of the tasks' intercepts in each predictor.
Exits with 1 unless 90% intervals cover 85% to 94%, and 8 in 10 checks agree; or unless the
zero-inflated fit of 1,000 tasks of 50 rows takes less time than glmmTMB's, and under 1.5 GB.
"""

import sys

import numpy as np
import pandas as pd
from families import is_faster, main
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


def small_fit(name: str, seed: int) -> tg.Fit:
    return fitted(name, table(name, seed, 8, 30)[0])


def is_fast() -> bool:
    def slope_of(rows: pd.DataFrame) -> float:
        return fitted("zero", rows).estimates(part="zero").loc["x", "mean"]

    arguments = f"{FORMULA}, family = poisson, ziformula = {PART}"
    return is_faster(table("zero", 0, 1000, 50)[0], slope_of, arguments, "zi")


if __name__ == "__main__":
    sys.exit(main(__doc__, OPTIONS, coverage, small_fit, is_fast))
