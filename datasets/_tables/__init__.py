"""A checked table, as the rest of the package sees it, and its folds."""
