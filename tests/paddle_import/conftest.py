"""Paddle runs once, in a process of its own, since it is slow to import and may clash with PyTorch."""

import functools
import shutil
import subprocess
import sys
import warnings

import pytest
from tests.harness.checkout import ROOT

from .cases import folder_name


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """From the name of a row or a model to the folder that has it as "model", with eager Paddle's answers."""
    root = tmp_path_factory.mktemp("paddle")
    command = [sys.executable, "-X", "faulthandler", "-m", "tests.paddle_import.record", root]
    record = functools.partial(subprocess.run, command, cwd=ROOT, capture_output=True, text=True)
    # Paddle itself crashes now and then. That process runs none of Eddy.
    if (done := record()).returncode < 0:
        warnings.warn(f"Paddle crashed, and runs again: {done.stderr[-4000:]}", stacklevel=1)
        shutil.rmtree(root)
        root.mkdir()
        done = record()
    assert done.returncode == 0, done.stderr[-4000:]

    def folder_of(name):
        folder = root / folder_name(name)
        assert not (folder / "failure.txt").exists(), (folder / "failure.txt").read_text()
        return folder

    return folder_of
