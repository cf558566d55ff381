"""The parts of a fit whose rows have several predictors, each as a fit of one predictor has it."""

from dataclasses import replace
from typing import NamedTuple

from taskgrove.datasets._encoding import Scaling, Schema, Target
from taskgrove.datasets._joint import WithParts, name_of_part
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._base import Posterior
from taskgrove.inference._stacked import Picks, part_of

MEAN = "mean"


class Part(NamedTuple):
    """A part's own table, and how its coefficients are picked from those of all the parts."""

    schema: Schema
    scaling: Scaling
    picks: Picks


def parts_of(schema: Schema, scaling: Scaling) -> dict[str, Part]:
    """List the mean's part and the others by name, or else each class but the first."""
    whole = stacked(scaling.without_rows(schema)).layout
    target = schema.target
    if target.categories is not None:
        first, *others = target.categories
        own = scaling.layout(schema)
        return {
            name: Part(
                replace(schema, target=Target(target.name, "logistic", (first, name))),
                scaling,
                Picks(whole, own, {place: 1, 0: -1}),
            )
            for place, name in enumerate(others, 1)
        }
    names = [MEAN, *map(name_of_part, target.others)]
    each = zip(names, schema.predictors, (scaling, *scaling.others), strict=True)
    return {
        name: Part(own, units, Picks(whole, units.layout(own), {place: 1}))
        for place, (name, own, units) in enumerate(each)
    }


def leading_posterior(posterior: Posterior, schema: Schema, scaling: Scaling) -> Posterior:
    """Return the first part's posterior. Any dispersion is held as that of the average row."""
    first, *others = parts_of(schema, scaling).values()
    found = part_of(posterior, first.picks)
    family = schema.target.family
    if not isinstance(family, WithParts) or family.unbounded_place is None:
        return found
    f = others[-1].picks.weights(posterior.weights.means)[..., INTERCEPT].mean()
    name = "noise" if family.base.has_noise else str(family.base.site)
    return found._replace(hyperparameters=found.hyperparameters | {name: family.dispersion(f)})
