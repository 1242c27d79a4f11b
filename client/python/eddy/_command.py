"""The `eddy` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from eddy._client.server_process import find_server, server_environment
from eddy._errors import Error
from eddy._version import __version__


def serve(flags: Sequence[str] | None = None) -> NoReturn:
    """Replaces this process by eddyd, by default with this one's arguments."""
    try:
        server = find_server()
        os.execve(server, [server, *(sys.argv[1:] if flags is None else flags)], server_environment())
    except (Error, OSError) as error:
        sys.exit(f"eddy: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="eddy", description="Runs and differentiates tensor programs.")
    parser.add_argument("--version", action="version", version=f"eddy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", add_help=False, help="run eddyd, with the flags that follow")
    serve(parser.parse_known_args()[1])
