"""From columns to numbers: what each column is, and the standardised rows that a model sees."""
