"""The generative stories, one a file, with what they share and the table of their names."""
