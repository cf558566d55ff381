"""How often 90% intervals hold bikeshare's held-out rows, with one noise and with one an hour.

python benchmarks/noise.py
"""

import numpy as np

import taskgrove as tg

SPREADS = {"None": None, "0": 0.0, "0.3": 0.3}
SEEDS = range(10)


def coverages(spread, seed):
    """By night, by day, and in the least and the most covered hour."""
    frame = tg.datasets.load_frame("bikeshare")
    train, test = tg.Tasks.from_frame(frame, "log_bikers", "hr", smooth=[]).split(100, seed)
    fit = tg.fit(train, tg.models.WeightDiffusion(noise_spread=spread), progress=False)
    low, high = fit.predict_interval(test).T
    rows = test.to_frame().assign(inside=(low < test.y) & (test.y < high))
    spans = [rows[rows["hr"].between(*hours)]["inside"].mean() for hours in ((0, 5), (10, 16))]
    return [*spans, *rows.groupby("hr")["inside"].mean().agg(["min", "max"])]


if __name__ == "__main__":
    for name, spread in SPREADS.items():
        found = 100 * np.array([coverages(spread, seed) for seed in SEEDS])
        parts = zip(("0 to 5", "10 to 16", "least hour", "most"), found.T, strict=True)
        ranges = (f"{k}: {x.mean():.1f}% ({x.min():.1f} to {x.max():.1f})" for k, x in parts)
        print(f"noise_spread={name}", *ranges, sep="; ")
