"""The inputs that rows and models name, at two sizes."""

import zlib

import numpy as np

SIZES = [{"n": 3, "t": 5, "h": 8, "w": 7}, {"n": 5, "t": 3, "h": 9, "w": 12}]
KINKS = np.array([-100, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 100], np.float32)


def _normal(rng, shape):
    return rng.standard_normal(shape, np.float32)


def _uniform(low, high):
    return lambda rng, shape: rng.uniform(low, high, shape).astype(np.float32)


def _integers(low, high, dtype=np.int64):
    return lambda rng, shape: rng.integers(low, high, shape, dtype)


def _with_kinks(rng, shape):
    return np.concatenate([KINKS[None], 3 * _normal(rng, (shape[0] - 1, len(KINKS)))])


# A letter in a shape is a size that is dynamic in the saved model.
INPUTS = {
    "x": (["n", 4], _normal),
    "y": (["n", 4], _normal),
    "v": ([4], _normal),
    "c": ([], _normal),
    "z": (["n", len(KINKS)], _with_kinks),
    "p": (["n", 4], _uniform(0.1, 0.9)),
    "q": (["n", 4], _uniform(0.1, 0.9)),
    "d": (["n", 4], lambda rng, shape: rng.standard_normal(shape)),
    "seq": (["n", "t", 4], _normal),
    "memory": (["n", "h", 4], _normal),
    "line": (["n", 4, "w"], _normal),
    "image": (["n", 4, "h", "w"], _normal),
    "fixed": ([2, 4, 6, 8], _normal),
    "volume": (["n", 2, 5, "h", "w"], _normal),
    "strip": (["n", 3, 16, "w"], _normal),
    "grid": (["n", "t", 3, 2], _uniform(-1.3, 1.3)),
    "theta": (["n", 2, 3], _normal),
    "a": (["n", 4], _integers(-9, 10)),
    "b": (["n", 4], _integers(1, 4, np.int64)),
    "small": (["n", 4], _integers(-9, 10, np.int32)),
    "i": (["n"], _integers(0, 3)),
    "j": (["n"], _integers(0, 4)),
    "k": ([], _integers(1, 3)),
    "ids": (["n", "t"], _integers(0, 6)),
    "lengths": (["n"], _integers(1, 4)),
    "m": (["n", 4], lambda rng, shape: rng.random(shape) < 0.5),
}


def sample(name, sizes):
    shape, draw = INPUTS[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), *sizes.values()])
    return np.asarray(draw(rng, tuple(sizes.get(size, size) for size in shape)))
