"""Tagging sequences, and so extracting fields."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, progress_display, warn, whole_number
from taskgrove.datasets._corpora import SPLITS, tokenise
from taskgrove.models.structured import (
    MOST_ONCE,
    TOKEN_FEATURES,
    Chain,
    ChainBatch,
    FieldRules,
    Scheme,
    Vocabulary,
)
from taskgrove.structured._checks import as_flag, as_forbidden, as_words, example_error, one_of
from taskgrove.structured._estimator import posed, set_fields
from taskgrove.structured._extraction import (
    Calibration,
    Field,
    Trial,
    calibration_from,
    scores,
    token_spans,
    trial,
)
from taskgrove.structured._field_rules import FEWEST_EXAMPLES, as_once, choose_rules
from taskgrove.structured._negatives import shuffled, swaps
from taskgrove.structured._sequence_estimator import SEQUENCE_METHODS, SequenceEstimator
from taskgrove.structured._splitting import Splitting, splitting_for

_FOLDS = 5
_ENOUGH_FIELDS = 1000  # to calibrate on, after which no more folds are fitted
_NO_RULES = FieldRules()

Sentences = Iterable[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Tagger(SequenceEstimator):
    """A tag for each token, learned from a few labelled sentences and many raw ones.

    Args:
        features: "word", "affix", "context", or a function of (tokens, position) that returns
            names, or a mapping from names to numbers or text. The default is "context", or "word"
            for "hmm".
        c1: The weight of the labelled sentences' loss. 1 by default, and 10 for the twin.
        c2: The weight of the yes/no examples' loss. By default 1 for "word" and 0.1 for other
            features; 0.2 for the twin; 1 for "contrastive".
        loss: "squared-hinge", "hinge" or "logistic", for "jlis".
        rounds: The most rounds of "jlis" (3 by default), or the rounds of EM for "hmm" (20).
        tolerance: The duality gap at which a convex problem is solved, as a share of its objective.
        joint: If False, the labelled sentences only give "jlis" its starting weights.
        seed: The same seed gives the same answer.
        method: "jlis"; "map" or "nuts" (or a `taskgrove.inference.NUTS`) for the probabilistic
            twin; or the baselines "contrastive" and "hmm".
        dictionary: The tags that a token may take. It is looked up as written, and then in lower
            case. A token that is not listed may take any.
        forbidden: Pairs (tag, next tag) that never occur. None stands for the start or the end.
        longest_run: The most tokens in a row with one tag: a number, or one for each of some tags.
        once: Whether each field occurs at most once, or a list of those that do. By default it
            holds where the labelled sentences all but always obey it.
        at_punctuation: Whether a field ends only at punctuation. The default is found likewise.
        split: How `extract` splits text: "punctuation", "punctuation-only" or "spaces", as in
            `tokenise`. The default is the way that gives tokens like those of training.

    Examples:
        >>> import taskgrove as tg
        >>> sentences = ["Cau Refinement 1992".split(), "Shapiro Fast Aliasing 1997".split()]
        >>> tags = ["author title date".split(), "author title title date".split()]
        >>> raw = ["Landi Pointer Analysis 1990".split(), "Ryder Aliasing 1991".split()]
        >>> tagger = tg.structured.Tagger().fit(sentences, tags, positives=raw)
        >>> tagger.predict(["Horwitz Slicing 1988".split()])
        [['author', 'title', 'date']]
    """

    features: str | Callable | None = None
    longest_run: int | Mapping[str, int] | None = field(default=None, kw_only=True)
    once: bool | Collection[str] | None = field(default=None, kw_only=True)
    at_punctuation: bool | None = field(default=None, kw_only=True)
    split: str | None = field(default=None, kw_only=True)
    _splitting: Splitting = field(default=Splitting(), init=False, repr=False)
    _calibration: Calibration | None = field(default=None, init=False, repr=False)
    # The labelled sentences, their tags and any positives, until a calibration is first needed.
    _to_calibrate: tuple[list, list, list] | None = field(default=None, init=False, repr=False)

    _FEATURES = TOKEN_FEATURES
    _METHODS = (*SEQUENCE_METHODS, "hmm")
    _NAMES = ("sentences", "tags")

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, forbidden=as_forbidden(self.forbidden, str | None))
        runs = self.longest_run
        if isinstance(runs, Mapping):
            as_words(list(runs), "longest_run's keys")
            set_fields(
                self, longest_run={k: whole_number(n, "longest_run", 1) for k, n in runs.items()}
            )
        elif runs is not None:
            set_fields(self, longest_run=whole_number(runs, "longest_run", 1))
        set_fields(self, once=as_once(self.once))
        if self.at_punctuation is not None:
            set_fields(self, at_punctuation=as_flag(self.at_punctuation, "at_punctuation"))
        if self.split is not None:
            one_of(self.split, "split", SPLITS)
        if self.method == "hmm" and self._features != "word":
            raise InputError("An HMM gives each word one probability: it needs features='word'.")

    def fit(
        self,
        sentences: Sentences | None = None,
        tags: Sentences | None = None,
        positives: Sentences | None = None,
        negatives: Sentences | None = None,
        *,
        progress: bool = True,
    ) -> Self:
        """Learn from labelled sentences, from well-formed ones without tags, or from both.

        Args:
            sentences: The labelled sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.
            positives: Well-formed sentences without tags.
            negatives: Ill-formed sentences. The default is a shuffle of each positive.
            progress: Whether a fit that takes more than a few seconds shows progress on stderr.

        Returns:
            This tagger, fitted.
        """
        labelled, labels = self._pairs(*(() if x is None else x for x in (sentences, tags)))
        yes = None if positives is None else self._inputs(positives, "positives")
        no = None if negatives is None else self._inputs(negatives, "negatives")
        splitting = splitting_for(labelled or [self.dictionary or (), *(yes or ())], self.split)
        splitting.check(yes or [], "positives")
        splitting.check(no or [], "negatives")
        self._fit((labelled, labels, yes, no), progress)
        # Without `joint`, the fit is unlike any that the labelled sentences give alone.
        can_calibrate = self.joint or self.method != "jlis" or not (yes or no)
        # EM moves an HMM far from what the labelled sentences give, so its folds need the others.
        kept = (
            (labelled, labels, yes if yes and self.method == "hmm" else [])
            if can_calibrate
            else None
        )
        set_fields(self, _splitting=splitting, _calibration=None, _to_calibrate=kept)
        return self

    def predict(self, sentences: Sentences) -> list[list[str]]:
        """Tag sentences.

        Args:
            sentences: The sentences, each as a list of tokens.

        Returns:
            Each sentence's best tags, with one for each token.

        Raises:
            InputError: If the constraints allow no tags for a sentence.
        """
        _, paths = self._decode(self._inputs(sentences, "sentences"), "sentences")
        names = self.tags
        return [[names[k] for k in path] for path in paths]

    def extract(self, texts: Iterable[str]) -> list[list[Field]]:
        """Find the fields of raw texts, which are split as the tagger's examples were.

        Args:
            texts: The texts, each as one string.

        Returns:
            Each text's fields in their order, with the name, text, span and confidence of each.
                What has the tag "O" is in no field.

        Raises:
            InputError: If the constraints allow no tags for a text.

        Examples:
            >>> import taskgrove as tg
            >>> names = ["Cau", "Landi", "Ryder", "Shapiro", "Horwitz"]
            >>> sentences = [[name, ",", str(year)] for year, name in enumerate(names, 1990)]
            >>> tagger = tg.structured.Tagger().fit(sentences, [["who", "O", "when"]] * 5)
            >>> [(field.name, field.text, field.span) for field in tagger.extract(["Wu, 2001"])[0]]
            [('who', 'Wu', (0, 2)), ('when', '2001', (4, 8))]
        """
        if isinstance(texts, str):
            raise InputError(f"texts must be a list of strings. For one, pass [{texts!r:.40}].")
        checked = as_words(texts, "texts")
        return fields_of(self, checked, [self.tokenise(text) for text in checked])

    def tokenise(self, text: str) -> list[str]:
        """Split a text as the tagger's examples were split, for `predict` and the other methods.

        Args:
            text: The text to split.

        Returns:
            The tokens, each spelled as in the text.
        """
        return tokenise(text, splitting_of(self).how())

    def calibrate(self, sentences: Sentences, tags: Sentences) -> Self:
        """Calibrate the confidence of `extract` on labelled sentences that were not trained on.

        A tagger calibrates itself from five labelled sentences or more. This is for one that had
        fewer, or comes from an older file, or is to be used on another kind of text.

        Args:
            sentences: The sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.

        Returns:
            This tagger, whose predictions are as they were.
        """
        checked, golds = self._pairs(sentences, tags)
        self._splitting.check(checked, "sentences")
        found = calibration_from(
            [trial(self._fitted.structure.batch(checked), self._weights, golds)]
        )
        if found is None:
            raise InputError("The tagger finds no fields in these sentences to calibrate on.")
        set_fields(self, _calibration=found, _to_calibrate=None)
        return self

    def decision_function(self, sentences: Sentences) -> np.ndarray:
        """Score sentences on the yes/no task of whether they are well-formed.

        Args:
            sentences: The sentences, each as a list of tokens.

        Returns:
            A score for each, where above 0 is well-formed. An empty sentence gets 0, and one that
                the constraints allow no tags gets -inf.
        """
        checked = self._inputs(sentences, "sentences")
        self._splitting.check(checked, "sentences")
        decisions = self._decide(checked)
        if self.method == "hmm":
            # An unseen word has no weight, which would be a probability of 1. It gets the least.
            known = self._fitted.structure.vocabulary.places
            least = self._weights[(len(self.tags) + 1) ** 2 :].min()
            for n, x in enumerate(checked):
                unseen = sum(self._describe(x, i)[0] not in known for i in range(len(x)))
                decisions[n] += least * unseen / max(len(x), 1)
        return decisions

    def score(self, sentences: Sentences, tags: Sentences) -> float:
        """The accuracy on labelled sentences.

        Args:
            sentences: The sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.

        Returns:
            The share of tokens that get the right tag.
        """
        return self._accuracy(sentences, tags, self.predict)

    def evaluate(self, sentences: Sentences, tags: Sentences) -> pd.Series:
        """Score the tagger on labelled sentences by token, by field and by whole example.

        Args:
            sentences: The sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.

        Returns:
            The shares `token_accuracy`, `field_precision`, `field_recall`, `field_f1` and
                `whole_examples`. A field is right if its name and both of its ends are.
        """
        checked, golds = self._pairs(sentences, tags)
        return scores(Scheme(self.tags), self.predict(checked), golds)

    def twin(
        self,
        sentences: Sentences | None = None,
        tags: Sentences | None = None,
        positives: Sentences | None = None,
        negatives: Sentences | None = None,
        *,
        scale: Any = None,
    ) -> Callable[[], None]:
        """The probabilistic twin on these examples, which sums over tags where J-LIS maximises.

        Args:
            sentences: The labelled sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.
            positives: Well-formed sentences without tags.
            negatives: Ill-formed sentences. The default is a shuffle of each positive.
            scale: The sd of the weights' prior, or a distribution for it. The default is √c1.

        Returns:
            A NumPyro model that takes no arguments.

        Raises:
            InputError: If `once` was asked for, which the sums cannot obey.
        """
        if self.once:
            raise InputError(
                "The twin's sums cannot keep to once. Leave it out, or fit with the method 'map' "
                "or 'nuts', whose predictions obey it."
            )
        return self._twin((sentences, tags, positives, negatives), scale)

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags of the labelled sentences and of the dictionary, sorted."""
        return self._fitted.structure.tags

    @property
    def constraints(self) -> dict[str, Any]:
        """The constraints on fields that hold, whether asked for or found in the labels.

        `once` has the tags that occur at most once, and `at_punctuation` is True or False.
        """
        rules = self._fitted.structure.rules
        return {"once": rules.once, "at_punctuation": bool(rules.at_punctuation)}

    @property
    def _features(self) -> Any:
        usual = "word" if self.method == "hmm" else "context"
        return usual if self.features is None else self.features

    def _decode(self, sentences: list[list[str]], name: str) -> tuple[ChainBatch, list]:
        batch = self._fitted.structure.batch(sentences)
        self._splitting.check(sentences, name)
        paths, _ = batch.decode(self._weights)
        if None in paths:
            place = paths.index(None)
            verdict = "gave the search" if batch.unproved[place] else "allow"
            cause = f"the constraints {verdict} no tags for {' '.join(sentences[place])!r:.80}"
            raise example_error(name, place, cause, "decision_function gives such -inf.")
        if batch.unproved.any():
            warn(
                f"The search reached its limit for the {name} at "
                f"{listing(np.flatnonzero(batch.unproved))}, counting from 0. Their tags obey the "
                "constraints, but may not be the best that do. Shorten them, or list fewer in once."
            )
        return batch, paths

    def _calibrated(self) -> Calibration | None:
        """Return the calibration, which is made at its first use, since it takes further fits."""
        if self._to_calibrate is not None:
            found = calibration_from(self._cross_validate(*self._to_calibrate))
            set_fields(self, _calibration=found, _to_calibrate=None)
        return self._calibration

    def _cross_validate(self, sentences: list, labels: list, raw: list) -> list[Trial]:
        """Predict each fold of the labelled sentences from the others, and from `raw`."""
        filled = [n for n, tokens in enumerate(sentences) if tokens]
        if len(filled) < FEWEST_EXAMPLES:
            return []
        order = np.random.default_rng([self.seed, 2]).permutation(filled)
        method = self.method if self.method in ("jlis", "hmm") else "map"
        places = {tag: place for place, tag in enumerate(self.tags)}
        trials: list[Trial] = []
        with progress_display(False) as report:
            for held in np.array_split(order, _FOLDS):
                kept = np.setdiff1d(order, held)
                chain = self._structure(Vocabulary(), self.tags, self._fitted.structure.rules)
                golds = [[places[tag] for tag in labels[n]] for n in kept]
                batch = chain.batch([sentences[n] for n in kept] + raw, golds, grow=True)
                problem = posed(batch, len(kept), len(raw))
                weights = self._solve(problem, method, report).weights[:-1]
                unseen = chain.batch([sentences[n] for n in held])
                trials.append(trial(unseen, weights, [labels[n] for n in held]))
                if sum(len(each.right) for each in trials) >= _ENOUGH_FIELDS:
                    break
        return trials

    def _header(self) -> dict[str, Any]:
        calibration = self._calibrated()
        return {
            **self._splitting._asdict(),
            "rules": self._fitted.structure.rules._asdict(),
            "calibration": calibration and calibration._asdict(),
        }

    def _restore(self, header: dict[str, Any]) -> Chain:
        saved = header["rules"]
        rules = FieldRules(tuple(saved["once"]), saved["at_punctuation"], tuple(saved["unasked"]))
        if len(rules.once) > MOST_ONCE or rules.at_punctuation not in (None, "after", "beside"):
            raise ValueError("its constraints are unknown")
        calibration = header["calibration"] and Calibration(**header["calibration"])
        if calibration and not (np.isfinite(calibration).all() and calibration.temperature > 0):
            raise ValueError("its calibration is impossible")
        splitting = Splitting(*(header[name] for name in Splitting._fields))
        set_fields(self, _splitting=splitting, _calibration=calibration)
        return self._structure(Vocabulary(header["features"]), header["tags"], rules)

    def _input(self, x: Any, name: str) -> list[str]:
        return as_words(x, name)

    def _output(self, h: Any, x: Any, name: str) -> list[str]:
        tags = as_words(h, name)
        if len(tags) != len(x):
            raise InputError(
                f"{name} has {len(tags)} tags for the {len(x)} tokens of its sentence, which "
                f"starts {' '.join(x[:8])!r}."
            )
        return tags

    def _structure(
        self, vocabulary: Vocabulary, labels: Iterable[str], rules: FieldRules = _NO_RULES
    ) -> Chain:
        tags = list(labels)
        runs = self.longest_run
        limits = runs if isinstance(runs, Mapping) else dict.fromkeys(tags, runs or 0)
        local = self.dictionary or {}, set(self.forbidden), limits
        return Chain(tags, self._describe, vocabulary, *local, rules)

    def _labelled(self, inputs: list, outputs: list[list]) -> tuple[Chain, list[list[int]]]:
        tags = sorted(
            {tag for each in (*outputs, *(self.dictionary or {}).values()) for tag in each}
        )
        if not tags:
            raise InputError(
                "There are no tags to learn: give labelled sentences, or a dictionary."
            )
        named = {tag for pair in self.forbidden for tag in pair if tag is not None}
        named |= set(self.longest_run) if isinstance(self.longest_run, Mapping) else set()
        named |= set(self.once) if isinstance(self.once, tuple) else set()
        unknown = sorted(named - set(tags))
        if unknown:
            warn(f"The constraints name {listing(unknown)}, but the tags are {listing(tags, 20)}.")
        places = {tag: place for place, tag in enumerate(tags)}
        rules = choose_rules(self.once, self.at_punctuation, tags, inputs, outputs)
        return self._structure(Vocabulary(), tags, rules), [
            [places[t] for t in each] for each in outputs
        ]

    def _negatives(self, positives: list, rng: np.random.Generator) -> list:
        return [other for tokens in positives if (other := shuffled(tokens, rng))]

    def _neighbours(self, x: Any, rng: np.random.Generator) -> list:
        return swaps(x, rng)


