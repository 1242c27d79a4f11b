"""The contenders, each in a process of its own.

A contender's class is given "cpu" or "cuda". It has the functions that workloads call on `xp`, and these:
    prepare(workload, inputs, wrt, trips): does all that comes before a first call. `trips` is that of a while loop.
    call(): computes the loss and its gradients, waits for them, and reads the loss.
    results(): the loss and the gradients of the last call, as NumPy arrays.
    settle(): returns once nothing is left to compile.
    pid: the process that computes.
"""

import importlib
import math
import multiprocessing
import re
import time
import traceback
from pathlib import Path

from workloads import WORKLOADS

CONTENDERS = {
    "Eddy": ("with_eddy", "Eddy"),
    "PyTorch": ("with_torch", "Torch"),
    "torch.compile": ("with_torch", "CompiledTorch"),
    "JAX": ("with_jax", "Jax"),
    "Equinox": ("with_jax", "Equinox"),
    "PaddlePaddle": ("with_paddle", "Paddle"),
    "CUDA graph": ("with_torch", "GraphedTorch"),
}


class CannotRun(Exception):
    """A contender raised, died or took too long. The first line of the message says which."""


class Missing(CannotRun):
    """This machine lacks the contender, or what it needs for the device."""


class TooSlow(CannotRun):
    """A contender gave no answer in time."""


class _Session:
    """What a contender's process does when asked. Imports and the start of a server are outside every figure."""

    def start(self, name, workload, tiny, device="cpu"):
        module, kind = CONTENDERS[name]
        try:
            self.side = getattr(importlib.import_module(f"{__name__}.{module}"), kind)(device)
        except ModuleNotFoundError as error:
            raise Missing(f"{error.name} is not installed") from None
        self.workload = WORKLOADS[workload]
        self.inputs, self.wrt = self.workload.inputs(tiny)

    def first_call(self, trips):
        start = time.perf_counter()
        self.side.prepare(self.workload, self.inputs, self.wrt, trips)
        self.side.call()
        return time.perf_counter() - start

    def trips(self):
        return self.side.trips()

    def settled_results(self):
        self.side.settle()
        self.side.call()
        return self.side.results()

    def turn(self, seconds):
        """The time of each call, after one that wakes the threads and fills the caches."""
        self.side.call()
        times = []
        while sum(times) < seconds:
            start = time.perf_counter()
            self.side.call()
            times.append(time.perf_counter() - start)
        return times

    def memory_growth(self, calls):
        """The bytes by which the peak of resident memory passes its level before any input is there."""
        process = Path(f"/proc/{self.side.pid}")

        def read(field):
            return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", (process / "status").read_text())[1])

        # This starts the peak afresh.
        (process / "clear_refs").write_text("5")
        idle = read("VmRSS")
        self.first_call(None)
        self.side.settle()
        for _ in range(calls):
            self.side.call()
        return read("VmHWM") - idle


def _serve(pipe):
    session = _Session()
    while True:
        try:
            method, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((getattr(session, method)(*arguments), None))
        except Missing as error:
            pipe.send((None, error))
        except Exception as error:
            headline = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            pipe.send((None, CannotRun(f"{headline}\n{traceback.format_exc()}")))


class Process:
    """Has a new process run the methods of a `_Session`. Each gets `patience` seconds, until `deadline`."""

    def __init__(self, patience=600, deadline=math.inf):
        self.deadline = deadline
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process, self._patience = context.Process(target=_serve, args=(theirs,)), patience
        self._process.start()
        theirs.close()

    def ask(self, method, *arguments):
        seconds = max(0, min(self._patience, self.deadline - time.monotonic()))
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(seconds):
                self._process.kill()
                raise TooSlow(f"no answer to {method} within {seconds:.0f} s")
            answer, failure = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise CannotRun(f"its process ended with status {self._process.exitcode}") from None
        if failure:
            raise failure
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._pipe.close()
        self._process.join(10)
        self._process.kill()
