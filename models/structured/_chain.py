"""A chain: one tag for each token, scored by the token's features and by the tag before."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np

from taskgrove._core import InputError, quoted
from taskgrove.models.structured._features import Tokens
from taskgrove.models.structured._field_search import MOST_WIDTH, TRAINING_WIDTH, best_fields
from taskgrove.models.structured._fields import FieldRules, count_runs, unpunctuated
from taskgrove.models.structured._protocol import CompiledBatch, CompiledStructure, Rows
from taskgrove.models.structured._viterbi import best_tags, count_tags
from taskgrove.models.structured._vocabulary import Vocabulary

MOST_TAGS = 1000
MOST_WEIGHTS = 200_000_000


class Chain(CompiledStructure):
    """An input is a list of tokens, and a structure is each one's place in `tags`."""

    def __init__(
        self,
        tags: Sequence[str],
        describe: Callable,
        vocabulary: Vocabulary,
        dictionary: Mapping[str, Collection[str]],
        forbidden: Collection[tuple[str | None, str | None]],
        longest_run: Mapping[str, int],
        rules: FieldRules,
    ) -> None:
        if len(tags) > MOST_TAGS:
            raise InputError(
                f"There are {len(tags):,} different tags, and the limit is {MOST_TAGS:,}. Are the "
                "tokens and the tags the right way round?"
            )
        self.tags = tuple(tags)
        self.rules = rules
        self.describe = describe
        self.vocabulary = vocabulary
        self.longest = np.array([min(longest_run.get(tag, 0), 2**31) for tag in tags], np.int64)
        states = [*tags, None]
        self.barred = np.array(
            [[-np.inf if (a, b) in forbidden else 0.0 for b in states] for a in states]
        )
        choices = {frozenset(tags): 0}
        self._entries = {
            token: choices.setdefault(frozenset(allowed), len(choices))
            for token, allowed in dictionary.items()
        }
        self.masks = np.array(
            [[0.0 if tag in each else -np.inf for tag in tags] for each in choices]
        )

    @property
    def size(self) -> int:
        return (len(self.tags) + 1) ** 2 + len(self.tags) * len(self.vocabulary.places)

    def weight_names(self) -> list[str]:
        steps = [f"{a} > {b}" for a in (*self.tags, "(start)") for b in (*self.tags, "(end)")]
        return steps + [f"{name} & {tag}" for name in self.vocabulary.places for tag in self.tags]

    def entry(self, token: str) -> int:
        """The token's row of `masks`."""
        return self._entries.get(token, self._entries.get(token.lower(), 0))

    def fault(self, tokens: Tokens, path: Sequence[int]) -> str | None:
        """Name the constraint that these tags break, if any. They may break the field rules."""
        for token, k in zip(tokens, path, strict=True):
            if self._entries and self.masks[self.entry(token), k]:
                return f"the dictionary does not allow {quoted(self.tags[k])} for {quoted(token)}"
        names = [*self.tags, None]
        edge = len(self.tags)
        for j, k in pairwise([edge, *path, edge] if path and self.barred.any() else []):
            if self.barred[j, k]:
                return f"the transition {(names[j], names[k])} is forbidden"
        for k, run in groupby(path if self.longest.any() else []):
            if 0 < self.longest[k] < (count := len(list(run))):
                tag = quoted(names[k])
                return f"{tag} runs for {count} tokens, and its limit is {self.longest[k]}"
        return None

    def batch(self, inputs: Sequence, golds: Sequence = (), grow: bool = False) -> "ChainBatch":
        parts = (self.describe(tokens, i) for tokens in inputs for i in range(len(tokens)))
        features = self.vocabulary.encode(parts, grow)
        if self.size > MOST_WEIGHTS:
            raise InputError(
                f"{len(self.vocabulary.places):,} features and {len(self.tags):,} tags need "
                f"{self.size:,} weights, and the limit is {MOST_WEIGHTS:,}. Use fewer of either."
            )
        return ChainBatch(self, inputs, golds, features)


class ChainBatch(CompiledBatch):
    """Sentences, each with the field rules as they hold for it.

    Attributes:
        joined: For each token, whether it must have the tag of the one before.
        once: For each sentence and tag, whether the tag makes one run at most.
        unproved: For each sentence, whether a search has ended without proof of the best tags.
    """

    def __init__(self, chain: Chain, inputs: Sequence, golds: Sequence, features: Rows) -> None:
        super().__init__(chain.size, [len(tokens) for tokens in inputs], golds)
        self.chain = chain
        self.tokens = features
        self.entries = np.array([chain.entry(t) for tokens in inputs for t in tokens], np.int64)
        self.joined = np.zeros(len(self.entries), bool)
        if chain.rules.at_punctuation:
            place = chain.rules.at_punctuation
            self.joined[:] = [bare for tokens in inputs for bare in unpunctuated(tokens, place)]
        self.once = np.tile([tag in chain.rules.once for tag in chain.tags], (len(inputs), 1))
        self.unproved = np.zeros(len(inputs), bool)
        self._has_rules = bool(chain.rules.once or chain.rules.at_punctuation)
        if self._has_rules:
            self._admit(golds)
        # With no other constraint, one field that covers the sentence obeys both rules.
        if chain.rules.unasked and (chain.masks.any() or chain.barred.any() or chain.longest.any()):
            self._give_way()

    def _admit(self, golds: Sequence) -> None:
        """Lift the rules just where gold tags break them, since a loss needs its gold allowed."""
        self.joined[1:] &= self._gold[1:] == self._gold[:-1]
        for row, gold in enumerate(golds):
            self.once[row, [tag for tag, runs in count_runs(gold).items() if runs > 1]] = False

    def _give_way(self) -> None:
        """Lift the rules that nobody asked for from the sentences that they leave no tags."""
        stuck = self.decode(np.zeros(self.size))[1] == -np.inf
        self.unproved[:] = False
        if "once" in self.chain.rules.unasked:
            self.once[stuck] = False
        if "at_punctuation" in self.chain.rules.unasked:
            self.joined[np.repeat(stuck, self.lengths)] = False

    def _solve(self, weights: np.ndarray, rows: np.ndarray, gold: np.ndarray) -> np.ndarray:
        local = self.entries, self.chain.masks, self.chain.barred, self.chain.longest
        search = weights, rows, self.offsets, self.tokens, *local, gold, self.path
        if not self._has_rules:
            return best_tags(*search)
        widest = TRAINING_WIDTH if gold is self._gold else MOST_WIDTH
        return best_fields(*search, self.joined, self.once, widest, self.unproved)

    def _count(self, rows: np.ndarray, path: np.ndarray) -> tuple[Rows, np.ndarray]:
        return count_tags(rows, self.offsets, self.tokens, len(self.chain.tags), self._gold, path)
