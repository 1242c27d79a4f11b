"""Products of matrices and tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from eddy._ops import reductions
from eddy._ops.manipulation import moveaxis, permute_dims, reshape
from eddy._tracing.promotion import promote, to_tensor
from eddy._tracing.sizes import Axes, as_int, many_axes, one_axis, require_equal, times
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix product, by NumPy's rules for vectors and for batches."""
    return apply("matmul", *promote(x1, x2))


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """x with its last two axes swapped."""
    x = to_tensor(x)
    if x.ndim < 2:
        raise shape_error(f"needs matrices, but has {x._value.type}", "matrix_transpose")
    return moveaxis(x, -1, -2)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The dot products along an axis. The other axes broadcast."""
    a, b = (moveaxis(x, one_axis(axis, x.ndim, "vecdot"), -1) for x in promote(x1, x2))
    require_equal(size_of(a, -1), size_of(b, -1), "the vectors differ in size", "vecdot")
    return reductions.sum(a * b, -1, dtype=a.dtype)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | tuple[Axes, Axes] = 2) -> Tensor:
    """Sums products over the last `axes` axes of x1 and the first of x2, or over two lists of axes."""
    a, b = promote(x1, x2)
    if not isinstance(axes, Sequence):
        count = as_int(axes, "axes", "tensordot")
        if count < 0:
            raise value_error(f"axes cannot be negative, but is {count}", "tensordot")
        axes = (range(-count, 0), range(count))
    summed_a, summed_b = many_axes(axes[0], a.ndim, "tensordot"), many_axes(axes[1], b.ndim, "tensordot")
    if len(summed_a) != len(summed_b):
        raise value_error("the two lists of axes must be equally long", "tensordot")
    for i, j in zip(summed_a, summed_b, strict=True):
        require_equal(size_of(a, i), size_of(b, j), "the summed axes differ in size", "tensordot")
    free_a = tuple(i for i in range(a.ndim) if i not in summed_a)
    free_b = tuple(i for i in range(b.ndim) if i not in summed_b)
    product = _as_matrix(a, free_a, summed_a) @ _as_matrix(b, summed_b, free_b)
    return reshape(product, [size_of(a, i) for i in free_a] + [size_of(b, i) for i in free_b])


def _as_matrix(x: Tensor, rows: tuple[int, ...], columns: tuple[int, ...]) -> Tensor:
    one: Size = 1
    shape = [functools.reduce(times, (size_of(x, i) for i in axes), one) for axes in (rows, columns)]
    return reshape(permute_dims(x, rows + columns), shape)
