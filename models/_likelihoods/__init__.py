"""How a row's target comes from its linear predictor. Each likelihood is one file."""
