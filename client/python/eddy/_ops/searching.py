"""Searching and sorting, and the functions whose results' sizes depend on data. NaN sorts after all else."""

from __future__ import annotations

from typing import Literal, NamedTuple

from eddy._dtypes import int64
from eddy._ops import reductions
from eddy._ops.control_flow import check
from eddy._ops.creation import full, full_like, iota, zeros, zeros_like
from eddy._ops.elementwise import truth, where
from eddy._ops.loops import while_loop
from eddy._ops.manipulation import broadcast_to, concat, expand_dims, reshape
from eddy._ops.primitives import minimum
from eddy._tracing.graph import current_graph
from eddy._tracing.promotion import promote, to_tensor
from eddy._tracing.sizes import as_indices, as_size, one_axis, operands, times
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _position(op: str, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is not None:
        return apply(op, x, axis=one_axis(axis, x.ndim, op), keepdims=bool(keepdims))
    position = apply(op, reshape(x, -1), axis=0, keepdims=False)
    return reshape(position, (1,) * x.ndim) if keepdims else position


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first greatest, along an axis or in the flattened tensor."""
    return _position("argmax", to_tensor(x), axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first least, along an axis or in the flattened tensor."""
    return _position("argmin", to_tensor(x), axis, keepdims)


def sort(x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """Sorts along an axis. It is always stable."""
    x = to_tensor(x)
    return apply("sort", x, axis=one_axis(axis, x.ndim, "sort"), descending=bool(descending))


def argsort(x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that sort takes its elements from. Equal elements always keep their order."""
    x = to_tensor(x)
    return apply("argsort", x, axis=one_axis(axis, x.ndim, "argsort"), descending=bool(descending))


def top_k(x: TensorLike, k: Size, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The k greatest, or least, elements along an axis, in order, and their positions."""
    x, (count,) = to_tensor(x), operands([as_size(k, "k", "top_k")])
    attributes = {"axis": one_axis(axis, x.ndim, "top_k"), "descending": bool(largest)}
    return TopK(*map(Tensor, current_graph().add("top_k", [x._value, count._value], attributes)))


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are true or not 0, in row-major order."""
    x = to_tensor(x)
    if x.ndim == 0:
        raise shape_error("needs at least one axis", "nonzero")
    mask = reshape(truth(x), -1)
    count = reductions.sum(mask)
    # All the false elements go to one spare place at the end.
    places = where(mask, reductions.cumulative_sum(mask) - 1, count)
    found = zeros(count + 1, int64).at[places].set(iota(size_of(mask, 0)))
    flat = apply("slice", found, *operands([0, count]), axes=[0])
    positions = []
    for size in x.shape[:0:-1]:
        positions.append(flat % size)
        flat = flat // size
    return flat, *reversed(positions)


def searchsorted(
    x1: TensorLike, x2: TensorLike, /, *, side: Literal["left", "right"] = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Where each element of x2 would go in the sorted vector x1: before its equals, or on the "right" after them."""
    if side not in ("left", "right"):
        raise value_error(f"side must be 'left' or 'right', but is {side!r}", "searchsorted")
    ordered, sought = promote(x1, x2)
    if ordered.ndim != 1:
        raise shape_error(f"can search only a vector, not {ordered._value.type}", "searchsorted")
    if sorter is not None:
        ordered = ordered[as_indices(sorter, "searchsorted")]
    length = size_of(ordered, 0)

    def precedes(a: Tensor, b: Tensor) -> Tensor:
        return (a < b) | ((b != b) & (a == a))

    def halve(low: Tensor, high: Tensor, width: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        middle = (low + high) // 2
        probe = ordered[minimum(middle, length - 1)]
        is_later = (low < high) & (precedes(probe, sought) if side == "left" else ~precedes(sought, probe))
        return where(is_later, middle + 1, low), where(is_later, high, middle), width // 2

    start = (zeros_like(sought, int64), full_like(sought, length, int64), length)
    found: Tensor = while_loop(lambda low, high, width: width > 0, halve, start)[0]
    return found


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Repeats each part along an axis, by one count or a vector of them. With None, x is flattened first."""
    x = reshape(x, -1) if axis is None else to_tensor(x)
    axis, counts, shape = one_axis(axis or 0, x.ndim, "repeat"), as_indices(repeats, "repeat"), x.shape
    if counts.ndim == 0:
        count = as_size(counts)
        spread = broadcast_to(expand_dims(x, axis + 1), (*shape[: axis + 1], count, *shape[axis + 1 :]))
        return reshape(spread, (*shape[:axis], times(shape[axis], count), *shape[axis + 1 :]))
    counts = broadcast_to(counts, [shape[axis]])
    check(reductions.all(counts >= 0), "repeat: a count is negative")
    sources = searchsorted(reductions.cumulative_sum(counts), iota(reductions.sum(counts)), side="right")
    return apply("gather", x, sources, axis=axis)


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct elements in ascending order, where each first occurs, which each element is, and their counts."""
    x = to_tensor(x)
    flat = reshape(x, -1)
    order = argsort(flat)
    ordered = flat[order]
    is_first = reshape(concat([full(1, True), ordered[1:] != ordered[:-1]])[: size_of(flat, 0)], flat.shape)
    (starts,) = nonzero(is_first)
    inverse = zeros_like(order).at[order].set(reductions.cumulative_sum(is_first) - 1)
    counts = reductions.diff(starts, append=full(1, size_of(flat, 0)))
    return UniqueAll(ordered[starts], order[starts], reshape(inverse, x.shape), counts)


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The distinct elements in ascending order, and how often each occurs."""
    unique = unique_all(x)
    return UniqueCounts(unique.values, unique.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The distinct elements in ascending order, and which of them each element of x is."""
    unique = unique_all(x)
    return UniqueInverse(unique.values, unique.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements in ascending order."""
    return unique_all(x).values
