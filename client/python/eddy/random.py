"""Random numbers inside a traced function.

A key is an i64 scalar, and the same key always gives the same draws. Make a new one for each use, by `split` or
`fold_in`.
"""

from eddy._ops.random import (
    bernoulli,
    categorical,
    dropout,
    fold_in,
    integers,
    key,
    normal,
    permutation,
    split,
    uniform,
)

__all__ = [
    "bernoulli",
    "categorical",
    "dropout",
    "fold_in",
    "integers",
    "key",
    "normal",
    "permutation",
    "split",
    "uniform",
]
