"""The one error that is the user's to fix."""


class BadInput(Exception):
    """The message names the cause, and the file and line where there are any. Commands exit with status 2."""
