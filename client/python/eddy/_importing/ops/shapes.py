"""Reshaping and broadcasting to sizes that may turn out to be -1 or 0, and arithmetic on shapes."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import eddy
from eddy._dtypes import float32, promote_types
from eddy._importing.known import is_natural
from eddy._tracing.sizes import greatest, is_known, plus, proved_equal, times
from eddy._tracing.tensor import Size, Tensor, apply, size_of


def product(sizes: Iterable[Size]) -> Size:
    """The product, with the ints multiplied while tracing."""
    one: Size = 1
    return functools.reduce(times, sorted(sizes, key=lambda size: isinstance(size, Tensor)), one)


def ceil_divide(size: Size, divisor: Size) -> Size:
    """size / divisor, rounded up, for a divisor above 0."""
    return size if is_known(divisor, 1) else plus(size, divisor - 1) // divisor


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """x, shaped so that in a broadcast against a tensor of this rank its first axis meets `axis`."""
    return eddy.reshape(x, [*x.shape, *[1] * (rank - axis % rank - x.ndim)])


def merge_axes(x: Tensor, start: int, stop: int | None = None) -> Tensor:
    """x with the axes start:stop made into one. Unlike a reshape to -1, it works for an empty x."""
    shape = list(x.shape)
    shape[start:stop] = [product(shape[start:stop])]
    return eddy.reshape(x, shape)


def widened(x: Tensor) -> Tensor:
    """x in f32, or in f64 if it is that."""
    return eddy.astype(x, promote_types(x.dtype, float32))


def reshape(x: Tensor, sizes: Sequence[Size], *, zero_copies: bool = False) -> Tensor:
    """As eddy.reshape, but a traced size may also turn out to be the -1.

    Args:
        x: The elements.
        sizes: The result's shape.
        zero_copies: Whether 0 stands for the size of the same axis of x, as in ONNX and Paddle. A traced size that was
            computed from shapes stands for itself even then, so that it keeps its name.
    """
    wanted = list(sizes)
    unsure = [axis for axis, size in enumerate(wanted) if isinstance(size, Tensor) and not is_natural(size)]
    for axis, size in enumerate(wanted if zero_copies else ()):
        if is_known(size, 0):
            if axis >= x.ndim:
                raise ValueError(f"size {axis} is 0, which copies a size, but the input has rank {x.ndim}")
            wanted[axis] = size_of(x, axis)
        elif axis in unsure and axis < x.ndim:
            wanted[axis] = eddy.where(size == 0, size_of(x, axis), size)
    if unsure and not any(is_known(size, -1) for size in wanted):
        rest = product(x.shape) // greatest(eddy.abs(product(wanted)), 1)
        for axis in unsure:
            wanted[axis] = eddy.where(wanted[axis] == -1, rest, wanted[axis])
    return eddy.reshape(x, wanted)


def expand(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Broadcasts x to the sizes, of which -1 keeps that of x, as in PyTorch and Paddle."""
    if len(sizes) < x.ndim:
        raise ValueError(f"cannot expand a tensor of rank {x.ndim} to {len(sizes)} sizes")
    wanted = list(sizes)
    for axis in range(-x.ndim, 0):
        size = wanted[axis]
        if is_known(size, -1):
            wanted[axis] = size_of(x, axis)
        elif isinstance(size, Tensor) and not is_natural(size):
            wanted[axis] = eddy.where(size == -1, size_of(x, axis), size)
    return eddy.broadcast_to(x, wanted)


def broadcast_with(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Broadcasts x against a tensor of these sizes, so that a size of 1 keeps that of x, as in ONNX's Expand."""
    wanted: list[Size] = [*[1] * (x.ndim - len(sizes)), *sizes]
    for axis in range(-x.ndim, 0):
        wanted[axis] = joint_size(size_of(x, axis), wanted[axis])
    return eddy.broadcast_to(x, wanted)


def joint_size(a: Size, b: Size) -> Size:
    """The size that two sizes broadcast to. It is an error if there is none."""
    if is_known(b, 1) or proved_equal(a, b):
        return a
    if is_known(a, 1):
        return b
    if isinstance(a, int) and isinstance(b, int):
        raise ValueError(f"the sizes {a} and {b} do not broadcast")
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return apply("broadcast_size", a, b)
    static, traced = (a, b) if isinstance(a, int) else (b, a)
    eddy.check((traced == static) | (traced == 1), f"a size does not broadcast against {static}")
    return static
