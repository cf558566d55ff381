"""The record of a fit, and all that can be warned of in it."""
