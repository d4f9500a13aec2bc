"""Merge, join, windows, scores and alerts. Does no I/O and is handed the time."""
