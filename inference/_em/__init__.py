"""The method `em`, with a routine for each kind of story."""
