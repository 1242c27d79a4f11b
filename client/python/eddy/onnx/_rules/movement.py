"""Ops that reshape, cut and join."""

from __future__ import annotations

from collections.abc import Sequence

import eddy
from eddy._importing import known
from eddy._importing.ops import shapes
from eddy._ops.slicing import Span, span_of, take_spans
from eddy._tracing.sizes import greatest, is_known, least, many_axes, minus, one_axis, plus, proved_equal, require_equal
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.onnx._node import Node, Rule

# Exporters write the limits of i64 for a bound that is left out.
_FAR = 2**62
# To ONNX Runtime these ends mean the edge in either direction.
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


def _axes(node: Node) -> list[int] | None:
    return node.ints(1, "axes") if node.has(1) else node.get("axes")


def _reshape(node: Node) -> Tensor:
    return shapes.reshape(node.tensor(0), node.sizes(1), zero_copies=not node.get("allowzero"))


def _flatten(node: Node) -> Tensor:
    x, axis = node.tensor(0), node["axis"]
    if abs(axis) > x.ndim:
        raise ValueError(f"axis {axis} is out of range for rank {x.ndim}")
    return eddy.reshape(x, [shapes.product(x.shape[:axis]), shapes.product(x.shape[axis:])])


def _squeeze(node: Node) -> Tensor:
    x, axes = node.tensor(0), _axes(node)
    if axes is None:
        for size in x.shape:
            if isinstance(size, Tensor):
                eddy.check(
                    size != 1, "Squeeze: a dynamic size is 1, which changes the rank; load with `sizes` for that"
                )
        axes = [axis for axis, size in enumerate(x.shape) if is_known(size, 1)]
    return eddy.squeeze(x, sorted({one_axis(axis, x.ndim, node.op) for axis in axes}))


def _transpose(node: Node) -> Tensor:
    x = node.tensor(0)
    return eddy.permute_dims(x, node.get("perm", range(x.ndim)[::-1]))


def _tile(node: Node) -> Tensor:
    x, counts = node.tensor(0), node.sizes(1)
    if len(counts) != x.ndim:
        raise ValueError(f"it needs {x.ndim} repeats, but has {len(counts)}")
    return eddy.tile(x, counts)


def _span(start: Size, end: Size, step: int, length: Size) -> Span:
    is_to_edge = isinstance(end, int) and (end in _OPEN_ENDS or (end >= _FAR if step > 0 else end <= -_FAR))
    if step < 0:
        # Where Python would take nothing from before the front, ONNX starts at the front.
        first = None if is_known(start, -1) else start if known.is_natural(start) else greatest(start, -length)
    else:
        first = None if is_known(start, 0) else start
    if first is None and step == 1 and isinstance(end, Tensor) and known.is_natural(end):
        return Span(0, length if proved_equal(end, length) else least(end, length))
    return span_of(slice(first, None if is_to_edge else end, step), length)


def _positions(start: Size, end: Size, step: Tensor, length: Size) -> Tensor:
    """For a step whose sign is not known."""
    lowest = -eddy.astype(step < 0, "i64")
    first, last = (eddy.where(bound < 0, bound + length, bound) for bound in map(eddy.asarray, (start, end)))
    first = eddy.minimum(eddy.maximum(first, 0), length + lowest)
    if isinstance(end, int) and end in _OPEN_ENDS:
        last = eddy.where(step < 0, -1, length)
    return eddy.arange(first, eddy.clip(last, lowest, length + lowest), step)


def _slice(node: Node) -> Tensor:
    x, starts, ends = node.tensor(0), node.sizes(1), node.sizes(2)
    axes = many_axes(node.ints(3, "axes") if node.has(3) else range(len(starts)), x.ndim, node.op)
    steps: Sequence[Size] = node.sizes(4) if node.has(4) else [1] * len(starts)
    spans = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(step, int):
            spans[axis] = _span(start, end, step, size_of(x, axis))
        else:
            x = eddy.take(x, _positions(start, end, step, size_of(x, axis)), axis)
    return take_spans(x, spans)


def cut(x: Tensor, axis: int, lengths: Sequence[Size], op: str) -> list[Tensor]:
    """Consecutive parts of these lengths, which must use all of the axis."""
    start: Size = 0
    parts = []
    for length in lengths:
        parts.append(take_spans(x, {axis: Span(start, length)}))
        start = plus(start, length)
    require_equal(start, size_of(x, axis), "the parts do not add up to the axis", op)
    return parts


def _split(node: Node) -> list[Tensor]:
    x, count = node.tensor(0), node.output_count
    axis = one_axis(node["axis"], x.ndim, node.op)
    lengths = node.sizes(1) if node.has(1) else node.get("split")
    if not lengths:
        total = size_of(x, axis)
        each = shapes.ceil_divide(total, count)
        lengths = [each] * (count - 1) + [minus(total, each * (count - 1)) if node.version >= 18 else each]
    if len(lengths) != count or node.get("num_outputs", count) != count:
        raise ValueError(f"it has {count} outputs, but another number of parts")
    return cut(x, axis, lengths, node.op)


def _trilu(node: Node) -> Tensor:
    (k,) = node.sizes(1) if node.has(1) else [0]
    return (eddy.triu if node["upper"] else eddy.tril)(node.tensor(0), k)


def _reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.tensors()
    time = node["time_axis"]
    if {time, node["batch_axis"]} != {0, 1}:
        raise ValueError("of its time and batch axes, one must be 0 and the other 1")
    require_equal(size_of(lengths, 0), size_of(x, 1 - time), "there must be one length for each sequence", node.op)
    eddy.check(eddy.all((lengths >= 0) & (lengths <= size_of(x, time))), "ReverseSequence: a length is out of range")
    steps = eddy.arange(size_of(x, time))[:, None]
    sources = eddy.where(steps < lengths, lengths - 1 - steps, steps)
    return eddy.reshape(eddy.take_along_axis(x, shapes.along(sources.T if time else sources, 0, x.ndim), time), x.shape)


RULES: dict[str, Rule] = {
    "Concat": lambda node: eddy.concat(node.tensors(), node["axis"]),
    "Expand": lambda node: shapes.broadcast_with(node.tensor(0), node.sizes(1)),
    "Flatten": _flatten,
    "Gather": lambda node: eddy.take(node.tensor(0), node.tensor(1), node["axis"]),
    "Identity": lambda node: node.inputs[0],
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _trilu,
    "Unsqueeze": lambda node: eddy.expand_dims(node.tensor(0), _axes(node) or []),
}
