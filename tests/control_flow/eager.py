"""The oracle: enough of Eddy's tracing interface, run at once on PyTorch in f64.

A test's function takes this module or `eddy` as its first argument, `e`.
"""

import torch
from torch import abs, cos, exp, log, sin, sqrt, stack, tanh, where, zeros_like

__all__ = ["abs", "cos", "exp", "log", "sin", "sqrt", "stack", "tanh", "where", "zeros_like"]

_DTYPES = {"f64": torch.float64, "i64": torch.int64}


class Tensor(torch.Tensor):
    """Adds `x.at[key]`. PyTorch passes the class on to the results of its functions."""

    @property
    def at(self):
        return _Update(self)


class _Update:
    def __init__(self, target, key=None):
        self._target, self._key = target, key

    def __getitem__(self, key):
        return _Update(self._target, key)

    def set(self, value):
        updated = self._target.clone()
        updated[self._key] = value
        return updated

    def add(self, value):
        return self.set(self._target[self._key] + value)


class TensorArray:
    def __init__(self, dtype, element_shape=(), *, depth=1, elements=()):
        self._element_shape = element_shape
        self.elements = tuple(elements)

    @staticmethod
    def unstack(x):
        return TensorArray("f64", x.shape[1:], elements=x)

    def _with(self, elements):
        return TensorArray("f64", self._element_shape, elements=elements)

    def size(self):
        return asarray(len(self.elements), "i64")

    def read(self, index):
        return self.elements[index]

    def write(self, index, x):
        if index == len(self.elements):
            return self.append(x)
        elements = list(self.elements)
        elements[index] = x
        return self._with(elements)

    def append(self, x):
        return self._with([*self.elements, x])

    def pop(self):
        return self._with(self.elements[:-1]), self.elements[-1]

    def stack(self):
        return (
            stack(self.elements) if self.elements else zeros([0, *(size or 0 for size in self._element_shape)], "f64")
        )


def cond(predicate, if_true, if_false):
    return if_true() if predicate else if_false()


def switch(index, branches, default=None):
    return branches[index]() if default is None or 0 <= index < len(branches) else default()


def while_loop(more, step, state):
    while more(*state):
        state = step(*state)
    return tuple(state)


def asarray(x, dtype):
    return torch.as_tensor(x, dtype=_DTYPES[dtype]).as_subclass(Tensor)


astype = asarray


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def full(shape, value, dtype):
    return asarray(value, dtype).expand(tuple(shape)).clone()


def stop_gradient(x):
    return x.detach()


def sum(x, axis=None):
    return x.sum(axis)


def mean(x):
    return x.mean()


def argmax(x, axis):
    return x.argmax(axis)


def concat(parts):
    return torch.cat(parts)


def flip(x):
    return x.flip(list(range(x.ndim)))


def cumulative_sum(x):
    return x.cumsum(0)


def broadcast_to(x, shape):
    return x.expand(shape)


def take(x, indices, axis):
    return x.movedim(axis, 0)[indices].movedim(0, axis)
