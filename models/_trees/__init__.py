"""Trees of tasks: as arrays, as Newick text, as a distribution, and as users hold them."""
