"""A gradient that has only some rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from eddy._dtypes import Array
from eddy._errors import OutOfRangeError


class SparseRows(NamedTuple):
    """The rows of a gradient that may differ from 0. Both parts are NumPy arrays, or with `resident` remote tensors.

    Attributes:
        indices: Which rows these are: a vector of i64 that rises strictly, from 0 or above.
        rows: The gradient of each.
    """

    indices: Any
    rows: Any

    def to_dense(self, row_count: int) -> Array:
        """The whole gradient of an input with so many rows, as a NumPy array."""
        indices, rows = np.asarray(self.indices), np.asarray(self.rows)
        needed = int(indices.max(initial=-1)) + 1
        if row_count < needed:
            message = f"the gradient needs at least {needed} rows, but row_count is {row_count}"
            raise OutOfRangeError(message, reason="INDEX_OUT_OF_RANGE")
        dense = np.zeros((row_count, *rows.shape[1:]), rows.dtype)
        dense[indices] = rows
        return dense
