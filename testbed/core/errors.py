"""Errors that a user sees as a short message and an exit status, never as a traceback."""


class UserFacingError(Exception):
    exit_status = 1


class InputError(UserFacingError):
    """A file, flag or setting is wrong. The message names it and says what to change."""

    exit_status = 2


class BenchError(UserFacingError):
    """The bench or the run failed, or refused what was asked of it."""
