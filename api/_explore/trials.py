"""One setting of the controls: its fit, its held-out scores, its figures and its Python."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taskgrove._answers import on_target, prior_lines
from taskgrove._core import InputError, Progress, collected_warnings
from taskgrove._evaluation import (
    HeldOut,
    LossScale,
    Scores,
    inheriting,
    loss_for,
    on_sharing,
    on_tasks,
    score_table,
    task_table,
)
from taskgrove._fit import Fit, fit_table, record_of
from taskgrove._questions import Inquiry
from taskgrove._report import (
    curve_picture,
    effects_picture,
    levels_picture,
    on_effects,
    on_groups,
    prior_predictive_picture,
    similarity_picture,
    split_picture,
    tree_picture,
    weights_picture,
)
from taskgrove._state import Record, on_tree_share
from taskgrove.datasets._tables import LocalTable, split_within_tasks
from taskgrove.inference._base import EM
from taskgrove.models._editing import changed_fields, model_code, spelled
from taskgrove.models._zoo import AnyModel, Independent, Model, name_of, traits_of
from taskgrove.reporting import _plots
from taskgrove.reporting._plots import Picture, to_uri

_ALONE = "unpooled weights"
_PINNED = "the pinned fit"
_MOST_NAMES = 36  # in the tree
_MOST_EFFECTS = 3  # on the card


class Source(NamedTuple):
    table: LocalTable
    code: str  # that makes it
    seed: int


@dataclass(eq=False)
class Trial:
    fit: Fit
    scores: Scores | None  # where any rows are held out
    seconds: float
    figures: dict[str, str] = field(default_factory=dict)
    check: dict[str, Any] | None = None  # against MCMC


def _uri(picture: Picture) -> str:
    return to_uri(picture.quick_figure())


class Split:
    """Training rows and held-out rows, on which any model can be tried.

    Where each task has one row, as in a meta-analysis, all are fitted and `testing` is None.
    """

    def __init__(self, source: Source, train: float) -> None:
        self.source = source
        self.train = train
        self.training = source.table
        self.testing: LocalTable | None = None
        rows = source.table.rows
        if np.bincount(rows.task, rows.labelled).max() > 1:
            with collected_warnings():  # they were given when the table was read
                self.training, self.testing = split_within_tasks(source.table, train, source.seed)
        self._loss = loss_for(source.table.schema, None)
        self._alone: dict[str, Scores] = {}  # by their priors

    def trial(self, model: AnyModel, progress: Progress) -> Trial:
        started = time.perf_counter()
        with collected_warnings():  # the diagnostics keep them
            fit = fit_table(self.training, model, EM(), self.source.seed, progress)
            if self.testing is None:
                return Trial(fit, None, time.perf_counter() - started)
            record = record_of(fit)
            scores = score_table(record, self.testing, self._loss, LossScale.of(self.source.table))
        if not np.isfinite(scores.loss.mean()):
            raise InputError("The held-out loss is not finite. Try a less extreme prior.")
        return Trial(fit, scores, time.perf_counter() - started)

    def _baseline(self, model: Model, progress: Progress) -> Scores:
        baseline = inheriting(Independent, model)
        priors = model_code(baseline)
        if priors not in self._alone:
            scores = self.trial(baseline, progress).scores
            assert scores is not None
            self._alone = dict([*self._alone.items()][-2:]) | {priors: scores}
        return self._alone[priors]

    def _held_out(self, scores: dict[str, Scores]) -> HeldOut:
        assert self.testing is not None
        return HeldOut.of(self.testing.schema, self.testing.rows, self._loss, False, "", scores)

    def _code(self, model: Model) -> str:
        seed = self.source.seed
        spelling = model_code(model)
        lines = ["import numpyro.distributions as dist"] if "dist." in spelling else []
        lines += ["import taskgrove as tg", "", self.source.code, f"model = {spelling}"]
        if self.testing is None:
            return "\n".join([*lines, f"fit = tg.fit(data, model, seed={seed})"])
        lines.append(f"train, test = data.split({self.train!r}, seed={seed})")
        lines.append(f"fit = tg.fit(train, model, seed={seed})  # or data, to use every row")
        return "\n".join(lines)

    def _on_scores(self, trial: Trial, progress: Progress) -> tuple[list[str], Picture | None]:
        """Return what the held-out rows say of a fit, and the picture of each task's gain."""
        if trial.scores is None:
            return ["Each task has one row, so all are fitted and none is held out."], None
        model = trial.fit.model
        label = name_of(model)
        held = self._held_out({label: trial.scores, _ALONE: self._baseline(model, progress)})
        tasks = task_table(held, label, _ALONE)
        words = [on_sharing(held, label, _ALONE), on_tasks(tasks)]
        if not traits_of(model).shares:
            words = ["This model is the baseline. Its gains are over its own default priors."]
        return [*words, held.on_calibration(label)], _plots.gains(tasks, label)

    def _side(self, trial: Trial, progress: Progress) -> dict[str, Any]:
        fit = trial.fit
        record = record_of(fit)
        words, gains = self._on_scores(trial, progress)
        if not trial.figures:
            progress("Drawing", 0, None)
            with collected_warnings():
                trial.figures = {
                    "prior": _uri(prior_predictive_picture(record, self.training)),
                    "tree": _uri(_structure(record)),
                    **({"gains": _uri(gains)} if gains else {}),
                }
        changes = [f"{name}={spelled(value)}" for name, value in changed_fields(fit.model).items()]
        return {
            "label": f"{name_of(fit.model)}, {', '.join(changes) or 'default priors'}",
            "loss": None if trial.scores is None else f"{trial.scores.loss.mean():.4f}",
            "words": [
                *(f"{line.removesuffix('.')}." for line in on_target(record)),
                *words,
                *on_effects(Inquiry(record, self.training), _MOST_EFFECTS),
                *on_groups(record),
                *on_tree_share(fit.diagnostics),
                *(f"The prior on {line}." for line in prior_lines(record)),
            ],
            "warnings": list(fit.diagnostics.warnings),
            "seconds": f"{trial.seconds:.2f}",
            "figures": trial.figures,
            "check": trial.check,
            "code": self._code(fit.model),
        }

    def results(
        self, now: Trial, pinned: Trial | None, feature: str, progress: Progress
    ) -> dict[str, Any]:
        """All that the page shows of them."""
        other = None if pinned is None or pinned is now else pinned
        record = record_of(now.fit)
        shown = _term_pictures(record)
        names = [*record.schema.contrasts()[0], *shown]
        versus = None
        if other is not None and now.scores is not None and other.scores is not None:
            versus = _versus(self._held_out({"now": now.scores, _PINNED: other.scores}))
        feature = feature if feature in names else names[0]
        title = record.likelihood.losses[self._loss]
        picture = shown.get(feature, partial(weights_picture, name=feature))
        return {
            "now": self._side(now, progress),
            "pinned": None if pinned is None else self._side(pinned, progress),
            "differ": other is not None,
            "versus": versus,
            "weights": _uri(picture(record, pinned=record_of(other.fit) if other else None)),
            "features": names,
            "feature": feature,
            "loss": None if self.testing is None else f"{title}, on {len(self.testing):,} rows",
        }


