"""Operators that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import along, expand, product, reshape
from eddy._ops.slicing import Span, span_of, take_spans
from eddy._tracing.sizes import as_size, greatest, is_known, least, minus, one_axis, plus, require_equal, times
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.torch._import.call import Call, Rules, axes_of, cast, from_zero, with_an_axis

# What export writes for a slice without an end.
_NO_END = 2**63 - 1


def _is_same(a: Any, b: Any) -> bool:
    """Whether two of PyTorch's sizes have one formula. Comparing the sizes themselves would add a guard."""
    return bool(_formula(a) == _formula(b))


def _formula(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def _view(call: Call, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    def settled(size: Size, example: Any) -> Size:
        if not is_known(size, -1):
            return size
        # With the size itself for the -1, it stays known, and an empty x works too.
        same = (size_of(x, axis) for axis, have in enumerate(call.example(0).shape) if _is_same(have, example))
        return example if isinstance(example, int) else next(same, -1)

    return reshape(x, list(map(settled, sizes, call.results[0].shape)))


def _squeeze(call: Call, x: Tensor, dims: int | Sequence[int]) -> Tensor:
    axes = () if dims == [] else axes_of(x, dims)
    for axis in axes:
        if isinstance(size := size_of(x, axis), Tensor) and not _is_same(call.example(0).shape[axis], 1):
            eddy.check(size != 1, "squeeze: the model was exported for a size other than 1, and so keeps this axis")
    return eddy.squeeze(x, [axis for axis in axes if _is_same(call.example(0).shape[axis], 1)])


def _key(start: Size | None, end: Size | None, step: Size) -> slice:
    if isinstance(step, Tensor):
        raise Unsupported("a step known only at run time")
    is_open = end is None or is_known(end, _NO_END)
    return slice(None if start is None or is_known(start, 0) else start, None if is_open else end, step)


def _slice(call: Call, x: Tensor, axis: int, start: Size | None, end: Size | None, step: Size) -> Tensor:
    axis, key = one_axis(axis, x.ndim, "slice"), _key(start, end, step)
    example = call.results[0].shape[axis]
    # Export has found that the slice fits, and so its size can stay known.
    if isinstance(key.stop, Tensor) and key.start is None and key.step == 1 and _is_same(call.example(3), example):
        return take_spans(x, {axis: Span(0, key.stop)})
    span = span_of(key, size_of(x, axis))
    # It finds that 2 elements fit without any guard.
    return take_spans(x, {axis: span._replace(size=example) if isinstance(example, int) and example != 2 else span})


def _on_axis(x: Tensor, axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * one_axis(axis, x.ndim, "indexing"), key)


def _split_with_sizes(call: Call, x: Tensor, sizes: Sequence[Size], axis: int) -> list[Tensor]:
    axis, parts = one_axis(axis, x.ndim, "split"), []
    start: Size = 0
    for size in sizes:
        parts.append(take_spans(x, {axis: Span(start, as_size(size))}))
        start = plus(start, size)
    require_equal(start, size_of(x, axis), "the parts do not add up to the whole", "split")
    return parts


def _concat(call: Call, parts: Sequence[Tensor], axis: int) -> Tensor:
    # An empty vector may stand beside tensors of any rank.
    kept = [cast(x, call.dtype) for x in parts if x.ndim == call.results[0].ndim]
    for x in parts:
        if x.ndim != call.results[0].ndim:
            require_equal(size_of(x, 0), 0, "the parts differ in rank", "cat")
    return eddy.concat(kept, axis if kept[0].ndim > 1 else 0)


def _diagonal_places(x: Tensor, offset: int, first: int, second: int) -> tuple[Tensor, tuple[Any, ...]]:
    """x with the two axes last, and the key of their diagonal."""
    x, row, column = eddy.moveaxis(x, (first, second), (-2, -1)), max(-offset, 0), max(offset, 0)
    places = eddy.arange(greatest(least(minus(size_of(x, -2), row), minus(size_of(x, -1), column)), 0))
    return x, (..., plus(places, row), plus(places, column))


def _diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x, key = _diagonal_places(x, offset, first, second)
    return x[key]


def _diagonal_scatter(call: Call, x: Tensor, source: Tensor, offset: int, first: int, second: int) -> Tensor:
    x, key = _diagonal_places(x, offset, first, second)
    return eddy.moveaxis(x.at[key].set(cast(source, x.dtype)), (-2, -1), (first, second))


def _unfold(call: Call, x: Tensor, axis: int, size: Size, step: Size) -> Tensor:
    if not x.ndim:
        return with_an_axis(x)[:size]
    axis = one_axis(axis, x.ndim, "unfold")
    starts = eddy.arange((size_of(x, axis) - size) // step + 1) * step
    return eddy.moveaxis(eddy.take(x, starts[:, None] + eddy.arange(size), axis), axis + 1, -1)


def _memory_order(call: Call) -> list[int]:
    """The axes of the first argument from the slowest to the fastest, if its elements fill their memory."""
    example = call.example(0)

    def hint(size: Any) -> int:
        return (size.node.hint or 2) if isinstance(size, torch.SymInt) else int(size)

    order, count = sorted(range(example.ndim), key=lambda axis: -hint(example.stride(axis))), 1
    for axis in reversed(order):
        if hint(example.shape[axis]) > 1 and hint(example.stride(axis)) != count:
            raise Unsupported("a view that skips or repeats elements")
        count *= hint(example.shape[axis])
    return order


def _storage_offset(call: Call, *_: Any) -> int:
    offset = call.example(0).storage_offset()
    if not isinstance(offset, int):
        raise Unsupported("a view whose offset is known only at run time")
    return offset


def _stride(call: Call, x: Tensor, axis: int) -> Size:
    order = _memory_order(call)
    return product(size_of(x, later) for later in order[order.index(axis % x.ndim) + 1 :])


def _strided_places(call: Call, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None) -> Tensor:
    places = eddy.asarray(0 if offset is None else minus(offset, _storage_offset(call)))
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places += along(eddy.asarray(times(eddy.arange(size), stride)), axis, len(sizes))
    return from_zero(places, "as_strided")


def _as_strided(call: Call, x: Tensor, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None) -> Tensor:
    memory = eddy.reshape(eddy.permute_dims(x, _memory_order(call)), [x.size])
    return eddy.take(memory, _strided_places(call, sizes, strides, offset), 0)


def _as_strided_scatter(call: Call, x: Tensor, new: Tensor, *layout: Any) -> Tensor:
    order = _memory_order(call)
    memory = eddy.permute_dims(x, order)
    changed = eddy.reshape(memory, [x.size]).at[_strided_places(call, *layout)].set(cast(new, x.dtype))
    return eddy.moveaxis(eddy.reshape(changed, memory.shape), range(x.ndim), order)


def _resize(call: Call, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    if _memory_order(call) != sorted(range(x.ndim)) or not call.results[0].is_contiguous():
        raise Unsupported("a tensor that is not contiguous")
    count = product(sizes)
    grown = eddy.concat([eddy.reshape(x, [x.size]), eddy.zeros([greatest(count - x.size, 0)], x.dtype)])
    return eddy.reshape(grown[:count], sizes)


def _repeat_interleave(call: Call, counts: Tensor, total: Size | None) -> Tensor:
    sources = eddy.repeat(eddy.arange(size_of(counts, 0)), counts)
    return sources if total is None else eddy.reshape(sources, [total])


def _roll(call: Call, x: Tensor, shifts: Sequence[Size], dims: Sequence[int]) -> Tensor:
    return eddy.roll(with_an_axis(x), shifts, dims or None)


RULES: Rules = {
    "alias clone lift_fresh_copy": lambda call, x: x,
    "view _unsafe_view": _view,
    "expand": lambda call, x, sizes: expand(x, sizes),
    "permute": lambda call, x, dims: eddy.permute_dims(x, dims),
    "unsqueeze": lambda call, x, axis: eddy.expand_dims(x, axis),
    "squeeze.dim squeeze.dims": _squeeze,
    "slice.Tensor": _slice,
    "slice_scatter": lambda call, x, new, axis, *key: x.at[_on_axis(x, axis, _key(*key))].set(cast(new, x.dtype)),
    "select.int": lambda call, x, axis, index: eddy.take(x, index, axis),
    "select_scatter": lambda call, x, new, axis, index: x.at[_on_axis(x, axis, index)].set(cast(new, x.dtype)),
    "split_with_sizes": _split_with_sizes,
    "cat": _concat,
    "flip": lambda call, x, dims: eddy.flip(with_an_axis(x), dims),
    "roll": _roll,
    "repeat": lambda call, x, counts: eddy.tile(x, counts),
    "repeat_interleave.Tensor": _repeat_interleave,
    "tril": lambda call, x, k: eddy.tril(x, k),
    "triu": lambda call, x, k: eddy.triu(x, k),
    "diagonal": _diagonal,
    "diagonal_scatter": _diagonal_scatter,
    "unfold": _unfold,
    "as_strided": _as_strided,
    "as_strided_scatter": _as_strided_scatter,
    "resize": _resize,
    "sym_stride.int": _stride,
    "sym_storage_offset": _storage_offset,
}
