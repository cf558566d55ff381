"""What `em` learns beside the sites: a dispersion, cut points, and a noise that is no mere scale.

The evidence has the gradient in these that the rows' log masses have under EP's cavities. So each
sweep is followed by one step of Newton's method on those, with the model's own priors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import cores, threaded_map
from taskgrove.inference._base import (
    EM,
    Drift,
    Job,
    Posterior,
    Summary,
    require_finite,
    with_fields,
)
from taskgrove.inference._mstep import PositiveValues
from taskgrove.inference._sites import Cavities, ep_sites
from taskgrove.models._likelihoods import LEAST_NOISE, Likelihood
from taskgrove.models._priors import prior_of
from taskgrove.models._zoo import Model

_FIRST_NOISE = 0.5
_NUDGE = 1e-4  # for differences, on the free scale
_MOST_HALVINGS = 4
_MOST_SWEEPS, _SETTLED = 20, 1e-3
_LEAST_CURVATURE = 0.005  # which is a fiftieth of that at fixed weights
_LENIENCE = 0.1  # a parameter counts as settled within ten times the sites' tolerance


class _Newton(NamedTuple):
    objective: float
    gradient: np.ndarray
    information: np.ndarray


class LearningSites:
    """EP's sites, under a likelihood whose parameters move as the sites do."""

    def __init__(self, model: Model, job: Job) -> None:
        self._family = family = job.likelihood
        self._shares = job.design.rating_shares
        starts = {"noise": np.array(_FIRST_NOISE)} if family.has_noise else {}
        if family.field is not None:
            starts[family.field] = np.asarray(family.start(self._shares))
        self._shapes = {name: start.shape for name, start in starts.items()}
        self._priors = PositiveValues({k: (prior_of(model, k), v.size) for k, v in starts.items()})
        self._free = self._priors.start(job.start, starts)
        self._damping = np.ones_like(self._free)
        self._step = np.zeros_like(self._free)
        self._rows = ep_sites(job.design, self._likelihood_at(self._free))

    @property
    def summary(self) -> Summary:
        return self._rows.summary

    def _values_at(self, free: np.ndarray) -> dict[str, np.ndarray]:
        """By site name."""
        drawn = self._priors.at(free).values
        values = {name: drawn[name].reshape(shape) for name, shape in self._shapes.items()}
        if "noise" in self._priors.drawn:
            values["noise"] = np.hypot(values["noise"], LEAST_NOISE)
        field, site = self._family.field, self._family.site
        if field is not None and site is not None:
            values[site] = self._family.parameter_from(values[field], self._shares)
        return values

    @property
    def values(self) -> dict[str, np.ndarray]:
        return self._values_at(self._free)

    def _likelihood_at(self, free: np.ndarray) -> Likelihood:
        return self._family.at(self._values_at(free), with_noise=True)

    def _log_masses(self, free: np.ndarray) -> np.ndarray:
        likelihood = self._likelihood_at(free)

        @np.errstate(all="ignore")
        def of_piece(piece: Cavities) -> np.ndarray:
            return piece.tilted(likelihood)[0][piece.blocks.real > 0]

        pieces = self._rows.cavities
        return np.concatenate([*threaded_map(of_piece, pieces, min(cores(), len(pieces)))])

    def _by_row(self, name: str) -> np.ndarray:
        """The rows' `copies` or their `power`."""
        parts = []
        for blocks, *_ in self._rows.cavities:
            values = getattr(blocks, name)
            parts.append((blocks.real * (1 if values is None else values))[blocks.real > 0])
        return np.concatenate(parts)

    def _newton(self, free: np.ndarray) -> _Newton:
        """At the present cavities. The curvature is the scores' outer product."""
        copies = self._by_row("copies")
        masses = self._log_masses(free)
        nudged = free + _NUDGE * np.eye(len(free))
        scores = (np.array([self._log_masses(each) for each in nudged]) - masses) / _NUDGE
        prior = self._priors.at(free)
        prior_curvature = (prior.slopes - self._priors.at(free + _NUDGE).slopes)[:, 1] / _NUDGE
        gradient = scores @ copies + prior.slopes[:, 1]
        require_finite(gradient)
        # Where the rows' term is linear in a parameter, its curvature in the log is its slope.
        diagonal = np.abs(prior_curvature) + np.abs(scores @ copies) + 1e-9
        information = scores * (copies / self._by_row("power")) @ scores.T + np.diag(diagonal)
        return _Newton(masses @ copies + prior.log_prior, gradient, information)

    def _objective(self, free: np.ndarray) -> float:
        return self._log_masses(free) @ self._by_row("copies") + self._priors.at(free).log_prior

    def _improve(self) -> float:
        """Returns how far the step would go, in posterior sds."""
        before, gradient, information = self._newton(self._free)
        step = np.linalg.solve(information, gradient)
        distance = float(np.sqrt(step @ gradient))
        # The scores understate the curvature for a rating that is never used, so it swings.
        self._damping = np.clip(self._damping * np.where(step * self._step < 0, 0.7, 1.1), 0.1, 1)
        step = self._damping * step
        for _ in range(_MOST_HALVINGS if distance > 0.1 else 0):
            if self._objective(self._free + step) > before:
                break
            step = step / 2
        self._step = step
        self._free = self._free + step
        self._rows.likelihood = self._likelihood_at(self._free)
        return distance

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        self._marginals = marginals
        change = self._rows.refresh(marginals)
        return max(change, _LENIENCE * self._improve()) if len(self._free) else change

    def _response(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights' means, and the gradient, once the sites have settled at these values."""
        self._rows.likelihood = self._likelihood_at(free)
        for _ in range(_MOST_SWEEPS):
            if self._rows.refresh(self._marginals) < _SETTLED:
                break
        found = self._marginals(self.summary)
        return np.asarray(getattr(found, "weights", found).mean), self._newton(free).gradient

    def drift(self) -> Drift | None:
        """By the linear response of the fit to each parameter. It leaves the sites moved."""
        free = self._free
        field = self._family.field
        if not (self._family.sways_weights and field and len(free)):
            return None
        means, gradient = self._response(free)
        steps = np.diag(self._newton(free).information.diagonal() ** -0.5 / 2)
        moved, gradients = map(
            np.array, zip(*(self._response(free + x) for x in steps), strict=True)
        )
        curvature = (gradient - gradients) @ steps  # in steps, with the weights integrated out
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        directions = (axes / np.sqrt(np.maximum(sizes, _LEAST_CURVATURE))).T
        logs = [np.log(self._values_at(free + x)[field] / self.values[field]) for x in steps]
        return Drift(np.tensordot(directions, moved - means, 1), directions @ logs)


def with_likelihood_parameters(
    routine: Callable[[Model, EM, Job], Posterior], model: Model, method: EM, job: Job
) -> Posterior:
    """The routine sees sites that hold the noise already."""
    rows = LearningSites(model, job)
    result = routine(with_fields(model, noise=1.0), method, job._replace(rows=rows))
    values = rows.values
    noise = np.full_like(result.noise, values.get("noise", 0))
    values = result.hyperparameters | values
    return result._replace(noise=noise, hyperparameters=values, drift=rows.drift())
