"""How often `fit.splits` names a planted split, and how often one where there is none.

    python benchmarks/splits.py [TABLES]

A fit's splits hardly depend on its model, so these are fitted by `yu`, which is quickest.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import taskgrove as tg


class Case(NamedTuple):
    tasks: int
    rows: int
    terms: int
    likelihood: str = "gaussian"
    sd: float = 1.0  # of every weight among the tasks
    gap: float = 0.0  # in those sds, between two halves of the tasks on the first slope
    is_skewed: bool = False


CASES = [
    *(Case(tasks, 40, 3) for tasks in (5, 8, 16, 50)),
    Case(50, 40, 3, is_skewed=True),
    Case(200, 3, 3),
    Case(16, 100, 20),
    Case(300, 4, 1, "logistic", sd=4.0),
    Case(100, 12, 2, "logistic", sd=4.0),
    Case(16, 30, 5, "logistic"),
    Case(100, 4, 2, "poisson"),
    *(Case(30, 40, 3, sd=0.4, gap=gap) for gap in (5, 7)),
    Case(8, 40, 3, sd=0.4, gap=10),
    Case(30, 200, 3, "logistic", sd=0.4, gap=7),
]


def table(case: Case, rng: np.random.Generator) -> tg.Tasks:
    shape = case.tasks, case.terms
    weights = case.sd * (rng.exponential(size=shape) if case.is_skewed else rng.normal(size=shape))
    if case.gap:
        weights[:, 1] += case.gap * case.sd * (np.arange(case.tasks) % 2 - 0.5)
    task = np.repeat(np.arange(case.tasks), case.rows)
    X = rng.normal(size=(len(task), case.terms - 1))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    if case.likelihood == "logistic":
        y = 1.0 * (rng.logistic(size=len(f)) < f)
    elif case.likelihood == "poisson":
        y = rng.poisson(np.exp(f - 1))
    else:
        y = f + rng.normal(size=len(f))
    frame = pd.DataFrame(X).add_prefix("x")
    terms = " + ".join(frame.columns) or "1"
    formula = f"y ~ {terms} + ({terms} | task)"
    return tg.Tasks.from_formula(formula, frame.assign(y=y, task=task), likelihood=case.likelihood)


def is_named(case: Case, rng: np.random.Generator) -> bool:
    """Say whether a fit has the planted split, or any split if none was planted."""
    splits = tg.fit(table(case, rng), "yu", progress=False).splits
    if not case.gap:
        return bool(splits)
    groups = splits.get("x0", [])
    halves = [set(map(str, range(first, case.tasks, 2))) for first in (0, 1)]
    return all(any(len(h & g) >= 0.85 * len(h | g) for g in groups) for h in halves)


def main(tables: int = 100) -> None:
    warnings.simplefilter("ignore")
    print(*Case._fields, "named")
    for number, case in enumerate(CASES):
        rng = np.random.default_rng([29, number])
        print(*case, f"{np.mean([is_named(case, rng) for _ in range(tables)]):.0%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
