"""`taskgrove demo`: the embedded table, under the usual models."""

import sys
from pathlib import Path

import numpy as np

import taskgrove as tg
from taskgrove._answers import found_lines, group_lines
from taskgrove._cli.destinations import check_folder
from taskgrove._cli.outputs import finish
from taskgrove._core import Helper
from taskgrove._fit import record_of
from taskgrove._judging import USUAL_MODELS
from taskgrove._report import start_checking
from taskgrove.datasets._tasks import table_of

_ROWS = 100


def run_demo(out: Path, quick: bool, helper: Helper) -> None:
    check_folder(out)
    train, test = tg.datasets.load("bikeshare").split(_ROWS)
    fits = {}
    for name in USUAL_MODELS:
        print(f"Fitting {name}", file=sys.stderr, flush=True)
        fits[name] = tg.fit(train, name)
    fit = fits["weight-diffusion"]
    record = record_of(fit)
    start_checking(helper, table_of(train), record.model, record.method, record.seed, record)
    errors = {k: float(np.sqrt(np.mean((f.predict(test) - test.y) ** 2))) for k, f in fits.items()}

    print("\nBicycle rentals in Washington, DC (Fanaee-T and Gama 2013): one task for each hour.")
    print(f"Trained on {_ROWS} rows an hour, and tested on the other {len(test):,}.\n")
    print(f"{'Model':18}Held-out error (RMSE of log rentals)")
    print(
        *(f"{name:18}{errors[name]:.4f}" for name in sorted(errors, key=errors.__getitem__)),
        sep="\n",
    )
    findings = [*found_lines(record), "", *group_lines(record)]
    finish(fit, out, quick, errors, helper, findings)
