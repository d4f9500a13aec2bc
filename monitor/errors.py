class UserError(Exception):
    """Something the operator can mend. The message says where, what and how; no traceback."""
