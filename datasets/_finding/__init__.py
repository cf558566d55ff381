"""Finding the curves, the interactions and the tasks' own curves that a table's rows call for."""

from taskgrove.datasets._finding.search import found_terms, is_searchable
