"""Runs eddyd to its end."""

import subprocess


def run_eddyd(*flags):
    command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
