"""What the tree sampler costs, beside the greedy ensemble, in the same run.

    python benchmarks/tree_cost.py [--data-dir DIR]

Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import CASES, load
from races import clustered, race

import taskgrove as tg

METHODS = tg.inference.EM(), tg.inference.EM(tree_search="greedy")
WIDE = ("computer_survey", "sentiment")  # which may take three times as long


def seconds(data: tg.Tasks) -> np.ndarray:
    """Each method's median of five fits, taken in turn, after one that compiles."""

    def timed(method: tg.inference.EM) -> float:
        start = time.perf_counter()
        tg.fit(data, method=method, progress=False)
        return time.perf_counter() - start

    return np.median([list(map(timed, METHODS)) for _ in range(6)][1:], 0)


def line(title: str, sampled: float, greedy: float, most: float) -> bool:
    print(f"{title:34}{sampled:9.2f}{greedy:9.2f}{sampled / greedy:9.2f}{most:9g}", flush=True)
    return sampled <= most * greedy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, help="As for accuracy.py.")
    folder = parser.parse_args().data_dir
    print(f"{'':34}{'sampled':>9}{'greedy':>9}{'ratio':>9}{'at most':>9}")
    met = []
    for name, sizes in CASES.items():
        data = load(name, folder)
        for size in () if data is None else sizes:
            most = 3 if name in WIDE else 1.5
            met.append(line(f"{name}, {size}: seconds", *seconds(data.split(size)[0]), most))
    table, _ = clustered(np.full(1000, 200), 10)
    sampled, greedy = (race(name, table, 600) for name in ("taskgrove", "taskgrove greedy"))
    met.append(line("1,000 tasks: seconds", sampled.later, greedy.later, 3))
    met.append(line("1,000 tasks: peak GB", sampled.peak / 1e9, greedy.peak / 1e9, 2))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
