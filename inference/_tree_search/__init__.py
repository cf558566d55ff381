"""Where a fit's trees come from."""
