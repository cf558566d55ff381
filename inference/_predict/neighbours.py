"""Forecasts under ar(), which lean on the residuals of the training rows before and after a row.

    y = f + c₁ (y₁ − f₁) + c₂ (y₂ − f₂) + κ σ ε.

All but the last term is one linear function of the weights, so its posterior is known exactly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Forecast
from taskgrove.datasets._series import Neighbours
from taskgrove.inference._base import Loadings, Posterior, Predictor, flat

_NUDGE = 1e-6  # of ρ, as a share of itself


class GivenNeighbours(NamedTuple):
    """The mean of each row's y, given the weights and its neighbours' targets."""

    f: Predictor  # at the typical ρ
    means: Float[np.ndarray, "N C"]  # each at its own ρ, where the components are draws
    noise_shares: Float[np.ndarray, "N C_or_1"]  # κ
    mean_slope: Float[np.ndarray, " N"]  # in ρ
    noise_slope: Float[np.ndarray, " N"]  # of log κ², likewise


def has_neighbours(posterior: Posterior, design: Design) -> bool:
    """Say whether these rows have places in time, under a fit whose residuals are correlated."""
    return posterior.history is not None and design.times is not None


def neighbours_of(history: Design, design: Design, *, are_left_out: bool = False) -> Neighbours:
    """Find the training rows next to these in time. Those of another task do not count."""
    near = Neighbours.among(history.in_time, design.in_time, skips_own=are_left_out)
    return near._replace(lags=near.lags * (history.task[near.places] == design.task))


def given_neighbours(
    posterior: Posterior, design: Design, *, are_left_out: bool = False
) -> GivenNeighbours:
    """Find what the training rows say of these. They may be training rows that `are_left_out`."""
    history = posterior.history
    assert history is not None
    near = neighbours_of(history, design, are_left_out=are_left_out)
    known = [history.take(places) for places in near.places]
    misses = [replace(Loadings.of(rows), offset=-rows.y) for rows in known]  # f − y
    residuals = -np.stack([posterior.linear(each).means for each in misses])

    rho = float(posterior.hyperparameters["autocorrelation"])
    nudge = -_NUDGE * rho or _NUDGE
    multiples, shares = near.regression(np.array([rho, rho + nudge]))
    loadings = Loadings.of(design)
    for miss, multiple in zip(misses, multiples[..., 0], strict=True):
        loadings = loadings.plus(miss.scaled(-multiple))
    f = posterior.linear(loadings)
    mean_slope = (np.diff(multiples)[..., 0] * residuals.mean(2)).sum(0) / nudge
    noise_slope = 2 * np.diff(np.log(shares))[:, 0] / nudge
    if posterior.chains is None:
        return GivenNeighbours(f, f.means, shares[:, :1], mean_slope, noise_slope)
    drawn, shares = near.regression(flat(posterior.chains.values["autocorrelation"]))
    means = f.means + ((drawn - multiples[..., :1]) * residuals).sum(0)
    return GivenNeighbours(f, means, shares, mean_slope, noise_slope)


def forecast_in_series(
    posterior: Posterior, design: Design
) -> tuple[Forecast, Float[np.ndarray, "P N"] | None]:
    """Return the forecast, and the slopes of its whole variance along any linear response."""
    f, means, shares, mean_slope, noise_slope = given_neighbours(posterior, design)
    noise = np.atleast_2d(posterior.noise)[:, design.task].T * shares
    variance = np.maximum(f.within, 0)
    response = posterior.response
    if response is None:
        return Forecast(means, variance[:, None], noise), None
    slopes = response.slopes
    in_rho = slopes.autocorrelation.sum(1)
    moves = f.loadings.changes(slopes.weights, slopes.terms) + np.outer(mean_slope, in_rho)
    in_log_noise = slopes.noise_variance / posterior.hyperparameters["noise"] ** 2
    in_noise = noise[:, 0] ** 2 * (in_log_noise[:, None] + np.outer(in_rho, noise_slope))
    forecast = Forecast(means, (variance + np.square(moves).sum(1))[:, None], noise)
    return forecast, f.variance_slopes(response) + in_noise
