"""How often `compare` calls a difference clear, where the truth is known.

    python benchmarks/verdicts.py

Each simulated table has 16 tasks of 30 rows. The truth is the loss, on 2,000 more rows a task, of
fits to four fifths of the rows, which is what five folds estimate.
"""

import numpy as np

import taskgrove as tg
from taskgrove.models import LinearMultitask

MODELS = ("yu", "independent", "pooled")
SCALES = (0.02, 0.1, 0.3, 1.0)  # how far the tasks differ
TABLES = 50


def verdicts(scale, seed):
    """For each model behind the best: whether it is called so, and whether it really is ahead."""
    generative = LinearMultitask(scale=scale, root_scale=0.5, noise=1.0, spread=0)
    data, test = tg.simulate(generative, 16, 4, 2030, seed)[0].split(30, seed)
    table = tg.compare(data, MODELS, seed=seed, progress=False)
    parts = [data.split(24, each)[0] for each in range(3)]
    fits = {name: [tg.fit(part, name, progress=False) for part in parts] for name in MODELS}
    true = {k: np.mean([(f.predict(test) - test.y) ** 2 for f in v]) for k, v in fits.items()}
    return [(table["distinct"][k], true[k] < true[table.index[0]]) for k in table.index[1:]]


if __name__ == "__main__":
    pairs = [pair for s in SCALES for seed in range(TABLES) for pair in verdicts(s, seed)]
    clear, reversed_ = np.transpose(pairs)
    for name, rows in (("Called clear", clear), ("Too small to trust", ~clear)):
        print(
            f"{name}: {rows.sum()} differences, of which {reversed_[rows].sum()} are the wrong way"
        )
