"""The one kind of error that users are meant to read."""


class FairwatchError(Exception):
    """Bad usage, configuration or input. The message names the cause and the remedy.

    The command prints it without a traceback and exits with status 2, so it must hold no secret.
    """
