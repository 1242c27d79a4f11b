"""Elementwise functions. Those with a jump or a kink note how near it they come."""

import torch
from torch import isfinite, isnan, pow, where

from .record import note_edge, note_steps, nudged

# fmt: off
__all__ = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "clip", "cos", "cosh", "erf", "exp",
    "expm1", "floor", "isfinite", "isnan", "log", "log1p", "maximum", "minimum", "pow", "relu", "round", "sigmoid",
    "sign", "signbit", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "where",
]
# fmt: on


def _inexact(function):
    return lambda *operands: nudged(function(*operands))


def _edged_at_zero(function):
    def apply(x):
        note_edge(function.__name__, x, 0)
        return function(x)

    return apply


def _stepped(function, offset=0.0):
    def apply(x):
        note_steps(function.__name__, x, offset)
        return function(x.detach())

    return apply


def _chooser(function):
    def apply(a, b):
        note_edge(function.__name__, a, b)
        return function(a, torch.as_tensor(b, dtype=a.dtype))

    return apply


sin, cos, tan, asin, acos, atan = map(_inexact, [torch.sin, torch.cos, torch.tan, torch.asin, torch.acos, torch.atan])
sinh, cosh, tanh = map(_inexact, [torch.sinh, torch.cosh, torch.tanh])
asinh, acosh, atanh, atan2 = map(_inexact, [torch.asinh, torch.acosh, torch.atanh, torch.atan2])
exp, expm1, log, log1p = map(_inexact, [torch.exp, torch.expm1, torch.log, torch.log1p])
erf, sigmoid = map(_inexact, [torch.erf, torch.sigmoid])
abs, relu, sign, signbit, sqrt = map(_edged_at_zero, [torch.abs, torch.relu, torch.sign, torch.signbit, torch.sqrt])
floor, ceil, trunc = map(_stepped, [torch.floor, torch.ceil, torch.trunc])
round = _stepped(torch.round, 0.5)
maximum, minimum = map(_chooser, [torch.maximum, torch.minimum])


def clip(x, low, high):
    return minimum(maximum(x, low), high)
