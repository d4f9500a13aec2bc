"""A simulated fraud model feeding the real daemon."""
