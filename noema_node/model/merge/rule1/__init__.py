"""Merge rule 1, by line. It is frozen: nodes of the first release compute these same bytes."""
