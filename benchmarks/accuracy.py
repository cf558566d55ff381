"""Held-out loss of four of the models, and of GPBoost where it is installed, on the same splits.

    python benchmarks/accuracy.py [DATA_DIR]

DATA_DIR holds prepared/NAME.npz, with arrays X, y and task. Without it, only bikeshare is run.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import taskgrove as tg

MODELS = ("weight-diffusion", "yu", "independent", "pooled")
SEEDS = range(100, 105)
# Each table's training rows a task, or their share.
CASES = {
    "bikeshare": (10, 30),
    "computer_survey": (8,),
    "landmine": (40, 0.8),
    "school": (0.2,),
    "sentiment": (100,),
}
GPBOOST_FEATURES = 15  # it is slow with many random slopes


def load(name: str, folder: Path | None) -> tg.Tasks | None:
    if name == "bikeshare":
        return tg.Tasks.from_frame(tg.datasets.load_frame(name), "log_bikers", "hr", smooth=[])
    if folder is None:
        return None
    stored = np.load(folder / "prepared" / f"{name}.npz")
    return tg.Tasks.from_arrays(stored["X"], stored["y"], stored["task"], smooth=[])


def gpboost_predictions(train: tg.Tasks, test: tg.Tasks) -> np.ndarray:
    """Fixed effects, a random intercept and random slopes, on standardised features."""
    import gpboost

    seen, new = (part.to_frame()[list(part.features)] for part in (train, test))
    X, new_X = (((x - seen.mean()) / seen.std()).to_numpy() for x in (seen, new))
    model = gpboost.GPModel(
        likelihood="gaussian" if train.likelihood == "gaussian" else "bernoulli_logit",
        group_data=tg.prepare(train)["task"],
        group_rand_coef_data=X,
        ind_effect_group_rand_coef=[1] * X.shape[1],
        matrix_inversion_method="cholesky",
    )
    model.fit(np.array(train.y), np.column_stack([np.ones(len(X)), X]))
    return model.predict(
        group_data_pred=tg.prepare(test)["task"],
        group_rand_coef_data_pred=new_X,
        X_pred=np.column_stack([np.ones(len(new_X)), new_X]),
    )["mu"]


def losses(data: tg.Tasks, size: float, seed: int) -> list[float]:
    """Log loss, or squared error over the target's variance, for each model."""
    train, test = data.split(size, seed)
    guesses = [tg.fit(train, name, progress=False).predict(test) for name in MODELS]
    if find_spec("gpboost") and len(data.features) <= GPBOOST_FEATURES:
        guesses.append(gpboost_predictions(train, test))
    if data.likelihood == "logistic":
        return [-np.log(np.where(test.y == 1, p, 1 - p)).mean() for p in guesses]
    return [np.mean((guess - test.y) ** 2) / data.y.var() for guess in guesses]


def main(folder: Path | None = None) -> None:
    print(f"{'':22}", *(f"{name:>17}" for name in (*MODELS, "GPBoost")))
    for name, sizes in CASES.items():
        if (data := load(name, folder)) is None:
            continue
        for size in sizes:
            means = np.mean([losses(data, size, seed) for seed in SEEDS], axis=0)
            print(f"{name:17}{size:5}", *(f"{mean:17.4f}" for mean in means), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
