"""Slow, plain versions of the mathematics, which share no code with what they check."""

import itertools

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_expit, softmax
from scipy.stats import norm

import taskgrove as tg
from taskgrove.datasets._encoding.design import Design
from taskgrove.inference._predict.replicates import prior_draws
from taskgrove.models._zoo.base import known_edges


def shared_lengths(parents, lengths, leaves):
    on_path = np.zeros((leaves, len(parents)))
    for leaf in range(leaves):
        node = leaf
        while node < len(parents):
            on_path[leaf, node] = 1
            node = parents[node]
    return on_path * lengths @ on_path.T


def prior_covariance(shared, step_covariance, root_covariance):
    """The KD × KD covariance of all the weights."""
    return np.kron(shared, step_covariance) + np.kron(np.ones_like(shared), root_covariance)


def dense_posterior(prior, precisions, shifts):
    """The log evidence, mean and covariance. The prior and the sites may both be singular."""
    h, M = np.ravel(shifts), np.eye(len(prior)) + prior @ block_diag(*precisions)
    covariance = np.linalg.solve(M, prior)
    return (h @ covariance @ h - np.linalg.slogdet(M)[1]) / 2, covariance @ h, covariance


def dense_regression(prior, X, task, y, noise):
    """The same from the rows, as a Gaussian process."""
    tasks = len(prior) // X.shape[1]
    design = (np.eye(tasks)[task][:, :, None] * X[:, None]).reshape(len(X), -1)
    total = design @ prior @ design.T + noise**2 * np.eye(len(y))
    gain = np.linalg.solve(total, design @ prior).T
    evidence = -(y @ np.linalg.solve(total, y) + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    return evidence, gain @ y, prior - gain @ design @ prior


def brute_force_greedy(points):
    """Greedy-Rate1 that tries every pair at every step. Returns {clade: height}."""
    size = points.shape[1]
    nodes = {frozenset([i]): (point, 0.0, 0.0) for i, point in enumerate(points)}
    heights, last = {}, 0.0

    def wanted_height(pair):
        (m1, v1, t1), (m2, v2, t2) = (nodes[clade] for clade in pair)
        total = (np.sqrt(size**2 + 4 * np.sum((m1 - m2) ** 2)) - size) / 2
        return (total - v1 - v2 + t1 + t2) / 2

    while len(nodes) > 1:
        left, right = pair = min(itertools.combinations(nodes, 2), key=wanted_height)
        last = heights[left | right] = max(wanted_height(pair), last)
        (m1, v1, t1), (m2, v2, t2) = nodes.pop(left), nodes.pop(right)
        a, b = v1 + last - t1, v2 + last - t2
        nodes[left | right] = ((m1 / a + m2 / b) / (1 / a + 1 / b), 1 / (1 / a + 1 / b), last)
    return heights


def importance_check(fit, data, rounds=12):
    """MCMC must match importance sampling from the model's prior, which runs it only forwards.

    The figures compared are bounded, since some priors have no finite mean.
    """
    given, rng = tg.prepare(data), np.random.default_rng(0)
    design, known = Design(**given), known_edges(fit.model, given["num_tasks"])
    parts = [prior_draws(fit.model, known, design, 1000, rng) for _ in range(rounds)]
    prior = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    chains = fit._record.posterior.joint.values

    def predictors(draws):
        return (draws["weights"][..., given["task"], :] * given["X"]).sum(-1)

    def figures(draws):
        f = predictors(draws)
        found = [np.tanh(f), np.tanh(f) ** 2, np.tanh(draws["weights"][..., 0, :]) ** 2]
        lead = f.shape[:-1]
        for name in sorted(chains.keys() - {"weights", "log_sds", "assignments"}):
            values = draws[name][..., 2] if name == "tree" else draws[name]
            found.append(np.tanh(values).reshape(*lead, -1))
        return np.concatenate(found, -1)

    f, y = predictors(prior), given["y"]
    found = figures(chains).reshape(chains["weights"][..., 0, 0].size, -1)
    if given["likelihood"] == "logistic":
        shares = softmax(log_expit((2 * y - 1) * f).sum(1))
    else:
        # The prior's draws never come close enough to the rows to stand for a smaller noise.
        fits = norm.logpdf(y, f, prior["noise"][:, None]).sum(1)
        shares = softmax(np.where(prior["noise"] > 0.5, fits, -np.inf))
        found = found[chains["noise"].ravel() > 0.5]
    expected = shares @ figures(prior)
    batches = np.array([part.mean(0) for part in np.array_split(found, 20)])
    variance = shares**2 @ (figures(prior) - expected) ** 2 + batches.var(0, ddof=1) / 20
    assert np.abs((batches.mean(0) - expected) / np.sqrt(variance + 1e-12)).max() < 5


def histories(lineages):
    """Every order in which the lineages can merge, as the list of the clades made."""
    if len(lineages) == 1:
        yield []
    for a, b in itertools.combinations(lineages, 2):
        rest = [each for each in lineages if each not in (a, b)]
        yield from ([a | b, *later] for later in histories([*rest, a | b]))


def every_tree(nodes):
    """The 18 histories of four tasks, each on an equal-mass grid of its three waits. Returns each
    tree's topology, and the paths that its leaves share."""
    grid = -np.log((np.arange(nodes) + 0.5) / nodes)
    heights = np.cumsum(np.array(list(itertools.product(grid, repeat=3))) / [6, 3, 1], 1)
    topologies, shared = [], []
    for history in histories([frozenset([k]) for k in range(4)]):
        merged = np.zeros((len(heights), 4, 4))
        for i, j in itertools.permutations(range(4), 2):
            merged[:, i, j] = heights[:, next(n for n, c in enumerate(history) if {i, j} <= c)]
        topologies += [frozenset(history[:2])] * len(heights)
        shared.append(heights[:, 2, None, None] - merged)
    return np.array(topologies), np.concatenate(shared)


def exact_gaussian(covariances, task, y):
    total = covariances[:, task][:, :, task] + 0.6**2 * np.eye(len(y))
    gain = np.linalg.solve(total, covariances[:, task]).swapaxes(1, 2)
    shares = softmax(-(np.linalg.solve(total, y) @ y + np.linalg.slogdet(total)[1]) / 2)
    variances = np.diagonal(covariances - gain @ covariances[:, task], axis1=1, axis2=2)
    return shares, shares @ (gain @ y), shares @ (variances + (gain @ y) ** 2)


def most_likely(log_densities, start):
    """The maximum likelihood estimates and their standard errors, by a general optimiser."""
    from scipy.optimize import minimize
    from statsmodels.tools.numdiff import approx_hess

    def loss(x):
        return -log_densities(x).sum()

    with np.errstate(all="ignore"):
        best = minimize(loss, start, method="SLSQP", bounds=[(x - 4, x + 4) for x in start]).x
    return best, np.sqrt(np.diag(np.linalg.inv(approx_hess(best, loss))))
