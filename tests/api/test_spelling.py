"""What a fit says does not depend on how its model is spelled.

Each spelling is fitted to the same rows as the plain one, and must give the same predictions and
the same highest term. The models have few numbers of varying weights, to share compiled code.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import LIKELIHOODS, TARGETS, TRIALS

import taskgrove as tg

pytestmark = pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")

CLOSE = 0.02  # of a term's sd, or of the predictions' sd over the rows


class Spelling(NamedTuple):
    formula: str
    highest: str
    change: Callable[[pd.DataFrame, float, float], pd.DataFrame] = lambda frame, *_: frame
    # The plain spelling's highest term over this one's, given the factor that rescales x.
    ratio: Callable[[float], float] | None = lambda _: 1.0


def moved(frame, shift, factor):
    return frame.assign(x=factor * (frame["x"] + shift), z=frame["z"] - shift)


def relevelled(frame, *_):
    orders = {"arm": ["new", "control"], "kind": ["c", "a", "b"]}
    return frame.assign(**{x: pd.Categorical(frame[x], order) for x, order in orders.items()})


def as_boolean(frame, *_):
    return frame.assign(arm=frame["arm"] == "new")


SHARED_POWER = "y ~ x + I(x^2) + kind + (1 | g)"
SHARED_PRODUCT = "y ~ x * arm + z * kind + (1 | g)"
VARYING_POWER = "y ~ x + I(x^2) + z + (x + I(x^2) | g)"
VARYING_FACTOR = "y ~ x * arm + (x + arm | g)"
CROSS_LEVEL = "y ~ x * size + z + (x + z | g)"
VARYING_PRODUCT = "y ~ x * z + (x * z | g)"
# The first of each is the plain one.
MODELS = {
    "a shared power": {
        "plain": Spelling(SHARED_POWER, "I(x^2)"),
        "moved": Spelling(SHARED_POWER, "I(x^2)", moved, np.square),
        "relevelled": Spelling(SHARED_POWER, "I(x^2)", relevelled),
        "poly": Spelling("y ~ kind + poly(x, 2) + (1 | g)", "poly(x, 2)2", ratio=None),
    },
    "a shared product": {
        "plain": Spelling(SHARED_PRODUCT, "x:arm=new"),
        "moved": Spelling(SHARED_PRODUCT, "x:arm=new", moved, np.positive),
        "relevelled": Spelling(SHARED_PRODUCT, "x:arm=control", relevelled, lambda _: -1.0),
        "boolean": Spelling(SHARED_PRODUCT, "x:arm", as_boolean),
        "reordered": Spelling("y ~ kind * z + x:arm + arm + x + (1 | g)", "x:arm=new"),
        "nested": Spelling("y ~ x * arm + kind / z + (1 | g)", "x:arm=new"),
    },
    "a varying power": {
        "plain": Spelling(VARYING_POWER, "I(x^2)"),
        "moved": Spelling(VARYING_POWER, "I(x^2)", moved, np.square),
        "poly": Spelling("y ~ poly(x, 2) + z + (poly(x, 2) | g)", "poly(x, 2)2", ratio=None),
        "reordered": Spelling("y ~ z + I(x^2) + x + (I(x^2) + x | g)", "I(x^2)"),
    },
    "a product across levels": {
        "plain": Spelling(CROSS_LEVEL, "x:size"),
        "moved": Spelling(CROSS_LEVEL, "x:size", moved, np.positive),
        "reordered": Spelling("y ~ z + size * x + (z + x | g)", "size:x"),
    },
    "a varying factor": {
        "plain": Spelling(VARYING_FACTOR, "x:arm=new"),
        "moved": Spelling(VARYING_FACTOR, "x:arm=new", moved, np.positive),
        "relevelled": Spelling(VARYING_FACTOR, "x:arm=control", relevelled, lambda _: -1.0),
        "boolean": Spelling(VARYING_FACTOR, "x:arm", as_boolean),
    },
    "a varying product": {
        "plain": Spelling(VARYING_PRODUCT, "x:z"),
        "moved": Spelling(VARYING_PRODUCT, "x:z", moved, np.positive),
        "reordered": Spelling("y ~ z * x + (z * x | g)", "z:x"),
    },
}
OTHERS = ("a product across levels", "a varying factor")
POWERS_AND_PRODUCTS = [kind for kind in MODELS if kind not in OTHERS]


@cache
def table(likelihood):
    rng = np.random.default_rng(list(TARGETS).index(likelihood))
    g = np.repeat(np.arange(12), 25)
    x, z = rng.gamma(4, 0.5, len(g)) - 2, rng.normal(size=len(g))
    is_new, kind, item = (rng.integers(count, size=len(g)) for count in (2, 3, 12))
    own = rng.normal(0, [0.6, 0.3, 0.3, 0.1], (12, 4))[g]
    f = 0.5 + own[:, 0] + (0.4 + own[:, 1]) * x + (own[:, 2] - 0.3) * z + (own[:, 3] - 0.2) * x**2
    f += 0.4 * is_new * x + 0.3 * kind + rng.normal(0, 0.5, 12)[item]
    columns = {"g": g, "item": item, "x": x, "z": z, "size": rng.lognormal(5, 0.5, 12)[g]}
    labels = {"arm": np.where(is_new, "new", "control"), "kind": np.array(list("abc"))[kind]}
    return pd.DataFrame(columns | labels | {"n": TRIALS, "y": TARGETS[likelihood](f, rng)})


def answers(spelling, likelihood, model, shift=0.0, factor=1.0):
    """The predictions, and the highest term's row of the effects."""
    frame = spelling.change(table(likelihood), shift, factor)
    trials = "n" if likelihood in ("binomial", "beta-binomial") else None
    data = tg.Tasks.from_formula(spelling.formula, frame, likelihood=likelihood, trials=trials)
    fit = tg.fit(data, model)
    effects = fit.effects.rename(lambda term: term.removesuffix("=True"))
    return fit.predict(frame), effects.loc[spelling.highest]


