"""recallwatch. An event's path is sources -> decode -> core -> store, and out through web."""

__version__ = "0.1.0"
