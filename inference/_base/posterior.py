"""What a routine returns. Everything in it is NumPy, in standardised units.

A fit is read in two ways: `predictor` gives linear functions exactly, and `draw` serves any other.
Both add the doubt about the variance components from the same linear response.
"""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base.job import Job, require_finite
from taskgrove.inference._base.joints import (
    Approximation,
    Chains,
    Draws,
    GivenAssignments,
    GivenScales,
    OnTrees,
)
from taskgrove.inference._base.loadings import Loadings
from taskgrove.inference._base.marginals import Mixture, Predictor, TermMixture
from taskgrove.inference._base.response import LinearResponse
from taskgrove.inference._base.task_features import TaskFeatures
from taskgrove.inference._gaussian import Site
from taskgrove.models._trees import Edges


class Adjustments(NamedTuple):
    """How `em` departed from the model that it was given, once it had seen the rows."""

    # Where unrelated tasks were set apart, each task's edge from the root. Theirs are above 1.
    edge_lengths: Float[np.ndarray, " K"] | None = None
    correlation_eta: float | None = None  # of a weaker LKJ prior, where one replaced the default
    kept_star: bool = False  # whether a tree was to be learned, but the tasks said too little

    def as_hyperparameters(self) -> dict[str, np.ndarray]:
        """Name them as the diagnostics and a saved file do."""
        named = {
            "edge_lengths": self.edge_lengths,
            "correlation_eta": self.correlation_eta,
            "tree_share": 0.0 if self.kept_star else None,
        }
        return {name: np.array(value) for name, value in named.items() if value is not None}

    @classmethod
    def taken_from(cls, values: dict[str, np.ndarray]) -> "Adjustments":
        """Undo `as_hyperparameters`, and remove from `values` those that are no hyperparameters."""
        eta = values.pop("correlation_eta", None)
        return cls(
            edge_lengths=values.pop("edge_lengths", None),
            correlation_eta=None if eta is None else float(eta),
            kept_star=bool(values.get("tree_share", 1) == 0),
        )


class Posterior(NamedTuple):
    weights: Mixture
    new_task: Mixture  # of one task, which was not seen in training
    noise: Float[np.ndarray, "*C K+1"]  # each task's and then the new one's; 0 where there is none
    joint: Approximation | Chains
    trees: Edges | None  # stacked: those that were learned, or else the one that was known
    assignments: Int[np.ndarray, "C K B"] | None  # of a mixture
    hyperparameters: dict[str, np.ndarray]
    objective: np.ndarray
    converged: bool
    learned: bool = False  # whether `trees` are a sample, whose clades have a support
    tree_shares: Float[np.ndarray, "chains draws"] | None = None  # where the share is learned
    terms: TermMixture | None = None
    response: LinearResponse | None = None
    adjustments: Adjustments = Adjustments()
    task_features: TaskFeatures | None = None  # of the shared weights, where a tree was learned
    history: Design | None = None  # under ar(), the training rows by series and time, less offsets

    @property
    def chains(self) -> Chains | None:
        """MCMC's draws, if that was the method."""
        return self.joint if isinstance(self.joint, Chains) else None

    @property
    def approximation(self) -> Approximation:
        """EM's joint posterior, for a caller that has dealt with MCMC's `chains` already."""
        assert isinstance(self.joint, Approximation)
        return self.joint

    @property
    def mean_noise(self) -> Float[np.ndarray, " K+1"]:
        """Each task's noise, averaged over any draws."""
        return np.atleast_2d(self.noise).mean(0)

    @property
    def reported_hyperparameters(self) -> dict[str, np.ndarray]:
        """The hyperparameters with the adjustments among them, as a user is shown them."""
        return self.hyperparameters | self.adjustments.as_hyperparameters()

    def linear(self, loadings: Loadings) -> Predictor:
        """Return the posterior of any linear functions of the weights and the terms."""
        return Predictor(loadings, self.weights, self.new_task, self.terms, self.response)

    def predictor(self, design: Design) -> Predictor:
        """Return the posterior of these rows' linear predictors.

        Cut points move with the weights, and so cancel most of their response. Where they are in
        doubt, a prediction holds both at the mode.
        """
        has_cuts = design.rating_shares is not None
        cancels = has_cuts and self.response and self.response.slopes.log_parameters.size
        return (self._replace(response=None) if cancels else self).linear(Loadings.of(design))

    def task_covariances(self) -> Float[np.ndarray, "K D D"]:
        """Return the covariance of each task's weights, which is `linear`'s as a matrix."""
        found = self.weights.total_covariance()
        if self.response is None:
            return found
        slopes = self.response.slopes.weights.swapaxes(0, 1)
        return found + slopes.mT @ slopes

    def draw(self, design: Design, rng: np.random.Generator, count: int | None = None) -> Draws:
        """Draw the `weights` and any `terms` jointly, with all else that the likelihood reads.

        MCMC gives the draws that it made. Each of EM's is moved by Σ_p z_p ∂m/∂z_p, for its own
        standard normal z. The `design` says what the likelihood is, and need have no rows.
        """
        draws = self.joint.draw(rng, count)
        if self.chains is not None:
            return draws
        count = len(draws["weights"])
        family = design.family
        noise = self.mean_noise
        held = {"task_noise": noise[:-1]} if np.ptp(noise) else {"noise": noise[0]}
        if family.site is not None:
            held[family.site] = self.hyperparameters[family.site]
        held |= {each.field: self.hyperparameters[each.field] for each in family.further}
        if self.history is not None:
            held["autocorrelation"] = self.hyperparameters["autocorrelation"]
        draws |= {name: np.repeat(value[None], count, 0) for name, value in held.items()}
        if self.response is None:
            return draws

        slopes = self.response.slopes
        z = rng.standard_normal((count, len(slopes.weights)))
        draws["weights"] += np.tensordot(z, slopes.weights, 1)
        if "terms" in draws:
            draws["terms"] += z @ slopes.terms
        if slopes.log_parameters.size:
            draws |= self.moved_parameters(design, z @ slopes.log_parameters)
        return draws

    def moved_parameters(self, design: Design, moves: Float[np.ndarray, "S Q"]) -> Draws:
        """Return what the family has `in_doubt`, after each of these moves in their logs."""
        family = design.family
        found = {}
        for name in family.in_doubt:
            at_mode = np.asarray(self.hyperparameters[name])
            own, moves = moves[:, : at_mode.size], moves[:, at_mode.size :]
            ratios = np.exp(own).reshape(len(own), *at_mode.shape)
            found[name] = family.bounded(name, at_mode * ratios)
        if family.field is not None and family.site is not None:
            each = [family.parameter_from(x, design.rating_shares) for x in found[family.field]]
            found[family.site] = np.array(each)
        return found


