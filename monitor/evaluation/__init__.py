"""Reads the counts for people: scores, curves, estimates and comparisons. It does no I/O."""
