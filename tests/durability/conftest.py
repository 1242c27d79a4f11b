"""A server on a state folder, which the tests kill and start again."""

import contextlib
import shutil
import sqlite3
import subprocess

import numpy as np
import pytest

import eddy


class Host:
    """One folder, and the server that has it open."""

    def __init__(self, root):
        self.folder, self._root, self.process = root / "state", root, None

    def command(self):
        flags = ["--threads=2", f"--state_dir={self.folder}", "--log_calls=none"]
        return ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", *flags]

    def start(self, *flags):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*self.command(), *flags], stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        greeting = self.process.stdout.readline()
        assert greeting.startswith("listening on "), self.process.stderr.read()
        self.address = greeting.split()[-1]
        self.client = eddy.connect(self.address)
        return self.client

    def _end(self, end):
        """Returns its status, and what it logged."""
        process, self.process = self.process, None
        end(process)
        _, log = process.communicate(timeout=60)
        self.client.close()
        return process.returncode, log

    def kill(self):
        status, log = self._end(subprocess.Popen.kill)
        assert status == -9, log
        return log

    def stop(self):
        status, log = self._end(subprocess.Popen.terminate)
        assert status == 0, log
        return log

    def crash(self):
        self.kill()
        return self.start()

    def refusal(self):
        """What a server says that does not start."""
        result = subprocess.run(self.command(), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    def files(self):
        return {path.name for path in (self.folder / "tensors").iterdir()}

    def named_files(self):
        """By role. It reads a copy, so that a transaction that was cut short is left for the server to find."""
        copy = self._root / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.folder, copy, ignore=shutil.ignore_patterns("tensors"))
        with contextlib.closing(sqlite3.connect(copy / "eddy.sqlite")) as database:
            return {
                role: self.folder / "tensors" / name for role, name in database.execute("SELECT role, name FROM files")
            }


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path)
    yield made
    if made.process is not None:
        made.stop()


@pytest.fixture
def counter():
    """Creates a job whose every weight is the sum of the `x` that were contributed, one to a step."""

    def create(client, size=3, name="counter", **settings):
        program = eddy.trace(
            lambda w, x: -eddy.sum(w) * x, {"x": eddy.Spec("f64", [])}, parameters={"w": np.zeros(size)}
        )
        return client.create_job(name, program, optimizer=eddy.optim.SGD(1.0), **settings)

    return create
