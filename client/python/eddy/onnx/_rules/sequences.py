"""Sequences and optionals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import eddy
from eddy._dtypes import float32
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import ceil_divide, merge_axes
from eddy._ops.loops import _Loop
from eddy._ops.slicing import Span, take_spans
from eddy._tracing.sizes import least, one_axis, require_equal
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy._tracing.tensor_array import TensorArray
from eddy.onnx import _values
from eddy.onnx._node import Node, Rule, Subgraph
from eddy.onnx._rules.movement import cut
from eddy.onnx._tensors import dtype_of
from eddy.onnx._values import Listed, Maybe

# A tensor is split into more parts than this by a loop.
_MOST_LISTED = 64


def _sequence(node: Node) -> Listed | TensorArray:
    if not isinstance(value := node.inputs[0], Listed | TensorArray):
        raise ValueError("input 0 must be a sequence")
    return value


def _array(sequence: Listed | TensorArray, rank: int | None = None, *, loose: bool = False) -> TensorArray:
    array = _values.traced(sequence, rank, loose=loose)
    assert isinstance(array, TensorArray)
    return array


def _length(sequence: Listed | TensorArray) -> Size:
    return len(sequence.items) if isinstance(sequence, Listed) else sequence.size()


def _position(node: Node, index: int, length: Size, *, past_end: bool = False) -> Size:
    """Counted from the front."""
    (position,) = node.sizes(index)
    is_valid = (-length <= position) & ((position <= length) if past_end else (position < length))
    if is_valid is not True:
        eddy.check(is_valid, f"{node.op}: the position is out of range")
    if is_valid is False:
        # That is an error only if it runs.
        return eddy.asarray(position)
    if isinstance(position, int):
        return position + length if position < 0 else position
    return eddy.where(position < 0, position + length, position)


def _copied(source: TensorArray, start: Size, stop: Size, target: TensorArray) -> TensorArray:
    result: TensorArray = eddy.fori_loop(start, stop, lambda i, so_far: so_far.append(source.read(i)), target)
    return result


def _empty_like(array: TensorArray) -> TensorArray:
    return TensorArray(array.dtype, [None] * len(array.element_shape))


def _at(node: Node) -> Any:
    sequence, (position,) = _sequence(node), node.sizes(1)
    if (
        isinstance(sequence, Listed)
        and isinstance(position, int)
        and -len(sequence.items) <= position < len(sequence.items)
    ):
        return sequence.items[position]
    return _array(sequence).read(position)


def _insert(node: Node) -> Listed | TensorArray:
    sequence, item = _sequence(node), node.tensor(1)
    if item.dtype is not sequence.dtype:
        raise ValueError(f"a sequence of {sequence.dtype} cannot hold {item.dtype}")
    length = _length(sequence)
    position = _position(node, 2, length, past_end=True) if node.has(2) else length
    if isinstance(sequence, Listed) and isinstance(position, int):
        return replace(sequence, items=(*sequence.items[:position], item, *sequence.items[position:]))
    if _values.rank_of(sequence) not in (None, item.ndim):
        raise Unsupported("a sequence of tensors of different ranks")
    if not node.has(2):
        return _array(sequence, loose=True).append(item)
    array = _array(sequence, item.ndim)
    return _copied(array, position, length, _copied(array, 0, position, _empty_like(array)).append(item))


def _erase(node: Node) -> Listed | TensorArray:
    sequence = _sequence(node)
    length = _length(sequence)
    position = _position(node, 1, length) if node.has(1) else length - 1
    if isinstance(sequence, Listed) and isinstance(position, int) and sequence.items:
        items = (*sequence.items[:position], *sequence.items[position + 1 :])
        return replace(sequence, items=items, rank=_values.rank_of(sequence))
    array = _array(sequence)
    if not node.has(1):
        return array.pop()[0]
    return _copied(array, position + 1, length, _copied(array, 0, position, _empty_like(array)))


def _split(node: Node) -> Listed | TensorArray:
    x, split = node.tensor(0), node.optional(1)
    axis = one_axis(node["axis"], x.ndim, node.op)
    total = size_of(x, axis)
    if split is None:
        if isinstance(total, int) and total <= _MOST_LISTED:
            parts = cut(x, axis, [1] * total, node.op) if node["keepdims"] else eddy.unstack(x, axis)
            return Listed(x.dtype, tuple(parts), x.ndim - (not node["keepdims"]))
        rows = eddy.moveaxis(x, axis, 0)
        return TensorArray.unstack(eddy.expand_dims(rows, axis + 1) if node["keepdims"] else rows)
    if split.ndim == 0:
        (each,) = node.sizes(1)
        if not isinstance(each, int) or each < 1:
            eddy.check(each > 0, "SplitToSequence: the length of a part must be above 0")
            each = eddy.asarray(each)
        count = ceil_divide(total, each)
        if isinstance(count, int) and count <= _MOST_LISTED:
            lengths = [least(each, total - i * each) for i in range(count)]
            return Listed(x.dtype, tuple(cut(x, axis, lengths, node.op)), x.ndim)
        split = eddy.minimum(each, total - eddy.arange(count) * each)
    elif isinstance(count := size_of(split, 0), int) and count <= _MOST_LISTED:
        return Listed(x.dtype, tuple(cut(x, axis, node.sizes(1), node.op)), x.ndim)

    def step(state: tuple[Tensor, TensorArray], length: Tensor) -> tuple[tuple[Tensor, TensorArray], None]:
        start, parts = state
        return (start + length, parts.append(take_spans(x, {axis: Span(start, length)}))), None

    empty = TensorArray(x.dtype, [None if i == axis else size for i, size in enumerate(x.shape)])
    (end, array), _ = eddy.scan(step, (eddy.asarray(0), empty), eddy.astype(split, "i64"))
    require_equal(end, total, "the parts do not add up to the axis", node.op)
    assert isinstance(array, TensorArray)
    return array


def _concat(node: Node) -> Tensor:
    sequence = _sequence(node)
    if isinstance(sequence, Listed) and sequence.items:
        return (eddy.stack if node["new_axis"] else eddy.concat)(sequence.items, node["axis"])
    array = _array(sequence, 1)
    if node["new_axis"]:
        return eddy.moveaxis(array.stack(), 0, node["axis"])
    axis = one_axis(node["axis"], len(array.element_shape), node.op)
    if array.element_shape[axis] is not None:
        return merge_axes(eddy.moveaxis(array.stack(), 0, axis), axis, axis + 2)

    def place(i: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        start, joined = state
        part = array.read(i)
        return start + size_of(part, axis), eddy.dynamic_update_slice(joined, part, [start], [axis])

    eddy.check(array.size() > 0, "ConcatFromSequence: the sequence is empty")
    shape = list(array.read(0).shape)
    shape[axis] = eddy.fori_loop(
        0, array.size(), lambda i, total: total + size_of(array.read(i), axis), eddy.asarray(0)
    )
    result: Tensor = eddy.fori_loop(0, array.size(), place, (eddy.asarray(0), eddy.zeros(shape, array.dtype)))[1]
    return result


def _map(node: Node) -> list[Any]:
    body: Subgraph = node["body"]
    count = _length(_sequence(node))
    inputs = [value if isinstance(value, Tensor) else _array(value) for value in node.inputs]
    for value in inputs[1:]:
        if isinstance(value, TensorArray):
            require_equal(count, value.size(), "the sequences differ in length", node.op)
    results: list[Tensor] = []

    def step(i: Tensor) -> tuple[Tensor]:
        results[:] = body.run([value if isinstance(value, Tensor) else value.read(i) for value in inputs], i)
        return (i + 1,)

    loop = _Loop(step, (eddy.asarray(0),), node.op)
    for result in results:
        loop.collect(result)
    return list(loop.run(lambda i: i < count)[1:])


def _optional(node: Node) -> Maybe:
    if node.has(0):
        return _values.present(node.inputs[0])
    inner = _values.declared(node["type"])
    return Maybe(replace(inner, depth=inner.depth + 1).empty())


def _has_element(node: Node) -> Tensor:
    value = node.inputs[0] if node.has(0) else None
    return eddy.asarray(_length(value.items) > 0 if isinstance(value, Maybe) else value is not None)


RULES: dict[str, Rule] = {
    "ConcatFromSequence": _concat,
    "Optional": _optional,
    "OptionalGetElement": lambda node: _values.content(node.inputs[0]),
    "OptionalHasElement": _has_element,
    "SequenceAt": _at,
    "SequenceConstruct": lambda node: Listed(node.tensor(0).dtype, tuple(node.tensors())),
    "SequenceEmpty": lambda node: Listed(dtype_of(node["dtype"]) if node.get("dtype") else float32),
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda node: eddy.asarray(_length(_sequence(node))),
    "SequenceMap": _map,
    "SplitToSequence": _split,
}
