"""The command as a process: its statuses, signals, pipes and terminal."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.command.programs import SPIN

import eddy

pytestmark = pytest.mark.usefixtures("command")


@contextlib.contextmanager
def started(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
    environment = {**os.environ, "PYTHONPATH": str(Path(eddy.__file__).parents[1]), "TERM": "xterm", "COLUMNS": "120"}
    line = [sys.executable, "-m", "eddy", *arguments]
    with subprocess.Popen(line, stdout=stdout, stderr=stderr, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(*arguments, **streams):
    with started(*arguments, **streams) as process:
        stdout, stderr = process.communicate(timeout=60)
        return process.returncode, stdout, stderr


def test_the_status_tells_success_from_failure_and_misuse():
    assert finished("--version") == (0, f"eddy {eddy.__version__}\n", "")
    assert finished("check", "absent.eddy") == (1, "", "eddy: absent.eddy: No such file or directory\n")
    assert finished("check")[:2] == (2, "")


def test_serve_passes_every_flag_on():
    assert finished("serve", "--version") == (0, f"eddyd {eddy.__version__}\n", "")
    assert "--exit_on_stdin_close" in finished("serve", "--help")[1]


def test_an_emit_arrives_during_the_run_and_ctrl_c_ends_that(monkeypatch):
    monkeypatch.delenv("EDDY_ADDRESS")
    Path("spin.eddy").write_text(SPIN)
    # A shell's background job ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with started("run", "spin.eddy", "more=true") as process:
            assert process.stdout.readline() == "emit started: bool[] = true\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "")
            assert process.returncode == 130
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_closed_pipe_ends_an_endless_run_quietly():
    with started("run", "grow.eddy", "x=1", "w=1") as process:
        assert process.stdout.readline() == "emit v: f64[1] = [1.0]\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, "")


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "w") as full:
        assert finished("check", "grow.eddy", stdout=full) == (1, None, "eddy: No space left on device\n")


def test_a_terminal_shows_bars_for_long_transfers(command):
    np.save("x.npy", np.ones(2_000_000, np.float32))
    screen, terminal = pty.openpty()
    with started(*command.passing("f32[n]"), "x=x.npy", "-o", "y.npy", stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while chunk := file.read(4096):
                shown += chunk
        assert (process.wait(60), process.stdout.read()) == (0, "y: written to y.npy\n")
    assert b"uploading" in shown
    assert b"downloading" in shown
    assert b"8.0/8.0 MB" in shown
