"""A private eddyd."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from eddy._errors import UnavailableError

_BUNDLED = Path(__file__).parents[1] / "_server/bin/eddyd"
_GREETING = "listening on "
_START_SECONDS = 60
_STOP_SECONDS = 10
# A server with a state folder writes its jobs' last checkpoints when it stops.
_DURABLE_STOP_SECONDS = 600
_LOG_TAIL_BYTES = 4000
# Where the wheels for CUDA 13 put their libraries, within the namespace package `nvidia`.
_WHEEL_FOLDERS = ("cu13/lib", "cudnn/lib", "nccl/lib")


def find_server() -> str:
    """The one in the wheel, which is of the client's own version, or else the one on PATH."""
    path = str(_BUNDLED) if _BUNDLED.is_file() else shutil.which("eddyd")
    if path is None:
        raise UnavailableError(
            "eddyd is not on PATH, and this copy of eddy is the client alone. To use a server that runs elsewhere, "
            "call eddy.connect('host:port'). For one here, install the wheel for x86-64 Linux, or in a checkout of "
            "Eddy run this under `./dev exec`"
        )
    return path


def _cuda_wheel_folders() -> list[str]:
    """Empty unless CUDA 13 is among them, since the cuDNN for CUDA 12 has the same folder and the same names."""
    spec = importlib.util.find_spec("nvidia")
    roots = list(spec.submodule_search_locations or []) if spec else []
    cuda, *others = ([str(path) for root in roots if (path := Path(root, name)).is_dir()] for name in _WHEEL_FOLDERS)
    return [path for found in (cuda, *others) for path in found] if cuda else []


def server_environment() -> dict[str, str]:
    """Offers the server the libraries of NVIDIA that pip has installed for this Python, unless the user names some."""
    environment = dict(os.environ)
    if "EDDY_CUDA_PATH" not in environment and (folders := _cuda_wheel_folders()):
        environment["EDDY_CUDA_PATH"] = ":".join(folders)
        # The wheel's NVRTC opens libnvrtc-builtins by name, and has no search path of its own.
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, [*folders, environment.get("LD_LIBRARY_PATH")]))
    return environment


class ServerProcess:
    """Starts a server that ends when this process does, however that happens, because its standard input closes."""

    def __init__(self, flags: Sequence[str], is_durable: bool = False) -> None:
        self._stop_seconds = _DURABLE_STOP_SECONDS if is_durable else _STOP_SECONDS
        command = [find_server(), "--listen=private", "--exit_on_stdin_close", "--log_calls=none", *flags]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own, Ctrl-C at the terminal interrupts a call and leaves the server running.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=server_environment(),
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise UnavailableError(f"cannot start {command[0]}: {error.strerror}") from None
        self.address = ""
        try:
            self.address = self._await_address()
        except BaseException:
            self._process.kill()
            self.stop()
            raise

    def _await_address(self) -> str:
        assert self._process.stdout is not None
        poll = select.poll()
        poll.register(self._process.stdout, select.POLLIN)
        if not poll.poll(_START_SECONDS * 1000):
            raise UnavailableError(f"eddyd did not start within {_START_SECONDS} s{self._last_words()}")
        line = self._process.stdout.readline().decode(errors="replace").strip()
        if not line.startswith(_GREETING):
            raise UnavailableError(f"eddyd did not start{f' and printed {line!r}' if line else ''}{self._last_words()}")
        return line.removeprefix(_GREETING)

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, 2) - _LOG_TAIL_BYTES))
        text = self._log.read().decode(errors="replace").strip()
        return f":\n{text}" if text else ""

    def cause_of_death(self) -> str | None:
        """How the server ended, or None if it is running."""
        status = self._process.poll()
        if status is None:
            return None
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"the private eddyd {how}{'' if self._log.closed else self._last_words()}"

    def stop(self) -> None:
        """Ends the server and waits for that. Repeats do nothing."""
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.close()
        # A forked child may still hold the pipe open.
        self._process.terminate()
        try:
            self._process.wait(self._stop_seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()
        self._log.close()
        # A server that was killed has left these.
        if self._process.returncode != 0 and self.address.startswith("unix:"):
            socket = Path(self.address.removeprefix("unix:"))
            with contextlib.suppress(OSError):
                socket.unlink()
                socket.parent.rmdir()
