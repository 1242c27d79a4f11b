"""Running eddyd to its end, and the examples in the manual."""

import subprocess

from tests.docs.blocks import ROOT, blocks_in, only


def run_eddyd(*flags):
    command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def code_block(page, language, containing):
    return only(blocks_in((ROOT / page).read_text()), language, containing).text
