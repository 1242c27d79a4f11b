"""Gathering and scattering by elements and by tuples of indices. A negative index counts from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import eddy
from eddy._dtypes import Kind
from eddy._importing.ops.shapes import along, merge_axes, product
from eddy._ops.creation import iota
from eddy._ops.slicing import Span, take_spans
from eddy._tracing.sizes import as_indices, one_axis, require_equal
from eddy._tracing.tensor import Size, Tensor, apply, size_of

# With "none" the last of repeated positions wins. The mean of integers is rounded down.
Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


def _corner(x: Tensor, like: Tensor, but: int | None = None) -> Tensor:
    """The first elements of x, as many on each axis as `like` has."""
    if x.ndim != like.ndim:
        raise ValueError(f"the indices must have rank {x.ndim}, but have rank {like.ndim}")
    return take_spans(x, {axis: Span(0, size_of(like, axis)) for axis in range(x.ndim) if axis != but})


def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """PyTorch's gather: the result has the shape of the indices, which may be smaller than x on the other axes."""
    axis = one_axis(axis, x.ndim, "gather")
    return eddy.take_along_axis(_corner(x, indices, but=axis), indices, axis)


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: Reduction = "none", *, include_self: bool = True
) -> Tensor:
    """The converse of gather_elements. The updates may be a scalar, or larger than the indices."""
    axis = one_axis(axis, x.ndim, "scatter")
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices must have rank {x.ndim}, but have rank {indices.ndim}")
    updates = _corner(updates, indices) if updates.ndim else updates
    every = [
        as_indices(indices, "scatter") if i == axis else along(iota(size), i, x.ndim)
        for i, size in enumerate(indices.shape)
    ]
    return scatter(x, every, eddy.broadcast_to(updates, indices.shape), reduction, include_self=include_self)


def _components(indices: Tensor, rank: int) -> list[Tensor]:
    count = size_of(indices, -1) if indices.ndim else None
    if not isinstance(count, int) or count > rank:
        raise ValueError(f"the last axis of the indices must have a static size of at most {rank}")
    return list(eddy.unstack(as_indices(indices, "gather"), -1))


def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """The parts of x that the tuples along the last axis of the indices name, after `batch_dims` shared axes."""
    if not 0 <= batch_dims < max(indices.ndim, 1):
        raise ValueError(f"{batch_dims} batch axes do not suit indices of rank {indices.ndim}")
    components = _components(indices, x.ndim - batch_dims)
    batch = [along(iota(size_of(x, axis)), axis, indices.ndim - 1) for axis in range(batch_dims)]
    if not components:
        spaced = eddy.expand_dims(x, range(batch_dims, indices.ndim - 1))
        return eddy.broadcast_to(spaced, [*indices.shape[:-1], *x.shape[batch_dims:]])
    return apply("gather", x, *batch, *components, axis=0)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: Reduction = "none") -> Tensor:
    """The converse of gather_nd, without batch axes."""
    if components := _components(indices, x.ndim):
        return scatter(x, components, updates, reduction)
    whole = scatter(eddy.expand_dims(x, 0), [eddy.zeros(indices.shape[:-1], "i64")], updates, reduction)
    return eddy.squeeze(whole, 0)


def scatter(
    x: Tensor,
    indices: Sequence[Tensor],
    updates: Tensor,
    reduction: Reduction = "none",
    *,
    axis: int = 0,
    include_self: bool = True,
) -> Tensor:
    """Combines the updates with x[..., *indices, ...].

    Args:
        x: Of any dtype.
        indices: For `axis` and those after it. They broadcast together.
        updates: Of exactly the shape of what the indices select.
        reduction: How an element and its updates combine.
        axis: The first axis that is indexed.
        include_self: Whether an element that has updates takes part in its reduction.
    """
    indices = [as_indices(index, "scatter") for index in indices]
    updates, axis = eddy.astype(updates, x.dtype), one_axis(axis, x.ndim, "scatter")

    def put(op: str, target: Tensor, values: Tensor | float) -> Tensor:
        spread = values if isinstance(values, Tensor) else eddy.full(updates.shape, values, target.dtype)
        return apply(op, target, spread, *indices, axis=axis)

    if reduction == "none":
        return put("scatter", x, updates)
    if x.dtype._kind == Kind.BOOL:
        counts = scatter(eddy.astype(x, "i64"), indices, updates, reduction, axis=axis, include_self=include_self)
        return counts != 0
    is_float = x.dtype._kind == Kind.FLOAT
    if reduction == "min":
        # Negating the least integer would overflow.
        flip = eddy.negative if is_float else eddy.bitwise_invert
        return flip(scatter(flip(x), indices, flip(updates), "max", axis=axis, include_self=include_self))
    if not include_self:
        least = -math.inf if is_float else eddy.iinfo(x.dtype).min
        x = put("scatter", x, {"max": least, "mul": 1}.get(reduction, 0))
    if reduction in ("add", "max"):
        return put(f"scatter_{reduction}", x, updates)
    if reduction == "mean":
        counts = put("scatter_add", eddy.full(x.shape, int(include_self), "i64"), 1)
        total, divisor = put("scatter_add", x, updates), eddy.astype(eddy.maximum(counts, 1), x.dtype)
        return total / divisor if is_float else total // divisor
    if reduction != "mul":
        raise ValueError(f"there is no reduction {reduction!r}")
    size = product(x.shape)
    targets = apply("gather", eddy.reshape(iota(size), x.shape), *indices, axis=axis)
    for have, wanted in zip(updates.shape, targets.shape, strict=True):
        require_equal(have, wanted, "the updates and the indexed elements differ in size", "scatter")
    return x * eddy.reshape(_products(merge_axes(targets, 0), merge_axes(updates, 0), size), x.shape)


def _products(targets: Tensor, factors: Tensor, size: Size) -> Tensor:
    """The product of each target's factors, by a scan that doubles its stride. Logarithms would fail at 0."""
    order = eddy.argsort(targets)
    targets, places = eddy.take(targets, order), iota(size_of(order, 0))

    def joins(stride: Tensor) -> Tensor:
        return (places >= stride) & (eddy.take(targets, eddy.maximum(places - stride, 0)) == targets)

    def step(running: Tensor, stride: Tensor) -> tuple[Tensor, Tensor]:
        earlier = eddy.take(running, eddy.maximum(places - stride, 0))
        return running * eddy.where(joins(stride), earlier, 1), stride * 2

    running, _ = eddy.while_loop(lambda _, stride: eddy.any(joins(stride)), step, (eddy.take(factors, order), 1))
    return eddy.ones([size], factors.dtype).at[targets].set(running)


def one_hot(indices: Tensor, depth: Size, axis: int = -1) -> Tensor:
    """Bools with a new axis of size `depth`. An index outside 0 to depth - 1, a negative one too, gives no true."""
    rank = indices.ndim + 1
    axis = one_axis(axis, rank, "one_hot")
    return eddy.expand_dims(as_indices(indices, "one_hot"), axis) == along(iota(depth), axis, rank)
