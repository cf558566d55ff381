"""A quick, seeded version of benchmarks/calibration.py."""

import numpy as np
import pytest
from simulation import TRUTHS, coverage, planted, simulate
from tables import LIKELIHOODS

import taskgrove as tg


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.slow
def test_intervals_cover_and_a_star_has_few_groups(truth, likelihood):
    problems = [simulate(truth, likelihood, seed) for seed in range(15)]
    fits = [(tg.fit(data), weights) for data, weights in problems]
    assert 0.82 <= np.mean([coverage(*pair) for pair in fits]) <= 0.95
    if truth == "star":
        assert np.mean([len(fit.groups) for fit, _ in fits]) < 0.3


def test_planted_clusters_are_found():
    data, clusters = planted(seed=0, rows=300)
    fit = tg.fit(data)
    assert all(fit.tree.clades()[cluster] >= 0.8 for cluster in clusters)
    assert set(fit.groups) == set(clusters)
