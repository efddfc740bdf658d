"""The errors that end a command."""


class FairwatchError(Exception):
    """Bad usage, configuration or input. The message names the cause and the remedy.

    The command prints it without a traceback and exits with status 2, so it must hold no secret.
    """


class InternalError(Exception):
    """A bug, which has been logged already. Its exit status must not read as a finding."""
