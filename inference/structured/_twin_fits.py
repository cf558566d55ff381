"""The twin's mode, by L-BFGS, and its posterior, by NUTS.

With scale² = c1 and strength = c2 / c1, the negative log density is J-LIS's objective over c1, with
log losses in it.
"""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro import infer
from numpyro.infer.util import log_density
from scipy.optimize import OptimizeResult, minimize

from taskgrove._core import InputError, Progress, warn
from taskgrove.inference._base import NUTS
from taskgrove.inference._runtime import numerics
from taskgrove.inference.structured._problem import Problem, Solution
from taskgrove.models.structured import Entries, Evidence, sums_of, twin

MOST_SAMPLED = 20_000
_MOST_STEPS = 1000


def evidence(problem: Problem) -> Evidence:
    batch, labelled, positives, negatives, origins = problem
    examples = np.concatenate([positives, negatives])
    neighbourhoods = None
    if origins is not None and len(positives):
        rows_by_task = {row: [place] for place, row in enumerate(positives)}
        for place, origin in enumerate(origins, len(positives)):
            rows_by_task[origin].append(place)
        most = max(map(len, rows_by_task.values()))
        neighbourhoods = np.array(
            [each + [-1] * (most - len(each)) for each in rows_by_task.values()]
        )
    return Evidence(
        sums_of(batch, np.concatenate([labelled, examples])),
        Entries.of(batch.gold_features().matrix(batch.size)[labelled]),
        batch.lengths[examples],
        (np.arange(len(examples)) < len(positives)).astype(int),
        neighbourhoods,
    )


@jax.jit
@jax.value_and_grad
def _objective(point: jax.Array, data: Evidence, c1: float, c2: float) -> jax.Array:
    sites = {"weights": point[:-1], "bias": point[-1]}
    density, _ = log_density(twin, (data, len(point) - 1, c1**0.5, c2 / c1), {}, sites)
    return -c1 * (density + len(point) * jax.numpy.log(2 * np.pi * c1) / 2)


def fit_mode(
    problem: Problem, c1: float, c2: float, tolerance: float, progress: Progress
) -> Solution:
    """Stops when ten steps together gain less than a tenth of `tolerance`, as a share."""
    start = np.zeros(problem.batch.size + 1)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = _objective(point, data, c1, c2)
        if not np.isfinite(value):  # a trial step so long that the sums underflow
            return 1e30, np.zeros_like(point)
        return float(value), np.asarray(slope)

    def note(intermediate_result: OptimizeResult) -> None:
        trace.append(intermediate_result.fun)
        progress("L-BFGS", len(trace) - 1, None)
        if len(trace) > 10 and trace[-11] - trace[-1] < tolerance / 10 * trace[-1]:
            raise StopIteration

    with numerics():
        data = jax.device_put(evidence(problem))
        trace = [evaluate(start)[0]]
        options = {"maxiter": _MOST_STEPS, "ftol": 1e-14}
        found = minimize(
            evaluate, start, jac=True, method="L-BFGS-B", callback=note, options=options
        )
    if found.status == 1:
        warn(f"L-BFGS had not converged after {_MOST_STEPS:,} steps. Lower c1 or c2.")
    return Solution(found.x, np.array(trace), {})


def sample(
    problem: Problem, c1: float, c2: float, method: NUTS, seed: int, progress: Progress
) -> Solution:
    size = problem.batch.size
    if size > MOST_SAMPLED:
        raise InputError(
            f"NUTS suits small problems: this has {size:,} weights, and the limit is "
            f"{MOST_SAMPLED:,}. Use fewer examples or features, or the method 'map'."
        )
    stats = {"diverging": "diverging", "energy": "energy", "num_steps": "n_steps"}
    with numerics():
        model = partial(twin, jax.device_put(evidence(problem)), size, c1**0.5, c2 / c1)
        kernel = infer.NUTS(
            model,
            target_accept_prob=method.target_accept,
            max_tree_depth=method.max_tree_depth,
            init_strategy=infer.init_to_uniform(radius=0.5),
        )
        counts = {"num_warmup": method.warmup, "num_samples": method.draws}
        # One compiled loop over the chains: NumPyro's own would compile each anew.
        in_turn = lambda run: partial(jax.lax.map, run)  # noqa: E731
        mcmc = infer.MCMC(
            kernel, num_chains=method.chains, chain_method=in_turn, progress_bar=False, **counts
        )
        progress("NUTS", 0, 1)
        mcmc.run(jax.random.key(seed % 2**63), extra_fields=tuple(stats))
        sites = mcmc.get_samples(group_by_chain=True)
        groups = {
            "posterior": sites,
            "sample_stats": {stats[k]: v for k, v in mcmc.get_extra_fields(True).items()},
            "log_likelihood": infer.log_likelihood(model, sites, batch_ndims=2),
        }
        draws = {f"{g}/{k}": np.asarray(v) for g, each in groups.items() for k, v in each.items()}
    mean = np.append(draws["posterior/weights"].mean((0, 1)), draws["posterior/bias"].mean())
    return Solution(mean, np.zeros(0), draws)


@jax.jit
def _log_partition(sums: Any, weights: jax.Array) -> jax.Array:
    return sums.log_partition(weights)


def log_partitions(batch: Any, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with numerics():
        return np.asarray(_log_partition(sums_of(batch, rows), weights.copy()))
