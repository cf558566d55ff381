"""Files of sentences, for the tagger."""

from taskgrove.datasets._corpora.corpus import SPLITS, Corpus, tokenise, unspaced_letters
from taskgrove.datasets._corpora.inline_tags import OUTSIDE, TAG
from taskgrove.datasets._corpora.reading import read_corpus, read_dictionary
