"""What the neighbour search of Greedy-Rate1 costs in accuracy, and saves in time.

    python benchmarks/neighbours.py [TASKS]

Fits Gaussian tasks in eight clusters with the search, with every pair compared, and with no tree.
"""

import sys
import time

import numpy as np
from contenders import loss
from races import clustered

import taskgrove as tg
from taskgrove.inference._tree_search import greedy_loops as _greedy_loops

MOST_EXACT = _greedy_loops.MOST_EXACT
GREEDY = tg.inference.EM(tree_search="greedy")


def main(tasks: int = 5000) -> None:
    print(
        f"{'rows a task':13}{'':12}{'seconds':>9}{'loss':>9}{'weights rmse':>14}{'90% cover':>11}"
    )
    tg.fit(
        tg.Tasks.from_arrays(*clustered(np.full(9, 20), 10)[0][0]), method=GREEDY, progress=False
    )
    for rows in (10, 50):
        (train, test), weights = clustered(np.full(tasks, rows), 10)
        data = tg.Tasks.from_arrays(*train, smooth=[])
        for name, most in (("search", MOST_EXACT), ("every pair", tasks), ("yu", 0)):
            _greedy_loops.MOST_EXACT, start = most, time.perf_counter()
            fit = tg.fit(data, "weight-diffusion" if most else "yu", GREEDY, progress=False)
            seconds, errors = time.perf_counter() - start, (fit.weights - weights).to_numpy()
            covered = np.mean(np.abs(errors) < 1.645 * fit.weights_sd.to_numpy())
            held_out, rmse = (
                loss(fit.predict(test.X, task=test.task), test),
                np.mean(errors**2) ** 0.5,
            )
            print(
                f"{rows:<13}{name:12}{seconds:9.1f}{held_out:9.4f}{rmse:14.4f}{covered:11.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
