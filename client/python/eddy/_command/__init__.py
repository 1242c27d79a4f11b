"""The `eddy` command."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from eddy._client.server_process import find_server, server_environment
from eddy._errors import Error

# As a shell reports the signals SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141


def serve(flags: Sequence[str] | None = None) -> NoReturn:
    """Replaces this process by eddyd, by default with this one's arguments."""
    try:
        server = find_server()
        os.execve(server, [server, *(sys.argv[1:] if flags is None else flags)], server_environment())
    except (Error, OSError) as error:
        sys.exit(f"eddy: {error}")


def main() -> None:
    try:
        # The script `eddyd` imports this module too, and has no use for click and rich.
        from eddy._command.application import application

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        application(prog_name="eddy")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would try to write it again as it exits, and complain."""
    for stream in filter(None, [sys.stdout, sys.stderr]):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
