"""The variance components: between tasks, between a grouping's levels, and in the noise.

EM has these sds only at their mode, so its intervals are those of a balanced analysis of variance.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from taskgrove._answers.effects import UPPER
from taskgrove._core import Float
from taskgrove._state import Record
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._base import flat

_LEAST_RELIABILITY = 0.01


_ENDS = np.array([1 - UPPER, UPPER])


def _factors(freedom: float, levels: np.ndarray = _ENDS) -> np.ndarray:
    """Return these quantiles of a variance over its estimate, which are ν / χ²_ν."""
    return max(freedom, 1) / chdtri(max(freedom, 1), levels)


def sds_of_levels(variance: float, means: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return these quantiles of the sd among some effects.

    Their posterior `means` show how much of the estimated `variance` the rows see.
    """
    if not variance > 0 or len(means) < 2:
        return np.zeros(levels.shape)
    reliability = np.clip(means.var(ddof=1) / variance, _LEAST_RELIABILITY, 1)
    error = variance * (1 / reliability - 1)
    return np.sqrt(np.maximum((variance + error) * _factors(len(means) - 1, levels) - error, 0))


def _of_levels(variance: float, means: np.ndarray) -> np.ndarray:
    """Return the sd among some effects, and the ends of its interval."""
    return np.append(np.sqrt(max(variance, 0)), sds_of_levels(variance, means, _ENDS))


def _of_draws(draws: np.ndarray) -> np.ndarray:
    return np.quantile(draws, [0.5, 1 - UPPER, UPPER])


def _of_groupings(record: Record) -> list[np.ndarray]:
    chains = record.posterior.chains
    terms = record.posterior.terms
    layout = record.layout
    if terms is None or not layout.groupings:
        return []
    firsts = np.cumsum([0, *layout.level_sizes[:-1]])
    if chains is not None:
        return list(map(_of_draws, flat(chains.values["grouping_scale"]).T[firsts]))
    means = terms.means.mean(0)
    placed = zip(terms.level_covariance.diagonal()[firsts], layout.level_places(), strict=True)
    return [_of_levels(variance, means[places[:, 0]]) for variance, places in placed]


def _of_noise(record: Record) -> np.ndarray:
    """Return the noise's sd and its interval, with a typical row's known se.

    A discrete target has its latent variable's sd in place of a noise.
    """
    sampling = record.scaling.sampling_variance
    if not record.likelihood.has_noise:
        return np.full(3, np.sqrt(np.mean(record.likelihood.latent_variance()) + sampling))
    return np.sqrt(_of_residuals(record) ** 2 + sampling)


def residual_sds(record: Record) -> Float[np.ndarray, "S K"]:
    """Return each task's noise, standardised, in each of MCMC's draws or at EM's mode."""
    return np.atleast_2d(record.posterior.noise)[:, :-1] * record.likelihood.sd_of_unit_noise()


def _of_residuals(record: Record) -> np.ndarray:
    rows = np.array(record.row_counts)
    sds = np.sqrt(residual_sds(record)[:, rows > 0] ** 2 @ rows[rows > 0] / rows.sum())
    if record.posterior.chains is not None and np.isfinite(sds).all():
        return _of_draws(sds)
    spare = max(rows.sum() - len(rows) * len(record.schema.varying_names), rows.sum() / 2)
    return sds[0] * np.sqrt([1, *_factors(spare)])


def variation_table(record: Record) -> pd.DataFrame:
    schema = record.schema
    between = record.population.between[INTERCEPT, INTERCEPT]
    of_tasks = _of_levels(between, record.mean_weights[:, INTERCEPT])
    values = np.array([of_tasks, *_of_groupings(record), _of_noise(record)])
    names = [schema.task_column, *(each.name for each in schema.structure.groupings)]
    index = pd.Index(
        [*(f"{x} (column)" if x == "noise" else x for x in names), "noise"], name="source"
    )
    table = pd.DataFrame(record.scaling.target_unit * values, index, ["sd", "lower", "upper"])
    squares = np.minimum(values[:, 0], 1e100) ** 2  # a noise with very heavy tails has no finite sd
    return table.assign(share=squares / squares.sum())


def parameter_table(record: Record) -> pd.Series:
    likelihood = record.likelihood
    names = likelihood.parameter_names(record.schema.target.ratings)
    if likelihood.differs_by_task:
        names = [f"{names[0]}[{task}]" for task in record.schema.tasks]
    return pd.Series(np.ravel(likelihood.parameter) if names else [], names, float, copy=True)
