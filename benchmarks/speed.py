"""A landmine fit beside plain NumPyro NUTS on the star model, in one run.

    python benchmarks/speed.py DATA_DIR

DATA_DIR holds prepared/landmine.npz, with arrays X, y and task. Exits with 1 if the compiled fit
is less than 50 times faster than NUTS, or takes 1 GB.
"""

import resource
import sys
import time
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

import taskgrove as tg


def log_loss(p: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(np.where(y == 1, p, 1 - p)).mean())


def time_em(train: tg.Tasks) -> tuple[float, tg.Fit]:
    start = time.perf_counter()
    fit = tg.fit(train, progress=False)
    return time.perf_counter() - start, fit


def star_model(X: np.ndarray, task: np.ndarray, y: np.ndarray, num_tasks: int) -> None:
    """As one would write it by hand: non-centred, and without the correlations that slow NUTS."""
    with numpyro.plate("weight", X.shape[1]):
        root = numpyro.sample("root", dist.Normal(0, 2))
        scales = numpyro.sample("scales", dist.HalfNormal(1))
        with numpyro.plate("task", num_tasks):
            weights = root + scales * numpyro.sample("steps", dist.Normal(0, 1))
    numpyro.deterministic("weights", weights)
    numpyro.sample("y", dist.BernoulliLogits((X * weights[task]).sum(1)), obs=y)


def time_nuts(train: tg.Tasks) -> tuple[float, float, np.ndarray]:
    """The time for 2 chains of 500 + 500 in NumPyro's default float32, the part of it that was
    compilation, and the draws."""
    compiling = []

    def listen(event: str, seconds: float, **_: object) -> None:
        if "/compile/" in event:
            compiling.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    kernel = NUTS(star_model)
    mcmc = MCMC(
        kernel,
        num_warmup=500,
        num_samples=500,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    arguments = tg.prepare(train)
    del arguments["likelihood"]
    start = time.perf_counter()
    mcmc.run(jax.random.key(0), **arguments)
    weights = np.asarray(mcmc.get_samples()["weights"])
    return time.perf_counter() - start, sum(compiling), weights


def main(folder: str) -> int:
    stored = np.load(Path(folder) / "prepared" / "landmine.npz")
    train, test = tg.Tasks.from_arrays(stored["X"], stored["y"], stored["task"]).split(0.8)
    print(train)

    first, fit = time_em(train)
    em = float(np.median([time_em(train)[0] for _ in range(7)]))
    # Linux counts in KiB, and macOS in bytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    loss = log_loss(fit.predict(test), test.y)
    print(f"em:   {em:.2f} s once compiled, {first:.1f} s at first; log loss {loss:.4f}")
    print(f"      the process peaked at {peak / 1e9:.2f} GB", flush=True)

    total, compiling, weights = time_nuts(train)
    seen, new = (part.to_frame()[list(part.features)] for part in (train, test))
    X = np.column_stack([np.ones(len(test)), (new - seen.mean()) / seen.std(ddof=0)])
    task = tg.prepare(test)["task"]
    p = np.mean([expit((draw[task] * X).sum(1)) for draw in weights], axis=0)
    nuts, loss = total - compiling, log_loss(p, test.y)
    print(f"NUTS: {nuts:.1f} s without compilation, {total:.1f} s with; log loss {loss:.4f}")
    print(f"em is {nuts / em:.0f} times faster, compiled against compiled")
    return 0 if nuts / em >= 50 and peak < 1e9 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 2 else __doc__)
