"""A task's state on disk."""
