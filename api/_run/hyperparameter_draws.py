"""Draws of an EM fit's hyperparameters, to go with its draws of the weights.

A fit keeps only their mode, since the Hessian there would slow every fit for the sake of a few. So
the search is run again from that mode, and its Hessian is measured then.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from taskgrove._core import Float, InputError, collected_warnings
from taskgrove._run.refitting import refitted
from taskgrove._state import Record
from taskgrove.datasets._tables import Table
from taskgrove.inference._base import EM, Draws, Job
from taskgrove.inference._em import LaplaceDraws, laplace_draws_of_all
from taskgrove.inference._gaussian import BlockPrior
from taskgrove.inference._mstep import Expectation, Search
from taskgrove.models._zoo import AUXILIARY, traits_of

_MOST_NUMBERS = 20_000_000  # in the draws of one matrix
_BATCH = 1000  # draws, among which partners are found
_SWAPS = 1000  # that are offered to each draw


def _laplace_draws(
    record: Record, table: Table | None, count: int, rng: np.random.Generator
) -> LaplaceDraws | None:
    """Return None where the fit has no mode to search from, or lacks the rows or the priors."""
    if not isinstance(record.method, EM) or not traits_of(record.model).is_generative:
        return None
    # Saved sites could not follow the scales, and the terms' saved sums hold the noise.
    if table is None and (not record.likelihood.is_conjugate or record.layout.has_terms):
        return None
    found: list[LaplaceDraws] = []

    def at_mode(search: Search, expectation: Expectation, job: Job) -> None:
        found.append(laplace_draws_of_all(search, expectation, job, count, rng))

    # The trees come after the mode, and are not needed.
    is_mixture = traits_of(record.model).has_atoms
    brief = record.method if is_mixture else replace(record.method, trees=1, rounds=1, sweeps=1)
    with suppress(InputError), collected_warnings():
        refitted(record, record.model, brief, table, False, at_mode)
    return found[-1] if found else None


def _joint_log_densities(
    record: Record, draws: Draws, laplace: LaplaceDraws, batch: slice
) -> Float[np.ndarray, "S S"]:
    """Return log p(w_i, y | θ_j), up to terms in i alone and in j alone.

    A star stands in for any tree. There the weights' scatter about their mean has the covariance
    Λ, and that mean has the root's plus Λ / K.
    """
    draws = {name: each[batch] for name, each in draws.items()}
    hyper = laplace.hyper[batch]
    traits = traits_of(record.model)
    layout = record.layout
    total = np.zeros((len(hyper), len(hyper)))

    def add_gaussian(squares: np.ndarray, precisions: np.ndarray) -> None:
        total[:] -= squares.reshape(len(total), -1) @ precisions.reshape(len(total), -1).T / 2

    if traits.takes_block:
        own = draws["weights"][..., layout.varying_places(draws["weights"].shape[-1])]
        mean = own.mean(1, keepdims=True)
        step, root = (np.array([x[i] @ x[i].T for x in hyper]) for i in range(2))
        add_gaussian((own - mean).mT @ (own - mean), np.linalg.pinv(step, hermitian=True))
        of_mean = root if traits.is_pooled else root + step / own.shape[1]
        add_gaussian(mean.mT @ mean, np.linalg.pinv(of_mean, hermitian=True))
    if layout:
        shared = draws["weights"][:, 0, layout.shared_places()]
        block = np.hstack([shared, draws.get("terms", shared[:, :0])])
        priors = [BlockPrior.of(x, layout) for x in hyper]
        add_gaussian(block**2, np.array([x.sds for x in priors]) ** -2.0)
        for number, places in enumerate(layout.correlated_bars):
            sds = np.array([x.sds[places[0]] for x in priors])
            excess = np.array([x.bars[number].excess_precision for x in priors])
            add_gaussian(
                block[:, places].mT @ block[:, places], excess / sds[:, None] / sds[..., None]
            )
    if not laplace.mode.noise.ndim:  # the sites' log density goes as 1 / noise²
        ratios = np.array([laplace.mode.noise / x.noise for x in hyper])
        add_gaussian(-2 * record.posterior.approximation.log_sites(draws), ratios**2)
    return total


def _partners(log_densities: Float[np.ndarray, "S S"], rng: np.random.Generator) -> np.ndarray:
    """Draw a column for each row, by Metropolis swaps within random pairs of rows.

    Each side keeps its own draws, and the pairs come to depend on each other as the model says.
    """
    partners = np.arange(len(log_densities))
    for _ in range(_SWAPS):
        a, b = rng.permutation(len(partners))[len(partners) % 2 :].reshape(2, -1)
        now = log_densities[a, partners[a]] + log_densities[b, partners[b]]
        swapped = log_densities[a, partners[b]] + log_densities[b, partners[a]]
        taken = -rng.exponential(size=len(a)) < swapped - now
        a, b = a[taken], b[taken]
        partners[a], partners[b] = partners[b], partners[a]
    return partners


def with_hyperparameters(
    record: Record, table: Table | None, draws: Draws, rng: np.random.Generator
) -> Draws | None:
    """Add the hyperparameters to `Posterior.draw`'s draws, or return None if they cannot be had."""
    count = len(draws["weights"])
    laplace = _laplace_draws(record, table, count, rng)
    if laplace is None:
        return None
    order = []
    for start in range(0, count, _BATCH):
        batch = slice(start, start + _BATCH)
        order += [*start + _partners(_joint_log_densities(record, draws, laplace, batch), rng)]
    values = {
        name: each[order]
        for name, each in laplace.values.items()
        if name not in AUXILIARY and each.size <= _MOST_NUMBERS
    }
    shares = record.posterior.tree_shares
    if shares is not None:
        values["tree_share"] = rng.choice(shares.ravel(), count)
    # Cut points move with the weights, and were drawn with them.
    return values | draws if record.likelihood.sways_weights else draws | values
