"""How the target's variance divides among the tasks, the other groupings and the noise."""

import numpy as np
import pandas as pd

from taskgrove._core import Float
from taskgrove._estimates.components import components_of, ends_of, variance_ratios
from taskgrove._estimates.effects import PROBABILITY
from taskgrove._state import Record


def noise_with_interval(record: Record, prob: float = PROBABILITY) -> Float[np.ndarray, " 3"]:
    """Return the noise's sd and its interval in the target's units, with a typical row's known se.

    A discrete target has its latent variable's sd in place of a noise.
    """
    likelihood = record.likelihood
    sampling = record.scaling.sampling_variance
    if likelihood.has_noise:
        variance = _of_residuals(record, prob) ** 2 + sampling
    else:
        variance = np.full(3, np.mean(likelihood.residual_variance(sampling)))
    return record.scaling.target_unit * np.sqrt(variance)


def residual_sds(record: Record) -> Float[np.ndarray, "S K"]:
    """Return each task's noise, standardised, in each of MCMC's draws or at EM's mode."""
    return np.atleast_2d(record.posterior.noise)[:, :-1] * record.likelihood.sd_of_unit_noise()


def _of_residuals(record: Record, prob: float) -> np.ndarray:
    rows = np.array(record.row_counts)
    sds = np.sqrt(residual_sds(record)[:, rows > 0] ** 2 @ rows[rows > 0] / rows.sum())
    if record.posterior.chains is not None and np.isfinite(sds).all():
        return np.quantile(sds, [0.5, *ends_of(prob)])
    schema, response = record.schema, record.posterior.response
    if schema.target.is_censored and response and response.slopes.log_parameters.size:
        # A censored row says less of the noise, which is the last of what is in doubt.
        spare = 0.5 / max(np.square(response.slopes.log_parameters[:, -1]).sum(), 1e-12)
    elif schema.has_tasks:
        spare = max(rows.sum() - len(rows) * len(schema.varying_names), rows.sum() / 2)
    else:
        spare = rows.sum() - len(schema.term_places(schema.coding.fixed))
    return sds[0] * np.sqrt([1, *variance_ratios(spare, ends_of(prob))])


def variation_table(record: Record, prob: float = PROBABILITY) -> pd.DataFrame:
    """Tabulate the sd that each grouping gives the average row, and the noise's."""
    found = components_of(record)
    of_groupings = [each.at_the_average_row().intervals(prob) for each in found]
    values = np.vstack([*of_groupings, noise_with_interval(record, prob)])
    names = [f"{x.grouping} (column)" if x.grouping == "noise" else x.grouping for x in found]
    index = pd.Index([*names, "noise"], name="source")
    table = pd.DataFrame(values, index, ["sd", "lower", "upper"])
    # A noise with very heavy tails has no finite sd.
    squares = np.minimum(values[:, 0] / record.scaling.target_unit, 1e100) ** 2
    return table.assign(share=squares / squares.sum())


def parameter_table(record: Record) -> pd.Series:
    likelihood = record.likelihood
    names = likelihood.parameter_names(record.schema.target.ratings)
    if likelihood.differs_by_task:
        names = [f"{names[0]}[{task}]" for task in record.schema.tasks] + names[1:]
    return pd.Series(likelihood.parameter_values(), names, float)
