"""What the user has asked for, and a thread that works towards it.

The view sends requests, and gets the whole state in reply. It asks again while there is work in
hand, which is all that a page's `fetch` and every kind of notebook have in common.

A change that is refused, or whose fit fails, is undone. So once the work ends, the controls are
always those of the fit on show.
"""

import logging
import threading
import time
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from taskgrove._core import InputError, Progress
from taskgrove._explore.checking import Check, Checker
from taskgrove._explore.controls import controls, edited, training_rows
from taskgrove._explore.switching import carried_over, on_switching
from taskgrove._explore.trials import Source, Split, Trial
from taskgrove._fit import Fit
from taskgrove.inference._base import NUTS
from taskgrove.models._editing import in_words, model_code
from taskgrove.models._zoo import MODELS, Model, known_tree, model_named, name_of, traits_of

_SAMPLERS = {"short": NUTS(chains=2, warmup=250, draws=500), "long": NUTS()}
_WAIT = 0.3  # seconds for which a reply is held back, in case the work ends
_PATIENCE = 1.0  # seconds for which outdated work goes on, so that the figures follow a slider
_SETTINGS = {"model": "the model", "train": "the training rows a task (train)"}


class _Wanted(NamedTuple):
    split: Split
    model: Model
    pinned: Model | None = None
    feature: str = "intercept"
    sampler: NUTS | None = None  # to check the fit with


class _Message(NamedTuple):
    text: str = ""
    control: str | None = None  # beside which it belongs


class _Outdated(Exception):
    """Ends work that is no longer wanted."""


