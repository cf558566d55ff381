"""ArviZ conversion, plots and the HTML report. `Fit` is the way in."""
