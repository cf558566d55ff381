"""The experiments of the J-LIS slides (Chang, Srikumar, Goldwasser and Roth 2010), on public data.

    python examples/slides/run.py --data-dir DIR [--quick] [--picture FILE] [EXPERIMENT ...]

docs/how-it-works/structured-results.md says what DIR holds, and where to get it.
"""

import argparse
import os
import sys
from pathlib import Path

import experiments
import numpy as np
from experiments import Curves, Plan
from matplotlib.figure import Figure

from taskgrove import InputError

NAMES = ("accuracies", "negatives", "dictionary", "companion", "twin")
AXES = {
    "negatives": ("Parts of speech from 200 labelled tokens", "Tokens in the negatives"),
    "companion": ("Is this pair a transliteration?", "Yes/no examples"),
}


def picture(results: dict[str, Curves]) -> Figure:
    figure = Figure((4.8 * len(results), 3.6), layout="constrained")
    for ax, name in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        for k, (label, curve) in enumerate(results[name].items()):
            means = [np.mean(scores) for scores in curve.values()]
            style = {"color": ("#00876c", "#d98200")[k // 2], "label": label, "markersize": 4}
            ax.plot(list(curve), means, "--" if k % 2 else "o-", **style)
        ax.set(title=AXES[name][0], xlabel=AXES[name][1], ylabel="Test accuracy (%)", xscale="log")
        ax.set_xticks(list(curve), [f"{size:,}" for size in curve])
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", metavar="EXPERIMENT", help=f"of {', '.join(NAMES)}; default: all")
    add(
        "--data-dir", type=Path, default=os.environ.get("TASKGROVE_DATA"), help="or $TASKGROVE_DATA"
    )
    add("--advertisements", type=Path, help="a labelled file, in columns or with inline tags")
    add("--draws", type=int, help="of the labelled set; default: 10")
    add("--seed", type=int, default=0, help="of the first draw")
    add("--quick", action="store_true", help="two draws, few raw examples and fewer settings")
    add("--picture", type=Path, help="a PNG file for the curves")
    given = parser.parse_args()
    names, draws = given.names or NAMES, given.draws or (2 if given.quick else 10)
    if given.data_dir is None:
        parser.error("name the data's folder with --data-dir or $TASKGROVE_DATA")
    if not set(names) <= set(NAMES):
        parser.error(f"the experiments are {', '.join(NAMES)}")
    if draws < 2 or given.seed < 0:
        parser.error("a standard error needs two draws or more, and a seed is at least 0")
    if given.picture and not (given.picture.parent.is_dir() and AXES.keys() & set(names)):
        parser.error(f"--picture needs a folder that exists, and one of {', '.join(AXES)}")

    seeds, results = range(given.seed, given.seed + draws), {}
    for name in names:
        experiment = getattr(experiments, name)
        print(" ".join(experiment.__doc__.split()))
        if curves := experiment(Plan(given.data_dir, given.advertisements, seeds, given.quick)):
            results[name] = curves
        print()
    if given.picture:
        picture(results).savefig(given.picture, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
