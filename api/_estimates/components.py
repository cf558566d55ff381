"""Each grouping's variance components, as lme4's VarCorr gives them.

They are in the table's units, and at the columns' own zeros: the intercept's sd is that where every
slope's column is 0.

EM has each variance V only at its mode. Its interval is that of an analysis of variance, in which
the estimates of L levels have the variance V + e, for their sampling variance e:

    V + e ~ (V̂ + e) ν / χ²_ν,    ν = min(L - 1, 2 (V̂ + e)² / Var(V̂)).

Var(V̂) comes from the linear response. So the interval reaches zero where the rows allow that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtri

from taskgrove._core import Bool, Float, InputError, quoted, suggestion
from taskgrove._estimates.effects import PROBABILITY, Contrasts
from taskgrove._state import Record
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._base import Draws, flat, variances
from taskgrove.models._zoo import level_covariance

_LEAST_RELIABILITY = 0.01


def ends_of(prob: float) -> Float[np.ndarray, " 2"]:
    """Return the levels of the quantiles that end a central interval."""
    return np.array([1 - prob, 1 + prob]) / 2


def variance_ratios(freedom: float, levels: np.ndarray) -> np.ndarray:
    """Return these quantiles of a variance over its estimate, which are ν / χ²_ν."""
    return max(freedom, 1) / chdtri(max(freedom, 1), levels)


def sds_of_levels(
    variance: float, means: np.ndarray, levels: np.ndarray, doubt: float = 0.0
) -> np.ndarray:
    """Return these quantiles of the sd among some effects.

    Their posterior `means`, less the population's, show how much of the estimated `variance` the
    rows see. `doubt` is the variance of that estimate, where it is known.
    """
    if not variance > 0 or len(means) < 2:
        return np.zeros(levels.shape)
    freedom = len(means) - 1.0
    total = variance / np.clip(means @ means / freedom / variance, _LEAST_RELIABILITY, 1)
    if doubt > 0:
        freedom = min(freedom, 2 * total**2 / doubt)
    return np.sqrt(np.maximum(total * (variance_ratios(freedom, levels) - 1) + variance, 0))


class Components(NamedTuple):
    """The terms that vary by one grouping, as linear functions of the model's coefficients."""

    grouping: str
    bars: tuple[tuple[str, ...], ...]  # the names of each one's terms
    loadings: Float[np.ndarray, "Q P"]
    average_row: Float[np.ndarray, " P"]  # the loadings of what a level adds to that row
    covariance: Float[np.ndarray, "P P"]  # of those coefficients
    deviations: Float[np.ndarray, "L P"]  # each level's posterior means, less the population's
    slopes: Float[np.ndarray, "R P P"]  # of the covariance, in the linear response
    draws: Float[np.ndarray, "S P P"] | None = None  # of the covariance, from MCMC

    @property
    def terms(self) -> list[str]:
        return [name for bar in self.bars for name in bar]

    @property
    def together(self) -> Bool[np.ndarray, "Q Q"]:
        """Whether two terms are of one bar, and so may be correlated."""
        return block_diag(*(np.ones((len(bar), len(bar)), bool) for bar in self.bars))

    def sds(self, covariance: Float[np.ndarray, "... P P"]) -> Float[np.ndarray, "... Q"]:
        return np.sqrt(np.maximum(variances(self.loadings, covariance), 0))

    @np.errstate(all="ignore")  # a term that does not vary has no correlations
    def correlations(
        self, covariance: Float[np.ndarray, "... P P"]
    ) -> Float[np.ndarray, "... Q Q"]:
        sds = self.sds(covariance)
        found = self.loadings @ covariance @ self.loadings.T / sds[..., None] / sds[..., None, :]
        found = np.where(self.together, np.clip(found, -1, 1), 0)
        return np.where(np.eye(sds.shape[-1]), 1, found)

    def intervals(self, prob: float) -> Float[np.ndarray, "Q 3"]:
        """Return each term's sd, and the ends of its interval."""
        if self.draws is not None:
            return np.quantile(self.sds(self.draws), [0.5, *ends_of(prob)], axis=0).T
        doubts = np.square(variances(self.loadings, self.slopes)).sum(0)
        each = zip(
            self.sds(self.covariance), self.loadings @ self.deviations.T, doubts, strict=True
        )
        return np.array(
            [[sd, *sds_of_levels(sd**2, means, ends_of(prob), doubt)] for sd, means, doubt in each]
        )

    def at_the_average_row(self) -> "Components":
        """Give the levels one term, which is what each adds to the average training row."""
        return self._replace(bars=(("intercept",),), loadings=self.average_row[None])


def _of_tasks(record: Record) -> Components:
    schema = record.schema
    population = record.population
    size = len(schema.weight_names)
    names, loadings = [], []
    for bar, places in zip(schema.coding.bars, schema.bar_places(), strict=True):
        terms = Contrasts.of(record, bar)
        names.append(terms.names)
        loadings.append(terms.loadings * np.isin(range(size), places))
    weights = record.mean_weights
    response = record.posterior.response
    return Components(
        schema.task_column,
        tuple(names),
        np.vstack(loadings),
        record.scaling.target_unit * record.scaling.mixed(np.eye(1, size, INTERCEPT)[0]),
        population.between,
        weights - population.averaged(weights.mean(0)),
        np.zeros((0, size, size)) if response is None else response.slopes.step_covariance,
    )


