"""Reads a task's topics: from the connection to the payloads in each fetch."""