def splitting_of(tagger: Tagger) -> Splitting:
    """Return how a fitted tagger splits text."""
    _ = tagger.tags  # which refuses a tagger that is not fitted
    return tagger._splitting  # noqa: SLF001


def fields_of(tagger: Tagger, texts: list[str], sentences: list[list[str]]) -> list[list[Field]]:
    """Find the fields of texts that are already split into these tokens."""
    batch, paths = tagger._decode(sentences, "texts")  # noqa: SLF001
    calibration = tagger._calibrated()  # noqa: SLF001
    if calibration is None:
        warn(
            "This tagger is not calibrated, so each confidence is NaN. Train it on "
            f"{FEWEST_EXAMPLES} labelled examples or more, or pass new ones to calibrate."
        )
        confidences: Any = repeat(np.nan)
    else:
        confidences = iter(calibration.confidences(batch, tagger._weights, paths))  # noqa: SLF001
    names = tagger.tags
    scheme = Scheme(names)
    found = []
    for text, tokens, path in zip(texts, sentences, paths, strict=True):
        spans = token_spans(text, tokens)
        fields = []
        for name, first, after in scheme.fields([names[k] for k in path]):
            start, stop = spans[first][0], spans[after - 1][1]
            fields.append(Field(name, text[start:stop], (start, stop), float(next(confidences))))
        found.append(fields)
    return found
