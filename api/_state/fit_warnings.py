"""What the rows and the posterior show that deserves a look."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from taskgrove._core import listing, quoted
from taskgrove.datasets._encoding import Design, Schema
from taskgrove.inference._base import Chains, Posterior
from taskgrove.inference._sites import residual_sizes
from taskgrove.models._likelihoods import LEAST_NOISE, LIKELIHOODS, likelihood_named
from taskgrove.models._priors import is_zero
from taskgrove.models._zoo import Story, zoo_name

_ONE_ROW = "Every task has one row"
_CONSTANT = "Features that never vary"
_OUTLYING = "Column "
_FIRST_ROWS = 1000  # in which nearly every feature varies
_NOTABLE_SPREAD = 0.15  # of the tasks' residual sds, as a share of their mean


def about_the_rows(warnings: tuple[str, ...]) -> list[str]:
    """Those that hold for any fit of the same table."""
    openings = (_ONE_ROW, _CONSTANT, _OUTLYING, *(each.one_sided for each in LIKELIHOODS.values()))
    return [text for text in warnings if text.startswith(openings)]


class Census(NamedTuple):
    """What the warnings need to know of the labelled rows, wherever those are held."""

    rows: np.ndarray  # of each task. All here are by the rows' weights
    squares: np.ndarray  # each task's sum of y², which for a binary target counts its positives
    constant: np.ndarray  # which features never vary
    # Given the tasks' weights, each one's sums of its residuals' sizes and of their squares.
    residual_sums: Callable[[np.ndarray], tuple[np.ndarray, ...]]

    @classmethod
    def of(cls, design: Design, squares: Sequence[float] | None) -> "Census":
        def residual_sums(weights: np.ndarray) -> tuple[np.ndarray, ...]:
            sizes = residual_sizes(design, weights)
            return design.weighted_totals(sizes), design.weighted_totals(sizes**2)

        features = design.X[:, 1:]
        constant = np.ptp(features[:_FIRST_ROWS], axis=0) < 1e-9
        constant[constant] = np.ptp(features[:, constant], axis=0) < 1e-9
        return cls(design.weighted_totals(), np.array(squares), constant, residual_sums)


def convergence_warnings(posterior: Posterior, has_lone_rows: bool) -> list[str]:
    """Reasons to doubt the fit, which the user is told at once."""
    found = []
    if not posterior.converged and isinstance(posterior.joint, Chains):
        found.append("MCMC did not converge, so do not rely on this fit. Its diagnostics say why.")
    elif not posterior.converged:
        found.append(
            "EM stopped before it converged, so the scales may be off. Allow more rounds with "
            "method=taskgrove.inference.EM(max_iterations=...), or use firmer priors."
        )
    if has_lone_rows:
        found.append(
            f"{_ONE_ROW}, so noise and the spread between tasks cannot be told apart, "
            "and the priors decide. Check that the task column is not an ID of rows."
        )
    return found


def data_warnings(census: Census, schema: Schema, posterior: Posterior) -> list[str]:
    """Oddities that the fit copes with, which are kept for its diagnostics."""
    found = []
    constant = np.flatnonzero(census.constant) + 1
    if len(constant):
        names = listing(np.array(schema.weight_names)[constant])
        found.append(f"{_CONSTANT}, so that their weights are the prior's: {names}.")
    likelihood = likelihood_named(schema.target.likelihood)
    one_class = np.flatnonzero(likelihood.one_sided_tasks(census.rows, census.squares))
    if len(one_class):
        names = listing(schema.tasks[task] for task in one_class)
        found.append(f"{likelihood.one_sided}, whose weights lean on the prior: {names}.")
    if (
        likelihood.has_noise
        and not schema.target.extras.se
        and posterior.noise.max() < 1.01 * LEAST_NOISE
    ):
        found.append(
            "The noise is at its floor, a ten-thousandth of the target's sd. Either the features "
            "give the target exactly, or the tasks' levels are so far apart that the slopes are "
            "over-shrunk: then subtract each task's level, or take logs."
        )
    return found


def on_unasked_sharing(schema: Schema) -> list[str]:
    structure = schema.structure
    if structure.settled or not structure.shared:
        return []
    return [
        "Features that are constant within every task, and so get one weight that all tasks "
        f"share: {listing(structure.shared, 8)}. A slope in each task could not be told from its "
        "intercept. To choose for yourself, set varying= (on the command line, --varying)."
    ]


def noise_warnings(model: Story, census: Census, schema: Schema, posterior: Posterior) -> list[str]:
    """Levene's test of one noise for all, on the tasks whose residuals the fit has not shrunk."""
    rows = census.rows
    likelihood = likelihood_named(schema.target.likelihood)
    shared = zoo_name(model) and is_zero(vars(model).get("noise_spread"))
    large = rows >= 3 * len(schema.varying_names) + 2
    exact = posterior.noise.max() < 10 * LEAST_NOISE
    if (
        not likelihood.is_conjugate
        or schema.target.extras.se
        or not shared
        or large.sum() < 2
        or exact
    ):
        return []
    sizes, squares = census.residual_sums(posterior.weights.means.mean(0))
    means = sizes / np.maximum(rows, 1e-300)
    rows = rows[large]
    tasks = int(large.sum())
    within = max((squares - sizes * means)[large].sum(), 0) / (rows.sum() - tasks)
    centre = sizes[large].sum() / rows.sum()
    between = rows @ np.square(means[large] - centre) / (tasks - 1)
    notable = between - within > rows.mean() * (_NOTABLE_SPREAD * centre) ** 2
    if not notable or fdtrc(tasks - 1, rows.sum() - tasks, between / (within + 1e-300)) > 1e-3:
        return []
    ends = np.flatnonzero(large)[[means[large].argmin(), means[large].argmax()]]
    return [
        f"The tasks differ in noise, from {quoted(schema.tasks[ends[0]])} (least) to "
        f"{quoted(schema.tasks[ends[1]])} (most), so one shared level gives some of them wrong "
        "intervals. Try noise_spread=0.3 (on the command line, --noise-spread 0.3)."
    ]
