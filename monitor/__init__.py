"""An event's path is sources -> decode -> core -> store, and out through web and notify."""

__version__ = "0.1.0"
