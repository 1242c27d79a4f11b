"""The contenders on one workload: their turns, their times, and whether their results agree with Eddy's."""

import contextlib
import math
import statistics
import threading
import time
from dataclasses import dataclass

import numpy as np
from contenders import CONTENDERS, CannotRun, Process, TooSlow
from ml_dtypes import bfloat16
from workloads import WORKLOADS

# Of the norm of each result. In f32, a relu or a pooling that rounds the other way moves a gradient by this much.
# In f64, PaddlePaddle's static graphs round Python's numbers to f32. In bf16, each rounding is off by up to 4e-3.
TOLERANCES = {np.float32: 2e-3, np.float64: 1e-6, bfloat16: 5e-2}
# Lets the last contender's threads stop spinning.
PAUSE_SECONDS = 0.25


def peers_for(workload, device):
    left_out = {
        "Eddy": True,
        # Without a while loop, Equinox would run the very code that JAX does.
        "Equinox": WORKLOADS[workload].loop != "while",
        "PaddlePaddle": device != "cpu" or WORKLOADS[workload].dtype is bfloat16,
        "CUDA graph": device == "cpu" or not WORKLOADS[workload].is_static,
    }
    return [name for name in CONTENDERS if not left_out.get(name)]


def distance(results, wanted):
    """The greatest relative difference; NaN if any is."""
    pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in zip(results, wanted, strict=True)]
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))


@dataclass(frozen=True)
class Finish:
    """A contender's median time, that of its first call, and how far its results are from Eddy's."""

    seconds: float
    first_call: float
    distance: float
    agrees: bool


class Race:
    """Contenders may be entered from several threads at once. One that fails drops out, and the rest go on.

    Attributes:
        failures: The `CannotRun` of each that has dropped out.
        trips: Those of the while loop, as Eddy counts them.
    """

    def __init__(self, workload, tiny, patience):
        self.workload, self._tiny, self._patience = workload, tiny, patience
        self.failures, self.trips = {}, None
        self._processes, self._first_calls, self._results, self._times = {}, {}, {}, {}
        self._stack, self._eddy_has_entered = contextlib.ExitStack(), threading.Event()

    def enter(self, name, device, deadline=math.inf):
        """Starts a contender, and has it compile all that it will. JAX may have to wait for Eddy's count of trips."""
        process = self._stack.enter_context(Process(self._patience, deadline))
        try:
            process.ask("start", name, self.workload, self._tiny, device)
            if name == "JAX" and WORKLOADS[self.workload].loop == "while":
                self._eddy_has_entered.wait()
                if self.trips is None:
                    raise TooSlow("Eddy did not count the trips")
            self._first_calls[name] = process.ask("first_call", self.trips)
            self._results[name] = process.ask("settled_results")
            if name == "Eddy":
                self.trips = process.ask("trips")
            self._processes[name] = process
        except CannotRun as failure:
            self.failures[name] = failure
        finally:
            if name == "Eddy":
                self._eddy_has_entered.set()

    def take_turns(self, seconds, pause=PAUSE_SECONDS, patience=math.inf, deadline=math.inf):
        """Gives each one turn. Who is cut short by the deadline keeps the times of earlier turns."""
        for name in [name for name in CONTENDERS if name in self._processes]:
            time.sleep(pause)
            self._processes[name].deadline = min(deadline, time.monotonic() + patience)
            try:
                self._times[name] = self._times.get(name, []) + self._processes[name].ask("turn", seconds)
            except CannotRun as failure:
                del self._processes[name]
                if not (name in self._times and isinstance(failure, TooSlow) and time.monotonic() >= deadline):
                    self.failures[name] = failure

    def finishes(self):
        """Of those that were timed. Without Eddy's results, none agrees."""
        finishes = {}
        for name, times in self._times.items():
            if name not in self.failures:
                off = distance(self._results[name], self._results["Eddy"]) if "Eddy" in self._results else math.nan
                agrees = off <= TOLERANCES[WORKLOADS[self.workload].dtype]
                finishes[name] = Finish(statistics.median(times), self._first_calls[name], off, agrees)
        return finishes

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stack.close()
