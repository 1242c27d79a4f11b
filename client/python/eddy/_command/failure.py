"""The command's own error."""


class Failure(Exception):
    """Ends the command with this message and the status 1. For a mistake in its arguments, raise click's UsageError."""
