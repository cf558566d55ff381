"""Tagging sequences, and so extracting fields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from taskgrove._core import InputError, listing, warn, whole_number
from taskgrove.models.structured import TOKEN_FEATURES, Chain, Vocabulary
from taskgrove.structured._checks import as_forbidden, as_words, example_error
from taskgrove.structured._estimator import set_fields
from taskgrove.structured._negatives import shuffled, swaps
from taskgrove.structured._sequence_estimator import SEQUENCE_METHODS, SequenceEstimator

Sentences = Iterable[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Tagger(SequenceEstimator):
    """A tag for each token, learned from a few labelled sentences and many raw ones.

    Args:
        features: "word", "affix", "context", or a function of (tokens, position) that returns
            names, or a mapping from names to numbers or text.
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

    Examples:
        >>> import taskgrove as tg
        >>> sentences = ["Cau Refinement 1992".split(), "Shapiro Fast Aliasing 1997".split()]
        >>> tags = ["author title date".split(), "author title title date".split()]
        >>> raw = ["Landi Pointer Analysis 1990".split(), "Ryder Aliasing 1991".split()]
        >>> tagger = tg.structured.Tagger("context").fit(sentences, tags, positives=raw)
        >>> tagger.predict(["Horwitz Slicing 1988".split()])
        [['author', 'title', 'date']]
    """

    features: str | Callable = "word"
    longest_run: int | Mapping[str, int] | None = field(default=None, kw_only=True)
    _split: str | None = field(default=None, init=False, repr=False)  # the command line's
    # Whether its tokens are whole words in scripts without spaces, which "punctuation" then keeps.
    _whole_words: bool = field(default=False, init=False, repr=False)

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
        if self.method == "hmm" and self.features != "word":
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
        return self._fit((sentences, tags, positives, negatives), progress)

    def predict(self, sentences: Sentences) -> list[list[str]]:
        """Tag sentences.

        Args:
            sentences: The sentences, each as a list of tokens.

        Returns:
            Each sentence's best tags, with one for each token.

        Raises:
            InputError: If the constraints allow no tags for a sentence.
        """
        checked, paths = self._decode(sentences)
        names = self.tags
        if None in paths:
            place = paths.index(None)
            cause = f"the constraints allow no tags for {' '.join(checked[place])!r:.80}"
            raise example_error("sentences", place, cause, "decision_function gives such -inf.")
        return [[names[k] for k in path] for path in paths]

    def decision_function(self, sentences: Sentences) -> np.ndarray:
        """Score sentences on the yes/no task of whether they are well-formed.

        Args:
            sentences: The sentences, each as a list of tokens.

        Returns:
            A score for each, where above 0 is well-formed. An empty sentence gets 0, and one that
                the constraints allow no tags gets -inf.
        """
        checked = self._inputs(sentences, "sentences")
        scores = self._decide(checked)
        if self.method == "hmm":
            # An unseen word has no weight, which would be a probability of 1. It gets the least.
            known = self._fitted.structure.vocabulary.places
            least = self._weights[(len(self.tags) + 1) ** 2 :].min()
            for n, x in enumerate(checked):
                unseen = sum(self._describe(x, i)[0] not in known for i in range(len(x)))
                scores[n] += least * unseen / max(len(x), 1)
        return scores

    def score(self, sentences: Sentences, tags: Sentences) -> float:
        """The accuracy on labelled sentences.

        Args:
            sentences: The sentences, each as a list of tokens.
            tags: Each sentence's tags, with one for each token.

        Returns:
            The share of tokens that get the right tag.
        """
        return self._accuracy(sentences, tags, self.predict)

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
        """
        return self._twin((sentences, tags, positives, negatives), scale)

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags of the labelled sentences and of the dictionary, sorted."""
        return self._fitted.structure.tags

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

    def _structure(self, vocabulary: Vocabulary, labels: Iterable[str]) -> Chain:
        tags = list(labels)
        runs = self.longest_run
        limits = runs if isinstance(runs, Mapping) else dict.fromkeys(tags, runs or 0)
        rules = self.dictionary or {}, set(self.forbidden), limits
        return Chain(tags, self._describe, vocabulary, *rules)

    def _labelled(self, outputs: list[list]) -> tuple[Chain, list[list[int]]]:
        tags = sorted(
            {tag for each in (*outputs, *(self.dictionary or {}).values()) for tag in each}
        )
        if not tags:
            raise InputError(
                "There are no tags to learn: give labelled sentences, or a dictionary."
            )
        named = {tag for pair in self.forbidden for tag in pair if tag is not None}
        named |= set(self.longest_run) if isinstance(self.longest_run, Mapping) else set()
        unknown = sorted(named - set(tags))
        if unknown:
            warn(f"The constraints name {listing(unknown)}, but the tags are {listing(tags, 20)}.")
        places = {tag: place for place, tag in enumerate(tags)}
        return self._structure(Vocabulary(), tags), [[places[t] for t in each] for each in outputs]

    def _negatives(self, positives: list, rng: np.random.Generator) -> list:
        return [other for tokens in positives if (other := shuffled(tokens, rng))]

    def _neighbours(self, x: Any, rng: np.random.Generator) -> list:
        return swaps(x, rng)


def remember_splitting(tagger: Tagger, split: str, whole_words: bool) -> None:
    set_fields(tagger, _split=split, _whole_words=whole_words)


def splitting_of(tagger: Tagger, asked: str | None) -> str | None:
    """How to split text so that it has the tokens which this tagger knows. None if it was trained
    on ready-made tokens, and nothing was asked."""
    split = asked or tagger._split  # noqa: SLF001
    keeps_words = tagger._whole_words  # noqa: SLF001
    return "punctuation-only" if split == "punctuation" and keeps_words else split
