"""One contender on one table, in a process of its own. `speed.py` runs this.

    python benchmarks/contenders.py NAME TABLE.npz [once]

Every contender starts from the same arrays, whose features are standardised, and has an intercept
and a slope for each feature in each task. Its times, peak memory and loss go to a file.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

REPEATS, REPEATING = 5, 20.0  # the most later fits, and the seconds after which none is begun
FITTED = "fitted"  # a file that appears beside the table once a fit has ended


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    task: np.ndarray

    @property
    def binary(self) -> bool:
        return self.y.dtype == bool

    @property
    def counts(self) -> bool:
        return self.y.dtype.kind == "i"

    @property
    def design(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.y)), self.X])

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {f"x{j}": x for j, x in enumerate(self.X.T)} | {"y": self.y, "task": self.task}


Predictor = Callable[[Rows], np.ndarray]
Fitter = Callable[[Rows], Predictor]
compiling: list[float] = []  # seconds, for a contender that is too slow to fit twice


def from_weights(weights: np.ndarray, rows: Rows) -> np.ndarray:
    f = np.einsum("nd,nd->n", rows.design, weights[rows.task])
    return (1 + np.tanh(f / 2)) / 2 if rows.binary else np.exp(f) if rows.counts else f


def taskgrove(name: str, tree_search: str | None = None, **fields: Any) -> Fitter:
    import pandas as pd

    import taskgrove as tg

    model, fit_tasks = getattr(tg.models, name)(**fields), tg.fit
    method = tg.inference.EM(tree_search=tree_search) if tree_search else "em"

    def fit(rows: Rows) -> Predictor:
        frame = pd.DataFrame(rows.columns, copy=False)
        named = {"likelihood": "poisson"} if rows.counts else {}
        data = tg.Tasks.from_frame(frame, "y", "task", smooth=[], **named)
        found = fit_tasks(data, model, method, progress=False)
        return lambda new: found.predict(pd.DataFrame(new.X).add_prefix("x"), task=new.task)

    return fit


def gpboost(threads: int) -> Fitter:
    """Independent random effects. It has no correlated ones."""
    from gpboost import GPModel

    def fit(rows: Rows) -> Predictor:
        model = GPModel(
            likelihood="bernoulli_logit"
            if rows.binary
            else "poisson"
            if rows.counts
            else "gaussian",
            group_data=rows.task,
            group_rand_coef_data=rows.X,
            ind_effect_group_rand_coef=[1] * rows.X.shape[1],
            matrix_inversion_method="cholesky",
            num_parallel_threads=threads,
        )
        model.fit(rows.y.astype(float), rows.design)
        return lambda new: model.predict(
            group_data_pred=new.task, group_rand_coef_data_pred=new.X, X_pred=new.design
        )["mu"]

    return fit


def _task_effects(found: Any) -> np.ndarray:
    """Return them as tasks by weights. `random_effects` builds a pandas Series for every task."""
    if hasattr(found, "random_effects_array"):
        return found.random_effects_array[np.argsort(found.model.group_labels)]
    return np.stack([each for _, each in sorted(found.random_effects.items())])


def mixed_lm(module: str, **options: str) -> Fitter:
    """A full covariance, by maximum likelihood. mixedlm-rs has the interface of statsmodels."""
    MixedLM = import_module(module).MixedLM

    def fit(rows: Rows) -> Predictor:
        design = rows.design
        found = MixedLM(rows.y, design, rows.task, design).fit(reml=False, **options)
        # As for every peer, reading each task's weights is no part of the timed fit.
        return lambda new: from_weights(found.fe_params + _task_effects(found), new)

    return fit


def glmm() -> Fitter:
    """A full covariance, by REML, with no degrees of freedom, since none are asked for."""
    from glmm import fit as fit_formula

    def fit(rows: Rows) -> Predictor:
        slopes = " + ".join(list(rows.columns)[:-2])
        formula = f"y ~ {slopes} + ({slopes} | task)"
        found = fit_formula(rows.columns, formula, satterthwaite=False, anova_test="Wald")

        def predict(new: Rows) -> np.ndarray:
            (own,) = found.ranef_blocks
            order = np.argsort(np.array(own["levels"], float))
            return from_weights(found.beta + own["values"][order], new)

        return predict

    return fit


def nuts() -> Fitter:
    """As one would write it by hand: non-centred, in float32, without the correlations that slow
    NUTS, and with 2 chains of 500 + 500 side by side."""
    import numpyro

    numpyro.set_host_device_count(2)
    import jax
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    def listen(event: str, seconds: float, **_: object) -> None:
        compiling.append(seconds * ("/compile/" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)

    def model(X: np.ndarray, task: np.ndarray, y: np.ndarray, count: int, binary: bool) -> None:
        with numpyro.plate("weight", X.shape[1]):
            root = numpyro.sample("root", dist.Normal(0, 2))
            scales = numpyro.sample("scales", dist.HalfNormal(1))
            with numpyro.plate("task", count):
                weights = root + scales * numpyro.sample("steps", dist.Normal(0, 1))
        f = (X * numpyro.deterministic("weights", weights)[task]).sum(1)
        if binary:
            numpyro.sample("y", dist.BernoulliLogits(f), obs=y)
        else:
            numpyro.sample("y", dist.Normal(f, numpyro.sample("noise", dist.HalfNormal(2))), obs=y)

    def fit(rows: Rows) -> Predictor:
        mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=500, num_chains=2, progress_bar=False)
        given = rows.design, rows.task, rows.y.astype(float), int(rows.task.max()) + 1, rows.binary
        mcmc.run(jax.random.key(0), *given)
        draws = np.asarray(mcmc.get_samples()["weights"])
        return lambda new: np.mean([from_weights(draw, new) for draw in draws], 0)

    return fit


IN_PYTHON: dict[str, Callable[[], Fitter]] = {
    "taskgrove": partial(taskgrove, "WeightDiffusion"),
    "taskgrove greedy": partial(taskgrove, "WeightDiffusion", "greedy"),
    "taskgrove yu": partial(taskgrove, "LinearMultitask"),
    "taskgrove diagonal yu": partial(taskgrove, "LinearMultitask", correlation=None),
    "GPBoost": partial(gpboost, 1),
    "GPBoost, threaded": partial(gpboost, os.cpu_count() or 1),
    "MixedLM": partial(mixed_lm, "statsmodels.regression.mixed_linear_model", method="lbfgs"),
    "mixedlm-rs": partial(mixed_lm, "mixedlm_rs"),
    "glmm": glmm,
    "NUTS": nuts,
}


def peak_bytes() -> float:
    # On Linux, getrusage would count the peak of the process that started this one.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * float(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_python(name: str, train: Rows, mark: Path) -> tuple[list[float], float, Predictor]:
    fit, times = IN_PYTHON[name](), []
    while len(times) <= REPEATS and (
        sum(times) < REPEATING
        or (name.startswith("taskgrove") and len(times) < 2 and times[0] < 60)
    ):
        predictor, start = None, time.perf_counter()
        predictor = fit(train)
        times.append(time.perf_counter() - start)
        mark.touch()
    return times, peak_bytes(), predictor


def in_r(train: Rows, mark: Path) -> tuple[list[float], float, Predictor]:
    """lme4. R reports its own time and memory, so its start and the files are not counted."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([train.task, train.y, train.X]).tofile(path := Path(folder) / "rows")
        script = Path(__file__).with_name("lme4.R")
        family = "binomial" if train.binary else "poisson" if train.counts else "gaussian"
        arguments = script, path, train.X.shape[1], family, REPEATS, REPEATING, mark
        printed = subprocess.check_output(["Rscript", *map(str, arguments)], text=True)
    times, (peak,), weights = (np.array(line.split(), float) for line in printed.splitlines())
    return list(times), peak, partial(from_weights, weights.reshape(-1, train.X.shape[1] + 1))


def loss(predictions: np.ndarray, rows: Rows) -> float:
    """Log loss, Poisson deviance, or mean squared error."""
    if rows.counts:
        logs = np.log(np.maximum(rows.y, 1) / predictions)
        return float(2 * np.mean(rows.y * logs - rows.y + predictions))
    if rows.binary:
        return float(-np.log(np.where(rows.y, predictions, 1 - predictions)).mean())
    return float(np.mean((predictions - rows.y) ** 2))


def main(name: str, table: str, once: str = "") -> None:
    warnings.simplefilter("ignore")
    with np.load(table) as stored:
        train, test = (Rows(*(stored[p + f] for f in Rows._fields)) for p in ("", "test_"))
    if once:
        return print(loss(IN_PYTHON[name]()(train)(test), test))
    mark = Path(table).with_name(FITTED)
    times, peak, predictor = in_r(train, mark) if name == "lme4" else in_python(name, train, mark)
    later = np.median(times[1:]) if times[1:] else times[0] - sum(compiling)
    mark.write_text(figures := f"{times[0]} {later} {peak}")
    mark.write_text(f"{figures} {loss(predictor(test), test)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
