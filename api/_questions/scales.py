"""The scales on which an answer can be: the predictor's, the target's, or each rating's chance."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, InputError, quoted, suggestion, warn
from taskgrove._questions.inquiry import Inquiry
from taskgrove._questions.transforms import Inverse
from taskgrove.datasets._families import HEAVY_TAILED, SUCCESSES, Expansion, Link
from taskgrove.datasets._joint import (
    JointForecast,
    WithParts,
    is_joint,
    slopes_by_differences,
)
from taskgrove.inference._predict import MeanSlopes

SCALES = ("response", "link", "probability")


class Scale(NamedTuple):
    """How a predictor f, which varies over the population with a variance v, becomes an answer.

    Its parts are E[h(f - c_j + √v z)], for each cut point c_j of ratings or else for c = 0. Each
    outcome is `shift` plus a sum of the parts, with the weights in its row of `sums`.
    """

    title: str  # of what is measured, in words
    averaged: Callable[[np.ndarray, np.ndarray], Expansion] | None = None  # None where h(f) is f
    bounds: tuple[float, float] = (-np.inf, np.inf)
    has_noise: bool = False  # whether the residuals' variance is part of v
    cuts: Float[np.ndarray, " J"] | None = None
    sums: Float[np.ndarray, "O J"] = np.ones((1, 1))
    shift: Float[np.ndarray, " O"] = np.zeros(1)
    ratings: tuple[str, ...] | None = None  # that name the outcomes, where there are several
    mean_slopes: MeanSlopes | None = (
        None  # in place of `averaged`, where it reads several predictors
    )

    @property
    def is_probability(self) -> bool:
        return self.bounds == (0, 1)


def _through(link: Link, title: str) -> Scale:
    return Scale(title, link.averaged, link.bounds)


def _of_ratings(inquiry: Inquiry, name: str) -> Scale:
    """The parts are the chances of being above each cut point."""
    record = inquiry.record
    target = record.schema.target
    cuts = record.likelihood.parameter
    count = len(cuts)
    scale = partial(Scale, averaged=record.likelihood.link.averaged, cuts=cuts)
    if name == "response":
        first = target.first_rank
        return scale(
            f"the mean rank of {quoted(target.name)}",
            bounds=(first, first + count),
            sums=np.ones((1, count)),
            shift=np.array([first]),
        )
    return scale(
        f"the probability of each rating of {quoted(target.name)}",
        bounds=(0, 1),
        sums=np.eye(count + 1, count, -1) - np.eye(count + 1, count),
        shift=np.eye(count + 1)[0],
        ratings=target.ratings,
    )


def upper_ratings(inquiry: Inquiry) -> Scale:
    """Return the scale of the chance of the higher ratings, from the cut nearest to the median."""
    record = inquiry.record
    target = record.schema.target
    ratings = target.ratings or ()
    place = int(np.abs(np.cumsum(record.scaling.rating_shares)[:-1] - 0.5).argmin())
    higher = " or higher" if place + 2 < len(ratings) else ""
    title = f"the probability that {quoted(target.name)} is {quoted(ratings[place + 1])}{higher}"
    sums = np.eye(len(ratings) - 1)[[place]]
    each = _of_ratings(inquiry, "probability")
    return each._replace(title=title, sums=sums, shift=np.zeros(1), ratings=None)


def one_class(inquiry: Inquiry) -> Scale:
    """Return the scale of the chance of the second class, which is the first part's."""
    target = inquiry.record.schema.target
    each = scale_named(inquiry, "response")
    title = f"the probability that {quoted(target.name)} is {quoted((target.categories or ())[1])}"
    return each._replace(title=title, sums=each.sums[[1]], ratings=None)