def _of_groupings(record: Record) -> Iterator[Components]:
    posterior = record.posterior
    layout = record.layout
    terms, response, chains = posterior.terms, posterior.response, posterior.chains
    if terms is None:
        return
    draws = None if chains is None else level_covariance(chains.mapped(flat).values, layout)
    slopes = np.zeros((0, *terms.level_covariance.shape))
    if response is not None:
        slopes = response.slopes.level_covariance
    means = terms.means.mean(0)
    placed = zip(record.schema.structure.groupings, layout.level_places(), strict=False)
    for (grouping, places), own in zip(placed, _spans(record), strict=True):
        yield Components(
            grouping.name,
            grouping.bars,
            record.scaling.target_unit * record.scaling.level_basis(grouping),
            record.scaling.target_unit * record.scaling.level_mean(grouping),
            terms.level_covariance[own, own],
            means[places],
            slopes[:, own, own],
            None if draws is None else draws[:, own, own],
        )


def _spans(record: Record) -> list[slice]:
    """Return each grouping's part of the covariance of all their coefficients."""
    sizes = record.layout.level_sizes[: len(record.schema.structure.groupings)]
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def components_of(record: Record) -> list[Components]:
    """List the task's, unless the formula has no bar, and then each other grouping's."""
    of_tasks = [_of_tasks(record)] if record.schema.has_tasks else []
    return [*of_tasks, *_of_groupings(record)]


def component_table(record: Record, prob: float = PROBABILITY) -> pd.DataFrame:
    """Tabulate the sd of each term that varies by a grouping, with its interval."""
    found = components_of(record)
    groupings = [each.grouping for each in found for _ in each.terms]
    terms = [term for each in found for term in each.terms]
    index = pd.MultiIndex.from_arrays([groupings, terms], names=["grouping", "term"])
    values = np.vstack([np.zeros((0, 3)), *(each.intervals(prob) for each in found)])
    return pd.DataFrame(values, index, ["sd", "lower", "upper"])


def correlation_table(record: Record, grouping: object) -> pd.DataFrame:
    """Tabulate the correlations among the terms that vary by one grouping, or by the task."""
    known = {each.grouping: each for each in components_of(record)}
    name = record.schema.task_column if grouping is None and known else str(grouping)
    if not known:
        raise InputError("This fit's formula has no bar, so it has no correlations to give.")
    if name not in known:
        raise InputError(f"This fit has no grouping {quoted(name)}. {suggestion(name, known)}")
    found = known[name]
    values = found.correlations(found.covariance)
    return pd.DataFrame(values, pd.Index(found.terms, name="term"), found.terms)


def correlation_pairs(record: Record) -> pd.DataFrame:
    """Tabulate the correlation of each two terms of one bar, for all the groupings."""
    rows = []
    for each in components_of(record):
        terms, values = each.terms, each.correlations(each.covariance)
        pairs = np.argwhere(np.triu(each.together, 1))
        rows += [(each.grouping, terms[i], terms[j], values[i, j]) for i, j in pairs]
    return pd.DataFrame(rows, columns=["grouping", "term", "with", "correlation"])


def _step_covariances(record: Record, values: Draws) -> Float[np.ndarray, "... D D"] | None:
    """Return draws of Λ, or None for a model that has none of the weights themselves."""
    if "scales" not in values or "levels" in values:
        return None
    scales = values["scales"]
    size = len(record.schema.weight_names)
    factors = scales[..., None] * np.eye(size)[record.layout.varying_places(size)]
    return factors.mT @ values.get("correlation", np.eye(scales.shape[-1])) @ factors


def component_draws(record: Record, values: Draws) -> tuple[Draws, Draws]:
    """Return draws of each sd and of each correlation, by their labels, from the hyperparameters'.

    A grouping whose covariance was not drawn is left out.
    """
    covariances = [_step_covariances(record, values)] if record.schema.has_tasks else []
    of_levels = level_covariance(values, record.layout) if "grouping_scale" in values else None
    covariances += [None if of_levels is None else of_levels[..., x, x] for x in _spans(record)]
    sds: Draws = {}
    correlations: Draws = {}
    for each, covariance in zip(components_of(record), covariances, strict=True):
        if covariance is None:
            continue
        terms, name = each.terms, each.grouping
        drawn = np.moveaxis(each.sds(covariance), -1, 0)
        sds |= {f"{term} | {name}": draws for term, draws in zip(terms, drawn, strict=True)}
        drawn = each.correlations(covariance)
        for i, j in np.argwhere(np.triu(each.together, 1)):
            correlations[f"{terms[i]} & {terms[j]} | {name}"] = drawn[..., i, j]
    return sds, correlations