class Session:
    def __init__(self, source: Source, model: Model, train: float) -> None:
        self._source = source
        self._size = len(source.table.schema.varying_names)
        self._likelihood = source.table.schema.target.family
        controls(model, self._size, self._likelihood)  # refuses a prior of the wrong size
        self._wanted = _Wanted(Split(source, train), model)
        self._models = {name_of(model): model}  # each keeps its priors while another is tried
        self._changed = threading.Condition()
        self._worker = ThreadPoolExecutor(1)
        self._done: _Wanted | None = None
        self._shown: _Wanted | None = None
        self._touched: set[str | None] = set()  # the controls changed since the fit on show
        self._trials: dict[tuple[Split, int], Trial] = {}
        self._checker = Checker()
        weakref.finalize(self, self._checker.close)
        self._checks: dict[tuple[float, str], Check] = {}  # by the settings, which may come back
        self._notice = ""  # of what the last change of model did to the priors
        self._results: dict[str, Any] | None = None
        self._version = _new_version()
        self._stage = ""
        self._error = _Message()
        self._stopping = False
        self.fit: Fit | None = None
        self.pinned: Fit | None = None

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        """The results are left out if the request's `version` says that the view has them."""
        with self._changed:
            if request.get("do"):
                self._take(request)
            if self._busy and not self._stage and not self._stopping:
                self._stage = "Fitting"
                self._worker.submit(self._work)
            if not request.get("do"):
                self._changed.wait_for(
                    lambda: not self._busy or self._version != request.get("version"), _WAIT
                )
            return self._state(request.get("version"))

    def stop(self) -> None:
        """End the work in hand. A later request takes it up again."""
        self._stopping = True
        self._worker.submit(int).result()
        self._checker.close()
        self._stopping = False

    @property
    def _busy(self) -> bool:
        return self._done is not self._wanted

    def _take(self, request: dict[str, Any]) -> None:
        action = request["do"]
        control = str(request["field"]) if action == "prior" else None
        if action in _SETTINGS:
            control = action
        before = self._wanted.model
        try:
            self._wanted = self._after(request)
        except Exception as error:
            self._error = _refusal(self._wanted.model, control, error)
            return
        if control or action == "reset":
            self._touched.add(control)
            self._notice = on_switching(before, self._wanted.model) if action == "model" else ""
        # A message by a box stays until a setting changes.
        if self._touched or self._error.control is None:
            self._error = _Message()

    def _after(self, request: dict[str, Any]) -> _Wanted:
        wanted = self._wanted._replace(sampler=None)
        value = request.get("value")
        match request["do"]:
            case "model":
                model = self._models.get(str(value)) or carried_over(
                    wanted.model, model_named(str(value))
                )
            case "reset":
                model = type(wanted.model)(**_known_tree(wanted.model))
            case "prior":
                parts = request["field"], request["family"], request.get("values")
                model = edited(wanted.model, self._size, *parts)
            case "train":
                return wanted._replace(split=Split(self._source, training_rows(value)))
            case "feature":
                return self._wanted._replace(feature=str(value))
            case "pin":
                return self._wanted._replace(pinned=wanted.model if value else None)
            case "check":
                return wanted._replace(sampler=_SAMPLERS.get(str(value)))
            case other:
                raise InputError(f"There is no action {other!r}.")
        self._models[name_of(model)] = model
        return wanted._replace(model=model)

    def _state(self, version: object) -> dict[str, Any]:
        wanted = self._wanted
        table = self._source.table
        schema = table.schema
        return {
            "title": f"{schema.target.name} by {schema.task_column}",
            "about": f"{len(table):,} rows in {len(schema.tasks):,} tasks; {schema.target}",
            "models": list(MODELS),
            "model": name_of(wanted.model),
            "controls": controls(wanted.model, self._size, self._likelihood, schema.parts),
            "notice": self._notice,
            "train": None if wanted.split.testing is None else float(wanted.split.train),
            "feature": wanted.feature,
            "busy": self._stage if self._busy else "",
            "fitting": self._busy and (self._shown is None or not _is_same(self._shown, wanted)),
            "checking": self._busy and wanted.sampler is not None,
            "error": self._error.text,
            "error_control": self._error.control,
            "version": self._version,
            "results": None if version == self._version else self._results,
        }

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._busy or self._stopping:
                    self._stage = ""
                    return
                wanted = self._wanted
            failure = None
            try:
                self._show(wanted)
            except _Outdated:
                continue
            except Exception as error:
                failure = error
            with self._changed:
                if wanted is self._wanted:
                    if failure is not None:
                        self._undo(failure)
                    # So that a later request, which keeps the rest, does not run the check again.
                    self._wanted = self._done = self._wanted._replace(sampler=None)
                self._changed.notify_all()

    def _undo(self, failure: Exception) -> None:
        """Go back to the settings of the fit on show, and say why."""
        if self._shown is None or not self._touched:
            self._error = _Message(_reason(failure))
        else:
            control = self._touched.pop() if len(self._touched) == 1 else None
            self._error = _refusal(self._wanted.model, control, failure)
        self._touched.clear()
        if self._shown is not None:
            del self._models[name_of(self._wanted.model)]
            self._models[name_of(self._shown.model)] = self._shown.model
            self._wanted = self._shown
            self._notice = ""

    def _progress(self, wanted: _Wanted) -> Progress:
        due = time.monotonic() + _PATIENCE

        def report(stage: str, done: int, total: int | None) -> None:
            latest = self._wanted
            same = _is_same(latest, wanted)
            if self._stopping or (
                not (same and latest.sampler is wanted.sampler) and time.monotonic() > due
            ):
                raise _Outdated
            self._stage = f"{stage}: {done} of {total}" if total else stage

        return report

    def _show(self, wanted: _Wanted) -> None:
        progress = self._progress(wanted)
        now = self._publish(wanted, progress)
        if wanted.sampler is None:
            return
        shown = wanted

        def follow(stage: str, done: int, total: int | None) -> None:
            """A pin or another weight need not wait for the chains."""
            nonlocal shown
            progress(stage, done, total)
            latest = self._wanted
            if latest is not shown and latest.sampler is wanted.sampler:
                shown = latest
                self._publish(shown, progress)

        check = self._checker.run(now.fit, wanted.sampler, follow)
        self._checks[wanted.split.train, model_code(wanted.model)] = check
        with self._changed:
            if _is_same(self._wanted, wanted):
                self._wanted = self._wanted._replace(sampler=None)  # the next round shows it

    def _publish(self, wanted: _Wanted, progress: Progress) -> Trial:
        split, model, pinned = wanted[:3]
        # A trial holds its model, so that no other can take the same id.
        models = {(split, id(each)): each for each in (model, pinned) if each is not None}
        for key in [key for key in models if key not in self._trials]:
            progress("Fitting", 0, None)
            try:
                self._trials[key] = split.trial(models[key], progress)
            except Exception as error:
                if models[key] is model or isinstance(error, _Outdated):
                    raise
                with self._changed:  # or it would spoil every later fit
                    self._wanted = self._wanted._replace(pinned=None)
                    self._error = _Message(f"The pin was dropped. {_reason(error)}")
                wanted = wanted._replace(pinned=None)
        now = self._trials[split, id(model)]
        other = self._trials.get((split, id(pinned)))
        for key, each in models.items():
            if key in self._trials:
                self._trials[key].check = self._checks.get((split.train, model_code(each)))
        results = split.results(now, other, wanted.feature, progress)
        with self._changed:
            self._trials = {key: trial for key, trial in self._trials.items() if key in models}
            self._results = results
            self._version = _new_version()
            self._shown = wanted
            if self._wanted.model is model and self._wanted.split is split:
                self._touched.clear()
            self.fit = now.fit
            self.pinned = other.fit if other else None
            self._changed.notify_all()
        return now


def _is_same(first: _Wanted, second: _Wanted) -> bool:
    """Say whether two states ask for the same fit."""
    return first.split is second.split and first.model is second.model


def _new_version() -> str:
    """Not a count, which a page left open would mistake for the same count of an earlier server."""
    return uuid.uuid4().hex


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    logging.getLogger("taskgrove").error("The fit failed.", exc_info=error)
    return f"The fit failed, perhaps on too extreme a value ({type(error).__name__}: {error})."


def _refusal(model: Model, control: str | None, error: Exception) -> _Message:
    subject = (
        "the settings" if control is None else _SETTINGS.get(control, in_words(model, control))
    )
    return _Message(f"Could not change {subject}. {_reason(error)}", control)


def _known_tree(model: Model) -> dict[str, Any]:
    return {"tree": known_tree(model)} if traits_of(model).has_tree else {}
