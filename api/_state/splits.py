"""The terms on which a fit's tasks are of separate kinds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, quoted
from taskgrove.datasets._encoding import Scaling, Schema
from taskgrove.datasets._terms import INTERCEPT, with_intercept
from taskgrove.inference._base import Posterior, variances
from taskgrove.inference._splits import OwnEstimates, from_draws, from_sites, kinds_among
from taskgrove.models._zoo import AnyModel, Pooled, is_built_in, name_of, traits_of

_ROUNDING = 1e-12  # of a term's variance among the tasks


class VaryingTerm(NamedTuple):
    """A linear function of a task's weights, which does not depend on how the model is spelled."""

    name: str
    contrast: Float[np.ndarray, " D"]  # on the weights in the user's units
    where: str = ""  # what its name leaves unsaid: "at the average row"

    def loadings(self, scaling: Scaling) -> Float[np.ndarray, " D"]:
        """Return its loadings on the model's own weights."""
        return self.contrast @ scaling.user_loadings()

    def values(self, weights: Float[np.ndarray, "K D"], scaling: Scaling) -> np.ndarray:
        """Return each task's value in the user's units, or for several targets in sds of each."""
        return weights @ self.loadings(scaling) + scaling.target_centre * self.contrast[INTERCEPT]


class Split(NamedTuple):
    term: VaryingTerm
    groups: list[np.ndarray]  # each one's tasks, by their places, with the largest first
    values: list[float]  # the term's mean in each, in the user's units
    evidence: float  # the log likelihood over a single normal's, less the penalty


def why_no_splits(model: AnyModel, schema: Schema, posterior: Posterior) -> str | None:
    """Say why a fit cannot have splits, or return None if it can."""
    traits = traits_of(model)
    name = quoted(name_of(model))
    if not schema.has_tasks:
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


def _varying_terms(schema: Schema, scaling: Scaling) -> Iterator[VaryingTerm]:
    """Yield the level at the average row, each slope, and each level of a factor against the rest.

    Two levels have one contrast, which is the usual one. Cells that stand in for the intercept are
    each taken at the average row.
    """
    coding = schema.coding
    names = schema.weight_names
    identity = np.eye(len(names))
    average = with_intercept(scaling.centre)
    cells = schema.weight_places({*coding.whole.cells} & {*coding.varying})
    if coding.holder is not None and not cells:
        yield VaryingTerm(names[INTERCEPT], average, "at the average row" if len(names) > 1 else "")
    for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
        if column.name not in coding.varying:
            continue
        for place in places:
            others = [each for each in places if each != place]
            if place in cells:
                contrast = average.copy()
                contrast[cells] = identity[place, cells]
                yield VaryingTerm(names[place], contrast, "at the average row")
            elif column.levels is None:
                yield VaryingTerm(names[place], identity[place])
            elif len(others) > 1 or (others and place != places[column.first]):
                where = "against the other levels" if len(others) > 1 else ""
                yield VaryingTerm(names[place], identity[place] - identity[others].mean(0), where)


def _own_estimates(
    posterior: Posterior, between: np.ndarray, varying: np.ndarray, loadings: np.ndarray
) -> list[OwnEstimates]:
    """Read each task's own estimate of each term, with any shared block held at its mean."""
    joint = posterior.joint
    if joint.sites is None:
        return [from_draws(posterior.weights.means @ each) for each in loadings]
    sites = joint.sites if joint.diffusion is None else joint.diffusion.sites
    mean = posterior.weights.means.mean((0, 1))[varying]
    return from_sites(sites, mean, between[np.ix_(varying, varying)], loadings[:, varying])


def splits_of(
    schema: Schema, scaling: Scaling, posterior: Posterior, between: Float[np.ndarray, "D D"]
) -> list[Split]:
    """Find the splits, the clearest first. `between` is the weights' covariance among the tasks."""
    terms = list(_varying_terms(schema, scaling))
    loadings = np.reshape([term.loadings(scaling) for term in terms], (-1, len(between)))
    differs = variances(loadings, between) > _ROUNDING * np.square(loadings).sum(1)
    if not differs.any():
        return []
    varying = scaling.layout(schema).varying_places(len(between))
    estimates = _own_estimates(posterior, between, varying, loadings[differs])

    found = []
    weights = posterior.weights.means.mean(0)
    for place, own in zip(np.flatnonzero(differs), estimates, strict=True):
        kinds = kinds_among(own, len(estimates))
        if kinds is None:
            continue
        groups = sorted(kinds.groups, key=lambda tasks: (-len(tasks), tasks[0]))
        values = terms[place].values(weights, scaling)
        means = [float(values[tasks].mean()) for tasks in groups]
        found.append(Split(terms[place], groups, means, kinds.evidence))
    return sorted(found, key=lambda split: -split.evidence)
