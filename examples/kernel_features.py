"""Non-linear tasks: kernel features on landmine, beside the linear fit and gradient boosting.

    python examples/kernel_features.py [--data-dir DIR]

Weights that diffuse on Nyström features are, nearly, functions that diffuse as Gaussian processes.
The kernel's width and the booster's settings are chosen on the training rows alone.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from paper.scoring import by_task, mean_and_se
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

import taskgrove as tg

GREEDY = tg.inference.EM(tree_search="greedy")  # as in the paper's other experiments
WIDTHS = (0.01, 0.03, 0.1)  # γ, in exp(-γ |x - x'|²)
BOOSTING = {"max_leaf_nodes": [4, 12, 31], "min_samples_leaf": [20, 80], "max_features": [0.3, 1.0]}


def linear(train: pd.DataFrame, test: pd.DataFrame, quick: bool) -> np.ndarray:
    return tg.fit(
        tg.Tasks.from_frame(train, "mine", "field", smooth=[]), method=GREEDY, progress=False
    ).predict(test)


def kernel(train: pd.DataFrame, test: pd.DataFrame, quick: bool) -> np.ndarray:
    def encoded(gamma: float) -> list[pd.DataFrame]:
        steps = make_pipeline(
            # By ranks, since some rows lie 35 sds out.
            QuantileTransformer(n_quantiles=200, output_distribution="normal", random_state=0),
            Nystroem(gamma=gamma, n_components=300, random_state=0),
            PCA(9 if quick else 50, random_state=0),
        ).fit(train.iloc[:, 2:])
        return [
            rows.iloc[:, :2].join(pd.DataFrame(steps.transform(rows.iloc[:, 2:]), rows.index))
            for rows in (train, test)
        ]

    found = []
    for gamma in WIDTHS[: 1 if quick else None]:
        seen, new = encoded(gamma)
        fit = tg.fit(
            tg.Tasks.from_frame(seen, "mine", "field", smooth=[]), method=GREEDY, progress=False
        )
        found.append((fit.diagnostics.objective[-1], fit.predict(new)))
    return max(found, key=lambda each: each[0])[1]  # by the evidence


def boosted(train: pd.DataFrame, test: pd.DataFrame, quick: bool) -> np.ndarray:
    """One booster for all the fields, which is told each row's field."""
    fields = pd.CategoricalDtype(sorted(set(train["field"])))
    X, new_X = (rows.drop(columns="mine").astype({"field": fields}) for rows in (train, test))
    booster = HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=1000, early_stopping=True, n_iter_no_change=30, random_state=0
    )
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(booster, {} if quick else BOOSTING, scoring="neg_log_loss", cv=folds)
    return search.fit(X, train["mine"]).predict_proba(new_X)[:, 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="a small run, to check the script")
    options = parser.parse_args()
    some = ["field01", "field02", "field28", "field29"] if options.quick else None
    data = tg.datasets.load("landmine", options.data_dir, tasks=some)

    models = {"Linear": linear, "Kernel features": kernel, "Gradient boosting": boosted}
    scores = {}
    for split in range(options.splits):
        train, test = (part.to_frame() for part in data.split(0.8, split))
        for name, predict in models.items():
            guess = predict(train, test, options.quick)
            scores[name, split] = by_task(test["field"], test["mine"], guess).mean()
    table = pd.DataFrame(scores).T

    print(f"{'':20}{'AUC, %':>8}{'over linear':>16}{'Log loss':>10}{'over linear':>20}")
    for name in models:
        own, change = table.loc[name].mean(), table.loc[name] - table.loc["Linear"]
        auc, loss = mean_and_se(100 * change["auc"], 1, "+"), mean_and_se(change["loss"], 4, "+")
        print(f"{name:20}{100 * own['auc']:8.1f}{auc:>16}{own['loss']:10.4f}{loss:>20}")


if __name__ == "__main__":
    try:
        main()
    except tg.InputError as error:
        raise SystemExit(f"Error: {error}") from None
