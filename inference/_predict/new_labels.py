"""Draws for rows whose tasks and levels may be new, or may stand for their whole population.

The *parts* of a row's random effect are its task's, and then each grouping's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taskgrove._core import Bool, Float, Int
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._stacks import by_predictor
from taskgrove.inference._base import Draws, Posterior
from taskgrove.inference._predict.mean_intervals import averaged_mean
from taskgrove.inference._predict.neighbours import has_neighbours, neighbours_of
from taskgrove.inference._predict.population import Population, covariance_factor
from taskgrove.inference._predict.replicates import likelihood_of, linear_predictors, replicate
from taskgrove.models._zoo import AnyModel


def _whitened_columns(population: Population, design: Design) -> list[Float[np.ndarray, "N R"]]:
    """Return each part's columns, whose coefficients are standard normal for a new label."""
    found = [design.X @ covariance_factor(population.between)]
    terms = population.of_mean.terms
    start = 0
    for size in design.layout.level_sizes:
        assert terms is not None
        own = slice(start, start := start + size)
        found.append(
            design.block.level_columns[:, own] @ covariance_factor(terms.level_covariance[own, own])
        )
    return found


def new_effects(
    population: Population,
    design: Design,
    labels: Int[np.ndarray, "N 1+G"],
    stretches: Float[np.ndarray, "S 1+G"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "S N"]:
    """Draw what the new labels add to each row's f. Rows with the same label share its effect.

    A label of -1 adds nothing. Each draw's variance components are multiplied by its `stretches`.
    """
    if (stack := design.layout.stack) is not None:
        labels = np.repeat(labels, stack.count, 0)
        added = new_effects(population, by_predictor(design), labels, stretches, rng)
        return added.reshape(len(stretches), len(design), stack.count)
    added = np.zeros((len(stretches), len(design)))
    parts = zip(_whitened_columns(population, design), labels.T, stretches.T, strict=True)
    for columns, codes, stretch in parts:
        rows = np.flatnonzero(codes >= 0)
        distinct, places = np.unique(codes[rows], return_inverse=True)
        for column in columns[rows].T if len(rows) else ():
            effects = np.sqrt(stretch)[:, None] * rng.standard_normal((len(stretch), len(distinct)))
            added[:, rows] += effects[:, places] * column
    return added


def _as_a_new_leaf(population: Population, posterior: Posterior) -> tuple[np.ndarray, Population]:
    """Return how far the model's new task is from the average one, and a population of such steps.

    That is what a prediction gives a task that it has not seen.
    """
    size = len(population.between)
    varying = population.layout.varying_places(size)
    own = np.ix_(varying, varying)
    of_average = population.covariance(np.eye(size, len(population.coefficients)), at_mode=True)
    steps = np.zeros((size, size))
    steps[own] = (posterior.new_task.total_covariance()[0] - of_average)[own]
    apart = np.zeros(size)
    apart[varying] = (posterior.new_task.means.mean(0)[0] - population.coefficients[:size])[varying]
    return apart, population._replace(between=steps)


def _wider_level_means(draws: Draws, design: Design, rng: np.random.Generator) -> np.ndarray:
    """Widen the doubt about each grouping's mean from EM's Gaussian to a t, on L − 1 degrees.

    The intercepts fall as that mean rises, so only a row with no known level feels it.
    """
    if (stack := design.layout.stack) is not None:
        added = _wider_level_means(draws, by_predictor(design), rng)
        return added.reshape(len(added), len(design), stack.count)
    added = np.zeros((len(draws["weights"]), len(design)))
    layout = design.layout
    columns = np.split(design.block.level_columns, np.cumsum(layout.level_sizes)[:-1], 1)
    for number, places in enumerate(layout.level_places() if design.levels is not None else ()):
        assert design.levels is not None
        if (is_new := design.levels[:, number] < 0).any():
            means = draws["terms"][:, places].mean(1)
            freedom = max(len(places) - 1, 1)
            widening = np.sqrt(freedom / rng.chisquare(freedom, (len(means), 1)))
            added -= (widening - 1) * (means - means.mean(0)) @ (columns[number].T * is_new)
    return added


def _with_one_more_task(draws: Draws, weights: np.ndarray, posterior: Posterior) -> Draws:
    more = {"weights": np.concatenate([draws["weights"], weights[:, None]], 1)}
    if "task_noise" in draws:
        new = np.full((len(weights), 1), posterior.mean_noise[-1])
        more["task_noise"] = np.hstack([draws["task_noise"], new])
    return draws | more


class DrawnRows(NamedTuple):
    """Joint draws, with the average task as their last, to which the rows of new tasks belong."""

    draws: Draws
    design: Design
    added: Float[np.ndarray, "S N"]  # to f, by the new tasks and levels
    spread: Float[np.ndarray, "S N"] | None  # the variance of f over the parts that are averaged

    @classmethod
    def of(
        cls,
        population: Population,
        posterior: Posterior,
        draws: Draws,
        design: Design,
        labels: Int[np.ndarray, "N 1+G"],
        is_absent: Bool[np.ndarray, " 1+G"],
        rng: np.random.Generator,
        *,
        averages: bool,
    ) -> "DrawnRows":
        """Add the new tasks and levels to a posterior's draws. A mean `averages` absent parts.

        A variance component that was estimated from L labels is drawn as a lognormal, with the
        variance 2 / (L − 1) in its log.
        """
        count = len(draws["weights"])
        is_averaged = is_absent & averages
        sizes = np.array([population.tasks, *design.layout.groupings])
        sds = np.sqrt(2 / np.maximum(sizes - 1, 2))
        stretches = np.exp(sds * rng.standard_normal((count, len(sizes))))
        known = np.column_stack([design.task, *([] if design.levels is None else design.levels.T)])
        new = np.where((known < 0) & ~is_averaged, labels, -1)
        spread = None
        if is_averaged.any() and not design.family.has_identity_link:
            spread = np.inner(
                stretches[:, is_averaged], population.spreads(design)[..., is_averaged]
            )
        average = population.draw_average(draws["weights"], rng)
        if (design.task < 0).any() and not is_absent[0]:
            apart, population = _as_a_new_leaf(population, posterior)
            average += apart
        added = new_effects(population, design, new, stretches, rng)
        if posterior.chains is None:
            added += _wider_level_means(draws, design, rng)
        design = replace(design, task=np.where(design.task < 0, population.tasks, design.task))
        return cls(_with_one_more_task(draws, average, posterior), design, added, spread)

    def means(self, posterior: Posterior) -> Float[np.ndarray, "S N"]:
        """Return each row's mean. Under ar() it leans on its neighbours' residuals."""
        draws, design = self.draws, self.design
        f = linear_predictors(draws, design) + self.added
        if has_neighbours(posterior, design):
            known, places, multiples = self._neighbours(posterior)
            return f + _carried(multiples, places, known.y - linear_predictors(draws, known))
        return averaged_mean(likelihood_of(draws, design), f, self.spread)

    def targets(
        self, model: AnyModel, posterior: Posterior, rng: np.random.Generator
    ) -> Float[np.ndarray, "S N"]:
        """Draw a new y for each row.

        Under ar(), its neighbours among the training rows are drawn with it. It is then moved by
        its regression on how far they missed, which makes it a draw given their true values.
        """
        draws, design = self.draws, self.design
        if not has_neighbours(posterior, design):
            return replicate(model, draws, design, rng, self.added)
        known, places, multiples = self._neighbours(posterior)
        assert design.series is not None
        assert known.series is not None
        # A row at a training time leans on none, so it stays out of their series.
        apart = 1 + max(design.series.max(initial=0), known.series.max(initial=0))
        series = design.series + apart * ~multiples.any((0, 2))
        others = replace(known, offset=None if design.offset is None else np.zeros(len(known)))
        both = replace(design, series=series).joined(others)
        added = np.pad(self.added, ((0, 0), (0, len(known))))
        own, theirs = np.split(replicate(model, draws, both, rng, added), [len(design)], 1)
        return own + _carried(multiples, places, known.y - theirs)

    def _neighbours(self, posterior: Posterior) -> tuple[Design, np.ndarray, np.ndarray]:
        """Return the training rows next to these in time, each row's two, and its multiples."""
        assert posterior.history is not None
        near = neighbours_of(posterior.history, self.design)
        used, places = np.unique(near.places, return_inverse=True)
        multiples, _ = near.regression(self.draws["autocorrelation"])
        return posterior.history.take(used), places.reshape(near.places.shape), multiples


def _carried(
    multiples: Float[np.ndarray, "2 N S"], places: np.ndarray, misses: Float[np.ndarray, "S M"]
) -> Float[np.ndarray, "S N"]:
    return (multiples * misses.T[places]).sum(0).T
