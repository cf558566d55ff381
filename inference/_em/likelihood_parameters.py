"""What `em` learns beside the sites: a dispersion, cut points, and a noise that is no mere scale.

The evidence has the gradient in these that the rows' log masses have under EP's cavities. So each
sweep is followed by one step of Newton's method on those, with the model's own priors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import cores, threaded_map
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._base import (
    EM,
    Job,
    Posterior,
    Summary,
    require_finite,
)
from taskgrove.inference._mstep import Hyperprior
from taskgrove.inference._sites import ep_sites, whole_task_sites
from taskgrove.models._likelihoods import LEAST_NOISE, parameter_prior
from taskgrove.models._priors import Variable, closed_form, field_of, is_zero, prior_of
from taskgrove.models._zoo import Model, with_fields

_RATIOS = "noise_ratios"  # of each task's noise to the shared one
_FIRST_NOISE = 0.5
_NUDGE = 1e-4  # for differences, on the free scale
_MOST_HALVINGS = 4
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
        priors = {name: prior_of(model, name) for name in starts}
        if family.field is not None:
            priors[family.field] = parameter_prior(model, family)
            start = family.given(**job.design.facts()).start_for(job.design.y, self._shares)
            is_own = family.differs_by_target and job.design.tasks_are_targets
            starts[family.field] = np.full(job.design.num_tasks, start) if is_own else start
        for each in family.further:
            priors[each.field] = prior_of(model, each.field)
            starts[each.field] = np.array(each.first_value)
        if family.has_noise and not is_zero(field_of(model, "noise_spread")):
            starts[_RATIOS] = np.ones(job.design.num_tasks)
            priors[_RATIOS] = closed_form("LogNormal", 0, field_of(model, "noise_spread"))
        self._priors = Hyperprior(
            *(Variable(name=k, prior=priors[k], shape=v.shape, first=v) for k, v in starts.items())
        )
        self._held: np.ndarray | None = None
        self._free = self._priors.start(job.start)
        self._damping = np.ones_like(self._free)
        self._step = np.zeros_like(self._free)
        self._rows = ep_sites(job.design, self._likelihood_at(self._free))

    @property
    def summary(self) -> Summary:
        return self._rows.summary

    def values_at(self, free: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters, by the model's name for each variable."""
        values = {name: np.asarray(each) for name, each in self._priors.at(free).values.items()}
        if "noise" in self._priors.places:
            values["noise"] = np.hypot(values["noise"], LEAST_NOISE)
        if _RATIOS in values:
            values["task_noise"] = values["noise"] * values.pop(_RATIOS)
        field, site = self._family.field, self._family.site
        if field is not None and site is not None:
            values[site] = self._family.parameter_from(values[field], self._shares)
        return values

    @property
    def values(self) -> dict[str, np.ndarray]:
        return self.values_at(self._free)

    def _likelihood_at(self, free: np.ndarray) -> Family:
        return self._family.at(self.values_at(free), with_noise=True)

    def _log_masses(self, free: np.ndarray) -> np.ndarray:
        likelihood = self._likelihood_at(free)
        pieces = self._rows.cavities
        found = threaded_map(lambda x: x.log_masses(likelihood), pieces, min(cores(), len(pieces)))
        return np.concatenate([*found])

    def _by_row(self, name: str) -> np.ndarray:
        """Return the rows' `copies` or their `power`."""
        return np.concatenate([piece.counts(name) for piece in self._rows.cavities])

    def _newton(self, free: np.ndarray) -> _Newton:
        """Expand the objective at the present cavities. Its curvature is Σ score · score'."""
        copies = self._by_row("copies")
        masses = self._log_masses(free)
        nudged = free + _NUDGE * np.eye(len(free))
        scores = (np.array([self._log_masses(each) for each in nudged]) - masses) / _NUDGE
        prior = self._priors.at(free)
        prior_curvature = (prior.gradient() - self._priors.at(free + _NUDGE).gradient()) / _NUDGE
        gradient = scores @ copies + prior.gradient()
        require_finite(gradient)
        # Where the rows' term is linear in a parameter, its curvature in the log is its slope.
        diagonal = np.abs(prior_curvature) + np.abs(scores @ copies) + 1e-9
        information = scores * (copies / self._by_row("power")) @ scores.T + np.diag(diagonal)
        return _Newton(masses @ copies + prior.log_prior, gradient, information)

    def _objective(self, free: np.ndarray) -> float:
        return self._log_masses(free) @ self._by_row("copies") + self._priors.at(free).log_prior

    def _improve(self) -> float:
        """Take one damped Newton step, and return its full length in posterior sds."""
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
        change = self._rows.refresh(marginals)
        is_learning = self._held is None and len(self._free)
        return max(change, _LENIENCE * self._improve()) if is_learning else change

    def integrate_whole_tasks(self, design: Design, marginals: Callable[[Summary], Any]) -> None:
        """Integrate each task at once from now on. `marginals` is as for `refresh`."""
        self._rows = whole_task_sites(design, marginals, self._rows.likelihood)

    @property
    def free(self) -> np.ndarray:
        """The parameters on their unbounded scale, as far as they have been learned."""
        return self._free

    def hold(self, free: np.ndarray) -> None:
        """Learn no more, and let the sites settle at these values instead."""
        self._held = free
        self._rows.likelihood = self._likelihood_at(free)

    def gradient(self) -> np.ndarray:
        """Return the objective's gradient at the values that are held."""
        assert self._held is not None
        return self._newton(self._held).gradient

    def log_parameters(self) -> np.ndarray:
        """Return the logs of the held values, in the order of the family's `in_doubt`."""
        assert self._held is not None
        values = self.values_at(self._held)
        return np.log(np.hstack([values[name] for name in self._family.in_doubt]))


def with_likelihood_parameters(
    routine: Callable[[Model, EM, Job], Posterior], model: Model, method: EM, job: Job
) -> Posterior:
    """Run a routine on sites that learn the likelihood's parameters, and hold the noise already."""
    rows = LearningSites(model, job)
    without_noise = with_fields(model, noise=1.0, noise_spread=0.0)
    result = routine(without_noise, method, job._replace(rows=rows))
    values = rows.values
    noise = np.full_like(result.noise, values.get("noise", 0))
    noise[:-1] = values.get("task_noise", noise[:-1])
    return result._replace(noise=noise, hyperparameters=result.hyperparameters | values)
