"""Files of sentences, for the tagger."""
