class UserError(Exception):
    """Something the operator can mend. The message says where, what and how; no traceback."""


MORE_ROOM = "Nothing is lost; restart with more memory, or with ids_on_disk: true and enough disk"
