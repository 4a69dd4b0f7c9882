"""Errors that a user can mend. Each message is one line: the file, then the cause or cure."""


class KeelsightError(Exception):
    """Base of every error that is reported without a traceback."""

    exit_status = 1


class InputError(KeelsightError):
    """A file, stream or data set could not be used."""


class UsageError(KeelsightError):
    """The call itself is wrong, whatever the inputs hold."""

    exit_status = 2
