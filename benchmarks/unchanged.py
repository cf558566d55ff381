"""Whether a change to the code leaves seeded fits as they were.

    python benchmarks/unchanged.py record FILE.npz    # before the change
    python benchmarks/unchanged.py check FILE.npz     # after it; exits with 1 if a fit has moved

It fits every model by every EM routine that serves it, under each likelihood, and then the fields
that take other paths through the code. Both runs need the same machine and libraries.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator

import numpy as np
import numpyro.distributions as dist

import taskgrove as tg
from taskgrove import models

TOLERANCE = 1e-6  # of a posterior sd
NAMES = (
    *("weight-diffusion", "scale-diffusion", "yu", "xue", "matrix-stick-breaking"),
    *("independent", "pooled", "feda", "bickel"),
)
VARIANTS = {
    "a known tree": models.WeightDiffusion(tree="(((0,1),(2,3)),((4,5),(6,7)));"),
    "inputs": models.WeightDiffusion(inputs="joint"),
    "a Wishart": models.LinearMultitask(covariance=models.InverseWishart()),
    "each task's noise": models.LinearMultitask(noise_spread=dist.HalfNormal(0.5)),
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


def figures(data: tg.Tasks, model: object, method: str) -> np.ndarray:
    """A row of results, over a row of the unit in which each is judged."""
    fit = tg.fit(data, model, method, progress=False)
    interval = fit.predict_interval(data)
    widths = np.ptp(interval, axis=1, keepdims=True) / 3.3
    parts = (
        (fit.weights, fit.weights_sd),
        (fit.weights_sd, fit.weights_sd),
        (fit.predict(data)[:, None], widths),
        (interval, widths),
        (fit.similarity, 1.0),
    )
    return np.hstack([np.reshape(np.broadcast_arrays(*part), (2, -1)) for part in parts])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=("record", "check"))
    parser.add_argument("file")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    if options.action == "record":
        np.savez(options.file, **{title: figures(*case) for title, *case in cases()})
        return 0

    moves = []
    with np.load(options.file) as recorded:
        for title, *case in cases():
            before, units = recorded[title]
            moves.append(np.max(np.abs(figures(*case)[0] - before) / units))
            print(f"{title:48}{moves[-1]:10.1e} sds", flush=True)
    return int(not np.max(moves) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
