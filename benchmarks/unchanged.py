"""Whether a change to the code leaves seeded fits as they were.

    python benchmarks/unchanged.py record FILE.npz    # before the change
    python benchmarks/unchanged.py check FILE.npz     # after it; exits with 1 if a fit has moved

It fits every model by every EM routine that serves it, the fields that take other paths through
the code, and formulas with groupings and curves under every likelihood. `--only` takes a regular
expression for the fits' titles. Both runs need the same machine and libraries.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit

import taskgrove as tg
from taskgrove import models

TOLERANCE = 1e-3  # of a posterior sd
NAMES = (
    *("weight-diffusion", "scale-diffusion", "yu", "xue", "matrix-stick-breaking"),
    *("independent", "pooled", "feda", "bickel"),
)
VARIANTS = {
    "a known tree": models.WeightDiffusion(tree="(((0,1),(2,3)),((4,5),(6,7)));"),
    "inputs": models.WeightDiffusion(inputs="joint"),
    "a Wishart": models.LinearMultitask(covariance=models.InverseWishart()),
    "each task's noise": models.LinearMultitask(noise_spread=dist.HalfNormal(0.5)),
    "Barnard's prior": models.LinearMultitask(correlation=models.Barnard()),
    "other priors": models.LinearMultitask(
        scale=dist.TruncatedNormal(0.5, 0.3, low=0.1), root_scale=dist.Uniform(0.5, 4), noise=0.7
    ),
    "a share's prior": models.WeightDiffusion(tree_share=dist.Beta(4, 2)),
}
# By title: a formula on the columns of `frame`, and the options that go with it.
FORMULAS = {
    "an intercept": ("y ~ x + (1 | task)", {}),
    "a slope": ("y ~ x * arm + (x | task)", {}),
    "a grouping": ("y ~ x + z + (x | task) + (1 | item)", {}),
    "a curve": ("y ~ x + s(z) + (x | task)", {}),
    "a curve and a grouping": ("y ~ x + arm + s(z) + (1 | task) + (1 | item)", {}),
    "many levels": ("y ~ x + (1 | task) + (1 | pupil)", {}),
    "an unrelated task": ("flipped ~ x + w + z + (x + w | task)", {}),
    "unequal noise": ("unequal ~ x + z + (x | task)", {}),
    "weights": ("y ~ x + z + (x | task)", {"sample_weight": "trials"}),
    "standard errors": ("y ~ x + (1 | task)", {"se": "error"}),
    "student-t": ("heavy ~ x + z + (x | task)", {"likelihood": "student-t"}),
    "logistic": ("event ~ x + s(z) + (x | task) + (1 | item)", {}),
    "weak tasks": ("event ~ x + (1 | pupil)", {}),
    "poisson": ("count ~ x + z + (x | task)", {"likelihood": "poisson", "exposure": "trials"}),
    "negative-binomial": (
        "count ~ x + (1 | task) + (1 | item)",
        {"likelihood": "negative-binomial"},
    ),
    "binomial": ("successes ~ x + z + (x | task)", {"trials": "trials"}),
    "ordinal": ("rating ~ x + arm + (1 | task) + (1 | item)", {"likelihood": "ordinal"}),
}


def table(likelihood: str, flipped: bool = False) -> tg.Tasks:
    """Eight tasks in two clusters, or seven that are alike and one that is their opposite."""
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(8), 80)
    X = rng.normal(size=(len(task), 2)) + (task % 3)[:, None]
    signs = np.where(task == 7, -1, 1) if flipped else np.where(task < 4, 1, -0.3)
    f = 0.3 * task / 8 + signs * (X @ [1.5, -1.2])
    y = f + rng.normal(size=len(f)) if likelihood == "gaussian" else rng.logistic(size=len(f)) < f
    return tg.Tasks.from_arrays(X, y, task)


def frame() -> pd.DataFrame:
    """Twelve tasks crossed with ten items, and a target of each kind."""
    rng = np.random.default_rng(1)
    task = np.repeat(np.arange(12), 80)
    rows = len(task)
    x, z, w, noise = rng.normal(size=(4, rows))
    item = rng.integers(10, size=rows)
    pupil = np.arange(rows) // 3
    arm = rng.integers(2, size=rows)
    trials = rng.integers(1, 6, size=rows)
    levels = rng.normal(0, 0.6, 12)[task] + rng.normal(0, 0.5, 10)[item]
    levels += rng.normal(0, 0.8, rows)[pupil]
    f = levels + np.where(task < 6, 1.0, 0.3) * x + np.sin(1.5 * z) + 0.4 * arm
    return pd.DataFrame(
        {
            "task": task,
            "item": item,
            "pupil": pupil,
            "arm": np.where(arm, "treated", "control"),
            "x": x,
            "z": z,
            "w": w,
            "trials": trials,
            "error": 0.3 * trials,
            "y": f + noise,
            "flipped": np.where(task == 11, -1, 1) * (1.5 * x - 1.2 * w) + 0.3 * z + noise,
            "unequal": f + noise * np.exp(task / 5),
            "heavy": f + rng.standard_t(3, rows),
            "event": rng.logistic(size=rows) < f,
            "count": rng.poisson(trials * np.exp(f / 2)),
            "successes": rng.binomial(trials, expit(f)),
            "rating": np.digitize(f + rng.logistic(size=rows), [-1.5, 0, 1, 2.5]),
        }
    )


def cases() -> Iterator[tuple[str, tg.Tasks, object, str]]:
    for likelihood in ("gaussian", "logistic"):
        data = table(likelihood)
        for name in NAMES:
            yield f"{name}, {likelihood}", data, name, "em"
        for name, method in (
            (NAMES[0], "laplace-em"),
            (NAMES[0], "hard-em"),
            (NAMES[1], "hard-em"),
        ):
            yield f"{name} by {method}, {likelihood}", data, name, method
        for title, model in VARIANTS.items():
            yield f"{title}, {likelihood}", data, model, "em"
        yield f"an unrelated task, {likelihood}", table(likelihood, flipped=True), NAMES[0], "em"
    for title, (formula, options) in FORMULAS.items():
        data = tg.Tasks.from_formula(formula, frame(), **options)
        for name in (NAMES[0], "yu"):
            yield f"formula, {title}, {name}", data, name, "em"


def figures(data: tg.Tasks, model: object, method: str) -> np.ndarray:
    """A row of results, over a row of the unit in which each is judged."""
    fit = tg.fit(data, model, method, progress=False)
    interval = fit.predict_interval(data).astype(float)
    widths = np.maximum(np.ptp(interval, axis=1, keepdims=True) / 3.3, 1e-3)
    effects = fit.effects[["mean", "sd", "lower", "upper"]].to_numpy()
    parts = [
        (fit.weights, fit.weights_sd),
        (fit.weights_sd, fit.weights_sd),
        (fit.predict(data)[:, None], widths),
        (interval, widths),
        (effects, effects[:, 1:2]),
        (np.log(np.abs(fit.parameters.to_numpy(float))), 1.0),
    ]
    if len(fit.weights) < 100:
        parts.append((fit.similarity, 1.0))
    return np.hstack([np.reshape(np.broadcast_arrays(*part), (2, -1)) for part in parts])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=("record", "check"))
    parser.add_argument("file")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    chosen = [case for case in cases() if re.search(options.only, case[0])]
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    if options.action == "record":
        np.savez(options.file, **{title: figures(*case) for title, *case in chosen})
        return 0

    moves = []
    with np.load(options.file) as recorded:
        for title, *case in chosen:
            before, units = recorded[title]
            moves.append(np.max(np.abs(figures(*case)[0] - before) / units))
            print(f"{title:56}{moves[-1]:10.1e} sds", flush=True)
    return int(not np.max(moves) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
