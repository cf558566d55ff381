"""`fit.loo` beside real refits, its bias under the tree, and how often residual checks speak.

python benchmarks/leaving_out.py [refits] [tree] [checks] [cost]
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import taskgrove as tg
from taskgrove._evaluation import LossScale, score_table
from taskgrove._fit import record_of
from taskgrove.datasets._tasks import table_of

LIKELIHOODS = (
    "gaussian",
    "student-t",
    "logistic",
    "binomial",
    "ordinal",
    "poisson",
    "negative-binomial",
    "beta-binomial",
    "gamma",
    "lognormal",
    "weibull",
    "beta",
    "tweedie",
)


def targets(likelihood: str, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = len(f)
    return {
        "gaussian": lambda: f + rng.normal(size=size),
        "student-t": lambda: f + rng.standard_t(4, size),
        "logistic": lambda: rng.binomial(1, expit(f)),
        "binomial": lambda: rng.binomial(12, expit(f)),
        "ordinal": lambda: 1 + np.digitize(f + rng.logistic(size=size), [-1, 0.5, 2]),
        "poisson": lambda: rng.poisson(np.exp(f + 0.7)),
        "negative-binomial": lambda: rng.poisson(np.exp(f + 0.7) * rng.gamma(3, 1 / 3, size)),
        "beta-binomial": lambda: rng.binomial(12, rng.beta(8 * expit(f), 8 * expit(-f))),
        "gamma": lambda: np.exp(f) * rng.gamma(3, 1 / 3, size),
        "lognormal": lambda: np.exp(f + 0.6 * rng.normal(size=size)),
        "weibull": lambda: np.exp(f) * rng.weibull(2, size),
        "beta": lambda: rng.beta(12 * expit(f), 12 * expit(-f)),
        "tweedie": lambda: rng.gamma(rng.poisson(1.5 * np.exp(f / 2)), np.exp(f / 2) / 1.5),
    }[likelihood]()


def drawn(
    likelihood: str, weights: np.ndarray, rows: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Rows of tasks that have these weights, of which the first is the intercept."""
    task = np.repeat(np.arange(len(weights)), rows)
    X = rng.normal(size=(len(task), weights.shape[1] - 1))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    frame = pd.DataFrame(X).add_prefix("x").assign(task=task, y=targets(likelihood, f, rng))
    return frame.assign(n=12) if likelihood in ("binomial", "beta-binomial") else frame


