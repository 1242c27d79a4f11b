"""The `eddy` command."""

import argparse
import os

from eddy._client.server_process import find_server
from eddy._errors import Error
from eddy._version import __version__


def main() -> None:
    parser = argparse.ArgumentParser(prog="eddy", description="Runs and differentiates tensor programs.")
    parser.add_argument("--version", action="version", version=f"eddy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", add_help=False, help="run eddyd, with the flags that follow")
    _, flags = parser.parse_known_args()
    try:
        server = find_server()
    except Error as error:
        parser.exit(1, f"eddy: {error}\n")
    os.execv(server, [server, *flags])
