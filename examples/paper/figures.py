"""The paper's Figures 2 to 8."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import taskgrove as tg
from paper.plan import CURVES, DEFAULT, FLIPPED, MEASURES, TARGET_CURVES, TARGETS, TREES, Plan
from paper.tables import TITLES, by_split, harm, select

_STYLES = {
    "Indp": ("#7d8590", "o", "--"),
    "Pool": ("#c77700", "s", "--"),
    "FEDA": ("#0b7fa0", "^", "--"),
    "YaXue": ("#7b4fb5", "v", "--"),
    "Yu": ("#7b4fb5", "v", "--"),
    "Bickel": ("#8a5a3c", "D", "--"),
    "Full": ("#c4402f", "o", "-"),
    DEFAULT: ("#00876c", "o", "-"),
}


def _line(ax: Axes, model: str, x: list[float], values: list[pd.Series]) -> None:
    """`values` has the splits at each x."""
    colour, marker, dashes = _STYLES[model]
    means, errors = [v.mean() for v in values], [v.sem() if len(v) > 1 else 0 for v in values]
    style = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 4}
    width = 2.2 if model == DEFAULT else 1.2
    ax.errorbar(x, means, errors, label=model, linewidth=width, elinewidth=0.7, **style)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def _curves(axes: list[Axes], steps: list[pd.DataFrame], models: tuple[str, ...]) -> None:
    """The paper's measure above, and log loss below."""
    # The table has more splits than the curves, and a curve keeps to the same ones throughout.
    shared = set.intersection(*(set(step["split"]) for step in steps))
    steps = [step[step["split"].isin(shared)] for step in steps]
    sizes = [step["training_rows"].mean() for step in steps]
    data = steps[0]["data"].iloc[0]
    for ax, measure in zip(axes, (MEASURES[data], "loss"), strict=True):
        tables = [by_split(step, measure) for step in steps]
        # The paper leaves it out too: one classifier for ten different pairs makes no sense.
        for model in (m for m in models if (data, m) != ("newsgroups", "Pool")):
            _line(ax, model, sizes, [table[model] for table in tables])
        ax.set(xscale="log", ylabel=TITLES[measure])
        ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
        ax.minorticks_off()


def _grid(columns: int, rows: int = 2) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure((3.7 * columns, 0.6 + 2.8 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).T.tolist()


def _with_legend(figure: Figure) -> Figure:
    lines = {
        k: v for ax in figure.axes for v, k in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=7, frameon=False)
    return figure


def learning_curves(scores: pd.DataFrame, plan: Plan) -> Figure:
    figure, columns = _grid(len(plan.sizes))
    for axes, (data, sizes) in zip(columns, plan.sizes.items(), strict=True):
        _curves(axes, [select(scores, data=data, rows=n) for n in (*sizes, "all")], CURVES)
        axes[0].set_title(data.title())
        axes[1].set_xlabel("Training rows a task")
    return _with_legend(figure)


def target_curves(scores: pd.DataFrame, plan: Plan, *names: str) -> Figure:
    targets = [(data, target) for data in names for target in TARGETS[data]]
    figure, columns = _grid(len(targets))
    for axes, (data, target) in zip(columns, targets, strict=True):
        own = scores[(scores["data"] == data) & (scores["task"] == target)]
        steps = [select(own, target=target, rows=rows) for rows in plan.target_sizes[data]]
        _curves(axes, [*steps, select(own, rows="all")], TARGET_CURVES)
        axes[0].set_title(target.replace(" v ", "\nv "), size=11)
        axes[1].set_xlabel("Training rows in the target")
    return _with_legend(figure)


def extra_task(scores: pd.DataFrame, plan: Plan) -> Figure:
    figure, columns = _grid(2, 1)
    figure.set_size_inches(10, 3.9)
    labels = {"accuracy": "Change in accuracy, points", "loss": "Change in log loss, %"}
    for (ax,), (measure, label) in zip(columns, labels.items(), strict=True):
        tables = [harm(scores, plan, str(share), measure) for share in plan.scrambled]
        flipped = harm(scores, plan, FLIPPED, measure)
        # Pooling's harm is off this scale. The table has it.
        for place, model in enumerate(flipped.columns.drop("Pool")):
            _line(ax, model, list(plan.scrambled), [table[model] for table in tables])
            _line(ax, model, [122 + 2 * place], [flipped[model]])
        ax.axhline(0, color="#2b2f36", linewidth=0.8)
        ax.set_xticks(
            [*plan.scrambled, 125], [*(f"{x}%" for x in plan.scrambled), "Flipped\nlabels"]
        )
        ax.set(xlabel="The extra task's scrambled columns", ylabel=label)
    figure.suptitle("What an extra task does to the other sentiment domains")
    return _with_legend(figure)


def trees(folder: Path) -> Figure:
    figure, columns = _grid(len(TREES), 1)
    figure.set_size_inches(13, 3.8)
    for (ax,), (model, title) in zip(columns, TREES.items(), strict=True):
        tg.plots.tree(tg.load(folder / "fits" / f"{model}.nc"), ax=ax)
        ax.set_title(title, loc="left", fontweight="bold")
    return figure


def draw_all(scores: pd.DataFrame, plan: Plan, folder: Path) -> list[str]:
    figures = {
        "trees.png": trees(folder),
        "curves.png": learning_curves(scores, plan),
        "sentiment-targets.png": target_curves(scores, plan, "sentiment"),
        "other-targets.png": target_curves(scores, plan, "landmine", "newsgroups"),
        "extra-task.png": extra_task(scores, plan),
    }
    for name, figure in figures.items():
        figure.savefig(folder / name, dpi=90, metadata={"Software": None})
    return list(figures)
