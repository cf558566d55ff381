"""EM's objective, log p(y | θ) + log p(θ), as a function of one unbounded vector.

The first term is the marginal likelihood. Every weight is integrated out of it, the shared ones
too, so that under flat priors its maximum would be the REML estimate of the variance components.
"""

from typing import NamedTuple

import numpy as np

from taskgrove.inference._base import Job
from taskgrove.inference._mstep.evidence import Evidence
from taskgrove.inference._mstep.hyperprior import Evaluation, Hyperprior
from taskgrove.inference._mstep.information import guessed_information
from taskgrove.models._likelihoods import LEAST_NOISE, autocorrelation_of
from taskgrove.models._priors import Quantity, Variable, fields_with_leaf, in_order, is_learned
from taskgrove.models._zoo import Hyperparameters, Model, active_specs, block_priors, hyperpriors_of

_ROUNDING = 1e-14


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
        self._layout = design.layout
        self.prior = prior = Hyperprior(*declared, _learned_spread(declared.noise))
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

    def guessed_information(self, x: np.ndarray) -> np.ndarray | None:
        """Guess minus the Hessian at x, unless the log sds diffuse or sticks are broken."""
        assert self._evidence is not None
        if self._declared.levels is not None or self._declared.concentrations is not None:
            return None
        found = guessed_information(self.prior, x, self._layout, np.asarray(self._evidence.rows))
        return found if np.isfinite(found).all() else None

    def rounding(self, hyper: Hyperparameters) -> float:
        """Bound the error of the value. It is a difference of sums of squares over the noise's
        variance, so where a target has no noise, few of its digits are left."""
        assert self._evidence is not None
        return _ROUNDING * float(np.add.reduce(self._evidence.rows / hyper.noise**2))

    @property
    def evidence(self) -> Evidence:
        """This is the evidence in use."""
        assert self._evidence is not None
        return self._evidence

    def use(self, evidence: Evidence) -> None:
        """Take this evidence in place of the last."""
        if evidence is self._evidence:
            return
        for name, quantity in zip(Hyperparameters._fields, self._declared, strict=True):
            # With a gradient of zero, a hyperparameter would silently follow its prior alone.
            if quantity is not None and name not in evidence.covers:
                raise NotImplementedError(f"{type(evidence).__name__} has no gradient in {name}.")
        self._evidence = evidence
        self._latest = None

    def point(self, x: np.ndarray) -> Point:
        """Return the hyperparameters at x."""
        at = self.prior.at(x)
        hyper = _hyperparameters(at)
        if "noise" in at.values and not hyper.noise.ndim:
            at.values["noise"] = hyper.noise.copy()
        return Point(hyper, at.values, at.log_prior)

    def _spread_term(self, spread: np.ndarray | None) -> tuple[float, float | None]:
        """Return Laplace's term for integrating out the tasks' own noises, and its slope in s.

        At the joint mode with them, a free `noise_spread` s would be far too large. Since n rows
        give a log sd the information 2 n, the term is -Σ_k log(1 + 2 n_k s²) / 2.
        """
        if spread is None:
            return 0.0, None
        assert self._evidence is not None
        information = 2 * np.asarray(self._evidence.rows)
        slope = -(information * spread / (1 + information * spread**2)).sum()
        return -np.log1p(information * spread**2).sum() / 2, slope

    @np.errstate(all="ignore")  # the line search backs off from a point where nothing is finite
    def value(self, x: np.ndarray) -> float:
        """Return the objective at x."""
        assert self._evidence is not None
        at = self.prior.at(x)
        term, _ = self._spread_term(at.results[-1])
        return float(self._evidence.value(_hyperparameters(at)) + at.log_prior + term)

    @np.errstate(all="ignore")
    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the objective at x, and its gradient."""
        assert self._evidence is not None
        key = x.tobytes()
        if self._latest is None or self._latest[0] != key:
            at = self.prior.at(x)
            value, in_hyperparameters = self._evidence.value_and_gradient(_hyperparameters(at))
            term, in_spread = self._spread_term(at.results[-1])
            gradient = at.gradient(*in_hyperparameters, in_spread)
            self._latest = key, float(value + at.log_prior + term), gradient
        return self._latest[1:]


def _learned_spread(noise: Quantity | None) -> Quantity | None:
    """Find `noise_spread` among what goes into the noise, if it is learned."""
    variables = (each for each in in_order([noise]) if isinstance(each, Variable))
    return next((x for x in variables if x.name == "noise_spread" and is_learned(x.prior)), None)


def _hyperparameters(at: Evaluation) -> Hyperparameters:
    """Name the results, and hold a shared noise that was fixed too low at its floor."""
    hyper = Hyperparameters._make(at.results[:-1])
    if not hyper.noise.ndim and float(hyper.noise) < LEAST_NOISE:
        return hyper._replace(noise=np.array(LEAST_NOISE))
    return hyper
