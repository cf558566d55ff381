"""What a fit says of each task and of each pair of tasks, as labelled frames."""

import numpy as np
import pandas as pd

from taskgrove._estimates.variation import residual_sds
from taskgrove._state import Record, check_pairs
from taskgrove.models._trees import leaf_correlation


def _task_index(record: Record) -> pd.Index:
    return pd.Index(record.schema.tasks, name="task")


def _by_weight(record: Record, values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, _task_index(record), list(record.schema.weight_names))


def weight_means(record: Record) -> pd.DataFrame:
    """Return the posterior mean of each task's weights, in the user's units."""
    return _by_weight(record, record.scaling.user_weights(record.mean_weights, record.schema.tasks))


def weight_sds(record: Record) -> pd.DataFrame:
    """Return the posterior sd of each task's weights, in the user's units."""
    covariances = record.posterior.task_covariances()
    return _by_weight(record, record.scaling.user_sds(covariances, record.schema.tasks))


def task_noises(record: Record) -> pd.Series | None:
    """Return each task's residual sd in the target's units, or None for a discrete target."""
    if not record.likelihood.has_noise:
        return None
    sds = record.scaling.target_unit * residual_sds(record).mean(0)
    units = record.scaling.outcome_scales(record.schema.tasks)[1]
    return pd.Series(sds * units, index=_task_index(record), name="noise")


def alike_table(record: Record) -> pd.DataFrame:
    """Return the posterior probability that two tasks are alike."""
    return pd.DataFrame(record.alike, _task_index(record), list(record.schema.tasks), copy=True)


def similarity_table(record: Record) -> pd.DataFrame:
    """Return two tasks' prior correlation, averaged over the trees, or a mixture's `alike`."""
    check_pairs(len(record.schema.tasks), "similarity")
    if record.posterior.assignments is not None:
        return alike_table(record)
    mean = leaf_correlation(record.trees())
    return pd.DataFrame(mean, _task_index(record), list(record.schema.tasks))
