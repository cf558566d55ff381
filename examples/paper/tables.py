"""The tables, from a frame with a row for each case, model and test task."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

import taskgrove as tg
from paper.cases import EXTRA
from paper.plan import DEFAULT, FLIPPED, MEASURES, PLACED, TABLE, WITH_AN_EXTRA_TASK, Plan
from paper.scoring import mean_and_se

# Daumé (2009), Table 2: sentiment at N=100 and N=6400, landmine, and newsgroups.
PAPER = {
    "Indp": (62.1, 75.8, 52.7, 69.3),
    "Pool": (67.3, 74.5, 47.1, None),
    "FEDA": (63.6, 75.7, 51.6, 69.5),
    "YaXue": (67.8, 72.3, 55.3, 72.5),
    "Bickel": (68.0, 72.5, 55.5, 74.1),
    "Full": (72.2, 80.5, 56.2, 75.8),
    "Diag": (71.9, 80.4, 55.8, 75.3),
    "Full+X": (70.1, 75.9, 55.0, 74.7),
    "Diag+X": (70.1, 75.8, 55.1, 74.6),
    "Data": (70.1, 75.8, 54.9, 72.0),
}
TITLES = {"accuracy": "Accuracy, %", "auc": "AUC, %", "loss": "Log loss"}


def select(scores: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """Cases have no target, extra task or withheld rows, unless asked for."""
    wanted = {"target": "none", "extra": "none", "withheld": "none"} | wanted
    return scores[np.all([scores[name] == value for name, value in wanted.items()], 0)]


def by_split(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Splits by models: the mean over tasks."""
    means = scores.groupby(["split", "model"])[measure].mean().unstack()
    return means if measure == "loss" else 100 * means


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _cells(scores: pd.DataFrame, measure: str) -> list[str]:
    table, digits = by_split(scores, measure), 4 if measure == "loss" else 1
    means, errors = table.mean(), table.sub(table[DEFAULT], axis=0).sem()
    best = means.idxmin() if measure == "loss" else means.idxmax()
    cells = []
    for model in TABLE:
        mean = f"**{means[model]:.{digits}f}**" if model == best else f"{means[model]:.{digits}f}"
        cells.append(mean if model == DEFAULT else f"{mean} ± {errors[model]:.{digits}f}")
    return cells


def _table_2(scores: pd.DataFrame, plan: Plan, places: tuple[int, int]) -> str:
    header, columns = ["Model"], [list(TABLE)]
    for place in places:
        data, rows = plan.columns()[place]
        chosen = select(scores, data=data, rows=rows or "all")
        size = chosen["training_rows"].mean()
        header += [f"{data.title()}, N={size:,.0f}: paper", TITLES[MEASURES[data]], TITLES["loss"]]
        columns.append([str(PAPER.get(model, [None] * 4)[place] or "") for model in TABLE])
        columns += [_cells(chosen, MEASURES[data]), _cells(chosen, "loss")]
    return _markdown(header, zip(*columns, strict=True))


def harm(scores: pd.DataFrame, plan: Plan, extra: str, measure: str = "loss") -> pd.DataFrame:
    """Splits by models: the change that the extra task makes, as a percentage of the log loss, or
    in points of accuracy."""
    before, after = (
        by_split(select(scores, data="sentiment", rows=plan.beside_extra, extra=e), measure)
        for e in ("none", extra)
    )
    change = 100 * (after / before - 1) if measure == "loss" else after - before
    return change[list(WITH_AN_EXTRA_TASK)]


def _extra_task(scores: pd.DataFrame, plan: Plan) -> str:
    rows = []
    for extra in (*map(str, plan.scrambled), FLIPPED):
        change = harm(scores, plan, extra)
        flags = select(scores, extra=extra, model=DEFAULT).groupby("split")["unrelated"].first()
        rows.append(
            [
                "Flipped labels" if extra == FLIPPED else f"{extra}% scrambled",
                *(mean_and_se(change[model], 2, "+") for model in change),
                mean_and_se(pd.Series([change[DEFAULT].max()]), 2, "+"),
                f"{(flags == EXTRA).sum()} of {len(flags)}",
            ]
        )
    return _markdown(["Extra task", *WITH_AN_EXTRA_TASK, "em, worst split", "em flags it"], rows)


def _no_labels(scores: pd.DataFrame) -> str:
    fields = scores[scores["withheld"] != "none"].pivot(index="task", columns="model")
    loss, unseen, rows = fields["loss"], fields["loss"][DEFAULT], []
    for model in (DEFAULT, *PLACED):
        name = f'Placed by `inputs="{PLACED[model]}"`' if model in PLACED else "An unseen task"
        row = [name, f"{100 * fields['auc'][model].mean():.1f}", f"{loss[model].mean():.4f}"]
        change = mean_and_se(100 * (loss[model] - unseen) / unseen.mean(), 1, "+")
        better = f"{(loss[model] < unseen).sum()} of {len(loss)}"
        rows.append(row + ([change, better] if model in PLACED else ["", ""]))
    return _markdown(["The field is", "AUC, %", "Log loss", "Change, %", "Fields that gain"], rows)


def _music_goes_with_dvd(newick: str) -> bool:
    """Rather than with kitchen, the paper's "appliances"."""
    clades = tg.Tree.from_newick(newick).clades()
    return any({"music", "dvd"} <= clade and "kitchen" not in clade for clade in clades)


def _trees(scores: pd.DataFrame) -> str:
    fits = select(scores, data="sentiment", rows="all").groupby(["model", "split"])["tree"].first()
    counts = [f"{m} {fits[m].map(_music_goes_with_dvd).sum()}" for m in ("Data", "Full", DEFAULT)]
    return f"Splits in which music is nearer to DVD than to kitchen: {', '.join(counts)}.\n"


def as_markdown(scores: pd.DataFrame, plan: Plan) -> str:
    fits = scores.drop_duplicates(["data", "split", "rows", "target", "extra", "withheld", "model"])
    unsettled = fits[~fits["converged"]].groupby(["data", "model"]).size()
    named = ", ".join(f"{' '.join(key)} {count}" for key, count in unsettled.items())
    parts = [
        "A quick run, on a few tasks and features. Its figures mean nothing.\n"
        * bool(plan.most_tasks),
        f"## Table 2\n\nMeans over {plan.splits} splits, ± the standard error of the paired "
        "difference from em.\n",
        _table_2(scores, plan, (0, 1)),
        _table_2(scores, plan, (2, 3)),
        _trees(scores),
        "## An unrelated task\n\nThe change in the other tasks' log loss, %.\n",
        _extra_task(scores, plan),
        "## A task with no labels\n",
        _no_labels(scores),
        f"Of {len(fits):,} fits, {unsettled.sum()} did not converge{': ' * bool(named)}{named}.\n",
    ]
    return "\n".join(filter(None, parts))