def assert_same(found, plain, ratio, close, name):
    (predictions, term), (plain_predictions, plain_term) = found, plain
    assert_allclose(
        predictions,
        plain_predictions,
        rtol=close,
        atol=close * plain_predictions.std(),
        err_msg=name,
    )
    if ratio is None:  # its unit is another, so only its t can be compared
        ratio = plain_term["sd"] / term["sd"]
    assert abs(ratio * term["mean"] - plain_term["mean"]) < close * plain_term["sd"], name
    widths = [each["upper"] - each["lower"] for each in (term, plain_term)]
    assert abs(ratio) * widths[0] == pytest.approx(widths[1], rel=close), name


def check(spellings, likelihood, model, close=CLOSE):
    rng = np.random.default_rng([list(TARGETS).index(likelihood), len(spellings)])
    shift, factor = 10 ** rng.uniform(1, 3.3), rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 3)
    plain = answers(spellings["plain"], likelihood, model)
    for name, spelling in list(spellings.items())[1:]:
        found = answers(spelling, likelihood, model, shift, factor)
        assert_same(found, plain, spelling.ratio and spelling.ratio(factor), close, name)


@pytest.mark.parametrize(
    ("likelihood", "kind"),
    [*product(TARGETS, POWERS_AND_PRODUCTS), *product(LIKELIHOODS, OTHERS)],
)
def test_no_spelling_changes_a_prediction_or_the_highest_term(likelihood, kind):
    check(MODELS[kind], likelihood, "yu")


@pytest.mark.parametrize("kind", ["a shared product", "a varying power"])
def test_nor_under_the_default_model_beyond_the_chance_in_its_trees(kind):
    check(MODELS[kind], "gaussian", "weight-diffusion", close=0.15)


@pytest.mark.parametrize("likelihood", TARGETS)
def test_the_order_of_the_bars_changes_only_which_sd_has_which_prior(likelihood):
    spellings = {
        "plain": Spelling("y ~ x * arm + (1 | g) + (1 | item)", "x:arm=new"),
        "swapped": Spelling("y ~ x * arm + (1 | item) + (1 | g)", "x:arm=new"),
    }
    check(spellings, likelihood, tg.models.LinearMultitask(noise_spread=0), close=0.1)


@pytest.mark.parametrize("likelihood", ["gaussian", "student-t"])
def test_a_continuous_target_may_be_shifted_and_rescaled(likelihood):
    plain = MODELS["a shared product"]["plain"]
    other = plain._replace(change=lambda frame, *_: frame.assign(y=1e4 - frame["y"] / 50))
    predictions, term = answers(other, likelihood, "yu")
    found = 50 * (1e4 - predictions), term
    assert_same(found, answers(plain, likelihood, "yu"), -50.0, CLOSE, "the target")
