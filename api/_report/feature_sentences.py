"""What each feature does on average, in a sentence and in the target's own units."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from taskgrove._answers import on_variation
from taskgrove._core import InputError, collected_warnings, listing, percentage, quoted, written_out
from taskgrove._questions import Inquiry, predictor_steps
from taskgrove._report.features import Change, Features
from taskgrove.inference._base import variances
from taskgrove.models._zoo import Pooled

_MOST_LISTED = 6  # levels, or groups, in one sentence
_MOST_INTERACTIONS = 6
_SLIGHT = 0.25  # an sd among tasks, beside the effect
_READABLE_SDS = 0.3, 30.0  # between which a slope is for one more


class Opening(NamedTuple):
    """The sentences with which a report opens."""

    by_feature: dict[str, str]  # with those that move the target most first
    interactions: list[str]
    notes: list[str]

    @property
    def lines(self) -> list[str]:
        return [*self.by_feature.values(), *self.interactions, *self.notes]


def _signed(value: float) -> str:
    return f"+{written_out(value)}" if value > 0 else written_out(value)


def _value(value: object) -> str:
    return quoted(value) if isinstance(value, str) else written_out(float(str(value)), 10)


def _alike(values: np.ndarray) -> list[str]:
    """Write numbers to the same decimal place, which is far enough to tell them apart."""
    least, most = np.abs(values).min(), np.abs(values).max()
    if not 1e-4 < least <= most < min(1e9, 30 * least):
        return list(map(written_out, values))
    gap = max(np.ptp(values), 1e-4 * most)
    places = max(2 - math.floor(math.log10(most)), 1 - math.floor(math.log10(gap)), 0)
    return [f"{value:,.{places}f}".replace("-", "−") for value in values]


def _is_clear(row: pd.Series) -> bool:
    return bool(row["lower"] > 0 or row["upper"] < 0)


def _and(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])}{',' if len(parts) > 2 else ''} and {parts[-1]}"


class _Writer:
    """Puts the numbers of some `Features` into words."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.record = features.inquiry.record
        self.outcome = features.scale.title
        self.is_share = features.scale.is_probability
        self.link_unit = self.record.unit or quoted(self.record.schema.target.name)
        self.changes: dict[str, Change] = {}  # of the columns that have had their sentence
        self.is_shared: set[str] = set()  # of those, the ones that are the same in every task

    def per(self, name: str) -> float:
        """Choose the power of ten that a slope is for, where one more is a tiny or a huge step."""
        sd = self.features.inquiry.inputs[name].sd
        is_readable = _READABLE_SDS[0] <= sd <= _READABLE_SDS[1]
        if is_readable or not self.features.is_sloped(name):
            return 1.0
        return 10.0 ** round(math.log10(sd))

    def amount(self, value: float, per: float = 1.0) -> str:
        """Write a change, without its unit."""
        return _signed(value * per * (100 if self.is_share else 1))

    def estimate(self, row: pd.Series, per: float = 1.0, count: int = 2) -> str:
        """Write a change with its unit and its interval."""
        size = per * (100 if self.is_share else 1)
        ends = " to ".join(written_out(size * row[end]) for end in ("lower", "upper"))
        pairs = f", allowing for the {math.comb(count, 2):,} pairs" if count > 2 else ""
        unit = " percentage points" if self.is_share else ""
        interval = f"{percentage(self.features.prob)} interval {ends}{pairs}"
        return f"{self.amount(row['mean'], per)}{unit} ({interval})"

    def means_at(self, name: str, means: pd.Series) -> str:
        """List the means at some of a column's values."""
        texts = [f"{mean:.1%}" for mean in means] if self.is_share else _alike(means.to_numpy())
        labels = self.features.labels(name)
        parts: list[str] = []
        for place, shown in zip(means.index, texts, strict=True):
            where = "at" if parts else f"where {quoted(name)} is"
            parts.append(f"{shown} {where} {_value(labels[place])}")
        return f"{self.outcome} is {_and(parts)}"

    def more_of(self, name: str) -> str:
        per = self.per(name)
        return f"{'one' if per == 1 else written_out(per)} more of {quoted(name)}"

    def on_slope(self, name: str) -> str | None:
        features = self.features
        try:
            change = features.change(name, features.averager)
        except InputError:  # since it jumps, so that its differences are told instead
            return None
        row = features.table(change.jet).iloc[0]
        if np.isnan(row["mean"]):
            return None
        self.changes[name] = change
        size = self.estimate(row, self.per(name))
        verb = (
            f"changes {self.outcome} by"
            if _is_clear(row)
            else f"does not clearly change {self.outcome.removesuffix(',')}:"
        )
        text = f"On average, {self.more_of(name)} {verb} {size}."
        middle = features.bend(name)
        if middle is None:
            return text
        means = features.table(features.jets(features.averager, name))["mean"]
        return f"{text} But its effect bends: {self.means_at(name, means.iloc[[0, middle, -1]])}."

    def on_levels(self, name: str) -> str:
        features = self.features
        table, change = features.widest_pair(name)
        if change is None or change.pair is None:
            return (
                f"The average effect of {quoted(name)} is not estimable, since some of its "
                "combinations with other columns have no rows. See fit.means, with by=."
            )
        self.changes[name] = change
        means = table["mean"].dropna()
        row = features.table(change.jet, len(means)).iloc[0]
        size = self.estimate(row, count=len(means))
        listed = means if len(means) <= _MOST_LISTED else means[list(change.pair)]
        text = f"On average, {self.means_at(name, listed)}"
        labels = features.labels(name)
        earlier, later = (_value(labels[place]) for place in change.pair)
        total = len(features.inquiry.inputs[name].values)
        among = f" among its {len(labels)} commonest levels" if total > len(labels) else ""
        gap = "The difference" if len(means) == 2 else f"The widest gap{among}"
        verdict = "is" if _is_clear(row) else "is not clear:"
        text += f". {gap}, {later} less {earlier}, {verdict} {size}."
        unseen = [labels[place] for place in table.index.difference(means.index)]
        return f"{text} These are not estimable: {listing(unseen)}." if unseen else text

    def among_tasks(self, name: str) -> str:
        """Say how far a column's effect differs by task, on the scale of the predictor."""
        features, record = self.features, self.record
        population = record.population
        change = self.changes[name]
        if features.scale.averaged is not None:
            change = features.change(name, features.on_link, change.pair)
        jet = change.jet * self.per(name)
        mean, on_weights = jet[0], jet[1 : 1 + len(population.between)]
        sd = math.sqrt(max(float(variances(on_weights, population.between)), 0))
        if sd <= 1e-6 * np.linalg.norm(on_weights):
            self.is_shared.add(name)
            return ""
        subject = (
            "It"
            if features.scale.averaged is None
            else f"In {self.link_unit} it is {_signed(mean)}, and"
        )
        if record.groups:
            average = population.coefficients[: len(on_weights)]
            apart = [record.mean_weights[tasks].mean(0) - average for tasks in record.groups]
            groups = mean + np.array(apart[:_MOST_LISTED]) @ on_weights
            if np.ptp(np.append(groups, mean)) > max(_SLIGHT * abs(mean), sd):
                each = [f"{written_out(x, 2)} in group {n}" for n, x in enumerate(groups, 1)]
                return f" {subject} differs by task (sd {written_out(sd, 2)}): {', '.join(each)}."
        if sd < _SLIGHT * abs(mean):
            return f" {subject} is much the same in every task (sd {written_out(sd, 2)})."
        low, high = (written_out(mean + side * ndtri(0.95) * sd, 2) for side in (-1, 1))
        return (
            f" {subject} differs by task (sd {written_out(sd, 2)}): most lie from {low} to {high}."
        )

    def among_levels(self, name: str) -> str:
        """Name the other groupings by which a column's effect differs, and any tasks' curves."""
        steps = predictor_steps(self.record.schema)
        groupings = self.record.schema.structure.groupings
        names = [g.name for g in groupings if any(name in steps[x].columns() for x in g.covariates)]
        text = f" The model lets it differ by {listing(names)}." if names else ""
        by_task = (x for x in self.record.schema.structure.smooths if x.is_by_task)
        if any(name in steps[x].columns() for term in by_task for x in term.variables):
            self.is_shared.discard(name)
            text += " Each task has its own curve."
        return text

    def on_feature(self, name: str) -> str:
        text = (self.features.is_sloped(name) and self.on_slope(name)) or self.on_levels(name)
        if name not in self.changes:
            return text
        return text + self.among_tasks(name) + self.among_levels(name)

    def on_interaction(self, name: str, other: str) -> str | None:
        """Word an interaction as a difference in one column's effect at two of the other's."""
        change = self.changes.get(name)
        found = None if change is None else self.features.dependence(name, other, change)
        if change is None or found is None:
            return None
        subject, per = self.more_of(name), self.per(name)
        if change.pair is not None:
            earlier, later = (_value(self.features.labels(name)[place]) for place in change.pair)
            subject, per = f"going from {earlier} to {later}", 1.0
        first, second = (self.amount(mean, per) for mean in found.sides["mean"])
        low, high = map(_value, found.at)
        depends = "depends" if _is_clear(found.gap) else "does not clearly depend"
        claim = f"The effect of {quoted(name)} {depends} on {quoted(other)}"
        unasked = self.record.schema.structure.found
        if not _is_clear(found.gap) and any({*x.variables} == {name, other} for x in unasked):
            claim = (
                f"The shape of the effect of {quoted(name)} depends on {quoted(other)}, but its "
                "average does not clearly"
            )
        gap = "a difference" if found.among == 2 else "the widest difference, one"
        return (
            f"{claim}: {subject} changes "
            f"{self.outcome} by {first} where {quoted(other)} is {low}, and by {second} at {high}. "
            f"That is {gap} of {self.estimate(found.gap, per, found.among)}."
        )

    def on_sharing(self, told: int) -> list[str]:
        if not self.is_shared or not self.record.schema.has_tasks:
            return []
        names = [name for name in self.changes if name in self.is_shared]
        subject = (
            "each effect is" if len(names) == told else f"the effect of {listing(names, 12)} is"
        )
        scale = "" if self.features.scale.averaged is None else f", in {self.link_unit}"
        if isinstance(self.record.model, Pooled) or not self.record.population.between.any():
            return ["The model gives every task the same effects."]
        return [f"The model assumes that {subject} the same in every task{scale}."]


