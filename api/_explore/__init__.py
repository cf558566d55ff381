"""The live view of a model's priors, in a browser or in a notebook."""

from taskgrove._explore.explorer import explore, explorer_for
