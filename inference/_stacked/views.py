"""One part's own posterior, taken out of that of all a row's predictors.

It is just what a fit of one predictor has, so the effects, the variance components, the levels and
the curves of any part are read as those of any fit are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taskgrove._core import Int
from taskgrove.datasets._terms import INTERCEPT, Layout
from taskgrove.inference._base import (
    Approximation,
    Chains,
    Draws,
    LinearResponse,
    Mixture,
    OnTrees,
    Posterior,
    TermCovariances,
    TermMixture,
    WithBlock,
)
from taskgrove.inference._gaussian import Site
from taskgrove.models._priors import unit_diagonal
from taskgrove.models._zoo import correlation_names, level_covariance

_SCALES_OF_TERMS = {"shared_scale": "shared", "curve_scale": "curves"}  # by field, the terms' part
_OF_THE_STACK = ("correlation", "grouping_", "scales", "scale_offsets", *_SCALES_OF_TERMS)


class _Pick(NamedTuple):
    """A sum of some entries, each times a sign: one predictor's, or a class's less the first's."""

    places: dict[int, Int[np.ndarray, " P"]]  # by sign

    @classmethod
    def of(cls, owners: np.ndarray, signs: Mapping[int, int]) -> "_Pick":
        return cls({sign: np.flatnonzero(np.equal(owners, r)) for r, sign in signs.items()})

    def __call__(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.sum([sign * values.take(own, axis) for sign, own in self.places.items()], 0)

    def both(self, covariance: np.ndarray) -> np.ndarray:
        """Return the covariance of what is picked."""
        return self(self(covariance), -2)

    def sds(self, independent: np.ndarray) -> np.ndarray:
        """Return the sds of what is picked, from those of independent entries."""
        return np.sqrt(np.sum([independent[..., own] ** 2 for own in self.places.values()], 0))


@dataclass(frozen=True, eq=False)
class Picks:
    """How one part's coefficients follow from those of the stack."""

    whole: Layout
    own: Layout
    signs: Mapping[int, int]  # by predictor

    def _pick(self, owners: np.ndarray | tuple[int, ...]) -> _Pick:
        return _Pick.of(np.asarray(owners), self.signs)

    @property
    def _owners(self) -> dict[str, np.ndarray]:
        """The predictor of each weight, of each coefficient of a row's levels, and of each term."""
        stack = self.whole.stack
        assert stack is not None
        found = {"weights": stack.of_weights, "levels": stack.of_levels, "shapes": stack.of_shapes}
        return {name: np.array(owners, int) for name, owners in found.items()}

    @property
    def weights(self) -> _Pick:
        return self._pick(self._owners["weights"])

    @property
    def varying(self) -> _Pick:
        """Picks among the weights that vary by task."""
        owners = self._owners["weights"]
        return self._pick(owners[self.whole.varying_places(len(owners))])

    @property
    def shared(self) -> _Pick:
        return self._pick(self._owners["weights"][self.whole.shared_places()])

    @property
    def levels(self) -> _Pick:
        return self._pick(self._owners["levels"])

    @property
    def terms(self) -> _Pick:
        """Picks among γ."""
        widths = [span.stop - span.start for span in self.whole.spans()]
        return self._pick(np.repeat(self._owners["shapes"], widths))

    @property
    def is_shared(self) -> bool:
        """Whether none of its weights varies by task, so that it has one task of its own."""
        return not any(map(len, self.varying.places.values()))

    def of_tasks(self, weights: np.ndarray) -> np.ndarray:
        """Pick from some tasks' weights, which are the last two axes."""
        return self.weights(weights[..., : 1 if self.is_shared else None, :])

    def values(self, values: Draws) -> Draws:
        """Pick from the model's variables, which may be draws."""
        found = {name: x for name, x in values.items() if not name.startswith(_OF_THE_STACK)}
        if "weights" in values:
            found["weights"] = self.of_tasks(values["weights"])
        if found.pop("terms", None) is not None and self.own.has_terms:
            found["terms"] = self.terms(values["terms"])
        if "scales" in values and not self.is_shared:
            scales = values["scales"]
            correlation = values.get("correlation", np.eye(scales.shape[-1]))
            covariance = self.varying.both(scales[..., None] * correlation * scales[..., None, :])
            found["scales"] = self.varying.sds(scales)
            if "correlation" in values and covariance.shape[-1] > 1:
                found["correlation"] = unit_diagonal(covariance)
        for name, part in _SCALES_OF_TERMS.items():
            if name in values and part in self.own.counts:
                is_its = [shape.part == part for shape in self.whole.shapes]
                found[name] = self._pick(self._owners["shapes"][is_its]).sds(values[name])
        return found | self._of_groupings(values)

    def _of_groupings(self, values: Draws) -> Draws:
        if "grouping_scale" not in values or not self.own.groupings:
            return {}
        correlations = unit_diagonal(self.levels.both(level_covariance(values, self.whole)))
        sizes = [size for shape in self.own.level_shapes for size in shape.bars]
        bars = [
            slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True) if n > 1
        ]
        named = zip(correlation_names(self.own), bars, strict=True)
        found = {name: correlations[..., bar, bar] for name, bar in named}
        return found | {"grouping_scale": self.levels.sds(values["grouping_scale"])}


