"""Precision, recall and the rest, from counts; and a model's own scores, as codes."""
