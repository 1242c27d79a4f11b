"""Rows for the random ops whose draws are the same in every dtype. test_random_floats.py has the others."""

import numpy as np
import torch

from . import philox
from .single_op import Exactly, Row, random

KEYS = np.array([0, 1, -1, 2**32, 2**63 - 1, -(2**63), 0x0123456789ABCDEF])
KEY = -0x1234567890ABCDEF


def _dropout(x, rate, key):
    kept = torch.tensor(philox.uniform(key, x.shape, "f32")) >= rate
    return x * kept / (1 - rate)


def _integers(label, low, high, *sizes):
    def oracle(key, *_):
        return philox.integers(key, sizes, low, high)

    return Row("random_integers", label, [KEY, low, high, *sizes], oracle)


ROWS = [
    *(
        Row(op, label, operands, oracle)
        for op, oracle in [("philox", philox.philox), ("random_fold_in", philox.fold_in)]
        for label, operands in [
            ("scalars", [KEY, 2**40 + 3]),
            ("one key", [KEY, np.arange(-2, 35)]),
            ("every pair", [KEYS[:, None], KEYS]),
            ("empty", [KEY, KEYS[:0]]),
        ]
    ),
    *(Row("random_split", f"in {count}", [KEY, count], philox.split) for count in (0, 1, 5)),
    _integers("scalar", 0, 10),
    _integers("around zero", -3, 4, 5, 7),
    _integers("one value", 2**63 - 2, 2**63 - 1, 3),
    _integers("widest", -(2**63), -1, 9),
    _integers("empty", 0, 2, 3, 0),
    Row("dropout", "matrix", [random(4, 5), Exactly(0.25), KEY], _dropout),
    Row("dropout", "scalar", [random(), Exactly(0.5), KEY], _dropout),
    Row("dropout", "empty", [random(0, 2), Exactly(0.5), KEY], _dropout),
    Row("dropout", "of none", [random(9), Exactly(0), KEY], _dropout, smooth=False),
]
