"""Keyed random numbers, on a Philox-4x32-10 in NumPy (Salmon and others, "Parallel random numbers", 2011)."""

import math

import numpy as np

from .functions import argmax
from .record import elements, note_edge, nudged
from .tensor import asarray

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_WORD = 2**32 - 1
_PRECISIONS = {"f32": 24, "f64": 53}


def philox(key, counters):
    """For each i64 counter, the first two words of its block as an i64."""
    flat = np.array(elements(counters), np.int64).reshape(-1).view(np.uint64)
    a, b, c, d = flat & _WORD, flat >> 32, np.zeros_like(flat), np.zeros_like(flat)
    low, high = int(key) & _WORD, (int(key) >> 32) & _WORD
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ low, second & _WORD, (first >> 32) ^ d ^ high, first & _WORD
        low, high = (low + _KEY_STEPS[0]) & _WORD, (high + _KEY_STEPS[1]) & _WORD
    return (a | (b << 32)).view(np.int64).reshape(np.shape(elements(counters)))


def _bits(key, shape):
    shape = [int(size) for size in shape]
    return philox(key, np.arange(math.prod(shape)).reshape(shape))


def _uniform(key, shape, dtype="f64"):
    scale = 2 ** _PRECISIONS[dtype]
    return (_bits(key, shape) & (scale - 1)) / scale


def split(key, num=2):
    return asarray(philox(key, -2 - np.arange(int(num))), "i64")


def fold_in(key, data):
    return asarray(philox(philox(key, -1), data), "i64")


def uniform(key, shape, dtype):
    """The dtype is f64, as in `normal`."""
    return asarray(_uniform(key, shape), dtype)


def normal(key, shape, dtype):
    radius, angle = np.moveaxis(_uniform(key, (*shape, 2)), -1, 0)
    return nudged(asarray(np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle), dtype))


def integers(key, shape, low, high):
    return asarray(int(low) + (_bits(key, shape) & (2**63 - 1)) % (int(high) - int(low)), "i64")


def categorical(key, logits, axis=-1):
    noise = -np.log(-np.log(np.maximum(_uniform(key, logits.shape), 2.0**-54)))
    return argmax(logits + asarray(noise, "f64"), axis)


def bernoulli(key, p):
    return uniform(key, p.shape, "f64") < p


def permutation(key, x):
    """For a vector."""
    return x[asarray(np.argsort(_bits(key, x.shape), kind="stable"), "i64")]


def dropout(key, x, rate):
    draws = _uniform(key, x.shape, "f32")
    note_edge("dropout", draws, rate)
    return (x / (1 - rate)).where(asarray(draws >= elements(rate), "bool"), 0.0)
