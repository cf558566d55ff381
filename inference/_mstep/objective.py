"""EM's objective, log p(y | θ) + log p(θ), as a function of one unbounded vector.

The first term is the marginal likelihood. Every weight is integrated out of it, the shared ones
too, so that under flat priors its maximum would be the REML estimate of the variance components.
"""

from typing import NamedTuple

import numpy as np

from taskgrove.inference._base import Job
from taskgrove.inference._mstep.evidence import Evidence
from taskgrove.inference._mstep.hyperprior import Evaluation, Hyperprior
from taskgrove.models._likelihoods import LEAST_NOISE, autocorrelation_of
from taskgrove.models._priors import fields_with_leaf, in_order
from taskgrove.models._zoo import Hyperparameters, Model, active_specs, block_priors, hyperpriors_of


class Point(NamedTuple):
    """The model at one setting of its hyperparameters."""

    hyper: Hyperparameters
    values: dict[str, np.ndarray]  # by their names in the NumPyro model
    log_prior: float


class Objective:
    """The objective under a model's priors, on the evidence that it was last told to `use`."""

    def __init__(self, model: Model, job: Job) -> None:
        design = job.design
        declared = hyperpriors_of(
            model, job.size, design.num_tasks, design.likelihood, design.layout.task_bars
        )
        if design.layout:
            declared = declared._replace(**block_priors(model, design.layout))
        if design.times is not None:
            declared = declared._replace(autocorrelation=autocorrelation_of(model))
        self._declared = declared
        self.prior = prior = Hyperprior(*declared)
        self.places = prior.places
        self._check_all_are_learned(model, job)
        self.bounds = prior.bounds
        if "noise" in prior.priors:
            self.bounds[0, self.places["noise"]] = prior.priors["noise"].unbounded(LEAST_NOISE)
        self.start = np.maximum(prior.start(job.start), self.bounds[0])
        self._evidence: Evidence | None = None
        # The search often asks twice running about one point.
        self._latest: tuple[bytes, float, np.ndarray] | None = None

    def _check_all_are_learned(self, model: Model, job: Job) -> None:
        """A prior that the model draws only after its hyperparameters would never be learned."""
        absent = fields_with_leaf(model, "scalar") - self.prior.variables.keys()
        for name in absent & active_specs(model, job.likelihood).keys():
            raise NotImplementedError(
                f"{name} is not among the hyperparameters, so has no gradient."
            )

    @property
    def parts(self) -> list[np.ndarray]:
        """These groups of entries have about one curvature: each variable, and the block's sds."""
        in_block = in_order([self._declared.block_sds])
        groups: dict[str, list[int]] = {}
        for name, places in self.places.items():
            group = "block" if self.prior.variables[name] in in_block else name
            groups.setdefault(group, []).extend(places)
        return [np.array(places) for places in groups.values()]

    def use(self, evidence: Evidence) -> None:
        """Take this evidence in place of the last."""
        for name, quantity in self._declared._asdict().items():
            # With a gradient of zero, a hyperparameter would silently follow its prior alone.
            if quantity is not None and name not in evidence.covers:
                raise NotImplementedError(f"{type(evidence).__name__} has no gradient in {name}.")
        if evidence is not self._evidence:
            self._evidence = evidence
            self._latest = None

    def point(self, x: np.ndarray) -> Point:
        """Return the hyperparameters at x, as arrays that the caller may keep and change."""
        hyper, values, log_prior = _point(self.prior.at(x))
        hyper = Hyperparameters(*(None if each is None else np.array(each) for each in hyper))
        return Point(hyper, {name: np.array(each) for name, each in values.items()}, log_prior)

    def _spread_term(self, at: Point) -> tuple[float, float]:
        """Return Laplace's term for integrating out the tasks' own noises, and its slope in s.

        At the joint mode with them, a free `noise_spread` s would be far too large. Since n rows
        give a log sd the information 2 n, the term is -Σ_k log(1 + 2 n_k s²) / 2.
        """
        if "noise_spread" not in self.places:
            return 0.0, 0.0
        assert self._evidence is not None
        spread = at.values["noise_spread"]
        information = 2 * np.asarray(self._evidence.rows)
        slope = -(information * spread / (1 + information * spread**2)).sum()
        return -np.log1p(information * spread**2).sum() / 2, slope

    @np.errstate(invalid="ignore", over="ignore")  # the line search backs off from such a point
    def value(self, x: np.ndarray) -> float:
        """Return the objective at x."""
        assert self._evidence is not None
        at = _point(self.prior.at(x))
        return float(self._evidence.value(at.hyper) + at.log_prior + self._spread_term(at)[0])

    @np.errstate(invalid="ignore", over="ignore")
    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the objective at x, and its gradient."""
        assert self._evidence is not None
        if self._latest is None or self._latest[0] != x.tobytes():
            evaluation = self.prior.at(x)
            at = _point(evaluation)
            value, in_hyperparameters = self._evidence.value_and_gradient(at.hyper)
            gradient = evaluation.gradient(*in_hyperparameters)
            term, slope = self._spread_term(at)
            if slope:
                place = self.places["noise_spread"]
                gradient[place] += slope * self.prior.priors["noise_spread"].at(x[place]).rate
            self._latest = x.tobytes(), float(value + at.log_prior + term), gradient
        return self._latest[1:]


def _point(evaluation: Evaluation) -> Point:
    """Name the results, and hold a shared noise that was fixed too low at its floor."""
    hyper = Hyperparameters(*evaluation.results)
    values = evaluation.values
    if "noise" in values and not hyper.noise.ndim:
        values["noise"] = np.maximum(hyper.noise, LEAST_NOISE)
        hyper = hyper._replace(noise=values["noise"])
    return Point(hyper, values, evaluation.log_prior)
