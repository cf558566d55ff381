"""Each task's own estimate of a term, and the search for separate kinds among them."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from taskgrove.inference._gaussian import Site
from taskgrove.inference._splits import OwnEstimates, from_draws, from_sites, kinds_among
from taskgrove.inference._splits.mixtures import fitted, of_labels, starts


def kinds_of(values, sds, terms=3):
    unit = np.std(values[np.isfinite(sds + 0 * values)])
    own = OwnEstimates(values / unit, np.broadcast_to(np.square(sds / unit), len(values)))
    found = kinds_among(own, terms)
    return found and [group.tolist() for group in found.groups]


def population(rng, size=4):
    factor = rng.normal(size=(size, size))
    return rng.normal(size=size), factor @ factor.T, rng.normal(size=(2, size))


def test_a_balanced_table_gives_each_tasks_least_squares():
    rng = np.random.default_rng(0)
    mean, between, terms = population(rng)
    X, y = rng.normal(1, 1, (12, 4)), rng.normal(size=(5, 12))
    found = from_sites(Site(np.tile(X.T @ X, (5, 1, 1)), y @ X), mean, between, terms)
    for term, own in zip(terms, found, strict=True):
        variance = term @ between @ term
        assert_allclose(own.values, (y @ np.linalg.pinv(X).T - mean) @ term / variance**0.5)
        assert_allclose(own.variances, term @ np.linalg.solve(X.T @ X, term) / variance)


def test_few_rows_give_the_generalised_least_squares_of_a_dense_formula():
    rng = np.random.default_rng(1)
    mean, between, terms = population(rng)
    X, y = rng.normal(size=(6, 2, 4)), rng.normal(size=(6, 2))
    X[-1] = 0
    sites = Site(X.mT @ X, (X.mT @ y[..., None])[..., 0])
    own = from_sites(sites, mean, between, terms)[0]

    term = terms[0] / np.sqrt(terms[0] @ between @ terms[0])
    direction = np.linalg.solve(sites.precision.sum(0), term)
    direction /= term @ direction
    rest = np.eye(4) - np.outer(direction, term)
    for k in range(5):
        column = X[k] @ direction
        weighted = np.linalg.solve(np.eye(2) + X[k] @ rest @ between @ rest.T @ X[k].T, column)
        assert_allclose(own.values[k], weighted @ (y[k] - X[k] @ mean) / (weighted @ column))
        assert_allclose(own.variances[k], 1 / (weighted @ column))
    assert own.variances[-1] == np.inf


def test_draws_give_back_the_estimates_that_a_normal_prior_shrank():
    rng = np.random.default_rng(2)
    values = np.sqrt(1.25) * stats.norm.ppf((np.arange(200) + 0.5) / 200)
    common = rng.normal(0, 3, (4000, 1))
    own = from_draws(common + rng.normal(0.8 * values, np.sqrt(0.2), (4000, 200)))
    assert_allclose(own.values, values, atol=0.06)
    assert_allclose(own.variances, 0.25, rtol=0.12)


def test_the_mixture_is_at_the_maximum_of_its_likelihood():
    rng = np.random.default_rng(3)
    sds = rng.uniform(0.05, 0.4, 40)
    values = np.sort(rng.normal(0, 0.3, 40) + 2 * (np.arange(40) < 15))
    own = OwnEstimates(values, sds**2)

    def loss(point):
        share, low, high, sd = point
        each = stats.norm.pdf(values, [[low], [high]], np.hypot(sd, sds))
        return -np.log([share, 1 - share] @ each).sum()

    best = optimize.minimize(loss, [0.5, 0, 2, 0.3], method="Nelder-Mead")
    mixture, log_likelihood = fitted(own, of_labels(own, next(starts(own, 2))))
    assert_allclose(log_likelihood, -best.fun, atol=0.01)
    assert_allclose(mixture.centres, best.x[1:3], atol=0.01)


def test_the_starts_are_the_best_of_all_cuts():
    values = np.sort(np.random.default_rng(4).normal(size=11))
    for cuts, labels in enumerate(starts(OwnEstimates(values, np.ones(11)), 4), 1):
        best = min(
            combinations(range(1, 11), cuts),
            key=lambda at: sum(len(run) * run.var() for run in np.split(values, at)),
        )
        assert tuple(1 + np.flatnonzero(np.diff(labels))) == best


@pytest.mark.parametrize("terms", [1, 8])
def test_five_tasks_can_be_split(terms):
    assert kinds_of(np.array([-7.6, -6.8, -7.6, -0.1, -1.3]), 0.5, terms) == [[0, 1, 2], [3, 4]]


def test_the_same_five_are_not_if_they_are_unsure():
    assert kinds_of(np.array([-7.6, -6.8, -7.6, -0.1, -1.3]), 2.0) is None


@pytest.mark.parametrize(("tasks", "kinds"), [(30, 2), (60, 3), (60, 5), (100_000, 2)])
def test_planted_kinds_are_found(tasks, kinds):
    values = np.random.default_rng(5).normal(0, 0.2, tasks) + 3 * (np.arange(tasks) % kinds)
    assert kinds_of(values, 0.1) == [list(range(first, tasks, kinds)) for first in range(kinds)]


def test_an_outlier_and_tasks_that_say_little_are_in_no_group():
    values = np.random.default_rng(6).normal(0, 0.3, 30) + 3 * (np.arange(30) % 2)
    sds = np.full(30, 0.1)
    values[0], sds[1], sds[2] = 40, 5, np.inf
    assert kinds_of(values, sds) == [list(range(4, 30, 2)), list(range(3, 30, 2))]


@pytest.mark.parametrize("tasks", [4, 8, 40, 3000])
@pytest.mark.parametrize("shape", [stats.norm(), stats.t(3), stats.expon(), stats.uniform(0, 4)])
def test_one_heap_is_seldom_split(shape, tasks):
    rng = np.random.default_rng([7, tasks])
    tables = 2 if tasks > 100 else 60
    values = shape.rvs((tables, tasks), rng) + rng.normal(0, 0.15, (tables, tasks))
    assert np.mean([kinds_of(each, 0.15) is not None for each in values]) <= 0.1


@pytest.mark.parametrize("values", [[], [1], [0, 0, 9], [1] * 6])
def test_too_few_tasks_or_equal_ones_are_not_split(values):
    assert kinds_among(OwnEstimates(np.array(values, float), np.full(len(values), 0.01)), 1) is None
