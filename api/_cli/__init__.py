"""The command line. Its names are imported at their first use."""
