"""The fields for what some likelihoods have of their own. Under any other, each is idle."""

from functools import partial

from taskgrove._core import dist
from taskgrove.models._priors import BLOCK_SCALE, Spec

DISPERSION = Spec(
    BLOCK_SCALE,
    "how little extra scatter the counts have",
    part="dispersion",
    usual=partial(dist.LogNormal, 1.5, 1.5),
)
DF = Spec(
    BLOCK_SCALE,
    "how light the noise's tails are",
    part="df",
    usual=partial(dist.Gamma, 2.0, 0.1),
)
CUT_SPACING = Spec(
    BLOCK_SCALE,
    "how far apart the ratings lie",
    part="cut_spacing",
    usual=partial(dist.Gamma, 1.5, 0.75),
)
