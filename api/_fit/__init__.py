"""Making a fit, and `Fit`, the record as users hold it."""
