"""Real servers whose CUDA device runs on the emulator, and what the emulator counts."""

import contextlib
import mmap
import os
import struct
import subprocess
from collections import namedtuple
from types import SimpleNamespace

import pytest

import eddy

# In the order of emulator/counters.h.
Counters = namedtuple(
    "Counters",
    "stream_syncs event_waits kernel_launches graph_launches graph_instantiations cublas_calls cudnn_calls "
    "attention_calls copies_to_device copies_to_host allocations frees live_device_bytes nvrtc_compilations violations "
    "fail_next_launch",
)
_FORMAT = f"<{len(Counters._fields)}q"


class EmulatedServer:
    def __init__(self, folder, *flags, **environment):
        path, self._log = folder / "counters", folder / "log"
        path.write_bytes(bytes(struct.calcsize(_FORMAT)))
        with path.open("r+b") as file:
            self._counters = mmap.mmap(file.fileno(), 0)
        command = ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", "--threads=2", "--device=cuda"]
        command += [f"--cuda_path={os.environ['EDDY_EMULATOR']}", "--kernel_cache=", *flags]
        environment = os.environ | {"EDDY_EMULATOR_COUNTERS": str(path)} | environment
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
            )
        greeting = self.process.stdout.readline()
        assert greeting.startswith("listening on "), self.log()
        self.address = greeting.split()[-1]
        self.client = eddy.connect(self.address)

    def log(self):
        return self._log.read_text()

    def counters(self):
        return Counters(*struct.unpack(_FORMAT, self._counters))

    @contextlib.contextmanager
    def counting(self):
        """Gives an object that afterwards has what each counter gained."""
        before, gains = self.counters(), SimpleNamespace()
        yield gains
        for name, old, new in zip(Counters._fields, before, self.counters(), strict=True):
            setattr(gains, name, new - old)

    def fail_next_launch(self, error):
        struct.pack_into("<q", self._counters, 8 * Counters._fields.index("fail_next_launch"), error)

    def stop(self):
        """Unless it has ended already, it must end cleanly, with nothing left on the device and no call refused."""
        self.client.close()
        was_running = self.process.poll() is None
        self.process.communicate(timeout=60)
        if was_running:
            counters = self.counters()
            assert (self.process.returncode, counters.violations, counters.live_device_bytes) == (0, 0, 0), self.log()


@pytest.fixture
def start_gpu(tmp_path_factory):
    """Starts servers with the given flags, and variables of the environment."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **environment):
            server = EmulatedServer(tmp_path_factory.mktemp("gpu"), *flags, **environment)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def gpu(start_gpu):
    return start_gpu()