def mixture_of(joint: OnTrees | GivenScales | GivenAssignments, job: Job) -> Mixture:
    """Gather each task's posterior from the components of a joint one."""
    means: list[np.ndarray] = []
    covariance = np.zeros(joint.sites.precision.shape)
    for some in joint.marginals():
        job.progress("Averaging the weights", sum(map(len, means)), joint.components)
        require_finite(*some)
        means.append(some.means)
        covariance += len(some.means) / joint.components * some.covariance
    return Mixture(np.concatenate(means), covariance)


def _predictive_noise(
    values: dict[str, np.ndarray], sites: Site, rows: np.ndarray | None
) -> Float[np.ndarray, " K+1"]:
    """Return each task's noise for predictions, and then a new task's.

    Where each has its own, that is the root mean square of its posterior, whose log is taken to be
    Normal around the mode.
    """
    shared = float(values.get("noise", 0))
    if "task_noise" not in values:
        return np.full(len(sites.shift) + 1, shared)
    own = values["task_noise"]
    rows = np.append(sites.row_precision * own**2 if rows is None else rows, 0)
    variance = 1 / (2 * rows + values["noise_spread"] ** -2.0)
    # Past a variance of 1, the mean square comes from a tail that no interval reaches.
    return np.append(own, shared) * np.exp(np.minimum(variance, np.sqrt(variance)))


def _copied(record: Any) -> Any:
    """Copy every array of a nest of tuples, as NumPy's."""
    if isinstance(record, tuple):
        return getattr(record, "_make", tuple)(map(_copied, record))
    return None if record is None else np.array(record)


def approximate_posterior(
    joint: Approximation,
    weights: Mixture,
    new_task: Mixture,
    values: dict[str, np.ndarray],
    outcome: tuple[np.ndarray, bool],
    rows: Float[np.ndarray, " K"] | None = None,
) -> Posterior:
    """Assemble the posterior at the hyperparameters' `values`, with the search's outcome.

    Each task's Gaussian `rows` are read from its site, unless they are given.
    """
    objective, converged = outcome
    return Posterior(
        weights=weights,
        new_task=new_task,
        noise=_predictive_noise(values, joint.sites, rows),
        joint=type(joint)(*map(_copied, vars(joint).values())),
        trees=None,
        assignments=None,
        hyperparameters={name: np.array(value) for name, value in values.items()},
        objective=objective,
        converged=converged,
    )
