"""The determinant, by Gaussian elimination."""

from __future__ import annotations

import eddy
from eddy._importing.ops.shapes import merge_axes, product, widened
from eddy._ops.creation import iota
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Tensor, size_of


def det(x: Tensor) -> Tensor:
    """The determinant of each matrix in the last two axes.

    The pivot is the greatest of all that is left. So a pivot of 0 comes only when there is nothing more to eliminate,
    and the gradient is right at singular matrices too.
    """
    if x.ndim < 2:
        raise ValueError(f"needs matrices, but has a tensor of rank {x.ndim}")
    size = size_of(x, -1)
    require_equal(size_of(x, -2), size, "the matrices are not square", "det")
    matrices = eddy.reshape(widened(x), [product(x.shape[:-2]), size, size])

    def eliminate(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        rest, result = state
        count = size_of(rest, 1)
        place = eddy.argmax(abs(merge_axes(rest, 1)), axis=1)[:, None, None]
        row, column = place // count, place % count
        others = iota(count - 1)
        rows, columns = others[:, None] + (others[:, None] >= row), others + (others >= column)
        top, below = eddy.take_along_axis(rest, row, 1), eddy.take_along_axis(rest, rows, 1)
        pivot = eddy.take_along_axis(top, column, 2)
        factors = eddy.take_along_axis(below, column, 2) / eddy.where(pivot == 0, 1, pivot)
        signed = eddy.where((row + column) % 2 == 0, pivot, -pivot)
        return eddy.take_along_axis(below - factors * top, columns, 2), result * signed[:, 0, 0]

    _, result = eddy.fori_loop(0, size, eliminate, (matrices, eddy.ones([size_of(matrices, 0)], matrices.dtype)))
    return eddy.astype(eddy.reshape(result, x.shape[:-2]), x.dtype)
