"""Draws of the overall effects and of their sds among the tasks, which agree with the tables."""

import numpy as np
from scipy.special import chdtri

from taskgrove._core import Float
from taskgrove._estimates.components import sds_of_levels
from taskgrove._estimates.effects import Contrasts, overall_effects
from taskgrove._state import Record


def effect_draws(
    record: Record, weights: Float[np.ndarray, "... K D"], rng: np.random.Generator, is_exact: bool
) -> tuple[Float[np.ndarray, "... T"], Float[np.ndarray, "... T"]]:
    """Draw the population's effects and their sds among its tasks, given draws of the weights.

    Those are exact if they come from MCMC or from the prior, and are otherwise EM's.
    """
    contrasts = Contrasts.of(record)
    population = record.population
    moves = population.draw_taken_back(weights, rng)
    values = contrasts.values(population.averaged(weights + moves))
    count = values.shape[-2]
    freedom = max(count - 1, 1)
    centred = (values - values.mean(-2, keepdims=True)) / np.sqrt(freedom)
    # One normal number for each task keeps the correlations among the terms.
    noise = rng.standard_normal((*values.shape[:-1], 1)) / np.sqrt(count)
    sampling = (noise * centred).sum(-2)
    levels = rng.uniform(1e-12, 1, (*values.shape[:-2], 1))
    if is_exact:
        widening = np.sqrt(freedom / chdtri(freedom, levels))
        own = contrasts.values(weights)
        sds = own.std(-2) * contrasts.varies * np.sqrt(count / freedom)
        return values.mean(-2) + widening * sampling, widening * sds

    # EM's draws hold Λ near its mode, so they are stretched into the table's own t.
    mean, sd, df = overall_effects(record)
    apart = values.mean(-2) + sampling - mean
    typical = np.sqrt(np.square(apart).mean(tuple(range(apart.ndim - 1))))
    overall = mean + apart * sd / np.maximum(typical, 1e-300) * np.sqrt(df / chdtri(df, levels))
    variances = np.square(contrasts.sds(population.between) * contrasts.varies)
    each = zip(variances, (contrasts.values(record.mean_weights) - mean).T, strict=True)
    between = [sds_of_levels(variance, means, levels[..., 0]) for variance, means in each]
    return overall, np.stack(between, -1) if between else overall
