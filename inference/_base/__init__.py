"""What every routine is given, and what it returns."""
