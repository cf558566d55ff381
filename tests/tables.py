"""Small tables. Most have 6 tasks and 3 weights, so that the tests share compiled code."""

import numpy as np
import pandas as pd

import taskgrove as tg

LIKELIHOODS = ("gaussian", "logistic")
SHOPS = ("a", "b", "c", "d", "e", "f")
# The intercept, price and size of two tight clusters of three shops.
TRUE_WEIGHTS = np.repeat([[1.0, -1.5, 0.8], [-1.0, 1.0, -0.6]], 3, axis=0)


def shops(likelihood="gaussian", rows=40, seed=0):
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(6), rows)
    X = rng.normal(size=(len(task), 2))
    f = TRUE_WEIGHTS[task, 0] + (X * TRUE_WEIGHTS[task, 1:]).sum(1)
    if likelihood == "gaussian":
        y = f + rng.normal(0, 0.5, len(f))
    else:
        y = (rng.logistic(size=len(f)) < f).astype(int)
    return pd.DataFrame(
        {"shop": np.array(SHOPS)[task], "sales": y, "price": X[:, 0], "size": X[:, 1]}
    )


def tasks(frame, **options):
    return tg.Tasks.from_frame(frame, "sales", "shop", **options)


def fit(frame, *args, **options):
    return tg.fit(tasks(frame), *args, **options)
