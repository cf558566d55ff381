"""What there is to know about how a fit went."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskgrove._core import plural
from taskgrove._state.record import Record
from taskgrove._state.residuals import on_residuals
from taskgrove._state.tree_checks import sampler_warnings
from taskgrove._state.unrelated import on_unrelated, unrelated_tasks
from taskgrove.inference._base import method_name


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """How a fit went, as `Fit.diagnostics` gives it. Print it for a summary in plain words.

    The four figures of MCMC are None but for `nuts`: other methods' draws are independent draws of
    an approximation, about which they would say nothing.

    Args:
        converged: Whether the search for the hyperparameters settled, or the chains agree.
        objective: For `em`, log evidence + log prior, at the start and after each round. For the
            paper's routines, each iteration's held-out log likelihood. For `nuts`, each draw's log
            density, averaged over the chains.
        hyperparameters: Their mode, or median under `nuts`, by site name, in standardised units.
        warnings: What deserves a look, in plain words.
        method: The method's name.
        divergences: How many draws diverged.
        r_hat: The largest R-hat.
        ess: The smallest bulk effective sample size.
        pareto_k: The largest Pareto k of any row, in leave-one-out importance sampling.
        tree_share: Where it is learned, its 5%, 50% and 95% points.
        residuals: The verdict of `Fit.check_residuals`, where that can be made: each fault that the
            residuals show, or else that they show none.
    """

    converged: bool
    objective: np.ndarray
    hyperparameters: dict[str, np.ndarray]
    warnings: tuple[str, ...]
    method: str = "em"
    divergences: int | None = None
    r_hat: float | None = None
    ess: float | None = None
    pareto_k: float | None = None
    tree_share: tuple[float, float, float] | None = None
    residuals: tuple[str, ...] = ()

    def __repr__(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join([headline(self), *on_tree_share(self), *self.residuals, *warnings])


def diagnostics_of(record: Record) -> Diagnostics:
    """Gather how a fit went, with the checks that are too slow to make in every fit."""
    posterior = record.whole.posterior
    warnings = [*record.warnings, *sampler_warnings(record)]
    if unrelated := unrelated_tasks(record):
        warnings.append(on_unrelated(record, unrelated))
    figures: dict[str, Any] = dict(record.checks)
    if posterior.tree_shares is not None:
        quantiles = np.quantile(posterior.tree_shares, [0.05, 0.5, 0.95])
        figures["tree_share"] = tuple(quantiles.tolist())
    return Diagnostics(
        posterior.converged,
        posterior.objective,
        posterior.reported_hyperparameters,
        tuple(warnings),
        method_name(record.method),
        residuals=tuple(on_residuals(record.residual_tests)),
        **figures,
    )


def headline(found: Diagnostics) -> str:
    outcome = "converged" if found.converged else "did not converge"
    rounds = len(found.objective) - 1
    if found.method == "nuts":
        return (
            f"NUTS {outcome}: R-hat at most {found.r_hat:.3f}, ESS at least {found.ess:,.0f}, "
            f"divergences {found.divergences:,}, Pareto k at most {found.pareto_k:.2f}."
        )
    if found.method == "em":
        headline = f"EM {outcome} in {plural(rounds, 'round')}"
        return f"{headline}, with its objective at {found.objective[-1]:,.2f}."
    chosen = found.hyperparameters
    noise = f" and ρ = {chosen['noise']:.3g}" if "noise" in chosen else ""
    return (
        f"{found.method} kept iteration {chosen['iteration']:g} of {rounds}, with σ = "
        f"{chosen['scale']:.3g}{noise} in standardised units."
    )


def on_tree_share(found: Diagnostics) -> list[str]:
    if found.tree_share is None:
        return []
    lower, median, upper = found.tree_share
    if upper < 0.5:
        meaning = "most of it is each task's own"
    elif lower > 0.5:
        meaning = "most of it is shared with relatives"
    else:
        meaning = "the rows do not settle whether that is most of it"
    return [
        f"Of how the tasks differ, {median:.0%} follows the tree (90% interval {lower:.0%} to "
        f"{upper:.0%}), so {meaning}."
    ]
