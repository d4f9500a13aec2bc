"""Decides when to page, and what to say."""
