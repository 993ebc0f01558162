"""The error that a command shows as it is, with no traceback."""


class SetupError(Exception):
    """Something that the operator must put right. The text says what, and holds no secret."""
