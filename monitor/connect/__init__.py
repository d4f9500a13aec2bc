"""Samples a user's events, to write a config for them or to explain how one reads them."""
