"""Structured prediction from a few labelled structures and many yes/no examples (J-LIS)."""

from taskgrove.datasets._corpora import Corpus, read_corpus, tokenise
from taskgrove.models.structured import Structure
from taskgrove.structured._aligner import Aligner

# For the command line. They are not in `__all__`, and so not public.
from taskgrove.structured._checks import ExampleError  # noqa: F401
from taskgrove.structured._extraction import Field, token_spans  # noqa: F401
from taskgrove.structured._learner import Learner
from taskgrove.structured._splitting import splitting_for  # noqa: F401
from taskgrove.structured._tagger import Tagger, fields_of, splitting_of  # noqa: F401

__all__ = [
    "Aligner",
    "Corpus",
    "Field",
    "Learner",
    "Structure",
    "Tagger",
    "read_corpus",
    "tokenise",
]
