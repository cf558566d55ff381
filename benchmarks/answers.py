"""Do the tests hold their level, and do the intervals of means and differences cover?

    python benchmarks/answers.py [REPEATS] [LIKELIHOOD] [CLUSTERS]

Each table has an arm for each cluster, and within a cluster three visits, two kinds and a number x.
Only the kind has an effect. The clusters differ in their level, and in half of the designs in the
slope of x too. Exits with 1 if a figure misses its target.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

import taskgrove as tg

ROWS = {"gaussian": 12, "logistic": 30}  # a cluster
INTERCEPT, KIND, LEVEL_SD, SLOPE_SD = -0.5, 0.8, 0.8, 0.5
NULLS = ("arm", "visit", "x")
LEVELS, COVERAGE = (0.02, 0.07), (0.86, 0.94)


def table(rng, clusters: int, likelihood: str, slope_sd: float) -> pd.DataFrame:
    cluster = np.repeat(range(clusters), ROWS[likelihood])
    place = np.arange(len(cluster))
    x = rng.normal(size=len(cluster))
    levels, slopes = rng.normal(size=(2, clusters))
    f = INTERCEPT + KIND * (place % 2) + LEVEL_SD * levels[cluster] + slope_sd * slopes[cluster] * x
    y = f + rng.normal(size=len(f)) if likelihood == "gaussian" else f > rng.logistic(size=len(f))
    arm, visit, kind = (np.array(list("abc"))[each] for each in (cluster % 2, place % 3, place % 2))
    return pd.DataFrame(
        {"y": y, "cluster": cluster, "arm": arm, "visit": visit, "kind": kind, "x": x}
    )


def true_means(frame: pd.DataFrame, likelihood: str, slope_sd: float) -> np.ndarray:
    """Of each kind, over these rows and over all the clusters that there could be."""
    f = INTERCEPT + KIND * np.arange(2)
    if likelihood == "gaussian":
        return f
    nodes, weights = hermegauss(40)
    sds = np.hypot(LEVEL_SD, slope_sd * frame["x"].to_numpy())
    return (expit(f[:, None, None] + np.outer(sds, nodes)) @ weights).mean(1) / weights.sum()


def covers(found: pd.DataFrame, truth) -> float:
    return float(((found["lower"] < truth) & (truth < found["upper"])).mean())


def trial(clusters: int, likelihood: str, slope_sd: float, seed: int) -> list[float]:
    frame = table(np.random.default_rng([seed, clusters]), clusters, likelihood, slope_sd)
    formula = f"y ~ arm + visit + kind + x + ({'x' if slope_sd else '1'} | cluster)"
    fit = tg.fit(frame, "yu", formula=formula, likelihood=likelihood, progress=False)
    truth = true_means(frame, likelihood, slope_sd)
    return [
        *(fit.tests().loc[list(NULLS), "p"] < 0.05),
        covers(fit.means("arm"), truth.mean()),
        covers(fit.means("kind"), truth),
        covers(fit.differences("arm"), 0),
        covers(fit.differences("kind"), truth[1] - truth[0]),
    ]


def main(repeats: str = "1000", likelihood: str = "", clusters: str = "") -> int:
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    headings = [*(f"test: {x}" for x in NULLS), "means: arm", "kind", "diffs: arm", "kind"]
    print(f"{'':34}", *(f"{heading:>12}" for heading in headings))
    met = []
    for name in [likelihood] if likelihood else ROWS:
        for count in [int(clusters)] if clusters else (6, 12, 50):
            for slope_sd in (0.0, SLOPE_SD):
                trials = [trial(count, name, slope_sd, seed) for seed in range(int(repeats))]
                shares = np.mean(trials, 0)
                title = f"{name}, {count} clusters{', slopes' if slope_sd else ''}"
                print(f"{title:34}", *(f"{share:12.1%}" for share in shares), flush=True)
                targets = [LEVELS] * len(NULLS) + [COVERAGE] * 4
                met += [low <= x <= high for x, (low, high) in zip(shares, targets, strict=True)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
