"""Structured prediction from a few labelled structures and many yes/no examples (J-LIS)."""

from taskgrove.datasets._corpora.corpus import Corpus, tokenise
from taskgrove.datasets._corpora.reading import read_corpus
from taskgrove.models.structured._protocol import Structure
from taskgrove.structured._aligner import Aligner
from taskgrove.structured._learner import Learner
from taskgrove.structured._tagger import Tagger

__all__ = ["Aligner", "Corpus", "Learner", "Structure", "Tagger", "read_corpus", "tokenise"]
