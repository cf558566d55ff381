"""What `Tagger` and `Aligner` share: the methods, the companion task, the twin and saving."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from xarray import DataTree

from taskgrove._core import InputError, Progress, progress_display
from taskgrove.inference._base import NUTS
from taskgrove.inference.structured import (
    Problem,
    Solution,
    evidence,
    fit_hmm,
    fit_mode,
    log_partitions,
    sample,
)
from taskgrove.models._priors import checked_prior
from taskgrove.models.structured import Vocabulary, twin
from taskgrove.structured import _draws, _saving
from taskgrove.structured._checks import as_dictionary, as_list, example_error, one_of, same_number
from taskgrove.structured._estimator import Estimator, Fitted, has_both_kinds, posed, set_fields

_TWIN_C1 = 10.0
_TWIN_C2 = 0.2
_CONTRASTIVE_C2 = 1.0
_EM_ROUNDS = 20

SEQUENCE_METHODS = ("jlis", "map", "nuts", "contrastive")


@dataclass(frozen=True, eq=False)
class SequenceEstimator(Estimator, ABC):
    features: str | Callable | None
    method: str | NUTS = field(default="jlis", kw_only=True)
    dictionary: Mapping[str, Collection[str]] | None = field(default=None, kw_only=True, repr=False)
    forbidden: Collection[tuple] = field(default=(), kw_only=True)

    _FEATURES: ClassVar[dict[str, Callable]]
    _METHODS: ClassVar[tuple[str, ...]] = SEQUENCE_METHODS
    _NAMES: ClassVar[tuple[str, str]]  # of the inputs and of their structures

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self._features):
            one_of(self._features, "feature set", self._FEATURES)
        if not isinstance(self.method, NUTS):
            one_of(self.method, "method", self._METHODS)
        set_fields(self, dictionary=as_dictionary(self.dictionary))

    @abstractmethod
    def _input(self, x: Any, name: str) -> Any:
        """One input, checked."""

    @abstractmethod
    def _output(self, h: Any, x: Any, name: str) -> list:
        """One input's labels, checked."""

    @abstractmethod
    def _structure(self, vocabulary: Vocabulary, labels: Iterable[str]) -> Any: ...

    @abstractmethod
    def _labelled(self, inputs: list, outputs: list[list]) -> tuple[Any, list[list[int]]]:
        """A new structure, and these outputs as its own."""

    @abstractmethod
    def _negatives(self, positives: list, rng: np.random.Generator) -> list: ...

    @abstractmethod
    def _neighbours(self, x: Any, rng: np.random.Generator) -> list: ...

    @property
    def _features(self) -> Any:
        """The name of the feature set, or the user's function."""
        return self.features

    @property
    def _describe(self) -> Callable:
        return self._features if callable(self._features) else self._FEATURES[self._features]

    def _header(self) -> dict[str, Any]:
        """Give what a saved file must hold beside the settings, the features and the weights."""
        return {}

    def _restore(self, header: dict[str, Any]) -> Any:
        """Take back what `_header` gave, and return the saved structure."""
        return self._structure(Vocabulary(header["features"]), header["tags"])

    def _inputs(self, items: Any, name: str) -> list:
        listed = as_list(items, name, self._NAMES[0])
        return [self._input(x, f"{name}[{place}]") for place, x in enumerate(listed)]

    def _pairs(self, inputs: Any, outputs: Any) -> tuple[list, list[list]]:
        name = self._NAMES[1]
        xs = self._inputs(inputs, self._NAMES[0])
        hs = as_list(outputs, name, "lists")
        same_number(xs, hs, self._NAMES)
        return xs, [self._output(h, xs[n], f"{name}[{n}]") for n, h in enumerate(hs)]

    def _pose(
        self, inputs: Any, outputs: Any, positives: Any, negatives: Any
    ) -> tuple[Any, Problem]:
        given = (() if each is None else each for each in (inputs, outputs))
        labelled, labels = self._pairs(*given)
        structure, golds = self._labelled(labelled, labels)
        for place, (x, gold) in enumerate(zip(labelled, golds, strict=True)):
            fault = structure.fault(x, gold)
            if fault:
                raise example_error(self._NAMES[1], place, fault)

        yes = self._inputs(() if positives is None else positives, "positives")
        rng = np.random.default_rng(self.seed)
        origins = None
        if self.method in ("contrastive", "hmm"):
            if negatives is not None:
                raise InputError(f"The method {self.method!r} cannot use negatives.")
            groups = [self._neighbours(x, rng) for x in yes if self.method == "contrastive"]
            no = [x for group in groups for x in group]
            origins = [place for place, group in enumerate(groups) for _ in group]
        else:
            no = (
                self._negatives(yes, rng)
                if negatives is None
                else self._inputs(negatives, "negatives")
            )
        batch = structure.batch(labelled + yes + no, golds, grow=True)
        if not structure.vocabulary.places and batch.lengths.any() and callable(self.features):
            raise InputError("The feature function gave no features at all.")
        return structure, posed(batch, len(labelled), len(yes), origins)

    def _twin_costs(self) -> tuple[float, float]:
        usual = _CONTRASTIVE_C2 if self.method == "contrastive" else _TWIN_C2
        return self.c1 or _TWIN_C1, self.c2 or usual

    def _solve(self, problem: Problem, method: str | NUTS, report: Progress) -> Solution:
        if method == "jlis":
            return self._jlis(problem, 1.0 if self._features in ("word", "pair") else 0.1, report)
        if method == "hmm":
            return fit_hmm(problem, self.rounds or _EM_ROUNDS, report)
        if method in ("map", "contrastive"):
            return fit_mode(problem, *self._twin_costs(), self.tolerance, report)
        sampler = method if isinstance(method, NUTS) else NUTS()
        return sample(problem, *self._twin_costs(), sampler, self.seed, report)

    def _fit(self, data: tuple, progress: bool) -> Self:
        structure, problem = self._pose(*data)
        companion = problem.origins is None and has_both_kinds(problem)
        with progress_display(progress) as report:
            solution = self._solve(problem, self.method, report)
        set_fields(self, _state=Fitted(structure, solution, companion))
        if solution.draws:
            _draws.check_mixing(solution.draws, structure.weight_names())
        return self

    def _twin(self, data: tuple, scale: Any) -> Callable[[], None]:
        structure, problem = self._pose(*data)
        c1, c2 = self._twin_costs()
        prior = c1**0.5 if scale is None else checked_prior("scale", scale)
        return partial(twin, evidence(problem), structure.size, prior, c2 / c1)

    def _decide(self, inputs: Any) -> np.ndarray:
        batch = self._fitted.structure.batch(self._inputs(inputs, self._NAMES[0]))
        _, scores = batch.decode(self._weights)
        rows = np.flatnonzero((scores > -np.inf) & (batch.lengths > 0))
        if self.method != "jlis" and len(rows):
            scores[rows] = log_partitions(batch, rows, self._weights)
        return self._decisions(scores, batch.lengths)

    def _accuracy(self, inputs: Any, outputs: Any, predict: Callable) -> float:
        checked, golds = self._pairs(inputs, outputs)
        pairs = zip(predict(checked), golds, strict=True)
        hits = [a == b for found, gold in pairs for a, b in zip(found, gold, strict=True)]
        if not hits:
            raise InputError("There are no tokens to score.")
        return float(np.mean(hits))

    @property
    def weights(self) -> pd.Series:
        """The weights, by name. After NUTS, their posterior means."""
        return pd.Series(
            self._weights, self._fitted.structure.weight_names(), name="weight", copy=True
        )

    def to_arviz(self) -> DataTree:
        """The draws of the method "nuts", for ArviZ.

        Returns:
            The draws of `weights` and `bias`, the sampler's statistics, and each example's log
                likelihood.

        Raises:
            InputError: If the fit was by another method.
        """
        return _draws.to_arviz(self._fitted.solution.draws, self._fitted.structure.weight_names())

    def save(self, path: str | PathLike) -> None:
        """Write a NumPy .npz file that holds no pickle, which `load` reads.

        Args:
            path: The file to write. A failure leaves any old file whole.
        """
        _saving.save(self, self._fitted, self._NAMES[0], Path(path))

    @classmethod
    def load(cls, path: str | PathLike, features: Callable | None = None) -> Self:
        """Read what `save` wrote.

        Args:
            path: The file.
            features: The feature function, if the saved one had your own. A function is never
                saved.

        Returns:
            The fitted tagger or aligner.
        """
        return _saving.load(cls, cls._NAMES[0], Path(path), features)