def _opening(features: Features, most: int) -> Opening:
    writer = _Writer(features)
    names = features.ranked[:most]
    by_feature = {name: writer.on_feature(name) for name in names}
    pairs = features.pairs(names)[: min(most, _MOST_INTERACTIONS)]
    interactions = [text for pair in pairs if (text := writer.on_interaction(*pair))]
    notes = writer.on_sharing(len(names))
    if features.count > len(names) == most:
        notes.append(f"These move the target most, of {features.count:,} features.")
    if names and not features.inquiry.has_rows:
        notes.append(
            "The training rows are not at hand, so the other columns are held at their means, and "
            "levels count as often as they did in the rows."
        )
    return Opening(by_feature, interactions, notes + features.inquiry.on_sampling)


def opening_of(features: Features, most: int) -> Opening:
    """Write a sentence for each of the features that matter most, or else say why there is none."""
    record = features.inquiry.record
    try:
        with collected_warnings() as messages:
            found = _opening(features, most)
    except InputError as error:
        found, messages = Opening({}, [], [f"The average effects are left out. {error}"]), []
    return found._replace(notes=[*found.notes, *dict.fromkeys(messages), *on_variation(record)])


def on_effects(inquiry: Inquiry, most: int) -> list[str]:
    """Return the opening's sentences, one after another."""
    return opening_of(Features(inquiry, 0.9), most).lines
