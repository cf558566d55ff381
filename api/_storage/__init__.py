"""The saved fit, whose layout is in docs/reference/saved-fits.md."""
