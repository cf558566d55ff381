"""Do the intervals of overall effects and of contrasts cover, and what do the answers cost?

    python benchmarks/effects.py [REPEATS]

Exits with 1 if a figure misses its target.
"""

import sys
import time

import numpy as np
from races import clustered
from simulation import observe

import taskgrove as tg

TERMS = ("intercept", "x0", "x1")


def covered(tasks: int, clusters: int, seed: int) -> list[float]:
    """Each task is a draw from a population, whose mean is the true overall effect."""
    rng = np.random.default_rng([seed, tasks, clusters])
    overall = rng.normal(0, 0.7, len(TERMS))
    weights = overall + rng.normal(0, 0.15 if clusters else 0.5, (tasks, len(TERMS)))
    if clusters:
        centres = rng.normal(0, 0.5, (clusters, len(TERMS)))
        weights += (centres - centres.mean(0))[rng.integers(clusters, size=tasks)]
    fit = tg.fit(observe(rng, weights, 30, "gaussian"), seed=seed, progress=False)
    effects = fit.effects
    hits = []
    for place, term in enumerate(TERMS):
        for first in (0, 2):
            contrast = fit.contrast(term, first, first + 1)
            truth = weights[first, place] - weights[first + 1, place]
            hits.append(contrast["lower"] < truth < contrast["upper"])
    return [np.mean((effects["lower"] < overall) & (overall < effects["upper"])), np.mean(hits)]


def cost(model: str) -> float:
    """The time of `effects` and `summary()` over that of the fit, as a median of three."""
    (rows, _), _ = clustered(np.full(1000, 200), 10)
    ratios = []
    for _ in range(4):
        start = time.perf_counter()
        fit = tg.fit(tg.Tasks.from_arrays(*rows, smooth=[]), model, progress=False)
        fitted = time.perf_counter()
        assert len(fit.effects) < len(fit.summary())
        ratios.append((time.perf_counter() - fitted) / (fitted - start))
    return float(np.median(ratios[1:]))


def main(repeats: int = 100) -> int:
    met = []
    for model in ("weight-diffusion", "yu"):
        ratio = cost(model)
        print(f"On 1,000 tasks, the answers add {ratio:.0%} to {model}", flush=True)
        met.append(ratio <= 0.2)
    print(f"{'90% intervals cover':24}{'effects':>9}{'contrasts':>11}")
    for tasks in (8, 50):
        for clusters in (0, 4):
            shares = np.mean([covered(tasks, clusters, seed) for seed in range(repeats)], 0)
            title = f"{tasks} tasks, {'clusters' if clusters else 'a star'}"
            print(f"{title:24}{shares[0]:9.1%}{shares[1]:11.1%}", flush=True)
            met += [0.86 <= share <= 0.94 for share in shares]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
