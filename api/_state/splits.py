"""The terms on which a fit's tasks are of separate kinds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, quoted
from taskgrove._state.parts import MEAN, parts_of
from taskgrove.datasets._encoding import Scaling, Schema
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._terms import INTERCEPT, Layout, with_intercept
from taskgrove.inference._base import Posterior
from taskgrove.inference._splits import OwnEstimates, from_draws, from_sites, kinds_among
from taskgrove.models._zoo import AnyModel, Pooled, is_built_in, name_of, traits_of

_ROUNDING = 1e-12  # of a term's range among the tasks


class VaryingTerm(NamedTuple):
    """A linear function of a task's weights, which does not depend on how the model is spelled."""

    name: str
    loadings: Float[np.ndarray, " D"]  # on the model's weights, of all its predictors
    offset: float
    where: str  # what its name leaves unsaid: "at the average row"
    part: str  # whose predictor it is in

    def values(self, weights: Float[np.ndarray, "K D"]) -> Float[np.ndarray, " K"]:
        """Return each task's value in the user's units, or for several targets in sds of each."""
        return weights @ self.loadings + self.offset


class Split(NamedTuple):
    term: VaryingTerm
    groups: list[np.ndarray]  # each one's tasks, by their places, with the largest first
    values: list[float]  # the term's mean in each, in the user's units
    evidence: float  # the log likelihood over a single normal's, less the penalty


def why_no_splits(model: AnyModel, schema: Schema, posterior: Posterior) -> str | None:
    """Say why a fit cannot have splits, or return None if it can."""
    traits = traits_of(model)
    name = quoted(name_of(model))
    if not any(each.has_tasks for each in schema.predictors):
        return "This fit's formula has no bar, and so no tasks to split."
    if not is_built_in(model):
        cause = f"The model {name} is your own, so its prior cannot be divided out of its draws"
    elif isinstance(model, Pooled):
        cause = f"The model {name} gives every task the same weights"
    elif traits.borrows_rows:
        cause = f"The model {name} fits each task to the others' rows too"
    elif traits.has_atoms and posterior.chains is not None:
        cause = f"Under 'nuts', the model {name} keeps only draws that it has clustered itself"
    else:
        return None
    return f"{cause}. For splits, fit the default model or 'yu'."


def _contrasts(schema: Schema, scaling: Scaling) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield the level at the average row, each slope, and each level of a factor against the rest.

    Two levels have one contrast, which is the usual one. Cells that stand in for the intercept are
    each taken at the average row. Each comes as its name, its loadings on the weights in the
    user's units, and what the name leaves unsaid.
    """
    coding = schema.coding
    names = schema.weight_names
    identity = np.eye(len(names))
    average = with_intercept(scaling.centre)
    cells = schema.weight_places({*coding.whole.cells} & {*coding.varying})
    if coding.holder is not None and not cells:
        yield names[INTERCEPT], average, "at the average row" if len(names) > 1 else ""
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        if column.name not in coding.varying:
            continue
        for place in places:
            others = [each for each in places if each != place]
            if place in cells:
                contrast = average.copy()
                contrast[cells] = identity[place, cells]
                yield names[place], contrast, "at the average row"
            elif column.levels is None:
                yield names[place], identity[place], ""
            elif len(others) > 1 or (others and place != places[column.first]):
                where = "against the other levels" if len(others) > 1 else ""
                yield names[place], identity[place] - identity[others].mean(0), where


def _varying_terms(schema: Schema, scaling: Scaling, size: int) -> Iterator[VaryingTerm]:
    """Yield the terms of every part. Outside the mean, a name starts with its part's: "zero: x"."""
    parts = [(MEAN, schema, scaling, np.eye(size))]
    if schema.target.parts:
        each = parts_of(schema, scaling).items()
        parts = [(name, x.schema, x.scaling, x.picks.weights(np.eye(size), 0)) for name, x in each]
    for part, own_schema, own_scaling, picked in parts:
        prefix = "" if part == MEAN and not schema.target.categories else f"{part}: "
        loadings = own_scaling.user_loadings() @ picked
        for name, contrast, where in _contrasts(own_schema, own_scaling):
            offset = own_scaling.target_centre * contrast[INTERCEPT]
            yield VaryingTerm(prefix + name, contrast @ loadings, offset, where, part)


def _own_estimates(
    posterior: Posterior, layout: Layout, terms: list[VaryingTerm]
) -> list[OwnEstimates]:
    """Read each task's own estimate of each term, with any shared block held at its mean."""
    joint, weights = posterior.joint, posterior.weights
    if joint.sites is None:
        return [from_draws(weights.means @ term.loadings) for term in terms]
    sites = joint.sites if joint.diffusion is None else joint.diffusion.sites
    varying = layout.varying_places(weights.means.shape[-1])
    means = weights.means.mean(0)[:, varying]
    within = weights.total_covariance().mean(0)[np.ix_(varying, varying)]
    between = np.cov(means, rowvar=False) + within
    return from_sites(sites, means.mean(0), between, np.array([x.loadings[varying] for x in terms]))


def splits_of(schema: Schema, scaling: Scaling, posterior: Posterior) -> list[Split]:
    """Find the splits, the clearest first, from the posterior of all the predictors' weights."""
    weights = posterior.weights.means.mean(0)
    terms = [
        term
        for term in _varying_terms(schema, scaling, weights.shape[1])
        if np.ptp(weights @ term.loadings) > _ROUNDING * np.abs(term.loadings).sum()
    ]
    if not terms:
        return []
    layout = stacked(scaling.without_rows(schema)).layout

    found = []
    for term, own in zip(terms, _own_estimates(posterior, layout, terms), strict=True):
        kinds = kinds_among(own, len(terms))
        if kinds is None:
            continue
        groups = sorted(kinds.groups, key=lambda tasks: (-len(tasks), tasks[0]))
        values = term.values(weights)
        found.append(Split(term, groups, [float(values[x].mean()) for x in groups], kinds.evidence))
    return sorted(found, key=lambda split: -split.evidence)