def on_a_star(likelihood: str, tasks: int, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return drawn(likelihood, rng.normal([0.5, 0.4], [0.6, 0.25], (tasks, 2)), rows, rng)


def read(frame: pd.DataFrame, likelihood: str) -> tg.Tasks:
    trials = "n" if "n" in frame else None
    return tg.Tasks.from_frame(frame, "y", "task", likelihood=likelihood, trials=trials, smooth=[])


def fitted(frame: pd.DataFrame, likelihood: str, model: str = "yu") -> tg.Fit:
    return tg.fit(read(frame, likelihood), model, progress=False)


def log_densities(fit: tg.Fit, frame: pd.DataFrame) -> np.ndarray:
    """Of any rows, in the target's own units."""
    table = table_of(read(frame, fit.likelihood))
    return -score_table(record_of(fit), table, "log", LossScale()).loss


def refits() -> None:
    print("Under yu, 8 tasks of 4 rows: loo, less the sum from 32 real refits, in its se")
    for seed, likelihood in enumerate(LIKELIHOODS):
        frame = on_a_star(likelihood, 8, 4, np.random.default_rng([1, seed]))
        loo = fitted(frame, likelihood).loo
        real = sum(log_densities(fitted(frame.drop(i), likelihood), frame)[i] for i in frame.index)
        off = (loo.log_density - real) / loo.se
        print(f"  {likelihood:18}{loo.log_density:8.1f} ± {loo.se:4.1f}{real:8.1f}{off:+7.2f}")


def tree(repeats: int = 10) -> None:
    """The tree's lead over yu by loo, less its lead on 200 new rows of each task."""
    print("The bias of loo under the tree, beside yu's, in 24 tasks of 4 weights")
    for kinds in (24, 3):
        for rows in (5, 15, 50, 200):
            found = []
            for seed in range(repeats):
                rng = np.random.default_rng([2, kinds, rows, seed])
                weights = rng.normal(0, 0.6, (kinds, 4))[np.arange(24) % kinds]
                weights += rng.normal(0, 0.1, weights.shape)
                seen, new = (drawn("gaussian", weights, count, rng) for count in (rows, 200))
                fits = [fitted(seen, "gaussian", name) for name in ("weight-diffusion", "yu")]
                by_loo = fits[0].loo.pointwise - fits[1].loo.pointwise
                real = np.mean(log_densities(fits[0], new) - log_densities(fits[1], new))
                found.append([real, by_loo.mean() - real, fits[0].loo.se / len(seen)])
            real, bias, se = np.mean(found, 0)
            error = np.std(found, 0, ddof=1)[1] / np.sqrt(repeats)
            print(
                f"  {kinds:2} kinds, {rows:3} rows a task: true lead {real:+.4f} a row; bias "
                f"{bias:+.4f} ± {error:.4f}, or {bias / se:+.2f} of loo's se"
            )


def _failed(frame: pd.DataFrame, likelihood: str) -> list[str]:
    table = fitted(frame, likelihood).check_residuals().table
    return list(table.index[~table["passes"]])


def checks(repeats: int = 20) -> None:
    shapes = (60, 3), (30, 10), (8, 100)
    print(f"Right models that are accused, of {repeats} for each of {shapes} tasks and rows")
    for number, likelihood in enumerate(LIKELIHOODS):
        found = [
            _failed(on_a_star(likelihood, *shape, rng), likelihood)
            for shape in shapes
            for rng in np.random.default_rng([3, number, *shape]).spawn(repeats)
        ]
        print(f"  {likelihood:18}{sum(map(bool, found))} of {len(found)}", [x for x in found if x])
    print("Poisson counts, of which 30% are made zero: how often the zeros are named")
    for likelihood in ("poisson", "negative-binomial"):
        for shape in shapes:
            caught = 0
            for rng in np.random.default_rng([4, *shape]).spawn(repeats):
                frame = on_a_star("poisson", *shape, rng)
                frame["y"] *= rng.random(len(frame)) > 0.3
                caught += "zeros" in _failed(frame, likelihood)
            print(f"  as {likelihood:18}{shape}: {caught} of {repeats}")


def _timed(work: object, *arguments: object) -> tuple[float, object]:
    started = time.process_time()
    result = work(*arguments)
    return time.process_time() - started, result


def cost() -> None:
    print("On 10,000 rows, as a share of the fit's time under yu: loo, and the residual checks")
    for likelihood in LIKELIHOODS:
        data = read(on_a_star(likelihood, 100, 100, np.random.default_rng(5)), likelihood)
        tg.fit(data, "yu", progress=False).check_residuals()  # which loads all that is needed
        seconds, fit = _timed(lambda x: tg.fit(x, "yu", progress=False), data)
        shares = [_timed(work)[0] / seconds for work in (fit.leave_one_out, fit.check_residuals)]
        print(f"  {likelihood:18}{shares[0]:.2f}  {shares[1]:.2f}")
    print("On a million rows, the most memory that each takes")
    for likelihood, model in (("gaussian", "weight-diffusion"), ("poisson", "yu")):
        frame = on_a_star(likelihood, 100, 10_000, np.random.default_rng(6))
        fit = fitted(frame, likelihood, model)
        for work in (fit.leave_one_out, fit.check_residuals):
            tracemalloc.start()
            work()
            _, most = tracemalloc.get_traced_memory()
            print(f"  {likelihood:10}{work.__name__:16}{most / 1e6:.0f} MB")
            tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (refits, tree, checks, cost):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
