"""What the oracle notices as it runs: emits, how near it comes to an edge, and gradients that cross a loop's trips."""

import contextvars
import math

import numpy as np
import torch

_active = contextvars.ContextVar("record", default=None)


class Record:
    """Collects from what runs inside its `with` block.

    Attributes:
        nudge: A relative error that inexact functions add to their results, as another library's rounding might.
            A nudged run only repeats another, so it measures neither its margin nor its loops.
        emits: Each (name, value), in order.
        margin: The least distance, relative above 1, from a point at which a result or a slope jumps.
        nearest: The function that came that near.
        loops: A list of `control.Trip` for each loop that ran.
    """

    def __init__(self, nudge=0.0):
        self.nudge = nudge
        self.emits = []
        self.margin = math.inf
        self.nearest = None
        self.loops = []

    def __enter__(self):
        self._token = _active.set(self)
        return self

    def __exit__(self, *exception):
        _active.reset(self._token)


def active():
    return _active.get()


def elements(x):
    return x.numpy(force=True) if isinstance(x, torch.Tensor) else np.asarray(x)


def nudged(x):
    record = active()
    return x * (1 + record.nudge) if record and record.nudge else x


def note_edge(function, x, edge):
    """Notes that `function` jumps where x is at `edge`. Integers are exact, and no rounding reaches NaN or infinity."""
    if (record := active()) is None or record.nudge or (x := elements(x)).dtype.kind != "f":
        return
    with np.errstate(invalid="ignore"):
        distances = np.abs(x - elements(edge)) / np.maximum(np.abs(x), 1)
    if (least := np.fmin.reduce(distances, axis=None, initial=math.inf)) < record.margin:
        record.margin, record.nearest = float(least), function


def note_steps(function, x, offset=0.0):
    """Notes that `function` jumps at each whole number plus `offset`."""
    x = elements(x)
    note_edge(function, x, np.round(x - offset) + offset)


def note_ties(function, x, axis, among=slice(None)):
    """Notes that `function` depends on the order along `axis`, of the elements that sorting puts at `among`."""
    ordered = np.moveaxis(np.sort(elements(x), axis), axis, 0)[among]
    note_edge(function, ordered[1:], ordered[:-1])


TWO_GREATEST, TWO_LEAST = slice(-2, None), slice(2)
