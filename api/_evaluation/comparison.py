"""`Comparison`: held-out losses as a table, for each task, and in plain words."""

import html
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import listing, plural, quoted
from taskgrove._evaluation.cross_validation import HeldOut
from taskgrove._evaluation.scoring import SLIGHT_IN_A_TASK
from taskgrove.datasets._encoding import rows_by_task


class Notes(NamedTuple):
    """What the plots and the report read of a comparison, besides its tables."""

    sentences: list[str]
    margins: dict[str, float]  # of each difference, at 95%
    loss_title: str
    sharer: str | None  # the best model that shares anything


class Comparison(pd.DataFrame):
    """What `taskgrove.compare` returns: a frame with a row for each model, best first.

    Its columns are:

    - `loss`: The mean held-out loss.
    - `difference`, `se`: How much more than the best model's it is, and the paired standard error.
    - `distinct`: Whether that difference is large enough to trust.
    - `gain`, `gain_se`: How much less the loss is than that of fitting each task alone, and the
      standard error. That baseline keeps any shared weights, curves and groupings.
    - `helped`, `hurt`: How many tasks clearly gain, and clearly lose, against fitting them alone.

    Attributes:
        per_task: For each model and task: `rows`, `loss`, the loss `alone`, the `gain` and its
            `se`, and whether the task is clearly `helped` or `hurt`.
    """

    _metadata = ["per_task", "_notes"]  # noqa: RUF012
    per_task: pd.DataFrame
    _notes: Notes

    @property
    def _constructor(self) -> type:
        return pd.DataFrame  # the verdict may not hold for a part of the table

    @property
    def verdict(self) -> str:
        """Which model is best, whether sharing helps, and which tasks it hurts, in plain words."""
        return "\n".join(self._notes.sentences)

    def __repr__(self) -> str:
        return f"{self.to_string(float_format='{:.4f}'.format)}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        words = "".join(f"<p>{html.escape(line)}</p>" for line in self._notes.sentences)
        table = self.to_html(float_format="{:.4f}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{words}</div>'


def notes_of(comparison: Comparison) -> Notes:
    return comparison._notes  # noqa: SLF001


def task_table(held: HeldOut, label: str, alone: str) -> pd.DataFrame:
    own = held.scores[label].loss
    base = held.scores[alone].loss
    found = {}
    least = SLIGHT_IN_A_TASK * held.size(alone)
    for name, rows in zip(held.tasks, rows_by_task(held.task, len(held.tasks)), strict=True):
        if len(rows):
            gain = held.gain(label, alone, rows)
            sign = gain.sign(least)
            losses = (own[rows].mean(), base[rows].mean())
            found[name] = len(rows), *losses, gain.mean, gain.se, sign > 0, sign < 0
    columns = ["rows", "loss", "alone", "gain", "se", "helped", "hurt"]
    return pd.DataFrame(list(found.values()), pd.Index(list(found), name="task"), columns)


def comparison_of(held: HeldOut, alone: dict[str, str], sharing: Collection[str]) -> Comparison:
    """`alone` gives each model to be shown the label of its separate fits. Those in `sharing` are
    not themselves separate fits."""
    labels = sorted(alone, key=lambda label: held.scores[label].loss.mean())
    tasks = {label: task_table(held, label, alone[label]) for label in labels}
    behind = {label: held.gain(labels[0], label) for label in labels}
    rows: list[dict[str, Any]] = [
        {
            "loss": held.scores[label].loss.mean(),
            "difference": behind[label].mean,
            "se": behind[label].se,
            "distinct": held.sign(labels[0], label) > 0,
            "gain": (gain := held.gain(label, alone[label])).mean,
            "gain_se": gain.se,
            "helped": int(tasks[label]["helped"].sum()),
            "hurt": int(tasks[label]["hurt"].sum()),
        }
        for label in labels
    ]
    result = Comparison(rows, pd.Index(labels, name="model"))
    result.per_task = pd.concat(tasks, names=["model"])
    title = held.likelihood.losses[held.loss]
    sentences = [
        f"The loss is the {title}, on {len(held.y):,} held-out rows ({held.design}).",
        *on_ranking(result, [x for x in labels[1:] if held.is_slight(labels[0], x)]),
    ]
    sharer = next((label for label in labels if label in sharing), None)
    if sharer is not None:
        sentences.append(on_sharing(held, sharer, alone[sharer]))
        sentences.append(on_tasks(tasks[sharer]))
    margins = {label: each.margin for label, each in behind.items()}
    result._notes = Notes(sentences, margins, title, sharer)  # noqa: SLF001
    return result


def on_ranking(table: pd.DataFrame, slight: Collection[str]) -> list[str]:
    """`slight` are the models that are surely behind the best, but by too little to matter."""
    best = table.index[0]
    others = table.iloc[1:]
    close = list(others.index[~others["distinct"]])
    if not close:
        return [f"{quoted(best)} is clearly the best."] if len(others) else []
    rivals = {"trust": [label for label in close if label not in slight], "matter": slight}
    leads = [
        f"its lead over {listing(labels, 12)} is too small to {verb}"
        for verb, labels in rivals.items()
        if labels
    ]
    lines = [f"{quoted(best)} has the lowest loss, but {', and '.join(leads)}."]
    worse = list(others.index[others["distinct"]])
    if worse:
        lines[0] += f" It is clearly better than {listing(worse, 12)}."
    return lines


def on_sharing(held: HeldOut, label: str, alone: str) -> str:
    gain = held.gain(label, alone)
    sign = held.sign(label, alone)
    size = held.size(alone)
    amount = f"{abs(gain.mean):.3f} ± {gain.se:.3f} a row"
    if size not in (0, 1):
        amount = f"{abs(gain.mean) / size:.1%} ± {gain.se / size:.1%}"
    verdicts = {1: "Sharing helps", -1: "Sharing hurts", 0: "Sharing makes no clear difference"}
    baseline = "that of fitting each task alone"
    if alone in held.with_block:
        baseline = "that of leaving the tasks' own weights unpooled, beside the same shared terms"
    elif held.whole_tasks:
        baseline = "that of separate fits, which know nothing of a new task"
    doubt = f", which is too small to {'matter' if held.is_slight(label, alone) else 'trust'}"
    return (
        f"{verdicts[sign]}: the held-out loss of {quoted(label)} is {amount} "
        f"{'below' if gain.mean > 0 else 'above'} {baseline}"
        f"{'' if sign else doubt}."
    )


def on_tasks(table: pd.DataFrame) -> str:
    hurt = table[table["hurt"]].sort_values("gain")
    count = len(table)
    line = (
        f"Of {plural(count, 'task')}, {int((table['gain'] > 0).sum()):,} gain, "
        f"{int(table['helped'].sum()):,} of them clearly"
    )
    if not len(hurt):
        return f"{line}, and none clearly loses."
    chance = np.round(0.025 * count, 1)
    return (
        f"{line}. These clearly lose (negative transfer): {listing(hurt.index, 8)}. If sharing did "
        f"nothing, chance would put about {chance:g} on that list."
    )
