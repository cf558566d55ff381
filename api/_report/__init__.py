"""From a fit to its report: the further fits, the sentences and the pictures."""
