"""Fit on a tree that you already believe in, and predict for a task that has no rows."""

import warnings

import numpy as np

import taskgrove as tg

train, test = tg.datasets.load("bikeshare").split(30)
rows, held_out = train.to_frame(), test.to_frame().query("hr == 7")
without_seven = tg.Tasks.from_frame(rows.query("hr != 7"), target="log_bikers", task="hr")

clock = "(((0,1),(2,3,4),5),(6,7,8),((9,17,18,19),(10,11,12,13,14,15,16),(20,21,22,23)));"
models = {
    "as a new task": "weight-diffusion",
    "by its place in the tree": tg.models.WeightDiffusion(tree=clock),
}

# Both fits warn that they have no rows for hour 7, which is the point here.
warnings.simplefilter("ignore", tg.TaskgroveWarning)
for how, model in models.items():
    error = tg.fit(without_seven, model).predict(held_out) - held_out["log_bikers"]
    print(f"7 o'clock, predicted {how}: RMSE {np.sqrt(np.mean(error**2)):.2f}")