def _term_pictures(record: Record) -> dict[str, Callable[..., Picture]]:
    """What the menu of weights offers besides them."""
    structure = record.schema.structure
    curves = {f"{name} (curve)": partial(curve_picture, name=name) for name in structure.smooth}
    for other in (each for each in structure.smooths if each not in structure.curves):
        curves[f"{other.name} ({other.noun})"] = partial(curve_picture, name=other.name)
    levels = {
        f"{each.term_title(term)} (levels)": partial(levels_picture, name=each.name, term=term)
        for each in structure.groupings
        for term in each.column_names
    }
    has_effects = len(record.schema.contrasts()[0]) > 1
    overall = {"(all effects)": lambda own, pinned: effects_picture(own)} if has_effects else {}
    splits = {f"{x.term.name} (split)": partial(split_picture, split=x) for x in record.splits}
    return splits | curves | levels | overall


def _structure(record: Record) -> Picture:
    if record.posterior.assignments is not None:
        return similarity_picture(record)
    return tree_picture(record, most=_MOST_NAMES)


def _versus(held: HeldOut) -> str:
    gain = held.gain("now", _PINNED)
    sign = held.sign("now", _PINNED)
    verdict = "Too close to tell from"
    if sign:
        verdict = "Clearly better than" if sign > 0 else "Clearly worse than"
    elif held.is_slight("now", _PINNED):
        verdict = "A difference too small to matter from"
    se = f" ± {gain.se:.4f}" if np.isfinite(gain.se) else ""
    return f"{verdict} {_PINNED}: the loss changes by {-gain.mean:+z.4f}{se}."
