"""Paddle runs once, in a process of its own, since it is slow to import and may clash with PyTorch."""

import subprocess
import sys
from pathlib import Path

import pytest

from .cases import folder_name


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """From the name of a row or a model to the folder that has it as "model", with eager Paddle's answers."""
    root = tmp_path_factory.mktemp("paddle")
    command = [sys.executable, "-X", "faulthandler", "-m", "tests.paddle_import.record", root]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]

    def folder_of(name):
        folder = root / folder_name(name)
        assert not (folder / "failure.txt").exists(), (folder / "failure.txt").read_text()
        return folder

    return folder_of
