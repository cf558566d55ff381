"""Does each answer take less time than the fit on 10,000 rows, and under 1 GB on a million?

    python benchmarks/answer_times.py [ROWS FOR MEMORY]

Times are the process's own, as medians of five, and each answer is asked of a fresh fit. Memory is
the peak that an answer allocates, by tracemalloc. Exits with 1 if a figure misses its target.
"""

import sys
import time
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import taskgrove as tg

FORMULA = "y ~ arm * visit + s(age) + log(dose) + (visit | id) + (1 | site)"
ANSWERS = {
    "means": lambda fit, rows: fit.means("arm", by="visit"),
    "means on the grid": lambda fit, rows: fit.means("arm", by="visit", over="grid"),
    "differences": lambda fit, rows: fit.differences("arm", by="visit"),
    "slopes": lambda fit, rows: fit.slopes("dose", by="arm"),
    "tests": lambda fit, rows: fit.tests(),
    "r2": lambda fit, rows: fit.r2,
    "ranks": lambda fit, rows: fit.task_effects(at={"visit": 3}),
    "the population's intervals": lambda fit, rows: fit.predict_interval(
        rows.drop(columns=["id", "site"]), kind="mean"
    ),
    "draws for 200 rows": lambda fit, rows: fit.draws(rows[:200]),
    "simulate": lambda fit, rows: fit.simulate(rows),
}


def table(count: int, likelihood: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    tasks = int(2 * count**0.5)
    task, site = rng.integers(tasks, size=count), rng.integers(20, size=count)
    visit, age, dose = (
        rng.integers(4, size=count),
        rng.uniform(20, 80, count),
        rng.lognormal(size=count),
    )
    levels, slopes = rng.normal(0, [[0.7], [0.2]], (2, tasks))
    f = (
        levels[task]
        + (slopes[task] + 0.1 * (task % 3)) * visit
        + np.sin(age / 10)
        + 0.3 * np.log(dose)
    )
    f += rng.normal(0, 0.3, 20)[site]
    y = f + rng.normal(size=count) if likelihood == "gaussian" else f > rng.logistic(size=count)
    arm = pd.Categorical.from_codes(task % 3, ["a", "b", "c"])
    return pd.DataFrame(
        {"y": y, "id": task, "site": site, "arm": arm, "visit": visit, "age": age, "dose": dose}
    )


def seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def ratios(likelihood: str) -> tuple[float, dict[str, float]]:
    """The time of the fit, and each answer's over that."""
    rows = table(10_000, likelihood)
    data = tg.Tasks.from_formula(FORMULA, rows)
    fitting = [seconds(lambda: tg.fit(data, "yu", progress=False)) for _ in range(6)][1:]
    of_fit = np.median([taken for taken, _ in fitting])
    found = {}
    for name, ask in ANSWERS.items():
        fresh = [tg.Fit(replace(fit._record), fit._training) for _, fit in fitting]
        found[name] = np.median([seconds(partial(ask, fit, rows))[0] for fit in fresh]) / of_fit
    return of_fit, found


def peaks(count: int) -> dict[str, float]:
    """What each answer allocates at most, in GB. A logged target takes the path of a link."""
    rows = table(count, "gaussian")
    rows["y"] = np.exp(rows["y"])
    fit = tg.fit(rows, "yu", formula=FORMULA.replace("y ~", "log(y) ~"), progress=False)
    found = {}
    for name, ask in ANSWERS.items():
        fresh = tg.Fit(replace(fit._record), fit._training)
        tracemalloc.start()
        ask(fresh, rows)
        found[name] = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
    return found


def main(count: int = 1_000_000) -> int:
    (gaussian, of_gaussian), (binary, of_binary) = ratios("gaussian"), ratios("logistic")
    print(f"On 10,000 rows, yu takes {gaussian:.2f} s if Gaussian, and {binary:.2f} s if binary")
    memory = peaks(count)
    print(f"{'':28}{'Gaussian':>10}{'binary':>10}{f'GB on {count:,}':>18}")
    for name in ANSWERS:
        print(f"{name:28}{of_gaussian[name]:10.2f}{of_binary[name]:10.2f}{memory[name]:18.2f}")
    return int(max(*of_gaussian.values(), *of_binary.values(), *memory.values()) >= 1)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
