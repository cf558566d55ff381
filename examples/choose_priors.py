"""Swap the priors, and see what they do to the held-out error and the intervals."""

import numpy as np
import numpyro.distributions as dist

import taskgrove as tg

train, test = tg.datasets.load("bikeshare").split(30)
first = tg.fit(train)
swaps = {
    "the defaults": {},
    "tasks nearly alike": {"scale": dist.HalfNormal(0.002), "spread": 0},
    "one scale for all weights": {"spread": 0},
    "a scale for each weight": {"spread": 2},
    "any correlations": {"correlation": tg.models.LKJ(1)},
}
for name, priors in swaps.items():
    fit = first.refit(**priors)
    error = np.sqrt(np.mean((fit.predict(test) - test.y) ** 2))
    lower, upper = fit.predict_interval(test, prob=0.9).T
    covered = np.mean((lower <= test.y) & (test.y <= upper))
    print(f"{name:28}RMSE {error:.4f}, and 90% intervals cover {covered:.1%}")
