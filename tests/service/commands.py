"""Running eddyd to its end, and the examples in the manual."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_eddyd(*flags):
    command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def code_block(page, language, containing):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    (block,) = (block for block in blocks if containing in block)
    return block
