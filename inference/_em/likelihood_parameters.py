"""What `em` learns beside the sites: a dispersion, cut points, and a noise that is no mere scale.

The evidence has the gradient in these that the rows' log masses have under EP's cavities. So each
sweep begins with one step of Newton's method on those, with the model's own priors.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from taskgrove.datasets._families import Family
from taskgrove.inference._base import (
    EM,
    Job,
    Posterior,
    Summary,
    require_finite,
)
from taskgrove.inference._mstep import Hyperprior
from taskgrove.inference._runtime import Move
from taskgrove.inference._sites import EPSites, ep_sites
from taskgrove.models._likelihoods import LEAST_NOISE, parameter_prior
from taskgrove.models._priors import Variable, closed_form, field_of, is_zero, prior_of
from taskgrove.models._zoo import Model, with_fields

_RATIOS = "noise_ratios"  # of each task's noise to the shared one
_FIRST_NOISE = 0.5
_NUDGE = 1e-4  # for differences, on the free scale
_MOST_HALVINGS = 4
_SHORT = 0.1  # posterior sds, of a step that is not checked
_STRAIGHT = 0.95  # of the gain that the gradient promised, past which a step was too short
_FURTHER = 10  # times, that the next step then reaches
_LENIENCE = 0.1  # a parameter counts as settled within ten times the sites' tolerance


class _Cavities(Protocol):
    """What the other rows say of each factor, which is a row or a whole task."""

    def log_masses(self, likelihood: Family) -> np.ndarray: ...

    def proposal(self, likelihood: Family) -> Any:
        """Return the log masses, and then what the sites need."""

    def counts(self) -> tuple[np.ndarray, Any]:
        """Return each factor's copies, and its power."""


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
        self._stiffness = np.ones_like(self._free)  # each curvature, over what the scores show
        self._reach = 1.0  # of the next step, in Newton steps
        self._cavities: _Cavities  # of the last sweep
        self._masses: np.ndarray  # theirs, before its step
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

    def _expansion(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the objective's gradient where the last sweep was, and its information.

        That is the scatter of the factors' scores, as in Berndt, Hall, Hall and Hausman (1974).
        """
        copies, power = self._cavities.counts()
        nudged = map(self._likelihood_at, free + _NUDGE * np.eye(len(free)))
        scores = (np.array([self._cavities.log_masses(x) for x in nudged]) - self._masses) / _NUDGE
        of_rows, of_prior = scores @ copies, self._priors.at(free).gradient()
        require_finite(of_rows + of_prior)
        prior_curvature = (of_prior - self._priors.at(free + _NUDGE).gradient()) / _NUDGE
        # Where the rows' term is linear in a parameter, its curvature in the log is its slope.
        diagonal = np.abs(prior_curvature) + np.abs(of_rows) + 1e-9
        scores -= (of_rows / np.sum(copies * power))[:, None] * power
        return of_rows + of_prior, scores * (copies / power) @ scores.T + np.diag(diagonal)

    def _proposal(self, free: np.ndarray) -> Any:
        return self._cavities.proposal(self._likelihood_at(free))

    def _gain(self, step: np.ndarray, masses: np.ndarray) -> float:
        """Return how far a step raises the objective, given the log masses after it."""
        before, after = (self._priors.at(x).log_prior for x in (self._free, self._free + step))
        return float((masses - self._masses) @ self._cavities.counts()[0] + after - before)

    def _measure(self, gradient: np.ndarray, information: np.ndarray) -> None:
        """Measure each parameter's curvature over one posterior sd, or less.

        The scores understate it where they are all small: for a rating that is never used, or for a
        Tweedie's φ on whole counts, each of which sits on a peak of the density.
        """
        shown = information.diagonal()
        lengths = np.copysign(np.minimum((self._stiffness * shown) ** -0.5, 0.5), gradient)
        gains = np.array(
            [self._gain(x, self._proposal(self._free + x)[0]) for x in np.diag(lengths)]
        )
        curvatures = 2 * (gradient * lengths - gains) / lengths**2
        self._stiffness = np.clip(np.nan_to_num(curvatures / shown), 1, 1e4)

    def _learn(self, cavities: _Cavities) -> tuple[Any, list[Move]]:
        """Step at these cavities, unless the parameters are held. Returns the rows' proposal."""
        self._cavities = cavities
        if self._held is None and len(self._free):
            self._masses = cavities.log_masses(self._likelihood_at(self._free))
            return self._step()
        proposal = self._proposal(self._free if self._held is None else self._held)
        self._masses = proposal[0]
        return proposal, []

    def _step(self) -> tuple[Any, list[Move]]:
        """Take one Newton step. If it is long and gains nothing, learn the curvature and retry.

        Far from the mode, outliers' scores overstate the curvature. So where a step gains nearly
        all that the gradient promised, the next one reaches further.
        """
        gradient, information = self._expansion(self._free)
        reach, self._reach = self._reach, 1.0
        for attempt in range(_MOST_HALVINGS + 2):
            curvature = information + np.diag((self._stiffness - 1) * information.diagonal())
            step = np.linalg.solve(curvature, gradient)
            distance = float(np.sqrt(step @ gradient))
            reach = 1.0 if distance < _SHORT else min(reach, 1 / np.abs(step).max())
            taken = reach * step
            proposal = self._proposal(self._free + taken)
            if distance < _SHORT:
                break
            kept = self._gain(taken, proposal[0]) / (gradient @ taken)  # a half, at the best step
            if kept > 0:
                self._reach = max(_FURTHER * reach, 1.0) if kept > _STRAIGHT else 1.0
                break
            if attempt == 0:
                self._measure(gradient, information)
            reach = min(reach, 1) / (2 if attempt else 1)
        self._free = self._free + taken
        residual = step * np.sqrt(curvature.diagonal())
        return proposal, [Move(self._free, residual, _LENIENCE * distance)]

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        return self._rows.refresh(marginals, self._learn)

    def integrate_whole_tasks(self) -> None:
        """Integrate each task at once from now on."""
        assert isinstance(self._rows, EPSites)
        self._rows.integrate_whole_tasks()

    @property
    def free(self) -> np.ndarray:
        """The parameters on their unbounded scale, as far as they have been learned."""
        return self._free

    def hold(self, free: np.ndarray) -> None:
        """Learn no more, and let the sites settle at these values instead."""
        self._held = free

    def gradient(self) -> np.ndarray:
        """Return the objective's gradient at the values that are held, after a sweep there."""
        assert self._held is not None
        return self._expansion(self._held)[0]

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
