"""The oracle for random numbers: Philox-4x32-10 in NumPy, and the draws that docs/ops.md defines on it."""

import math

import numpy as np

PRECISIONS = {"f64": 53, "f32": 24, "f16": 11, "bf16": 8}
_LOW_HALF = 0xFFFFFFFF


def philox4x32(counter, key):
    """Four words from four of counter and two of key. Each is 32 bits, held in a uint64."""
    (c0, c1, c2, c3), (k0, k1) = map(np.uint64, counter), map(np.uint64, key)
    for _ in range(10):
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & _LOW_HALF, (p0 >> 32) ^ c3 ^ k1, p0 & _LOW_HALF
        k0, k1 = (k0 + 0x9E3779B9) & _LOW_HALF, (k1 + 0xBB67AE85) & _LOW_HALF
    return c0, c1, c2, c3


def philox(key, counter):
    key, counter = (np.asarray(x, np.int64).astype(np.uint64) for x in (key, counter))
    low, high, _, _ = philox4x32((counter & _LOW_HALF, counter >> 32, 0, 0), (key & _LOW_HALF, key >> 32))
    return np.asarray(low | (high << 32)).astype(np.int64)


def _positions(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def _unit(bits, dtype):
    return np.asarray((bits & (2 ** PRECISIONS[dtype] - 1)) / 2 ** PRECISIONS[dtype])


def _working(dtype):
    return "f64" if dtype == "f64" else "f32"


def split(key, count):
    return philox(key, -2 - np.arange(count))


def fold_in(key, data):
    return philox(philox(key, -1), data)


def uniform(key, shape, dtype):
    return _unit(philox(key, _positions(shape)), dtype)


def normal(key, shape, dtype):
    u1, u2 = (_unit(philox(key, 2 * _positions(shape) + i), _working(dtype)) for i in (0, 1))
    return np.asarray(np.sqrt(-2 * np.log1p(-u1)) * np.cos(2 * np.pi * u2))


def integers(key, shape, low, high):
    return np.asarray(low + (philox(key, _positions(shape)) & (2**63 - 1)) % (high - low))


def categorical(key, logits, axis, dtype):
    u = np.maximum(uniform(key, logits.shape, _working(dtype)), 2.0 ** -PRECISIONS[_working(dtype)] / 2)
    return np.asarray(np.argmax(logits.astype(np.float64) - np.log(-np.log(u)), axis))
