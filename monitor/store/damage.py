class DamagedStateError(Exception):
    """Stored state that cannot be trusted. The message names the file and what is wrong."""


class NewerStateError(Exception):
    """Stored state in a format that a later release wrote. The argument is its number."""
