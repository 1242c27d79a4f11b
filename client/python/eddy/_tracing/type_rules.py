"""Result types: one function for each kind of rule in the op table, which the server checks against its own.

Branches, loops and gradients are typed where they are traced. Rules that only autodiff's ops have are left out.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eddy._dtypes import DType, as_dtype, bool_, float32, int64, promote_types
from eddy._tracing.op_table import DTYPE_SETS, OPS
from eddy._tracing.source_location import shape_error, type_error
from eddy._tracing.value_type import Dim, Dims, Symbol, ValueType, differ, show


class _Op:
    """What a rule sees. Axes among the attributes are in range and not negative, and none is left to its default."""

    def __init__(self, name: str, operands: Sequence[ValueType], sizes: Dims, attributes: Mapping[str, Any]) -> None:
        self.name = name
        self.operands = operands
        self.shapes = [operand.shape for operand in operands]
        self.sizes = sizes
        self.attributes = attributes
        self.dtype = _result_dtype(name, _checked_dtype(name, operands, attributes), attributes)

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def gives(self, shape: Sequence[Dim], depth: int = 0) -> list[ValueType]:
        return [ValueType(self.dtype, tuple(shape), depth)]

    def conflict(self, message: str) -> Exception:
        return shape_error(message, self.name)

    def require_shape(self, got: Dims, wanted: Sequence[Dim], what: str) -> None:
        if len(got) != len(wanted) or any(map(differ, got, wanted)):
            raise self.conflict(f"{what} must have shape {show(wanted)}, but has {show(got)}")


def infer(name: str, operands: Sequence[ValueType], sizes: Dims, attributes: Mapping[str, Any]) -> list[ValueType]:
    """The result types of an op. `sizes` are what its size operands stand for, with None for the constant -1."""
    return RULES[OPS[name].rule](_Op(name, operands, sizes, attributes))


def _checked_dtype(name: str, operands: Sequence[ValueType], attributes: Mapping[str, Any]) -> DType:
    info = OPS[name]
    roles = list(zip(info.operands(len(operands)), operands, strict=True))
    leaders = (operand.dtype for role, operand in roles if role.kind in ("data", "array", "any"))
    dtype: DType = next(leaders, attributes.get("dtype", int64))
    for role, operand in roles:
        wanted = {"data": dtype, "mask": bool_, "index": int64}.get(role.kind)
        if wanted is not None and (operand.depth or operand.dtype is not wanted):
            raise type_error(f"{role.name} must be a tensor of {wanted}, but is {operand}", name)
        if role.kind in ("offset", "size") and not operand.same_kind(ValueType(int64, ())):
            raise type_error(f"{role.name} must be i64[], but is {operand}", name)
        if role.kind == "element" and not operand.same_kind(
            element := operands[0]._replace(depth=operands[0].depth - 1)
        ):
            raise type_error(f"an element of this array must be {element}, but is {operand}", name)
    if dtype.name not in DTYPE_SETS[info.dtype_set]:
        raise type_error(f"needs {info.dtype_set} elements, but has {dtype}; convert them with eddy.astype", name)
    return dtype


def _result_dtype(name: str, dtype: DType, attributes: Mapping[str, Any]) -> DType:
    result = OPS[name].result_dtype
    return dtype if result == "same" else as_dtype(attributes["dtype"] if result == "attribute" else result)


def _broadcast_shapes(op: _Op, shapes: Sequence[Dims]) -> Dims:
    joint: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(joint) - len(shape)):
            if size == 1 or size == joint[axis]:
                continue
            if joint[axis] != 1 and differ(size, joint[axis]):
                raise op.conflict(f"shapes {' and '.join(map(show, shapes))} do not broadcast")
            if joint[axis] == 1 or isinstance(size, int):
                joint[axis] = size
            elif not isinstance(joint[axis], int):
                joint[axis] = None
    return tuple(joint)


def _constant(op: _Op) -> list[ValueType]:
    return [ValueType(as_dtype(op["value"].dtype), op["value"].shape)]


def _iota(op: _Op) -> list[ValueType]:
    return op.gives(op.sizes)


def _scalar(op: _Op) -> list[ValueType]:
    return op.gives(())


def _elementwise(op: _Op) -> list[ValueType]:
    return op.gives(_broadcast_shapes(op, op.shapes))


def _same(op: _Op) -> list[ValueType]:
    return op.gives(op.shapes[0], op.operands[0].depth)


def _reduce(op: _Op) -> list[ValueType]:
    picks = "axis" in op.attributes
    axes = (op["axis"],) if picks else op["axes"]
    if picks and op.shapes[0][op["axis"]] == 0:
        raise op.conflict(f"axis {op['axis']} is empty")
    sizes = enumerate(op.shapes[0])
    return op.gives([1 if axis in axes else size for axis, size in sizes if op["keepdims"] or axis not in axes])


def _top_k(op: _Op) -> list[ValueType]:
    shape = list(op.shapes[0])
    available, k = shape[op["axis"]], op.sizes[0]
    if isinstance(available, int) and isinstance(k, int) and k > available:
        raise op.conflict(f"cannot take {k} of {available} elements")
    shape[op["axis"]] = k
    return [*op.gives(shape), ValueType(int64, tuple(shape))]


def _take_along_axis(op: _Op) -> list[ValueType]:
    x, indices = op.shapes
    if len(x) != len(indices):
        raise op.conflict(f"x and the indices must have one rank, but have shapes {show(x)} and {show(indices)}")
    return op.gives(_broadcast_shapes(op, [(*x[: op["axis"]], 1, *x[op["axis"] + 1 :]), indices]))


def _matmul(op: _Op) -> list[ValueType]:
    a, b = op.shapes
    if not a or not b or differ(a[-1], b[max(len(b) - 2, 0)]):
        raise op.conflict(f"cannot multiply shapes {show(a)} and {show(b)}")
    return op.gives(_broadcast_shapes(op, [a[:-2], b[:-2]]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ()))


def _factors(shape: Dims) -> tuple[int, Counter[Symbol]]:
    return math.prod(d for d in shape if isinstance(d, int)), Counter(d for d in shape if isinstance(d, Symbol))


def _reshape(op: _Op) -> list[ValueType]:
    (have, have_symbols), (want, want_symbols) = _factors(op.shapes[0]), _factors(op.sizes)
    is_open, is_static = None in op.sizes, not have_symbols and not want_symbols
    if op.sizes.count(None) > 1:
        raise op.conflict("at most one size may be -1")
    if (want == 0 or (is_static and have % want != 0)) if is_open else (is_static and have != want):
        asked = [-1 if size is None else size for size in op.sizes]
        raise op.conflict(f"cannot reshape {show(op.shapes[0])} to {show(asked)}")
    rest: Dim = None
    if is_open and want_symbols <= have_symbols:
        left = list((have_symbols - want_symbols).elements())
        if not left and have % want == 0:
            rest = have // want
        elif len(left) == 1 and have == want:
            rest = left[0]
    return op.gives([rest if size is None else size for size in op.sizes])


def _transpose(op: _Op) -> list[ValueType]:
    return op.gives([op.shapes[0][axis] for axis in op["permutation"]])


def _broadcast(op: _Op) -> list[ValueType]:
    x = op.shapes[0]
    if len(x) > len(op.sizes) or any(a != 1 and differ(a, b) for a, b in zip(x[::-1], op.sizes[::-1], strict=False)):
        raise op.conflict(f"shape {show(x)} does not broadcast to {show(op.sizes)}")
    return op.gives(op.sizes)


def _slice(op: _Op) -> list[ValueType]:
    sizes = dict(zip(op["axes"], op.sizes, strict=True))
    return op.gives([sizes.get(axis, size) for axis, size in enumerate(op.shapes[0])])


def _slice_update(op: _Op) -> list[ValueType]:
    x, update = op.shapes[:2]
    op.require_shape(update, [None if axis in op["axes"] else size for axis, size in enumerate(x)], "the update")
    return op.gives(x)


def _add(a: Dim, b: Dim) -> Dim:
    if a == 0 or b == 0:
        return b if a == 0 else a
    return a + b if isinstance(a, int) and isinstance(b, int) else None


def _concat(op: _Op) -> list[ValueType]:
    shape = list(op.shapes[0])
    for part in op.shapes[1:]:
        op.require_shape(part, [None if axis == op["axis"] else size for axis, size in enumerate(shape)], "each part")
        for axis, size in enumerate(part):
            if axis == op["axis"]:
                shape[axis] = _add(shape[axis], size)
            elif isinstance(size, int):
                shape[axis] = size
    return op.gives(shape)


def _pad(op: _Op) -> list[ValueType]:
    op.require_shape(op.shapes[1], (), "the value")
    axes = zip(op.shapes[0], op["pad_low"], op["pad_high"], strict=True)
    return op.gives([_add(size, low + high) for size, low, high in axes])


def _gathered(op: _Op, indices: Sequence[Dims]) -> Dims:
    axis: int = op["axis"]
    return op.shapes[0][:axis] + _broadcast_shapes(op, indices) + op.shapes[0][axis + len(indices) :]


def _gather(op: _Op) -> list[ValueType]:
    return op.gives(_gathered(op, op.shapes[1:]))


def _scatter(op: _Op) -> list[ValueType]:
    op.require_shape(op.shapes[1], _gathered(op, op.shapes[2:]), "the update")
    return op.gives(op.shapes[0])


def _places(op: _Op, axis: int, size: Dim, window: Dim) -> Dim:
    """How many places a window takes along one axis of space."""
    if window == 0:
        raise op.conflict("the window is empty")
    if not isinstance(window, int):
        return None
    stride: int = op["strides"][axis]
    padding: int = op["pad_low"][axis] + op["pad_high"][axis]
    reach: int = (window - 1) * op["dilations"][axis]
    if not isinstance(size, int):
        return size if stride == 1 and reach == padding else None
    return max(0, (size + padding - reach - 1) // stride + 1)


def _slide(op: _Op, x: Dims, channels: Dim, window: Dims) -> Dims:
    return x[0], channels, *(_places(op, axis, x[axis + 2], size) for axis, size in enumerate(window))


def _all_channels(op: _Op, per_group: Dim) -> Dim:
    groups: int = op["groups"]
    return per_group * groups if isinstance(per_group, int) else per_group if groups == 1 else None


def _convolved(op: _Op, x: Dims, w: Dims) -> Dims:
    if differ(x[1], _all_channels(op, w[1])) or (isinstance(w[0], int) and w[0] % op["groups"] != 0):
        raise op.conflict(f"the channels of x {show(x)} and w {show(w)} do not suit groups={op['groups']}")
    return _slide(op, x, w[0], w[2:])


def _conv(op: _Op) -> list[ValueType]:
    return op.gives(_convolved(op, *op.shapes))


def _conv_input_grad(op: _Op) -> list[ValueType]:
    dy, w = op.shapes[:2]
    shape = (dy[0], _all_channels(op, w[1]), *op.sizes)
    op.require_shape(dy, _convolved(op, shape, w), "the input")
    return op.gives(shape)


def _pool(op: _Op) -> list[ValueType]:
    return op.gives(_slide(op, op.shapes[0], op.shapes[0][1], op["window"]))


def _attention(op: _Op) -> list[ValueType]:
    q, k, v = op.shapes
    op.require_shape(k, (*q[:-2], None, q[-1]), "k")
    op.require_shape(v, (*k[:-1], None), "v")
    batch = [next((size for size in sizes if isinstance(size, int)), sizes[0]) for sizes in zip(q, k, v, strict=True)]
    rows = (*batch[:-2], q[-2])
    return [*op.gives((*rows, v[-1])), ValueType(promote_types(op.dtype, float32), rows)]


def _segment(op: _Op) -> list[ValueType]:
    values, (offsets,) = op.shapes
    return op.gives((offsets - 1 if isinstance(offsets, int) else None, *values[1:]))


def _array_new(op: _Op) -> list[ValueType]:
    return op.gives(op.sizes, op["depth"])


def _array_unstack(op: _Op) -> list[ValueType]:
    if not op.shapes[0]:
        raise op.conflict("cannot unstack a scalar")
    return op.gives(op.shapes[0][1:], 1)


def _array_update(op: _Op) -> list[ValueType]:
    op.require_shape(op.shapes[-1], op.shapes[0], "an element")
    return _same(op)


def _array_read(op: _Op) -> list[ValueType]:
    return op.gives(op.shapes[0], op.operands[0].depth - 1)


def _array_pop(op: _Op) -> list[ValueType]:
    return _same(op) + _array_read(op)


def _array_stack(op: _Op) -> list[ValueType]:
    if op.operands[0].depth > 1:
        raise type_error("cannot stack an array of arrays", op.name)
    return op.gives((None, *op.shapes[0]))


def _effect(op: _Op) -> list[ValueType]:
    return []


RULES: dict[str, Callable[[_Op], list[ValueType]]] = {
    "constant": _constant,
    "iota": _iota,
    "scalar": _scalar,
    "elementwise": _elementwise,
    "same": _same,
    "reduce": _reduce,
    "top_k": _top_k,
    "take_along_axis": _take_along_axis,
    "matmul": _matmul,
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast": _broadcast,
    "slice": _slice,
    "slice_update": _slice_update,
    "concat": _concat,
    "pad": _pad,
    "gather": _gather,
    "scatter": _scatter,
    "conv": _conv,
    "conv_input_grad": _conv_input_grad,
    "pool": _pool,
    "attention": _attention,
    "segment": _segment,
    "array_new": _array_new,
    "array_unstack": _array_unstack,
    "array_update": _array_update,
    "array_read": _array_read,
    "array_pop": _array_pop,
    "array_stack": _array_stack,
    "effect": _effect,
}
