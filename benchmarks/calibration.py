"""Do the intervals cover, are planted clusters found, and are false groups rare?

    python benchmarks/calibration.py [REPEATS]

Exits with 1 if a figure misses its target.
"""

import sys

import numpy as np
from simulation import TRUTHS, coverage, planted, simulate

import taskgrove as tg


def main(repeats: int = 100) -> int:
    met, covered = [], []
    print(f"16 tasks, 5 weights, 30 rows a task; {repeats} fits a line")
    print(f"{'truth':12}{'likelihood':12}{'90% intervals cover':22}groups a fit")
    for truth in TRUTHS:
        for likelihood in ("gaussian", "logistic"):
            shares, groups = [], []
            for seed in range(repeats):
                data, weights = simulate(truth, likelihood, seed)
                fit = tg.fit(data, seed=seed, progress=False)
                shares.append(coverage(fit, weights))
                groups.append(len(fit.groups))
            covered.append(np.mean(shares))
            met += [0.82 <= covered[-1] <= 0.95, truth != "star" or np.mean(groups) < 0.3]
            figure = f"{covered[-1]:.1%} ± {np.std(shares) / np.sqrt(repeats):.1%}"
            print(f"{truth:12}{likelihood:12}{figure:22}{np.mean(groups):.2f}", flush=True)
    print(f"Mean coverage: {np.mean(covered):.1%}")

    few = max(repeats // 5, 1)
    for likelihood in ("gaussian", "logistic"):
        tables = (simulate("star", likelihood, seed, rows=300)[0] for seed in range(repeats))
        false = np.mean([len(tg.fit(data, progress=False).groups) for data in tables])
        print(f"Star, {likelihood}, 300 rows a task: {false:.2f} groups a fit")
        met.append(false < 0.3)

    support, named = [], []
    for data, clusters in (planted(seed, rows=300) for seed in range(few)):
        fit = tg.fit(data, progress=False)
        support += [fit.tree.clades().get(cluster, 0.0) for cluster in clusters]
        named += [cluster in fit.groups for cluster in clusters]
    print(
        f"Planted clusters, 300 rows a task, {few} fits: support is {np.mean(support):.3f} on "
        f"average and {min(support):.2f} at least; {sum(named)} of {len(named)} are groups"
    )
    return 0 if all(met) and np.mean(covered) >= 0.86 and min(support) >= 0.8 else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
