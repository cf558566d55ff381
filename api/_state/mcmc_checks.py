"""Whether MCMC can be trusted, and what to try if not."""

import jax
import numpy as np

from taskgrove._core.errors import listing
from taskgrove._state.record import Record
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.inference import NUTS
from taskgrove.inference._base.joints import Chains
from taskgrove.inference._mcmc.chains import flat
from taskgrove.inference._predict.replicates import log_likelihood
from taskgrove.models._zoo.names import zoo_name
from taskgrove.reporting._arviz.convergence import pareto_ks, worst_mixing
from taskgrove.reporting._arviz.naming import variables

# Past the first of each pair there is a warning, and past the second the chains have not converged.
_R_HAT = (1.01, 1.05)
_ESS = (400, 100)
_DIVERGENT_SHARE = (0, 0.01)
_MOST_VALUES = 5_000_000  # of the log likelihood, at one time


def _pareto_ks(record: Record, chains: Chains, problem: Problem) -> np.ndarray:
    draws, count = jax.tree.map(flat, chains.values), len(problem.y)
    # A user's model may have a site for each row, so it gets all the rows at once.
    pieces = 1 + count * len(draws["weights"]) // _MOST_VALUES if zoo_name(record.model) else 1
    ks = []
    for rows in np.array_split(np.arange(count), min(pieces, count)):
        part = problem._replace(X=problem.X[rows], task=problem.task[rows], y=problem.y[rows])
        ks.append(pareto_ks(log_likelihood(record.model, draws, part)))
    return np.concatenate(ks)


def check_chains(record: Record, problem: Problem) -> tuple[dict[str, float], list[str], bool]:
    """The figures, the warnings, and whether the chains have converged."""
    chains, method = record.posterior.joint, record.method
    assert isinstance(chains, Chains)
    assert isinstance(method, NUTS)
    r_hat, ess = worst_mixing(variables(chains.values, record.schema, record.scaling))
    divergent, ks = chains.stats["diverging"], _pareto_ks(record, chains, problem)
    longer = f"NUTS(warmup={2 * method.warmup}, draws={4 * method.draws})"

    found = []
    if divergent.mean() > _DIVERGENT_SHARE[0]:
        nearer = 1 - (1 - method.target_accept) / 10
        found.append(
            f"{divergent.sum():,} of {divergent.size:,} draws diverged, so the chains may miss "
            f"part of the posterior. Try NUTS(target_accept={nearer:g}), or firmer priors."
        )
    if r_hat.value > _R_HAT[0]:
        found.append(
            f"R-hat is {r_hat.value:.3f} for {r_hat.where}, above {_R_HAT[0]}: the chains do not "
            f"agree yet. Try {longer}, and look at ArviZ's rank plot."
        )
    if ess.value < _ESS[0]:
        found.append(
            f"The effective sample size (ESS) is only {max(ess.value, 0):,.0f} for {ess.where}, "
            f"below {_ESS[0]}, so its figures are noisy. Try {longer}."
        )
    limit = min(1 - 1 / np.log10(divergent.size), 0.7)
    if len(heavy := np.flatnonzero(ks > limit)):
        tasks = listing(record.schema.tasks[task] for task in np.unique(problem.task[heavy]))
        found.append(
            f"Pareto k is above {limit:.2g} for {len(heavy):,} of {len(ks):,} rows (at positions "
            f"{listing(heavy.tolist())}; in tasks {tasks}). These sway the fit, so LOO is not "
            "reliable. Check them for errors, and compare models on held-out rows."
        )
    figures = {
        "divergences": int(divergent.sum()),
        "r_hat": r_hat.value,
        "ess": max(ess.value, 0.0),
        "pareto_k": float(ks.max()),
    }
    sound = r_hat.value <= _R_HAT[1] and ess.value >= _ESS[1]
    return figures, found, sound and bool(divergent.mean() <= _DIVERGENT_SHARE[1])