@dataclass(frozen=True, eq=False)
class _PartOf(Approximation):
    """One part's margin of EM's joint posterior."""

    whole: Approximation
    picks: Picks
    diffusion = None

    @property
    def sites(self) -> Site:
        """The tasks' sites on every predictor's weights, since a part has none of its own."""
        return self.whole.sites

    @property
    def components(self) -> int:
        return self.whole.components

    def _draw_from(self, component: int, count: int, rng: np.random.Generator) -> Draws:
        return self.picks.values(self.whole._draw_from(component, count, rng))  # noqa: SLF001

    def covariance_of_mean(self, weights: Mixture, rng: np.random.Generator) -> np.ndarray:
        if self.picks.own.task_bars is not None and isinstance(self.whole, OnTrees | WithBlock):
            return self.picks.weights.both(self.whole.covariance_of_mean_in_all())
        return self.picks.weights.both(self.whole.covariance_of_mean(weights, rng))


def _mixture(weights: Mixture, picks: Picks) -> Mixture:
    covariance = weights.covariance[: 1 if picks.is_shared else None]
    return Mixture(picks.of_tasks(weights.means), picks.weights.both(covariance))


def _terms(terms: TermMixture | None, picks: Picks) -> TermMixture | None:
    if terms is None or not picks.own.has_terms:
        return None
    within = terms.within
    if within is not None:
        with_shared = picks.shared(picks.terms(within.with_shared), 0)
        with_varying = picks.varying(picks.terms(within.with_varying), 1)
        if picks.is_shared:  # its one task's own weight is its intercept
            with_varying = np.tile(with_shared[INTERCEPT], (2, 1, 1))
            with_shared = with_shared[picks.own.shared_places()]
        within = TermCovariances(picks.terms.both(within.covariance), with_varying, with_shared)
    return TermMixture(picks.terms(terms.means), within, picks.levels.both(terms.level_covariance))


def _response(response: LinearResponse, picks: Picks) -> LinearResponse:
    slopes = response.slopes
    both = picks.weights.both
    assert response.mean_covariance is not None
    assert response.step_covariance is not None
    slopes = slopes._replace(
        weights=picks.of_tasks(slopes.weights),
        terms=picks.terms(slopes.terms),
        log_parameters=slopes.log_parameters[:, :0],
        mean_covariance=both(slopes.mean_covariance),
        step_covariance=both(slopes.step_covariance),
        level_covariance=picks.levels.both(slopes.level_covariance),
    )
    return LinearResponse(slopes, both(response.mean_covariance), both(response.step_covariance))


def part_of(posterior: Posterior, picks: Picks) -> Posterior:
    """Return one part's posterior. The trees are those of all the parts."""
    joint = posterior.joint
    if isinstance(joint, Chains):
        joint = joint._replace(values=picks.values(joint.values))
    else:
        joint = _PartOf(joint, picks)
    features = None if picks.is_shared else posterior.task_features
    if features is not None:
        features = features._replace(
            directions=picks.weights(features.directions, 0),
            loadings=picks.varying(features.loadings, 1),
        )
    weights = _mixture(posterior.weights, picks)
    return posterior._replace(
        weights=weights,
        new_task=weights if picks.is_shared else _mixture(posterior.new_task, picks),
        noise=np.zeros(len(weights.covariance) + 1),
        joint=joint,
        hyperparameters=picks.values(posterior.hyperparameters),
        terms=_terms(posterior.terms, picks),
        response=posterior.response and _response(posterior.response, picks),
        task_features=features,
    )
