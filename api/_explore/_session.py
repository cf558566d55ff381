"""What the user has asked for, and a thread that works towards it.

The view sends requests, and gets the whole state in reply. It asks again while there is work in
hand, which is all that a page's `fetch` and every kind of notebook have in common.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from taskgrove._explore._controls import controls, edited
from taskgrove._explore._trials import Source, Split, Trial
from taskgrove._fit import Fit
from taskgrove._validation import validate
from taskgrove.datasets._errors import InputError, collected_warnings
from taskgrove.inference import NUTS
from taskgrove.inference._progress import Progress
from taskgrove.models._base import Model
from taskgrove.models._names import MODELS, model_named, name_of
from taskgrove.reporting._picture import to_uri

_SAMPLERS = {"short": NUTS(chains=2, warmup=250, draws=500), "long": NUTS()}
_WAIT = 0.3  # seconds for which a reply is held back, in case the work ends
_PATIENCE = 1.0  # seconds for which outdated work goes on, so that the figures follow a slider


class _Wanted(NamedTuple):
    split: Split
    model: Model
    pinned: Model | None = None
    feature: str = "intercept"
    sampler: NUTS | None = None  # to check the fit with


class _Outdated(Exception):
    """Ends work that is no longer wanted."""


class Session:
    def __init__(self, source: Source, model: Model, train: float) -> None:
        self._source, self._size = source, len(source.data.features) + 1
        self._wanted = _Wanted(Split(source, train), model)
        self._models = {name_of(model): model}  # each keeps its priors while another is tried
        self._changed, self._worker = threading.Condition(), ThreadPoolExecutor(1)
        self._done: _Wanted | None = None
        self._trials: dict[tuple[Split, int], Trial] = {}
        self._results: dict[str, Any] | None = None
        self._version, self._stage, self._error, self._stopping = 0, "", "", False
        self.fit: Fit | None = None
        self.pinned: Fit | None = None

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        """The results are left out if the request's `version` says that the view has them."""
        with self._changed:
            if request.get("do"):
                try:
                    self._wanted, self._error = self._after(request), ""
                except InputError as error:
                    self._error = str(error)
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
        self._stopping = False

    @property
    def _busy(self) -> bool:
        return self._done is not self._wanted

    def _after(self, request: dict[str, Any]) -> _Wanted:
        wanted, value = self._wanted._replace(sampler=None), request.get("value")
        match request["do"]:
            case "model":
                model = self._models.get(str(value)) or model_named(str(value))
            case "reset":
                model = type(wanted.model)(**_known_tree(wanted.model))
            case "prior":
                parts = request["field"], request["family"], request.get("values")
                model = edited(wanted.model, self._size, *parts)
            case "train":
                train = int(value) if isinstance(value, float) and value.is_integer() else value
                return wanted._replace(split=Split(self._source, train))  # type: ignore[arg-type]
            case "feature":
                return self._wanted._replace(feature=str(value))
            case "pin":
                shown = self.fit.model if self.fit and value else None
                return self._wanted._replace(pinned=shown)
            case "check":
                return wanted._replace(sampler=_SAMPLERS.get(str(value)))
            case other:
                raise InputError(f"There is no action {other!r}.")
        self._models[name_of(model)] = model
        return wanted._replace(model=model)

    def _state(self, version: object) -> dict[str, Any]:
        wanted, data = self._wanted, self._source.data
        schema = data._schema
        return {
            "title": f"{schema.target.name} by {schema.task_column}",
            "about": f"{len(data):,} rows in {len(data.tasks):,} tasks; {schema.target}",
            "models": list(MODELS),
            "model": name_of(wanted.model),
            "controls": controls(wanted.model, self._size, data.likelihood),
            "train": float(wanted.split.train),
            "busy": self._stage if self._busy else "",
            "checking": self._busy and wanted.sampler is not None,
            "error": self._error,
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
            error = ""
            try:
                self._show(wanted)
            except _Outdated:
                continue
            except InputError as refusal:
                error = str(refusal)
            except Exception as failure:
                logging.getLogger("taskgrove").exception("The fit failed.")
                error = f"The fit failed: {type(failure).__name__}: {failure}"
            with self._changed:
                if wanted is self._wanted:
                    # So that a later request, which keeps the rest, does not run the check again.
                    self._wanted = self._done = wanted._replace(sampler=None)
                    self._error = error or self._error
                self._changed.notify_all()

    def _progress(self, wanted: _Wanted) -> Progress:
        due = time.monotonic() + _PATIENCE

        def report(stage: str, done: int, total: int | None) -> None:
            latest = self._wanted
            same = latest.split is wanted.split and latest.model is wanted.model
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
            if (latest := self._wanted) is not shown and latest.sampler is wanted.sampler:
                self._publish(shown := latest, progress)

        follow("Compiling the sampler", 0, None)
        with collected_warnings():
            found = validate(now.fit, method=wanted.sampler, progress=follow)  # type: ignore[arg-type]
        now.check = {"verdict": found.verdict, "figure": to_uri(found.plot())}
        with self._changed:
            if self._wanted.model is wanted.model and self._wanted.split is wanted.split:
                self._wanted = self._wanted._replace(sampler=None)  # the next round shows it

    def _publish(self, wanted: _Wanted, progress: Progress) -> Trial:
        split, model, pinned = wanted[:3]
        # A trial holds its model, so that no other can take the same id.
        models = {(split, id(each)): each for each in (model, pinned) if each is not None}
        self._trials = {key: trial for key, trial in self._trials.items() if key in models}
        for key in [key for key in models if key not in self._trials]:
            progress("Fitting", 0, None)
            try:
                self._trials[key] = split.trial(models[key], progress)
            except InputError as error:
                if models[key] is model:
                    raise
                with self._changed:  # or it would spoil every later fit
                    self._wanted = self._wanted._replace(pinned=None)
                    self._error = f"The pin was dropped. {error}"
        now, other = self._trials[split, id(model)], self._trials.get((split, id(pinned)))
        results = split.results(now, other, wanted.feature, progress)
        with self._changed:
            self._results, self._version = results, self._version + 1
            self.fit, self.pinned = now.fit, other.fit if other else None
            self._changed.notify_all()
        return now


def _known_tree(model: Model) -> dict[str, Any]:
    return {"tree": vars(model)["tree"]} if "tree" in vars(model) else {}
