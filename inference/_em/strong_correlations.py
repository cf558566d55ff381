"""Correlations that are too clear for the default prior to shrink.

Where the correlations are many beside the tasks, the default is a strong LKJ, since the mode under
a weak one overfits. At that mode, the evidence's slope in a correlation balances the prior's:

    g = 2 (η - 1) (C⁻¹)_ij.

Were the true correlations zero, each g² would be about the number of tasks that tell of them. If
it is far above that, the weak prior is taken instead.
"""

from collections.abc import Callable

import numpy as np

from taskgrove.inference._base import EM, Job, Posterior, Summariser
from taskgrove.models._priors import LKJ, field_of, weak_lkj
from taskgrove.models._zoo import Model, with_fields

_MOST_UNSHRUNK = 4  # weights in a bar
_CLEAR_ON_AVERAGE = 4.0  # g², over what chance gives
_CLEAR_ALONE = 12.0  # likewise for one correlation, plus twice the log of their number


def _together(job: Job) -> np.ndarray:
    """Say of each two weights whether they may be correlated."""
    bars = job.design.layout.task_bars
    return np.ones((job.size, job.size), bool) if bars is None else bars.together


def _largest(job: Job) -> int:
    """Count the weights of the largest bar."""
    return int(_together(job).sum(0).max())


def are_clear(model: Model, values: dict[str, np.ndarray], job: Job) -> bool:
    """`values` are the hyperparameters at the mode."""
    if job.telling_tasks is None or "correlation" not in values:
        return False
    eta = field_of(model, "correlation").eta
    slopes = 2 * (eta - 1) * np.linalg.inv(values["correlation"])[np.triu(_together(job), 1)]
    scores = slopes**2 / job.telling_tasks
    is_clear = scores.mean() > _CLEAR_ON_AVERAGE
    is_clear |= scores.max() > _CLEAR_ALONE + 2 * np.log(len(scores))
    return bool(is_clear and eta > weak_lkj(_largest(job)).eta)


def eased_prior(model: Model, values: dict[str, np.ndarray], job: Job) -> LKJ | None:
    """Return the prior to take in place of the default, if any.

    Beside a slope with no fixed effect, its correlations move the estimates of the other effects.
    So those of a small bar are not shrunk at all.
    """
    bars = job.design.layout.task_bars
    is_default = job.telling_tasks is not None and "correlation" in values
    if is_default and bars is not None and bars.unfixed and _largest(job) <= _MOST_UNSHRUNK:
        return LKJ(1.0)
    return weak_lkj(_largest(job)) if are_clear(model, values, job) else None


def under_prior(
    prior: LKJ,
    routine: Callable[[Model, EM, Job], Posterior],
    model: Model,
    method: EM,
    job: Job,
    rows: Summariser,
    start: dict[str, np.ndarray],
) -> Posterior:
    """The routine again, from where it had got. The hyperparameters record the prior's eta."""
    job = job._replace(rows=rows, start=start, telling_tasks=None)
    result = routine(with_fields(model, correlation=prior), method, job)
    return result._replace(adjustments=result.adjustments._replace(correlation_eta=prior.eta))
