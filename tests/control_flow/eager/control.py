"""Branches, loops and effects, as plain Python."""

import torch

from . import record
from .tensor import asarray, leaves, map_leaves, zeros

__all__ = ["check", "cond", "emit", "fori_loop", "scan", "switch", "while_loop"]


def cond(predicate, if_true, if_false):
    return if_true() if predicate else if_false()


def switch(index, branches, default=None):
    return branches[index]() if default is None or 0 <= index < len(branches) else default()


def emit(name, value):
    if active := record.active():
        active.emits.append((name, value))


def check(condition, message):
    assert condition, message


class Trip:
    """Watches the gradient of the carried values that one trip of a loop computes with.

    The trip gets aliases of them, and an alias that it only hands on is replaced by its original. So a hook on an alias
    sees what passed through this trip's own ops, and nothing else.

    Attributes:
        has_gradient: A gradient other than 0 passed through this trip to a carried value.
        feeds_previous: That value was one that the previous trip computed.
    """

    def __init__(self, previous):
        self.has_gradient = self.feeds_previous = False
        self._computed_before = previous._computed if previous else set()
        self._computed = set()

    def run(self, step, state):
        originals = {}

        def alias(x):
            if not (isinstance(x, torch.Tensor) and x.requires_grad):
                return x
            watched, is_from_previous = x.view_as(x), id(x) in self._computed_before
            watched.register_hook(lambda gradient: self._see(gradient, is_from_previous))
            originals[id(watched)] = x
            return watched

        aliases = map_leaves(alias, state)
        following = step(aliases)
        self._computed = {id(x) for x in leaves(following) if id(x) not in originals}
        return map_leaves(lambda x: originals.get(id(x), x), following)

    def _see(self, gradient, is_from_previous):
        if gradient is not None and gradient.any():
            self.has_gradient = True
            self.feeds_previous |= is_from_previous


def _loop(more, step, state):
    """Repeats `state = step(state)` while `more(state)`."""
    active, trips = record.active(), []
    is_watched = active and not active.nudge
    if is_watched:
        active.loops.append(trips)
    while more(state):
        if is_watched:
            trips.append(Trip(trips[-1] if trips else None))
        state = trips[-1].run(step, state) if is_watched else step(state)
    return state


def while_loop(more, step, state, max_trips=None):
    def counted(state):
        assert max_trips is None or state[0] < max_trips, "too many trips"
        return state[0] + 1, step(*state[1])

    return tuple(_loop(lambda state: more(*state[1]), counted, (0, state))[1])


def fori_loop(lower, upper, body, init):
    def step(state):
        return state[0] + 1, body(asarray(state[0], "i64"), state[1])

    return _loop(lambda state: state[0] < int(upper), step, (int(lower), init))[1]


def scan(f, init, xs=None, length=None, reverse=False):
    """`f` gives one tensor a trip beside the carry, or None. Where there may be no trip, that is an f64 scalar."""
    count = int(length) if xs is None else len(leaves(xs)[0])
    ys = [None] * count

    def step(trip, carry):
        i = count - 1 - int(trip) if reverse else int(trip)
        carry, ys[i] = f(carry, map_leaves(lambda x: x[i], xs))
        return carry

    carry = fori_loop(0, count, step, init)
    if not ys:
        return carry, zeros([0], "f64")
    return carry, None if ys[0] is None else torch.stack(ys)