def _with_own_noise(inquiry: Inquiry, scale: Scale, family: WithParts) -> Scale:
    """Average a transformed target over the noise that its dispersion gives each row."""
    scaling = inquiry.record.scaling
    unit = scaling.target_unit

    def mean(forecast: JointForecast) -> np.ndarray:
        f, of_noise = forecast.means.T
        total = unit**2 * (forecast.covariance[:, 0, 0] + family.dispersion(of_noise) ** 2)
        assert scale.averaged is not None
        return scale.averaged(scaling.user_predictors(f), total).value

    if any(x.has_tasks or x.structure.groupings for x in inquiry.record.schema.others):
        raise InputError(
            f"Where the noise varies by a bar, {scale.title} may have no finite mean on its own "
            "scale. Use scale='link', or the likelihood 'gamma' for the untransformed target."
        )
    return scale._replace(mean_slopes=partial(slopes_by_differences, mean))


def _of_parts(inquiry: Inquiry, scale: Scale) -> Scale:
    """Let a mean on the target's scale read every predictor."""
    family = inquiry.record.likelihood
    if not is_joint(family):
        return scale
    if isinstance(family, WithParts) and family.has_identity_link:
        return _with_own_noise(inquiry, scale, family) if scale.has_noise else scale
    return scale._replace(mean_slopes=family.mean_slopes)


def inverse_of(inquiry: Inquiry) -> Inverse | None:
    """Return the way back from a continuous target that its formula has transformed."""
    formula = inquiry.formula
    if (
        formula is None
        or formula.response is None
        or not inquiry.record.schema.target.is_continuous
    ):
        return None
    return Inverse.of(formula.response)


def _of_continuous(inquiry: Inquiry, subject: str) -> Scale:
    inverse = inverse_of(inquiry)
    if inverse is None or inverse.function is None:
        return Scale(subject)
    title = quoted(inverse.column) if inverse.column else f"{subject}, on its original scale"
    least = (
        inverse.outer.shift if inverse.function == "exp" and inverse.outer.slope > 0 else -np.inf
    )
    has_no_mean = inquiry.record.schema.target.kind == HEAVY_TAILED
    if has_no_mean:
        warn(
            f"Under heavy tails, {title} may have no finite mean. So these are its means with the "
            f"noise at its median. For the means of {subject}, use scale='link'."
        )
    return Scale(title, inverse.averaged, (least, np.inf), has_noise=not has_no_mean)


def scale_named(inquiry: Inquiry, name: object) -> Scale:
    """Check a user's `scale`, and return it for this fit's target."""
    if not isinstance(name, str) or name not in SCALES:
        raise InputError(f"There is no scale {quoted(name)}. {suggestion(str(name), SCALES)}")
    target = inquiry.record.schema.target
    family = inquiry.record.likelihood
    subject = "each target" if target.outcomes else quoted(target.name)
    if name == "link" and target.categories is not None:
        raise InputError(
            "Each class has its own log odds, so ask one: fit.part(name).means(..., scale='link')."
        )
    if name == "link":
        return Scale(
            subject if family.has_identity_link else f"the {family.link.unit} of {subject}"
        )
    if target.ratings is not None:
        return _of_ratings(inquiry, name)
    return _of_parts(inquiry, _of_response(inquiry, name, subject))


def _of_response(inquiry: Inquiry, name: str, subject: str) -> Scale:
    target = inquiry.record.schema.target
    family = inquiry.record.likelihood
    if target.categories is not None:
        each = _through(family.link, f"the probability of each class of {subject}")
        return each._replace(sums=np.eye(len(target.categories)), ratings=target.categories)
    if target.is_binary:
        return _through(family.link, f"the probability that {subject} is {quoted(target.positive)}")
    if target.kind == SUCCESSES:
        return _through(family.link, f"the probability of a success in {subject}")
    if name == "probability":
        raise InputError(
            "scale='probability' is for classes, trials or ratings, and this fit's likelihood "
            f"is {target.likelihood!r}. Use scale='response'."
        )
    if family.has_identity_link:
        return _of_continuous(inquiry, subject)
    return _through(family.link, subject)
