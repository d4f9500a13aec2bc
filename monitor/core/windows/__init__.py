"""Adds the join's deltas up: in sliding windows, and in the history."""
