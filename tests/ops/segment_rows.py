"""Rows for ragged batches."""

import itertools

import numpy as np
import torch

from .single_op import Exactly, Row, random

ORACLES = {
    "segment_sum": lambda rows: rows.sum(0),
    "segment_mean": lambda rows: rows.sum(0) / max(len(rows), 1),
    "segment_max": lambda rows: rows.amax(0),
}


def segments(op, label, values, offsets, **options):
    def oracle(values, _):
        parts = [ORACLES[op](values[start:end]) for start, end in itertools.pairwise(offsets)]
        return torch.stack(parts) if parts else values

    return Row(op, label, [values, np.array(offsets)], oracle, **options)


def ids(label, offsets):
    wanted = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return Row("segment_ids", label, [np.array(offsets), offsets[-1]], lambda *_: wanted)


ROWS = [
    ids("uneven", [0, 2, 3, 7]),
    ids("empty segments everywhere", [0, 0, 0, 2, 2, 2, 3, 3, 3]),
    ids("no rows", [0, 0]),
    ids("no segments", [0]),
    *(
        segments(op, *case)
        for op in ORACLES
        for case in [
            ("vector", random(7), [0, 2, 3, 7]),
            ("rank 3", random(4, 2, 3), [0, 3, 4]),
            ("one row", random(1, 1), [0, 1]),
            ("empty rows", random(3, 0), [0, 1, 3]),
            ("no segments", random(0, 2), [0]),
        ]
    ),
    *(
        segments(op, *case)
        for op in ("segment_sum", "segment_mean")
        for case in [("empty segments", random(3, 2), [0, 0, 2, 2, 3, 3]), ("no rows", random(0, 2), [0, 0, 0])]
    ),
    segments("segment_max", "ties", Exactly([3, 1, 3, 3, 2, 2]), [0, 4, 6], smooth=False),
    segments(
        "segment_max", "minus infinity", Exactly([-np.inf, -np.inf, 1]), [0, 2, 3], smooth=False, floats_only=True
    ),
]
