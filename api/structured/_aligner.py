"""Aligning pairs of sequences, as in transliteration."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from taskgrove._core import InputError, whole_number
from taskgrove.models.structured import LINK_FEATURES, Alignment, Vocabulary
from taskgrove.structured._checks import as_flag, as_forbidden, as_list, as_words, example_error
from taskgrove.structured._estimator import set_fields
from taskgrove.structured._negatives import mismatched, swaps
from taskgrove.structured._sequence_estimator import SequenceEstimator

Pairs = Iterable[tuple[Sequence[str], Sequence[str]]]
Alignments = Iterable[Sequence[int]]


@dataclass(frozen=True, eq=False)
class Aligner(SequenceEstimator):
    """For each target token, the source token that it comes from, in the same order.

    Args:
        features: "pair", "context", or a function of (source, target, i, j) that describes the link
            from `source[i]` to `target[j]`.
        c1: The weight of the aligned pairs' loss. 1 by default, and 10 for the twin.
        c2: The weight of the yes/no examples' loss. By default 1 for "pair" and 0.1 for other
            features; 0.2 for the twin; 1 for "contrastive".
        loss: "squared-hinge", "hinge" or "logistic", for "jlis".
        rounds: The most rounds of "jlis". The default is 3.
        tolerance: The duality gap at which a convex problem is solved, as a share of its objective.
        joint: If False, the aligned pairs only give "jlis" its starting weights.
        seed: The same seed gives the same answer.
        method: "jlis"; "map" or "nuts" (or a `taskgrove.inference.NUTS`) for the probabilistic
            twin; or the baseline "contrastive".
        dictionary: The target tokens that a source token may give. One not listed may give any.
        forbidden: Pairs (source token, target token) that are never linked.
        longest_run: The most target tokens that one source token gives.
        skips: Whether a source token may give none, as a silent letter does.
    """

    features: str | Callable = "pair"
    longest_run: int | None = field(default=None, kw_only=True)
    skips: bool = field(default=False, kw_only=True)

    _FEATURES = LINK_FEATURES
    _NAMES = ("pairs", "alignments")

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(
            self, forbidden=as_forbidden(self.forbidden, str), skips=as_flag(self.skips, "skips")
        )
        if self.longest_run is not None:
            set_fields(self, longest_run=whole_number(self.longest_run, "longest_run", 1))

    def fit(
        self,
        pairs: Pairs | None = None,
        alignments: Alignments | None = None,
        positives: Pairs | None = None,
        negatives: Pairs | None = None,
        *,
        progress: bool = True,
    ) -> Self:
        """Learn from aligned pairs, from true pairs without alignments, or from both.

        Args:
            pairs: The aligned pairs, each as (source tokens, target tokens).
            alignments: For each target token, its source position, from 0.
            positives: True pairs without alignments.
            negatives: False pairs. By default each positive's source gets another's target.
            progress: Whether work that takes more than a few seconds shows progress on stderr.

        Returns:
            This aligner, fitted.
        """
        return self._fit((pairs, alignments, positives, negatives), progress)

    def predict(self, pairs: Pairs) -> list[list[int]]:
        """Align pairs.

        Args:
            pairs: The pairs, each as (source tokens, target tokens).

        Returns:
            For each target token of each pair, its source position, from 0.

        Raises:
            InputError: If a pair cannot be aligned.
        """
        checked = self._inputs(pairs, "pairs")
        paths = self._fitted.structure.batch(checked).decode(self._weights)[0]
        if None in paths:
            place = paths.index(None)
            cause = f"it cannot be aligned, as {self._fitted.structure.obstacle(checked[place])}"
            raise example_error("pairs", place, cause, "decision_function gives such pairs -inf.")
        return paths

    def decision_function(self, pairs: Pairs) -> np.ndarray:
        """Score pairs on the yes/no task of whether they are true pairs.

        Args:
            pairs: The pairs, each as (source tokens, target tokens).

        Returns:
            A score for each, where above 0 is a true pair. One that cannot be aligned gets -inf.
        """
        return self._decide(pairs)

    def score(self, pairs: Pairs, alignments: Alignments) -> float:
        """The accuracy on aligned pairs.

        Args:
            pairs: The pairs, each as (source tokens, target tokens).
            alignments: For each target token of each pair, its source position, from 0.

        Returns:
            The share of target tokens that get the right position.
        """
        return self._accuracy(pairs, alignments, self.predict)

    def twin(
        self,
        pairs: Pairs | None = None,
        alignments: Alignments | None = None,
        positives: Pairs | None = None,
        negatives: Pairs | None = None,
        *,
        scale: Any = None,
    ) -> Callable[[], None]:
        """The probabilistic twin on these examples, which sums where J-LIS maximises.

        Args:
            pairs: The aligned pairs, each as (source tokens, target tokens).
            alignments: For each target token of each pair, its source position, from 0.
            positives: True pairs without alignments.
            negatives: False pairs. By default each positive's source gets another's target.
            scale: The sd of the weights' prior, or a distribution for it. The default is √c1.

        Returns:
            A NumPyro model that takes no arguments.
        """
        return self._twin((pairs, alignments, positives, negatives), scale)

    def _input(self, x: Any, name: str) -> tuple[list[str], list[str]]:
        sides = as_list(x, name, "source tokens and target tokens")
        if len(sides) != 2:
            raise InputError(f"{name} must be (source tokens, target tokens), not {x!r:.60}.")
        return as_words(sides[0], f"{name}[0]"), as_words(sides[1], f"{name}[1]")

    def _output(self, h: Any, x: Any, name: str) -> list[int]:
        listed = as_list(h, name, "source positions")
        if len(listed) != len(x[1]):
            raise InputError(f"{name} has {len(listed)} positions for {len(x[1])} target tokens.")
        return [whole_number(position, f"Each position in {name}", 0) for position in listed]

    def _structure(self, vocabulary: Vocabulary, labels: Iterable[str]) -> Alignment:
        rules = self.dictionary or {}, set(self.forbidden), self.longest_run, self.skips
        return Alignment(self._describe, vocabulary, *rules)

    def _labelled(self, inputs: list, outputs: list[list]) -> tuple[Alignment, list[list[int]]]:
        return self._structure(Vocabulary(), ()), outputs

    def _negatives(self, positives: list, rng: np.random.Generator) -> list:
        return mismatched(positives, rng)

    def _neighbours(self, x: Any, rng: np.random.Generator) -> list:
        return [(x[0], target) for target in swaps(x[1], rng)]
