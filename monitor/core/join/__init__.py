"""Pairs each prediction with its label, and reports every change as a delta."""
