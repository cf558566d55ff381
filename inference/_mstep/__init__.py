"""The M-step: the mode of the hyperparameters, under the model's own priors."""
