"""Runs the tasks: one loop, and a watch for each task that ties its core to the outside."""
