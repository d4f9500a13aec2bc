"""merge -> join -> windows -> scores -> alerts, tied together in `task`.

It does no I/O and is handed the time.
"""
