"""Whether MCMC can be trusted, and what to try if not."""

from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._core import listing
from taskgrove._state import Caveat, Record, Subject, about
from taskgrove.datasets._encoding import Design, rows_by_task
from taskgrove.inference._base import NUTS, flat
from taskgrove.inference._predict import row_log_likelihoods
from taskgrove.models._zoo import is_built_in
from taskgrove.reporting import _arviz  # whose slow imports wait for its first use

# Past the first of each pair there is a warning, and past the second the chains have not converged.
R_HAT_LIMITS = (1.01, 1.05)
ESS_LIMITS = (400, 100)
_DIVERGENT_SHARE = (0, 0.01)
_MOST_VALUES = 5_000_000  # of the log likelihood, at one time


def _pieces(design: Design, count: int) -> list[np.ndarray]:
    """Split the rows into about so many sets, each of which holds whole series under ar()."""
    if design.series is None:
        return np.array_split(np.arange(len(design)), count)
    return [rows for rows in rows_by_task(design.series % count, count) if len(rows)]


def _importance_sampled(record: Record, design: Design, are_repeats: bool) -> np.ndarray:
    """Return each row's Pareto k, and then its log density when it is left out."""
    assert record.posterior.chains is not None
    draws = record.posterior.chains.mapped(flat).values
    count = len(design.y)
    # A user's model may have a site for each row, so it gets all the rows at once.
    pieces = 1 + count * len(draws["weights"]) // _MOST_VALUES if is_built_in(record.model) else 1
    powers = np.minimum(design.row_weights, 1) if are_repeats else design.row_weights
    once = replace(design, sample_weight=None)
    found = np.empty((2, count))
    for rows in _pieces(design, min(pieces, count)):
        each = row_log_likelihoods(record.model, draws, once.take(rows))
        found[:, rows] = _arviz.left_out(each, powers[rows])
    return found


def smoothed_log_densities(record: Record, design: Design, are_repeats: bool) -> np.ndarray:
    """Return log p(y_i | the others) from MCMC's draws, by Pareto-smoothed importance sampling.

    Where the weights `are_repeats`, only one of a row's copies is left out.
    """
    return _importance_sampled(record, design, are_repeats)[1]


def _worst_mixing(record: Record, name: str) -> Any:
    """Return the highest R-hat and the least ESS in one part, each with where it is."""
    part = record.by_part[name]
    assert part.posterior.chains is not None
    values = part.posterior.chains.values
    found = _arviz.worst_mixing(_arviz.variables(values, part.schema, part.scaling))
    suffix = "" if part is record else f", in the part {listing([name])}"
    return [each._replace(where=each.where + suffix) for each in found]


def check_chains(record: Record, design: Design) -> tuple[dict[str, float], list[Caveat], bool]:
    """Return the figures, the warnings, and whether the chains have converged."""
    chains = record.posterior.chains
    method = record.method
    assert chains is not None
    assert isinstance(method, NUTS)
    r_hats, sizes = zip(*(_worst_mixing(record, name) for name in record.by_part), strict=True)
    r_hat, ess = max(r_hats, key=lambda x: x.value), min(sizes, key=lambda x: x.value)
    divergent = chains.stats["diverging"]
    ks = _importance_sampled(record.whole, design, False)[0]
    longer = f"NUTS(warmup={2 * method.warmup}, draws={4 * method.draws})"

    found = []
    if divergent.mean() > _DIVERGENT_SHARE[0]:
        nearer = 1 - (1 - method.target_accept) / 10
        found.append(
            f"{divergent.sum():,} of {divergent.size:,} draws diverged, so the chains may miss "
            f"part of the posterior. Try NUTS(target_accept={nearer:g}), or firmer priors."
        )
    if r_hat.value > R_HAT_LIMITS[0]:
        found.append(
            f"R-hat is {r_hat.value:.3f} for {r_hat.where}, above {R_HAT_LIMITS[0]}: the chains do "
            f"not agree yet. Try {longer}, and look at ArviZ's rank plot."
        )
    if ess.value < ESS_LIMITS[0]:
        found.append(
            f"The effective sample size (ESS) is only {max(ess.value, 0):,.0f} for {ess.where}, "
            f"below {ESS_LIMITS[0]}, so its figures are noisy. Try {longer}."
        )
    caveats = about(Subject.MIXING, found)
    limit = min(1 - 1 / np.log10(divergent.size), 0.7)
    heavy = np.flatnonzero(ks > limit)
    if len(heavy):
        tasks = listing(record.schema.tasks[task] for task in np.unique(design.task[heavy]))
        in_tasks = f"; in tasks {tasks}" if record.schema.has_tasks else ""
        text = (
            f"Pareto k is above {limit:.2g} for {len(heavy):,} of {len(ks):,} rows (at positions "
            f"{listing(heavy.tolist())}{in_tasks}). These sway the fit, so LOO is not "
            "reliable. Check them for errors, and compare models on held-out rows."
        )
        caveats.append(Caveat(Subject.FIT, text))
    figures = {
        "divergences": int(divergent.sum()),
        "r_hat": r_hat.value,
        "ess": max(ess.value, 0.0),
        "pareto_k": float(ks.max()),
    }
    sound = r_hat.value <= R_HAT_LIMITS[1] and ess.value >= ESS_LIMITS[1]
    return figures, caveats, sound and bool(divergent.mean() <= _DIVERGENT_SHARE[1])
