"""What a model's fields may hold, and how they become NumPyro sites."""
