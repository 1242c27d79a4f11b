"""What is known, while tracing, about the elements of small tensors.

ONNX and Paddle compute shapes as tensors. Following those computations back to constants and to the sizes of other
tensors keeps static sizes static, and equal sizes provably equal.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddy._dtypes import Array, Kind, int64
from eddy._importing.errors import Unsupported
from eddy._ops.manipulation import reshape, stack
from eddy._tracing.graph import Op, Value
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import as_size
from eddy._tracing.tensor import Size, Tensor, apply

# Computations on larger tensors are left to the server.
_MOST_ELEMENTS = 256

_NUMPY: dict[str, Callable[..., Any]] = {
    name: getattr(np, name)
    for name in (
        *("negative", "abs", "sign", "floor", "ceil", "round", "trunc", "sqrt", "bitwise_invert"),
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum"),
        *("bitwise_and", "bitwise_or", "bitwise_xor"),
        *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    )
} | {"select": np.where, "stop_gradient": np.asarray}
_REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
# Sums and products do so too in i64. Narrower ones may wrap around.
_KEEP_NATURAL = ("floor_divide", "remainder", "minimum", "select")
# Each comparison of a size with a negative number.
_WITH_NEGATIVE = dict.fromkeys(("equal", "less", "less_equal"), False) | dict.fromkeys(
    ("not_equal", "greater", "greater_equal"), True
)


class _Cell(NamedTuple):
    """An element that is known only at run time. `make` traces it, so that one which nobody wants leaves no op."""

    make: Callable[[], Tensor]
    is_natural: bool = False


def constant(x: Tensor) -> Array | None:
    """The elements of `x`, if they follow from constants and static sizes alone."""
    op = x._value.op
    if op is not None and op.name == "constant":
        return np.asarray(op.attributes["value"])
    cells = _cells(x._value)
    if cells is None or any(isinstance(cell, _Cell) for cell in cells.flat):
        return None
    return cells.astype(x.dtype.dtype)


def required_constant(x: Tensor, what: str) -> Array:
    value = constant(x)
    if value is None:
        raise Unsupported(f"{what} known only at run time")
    return value


def sizes(x: Tensor) -> list[Size]:
    """The elements of an integer tensor of static shape, in row-major order: ints where they are known."""
    cells = _cells(x._value)
    if cells is None and isinstance(x.size, int):
        raise Unsupported(f"a list of more than {_MOST_ELEMENTS} sizes")
    if cells is None:
        raise Unsupported("a list of sizes whose length is known only at run time")
    return [as_size(cell.make()) if isinstance(cell, _Cell) else int(cell) for cell in cells.flat]


def is_natural(size: Size) -> bool:
    """Whether it is proved not to be negative."""
    if isinstance(size, int):
        return size >= 0
    cells = _cells(size._value)
    return cells is not None and all(map(_is_natural, cells.flat))


def as_vector(sizes: Sequence[Size]) -> Tensor:
    if all(isinstance(size, int) for size in sizes):
        return to_tensor(np.array(sizes, np.int64))
    return stack([to_tensor(size, int64) for size in sizes])


def _static_shape(value: Value) -> tuple[int, ...] | None:
    shape = tuple(dim for dim in value.type.shape if isinstance(dim, int))
    is_small = not value.type.depth and shape == value.type.shape and math.prod(shape) <= _MOST_ELEMENTS
    return shape if is_small else None


def _cells(root: Value) -> Array | None:
    """An array of NumPy scalars and `_Cell`s. A chain of ops may be too long for recursion."""
    if _static_shape(root) is None:
        return None
    found: dict[Value, Array] = {}
    pending = [root]
    while pending:
        value = pending[-1]
        op = value.op
        is_followed = op is not None and op.name in _RULES and all(_static_shape(v) is not None for v in op.operands)
        operands = op.operands if op is not None and is_followed else ()
        if missing := [operand for operand in operands if operand not in found]:
            pending += missing
        elif pending.pop() not in found:
            cells = _evaluate(op, value, [found[v] for v in operands]) if op is not None and is_followed else None
            found[value] = _opaque(value) if cells is None else cells
    return found[root]


def _evaluate(op: Op, result: Value, operands: list[Array]) -> Array | None:
    """An op that would fail is left for the server to report, should it ever run."""
    try:
        with np.errstate(all="raise"):
            cells = _RULES[op.name](op, result, *operands)
    except (ArithmeticError, IndexError, ValueError, _Unknown):
        return None
    return cells if cells.shape == result.type.shape else None


class _Unknown(Exception):
    pass


def _array(cells: Sequence[Any], shape: Sequence[int]) -> Array:
    return np.fromiter(cells, object, len(cells)).reshape(shape)


def _known(array: Any) -> Array:
    array = np.asarray(array)
    return _array(list(array.flat), array.shape)


def _integers(cells: Array) -> Array:
    if any(isinstance(cell, _Cell) for cell in cells.flat):
        raise _Unknown
    return cells.astype(np.int64)


def _opaque(value: Value) -> Array:
    x, shape = Tensor(value), _static_shape(value) or ()
    if isinstance(value.as_size, int):
        return _known(np.int64(value.as_size))
    if not shape:
        return _array([_Cell(lambda: x, value.is_axis_size)], ())
    makers = [functools.partial(lambda i: reshape(x, -1)[i], i) for i in range(math.prod(shape))]
    return _array([_Cell(functools.cache(make)) for make in makers], shape)


def _is_natural(cell: Any) -> bool:
    return cell.is_natural if isinstance(cell, _Cell) else bool(cell >= 0)


def _traced(name: str, cells: Sequence[Any], result: Value, is_natural: bool, **attributes: Any) -> _Cell:
    def make() -> Tensor:
        if not result.type.shape and result.op is not None and result.op.name == name:
            return Tensor(result)
        operands = [cell.make() if isinstance(cell, _Cell) else to_tensor(np.asarray(cell)) for cell in cells]
        return apply(name, *operands, **attributes)

    return _Cell(functools.cache(make), is_natural)


def _combined(name: str, result: Value, *cells: Any) -> Any:
    """One element of an elementwise op."""
    first, *others = cells
    if not any(isinstance(cell, _Cell) for cell in cells):
        return np.asarray(_NUMPY[name](*cells))[()]
    if name == "select" and not isinstance(first, _Cell):
        return others[0] if first else others[1]
    if result.type.dtype._kind == Kind.FLOAT:
        return _traced(name, cells, result, False)
    if len(others) == 1 and not isinstance(second := others[0], _Cell):
        if name in _WITH_NEGATIVE and _is_natural(first) and second < 0:
            return np.bool_(_WITH_NEGATIVE[name])
        if name in ("less", "greater_equal") and _is_natural(first) and second == 0:
            return np.bool_(_WITH_NEGATIVE[name])
        if (name in ("add", "subtract") and second == 0) or (name in ("multiply", "floor_divide") and second == 1):
            return first
    if name == "multiply" and any(not isinstance(cell, _Cell) and cell == 0 for cell in cells):
        return result.type.dtype.dtype.type(0)
    naturals = list(map(_is_natural, others if name == "select" else cells))
    keeps = name in _KEEP_NATURAL or (name in ("add", "multiply") and result.type.dtype is int64)
    is_natural = (all(naturals) and keeps) or (any(naturals) and name == "maximum")
    return _traced(name, cells, result, is_natural)


def _elementwise(op: Op, result: Value, *operands: Array) -> Array:
    spread = np.broadcast_arrays(*operands)
    rows = zip(*(each.flat for each in spread), strict=True)
    return _array([_combined(op.name, result, *row) for row in rows], spread[0].shape)


def _cast(op: Op, result: Value, x: Array) -> Array:
    source, target = op.operands[0].type.dtype, result.type.dtype

    def one(cell: Any) -> Any:
        if not isinstance(cell, _Cell):
            if source._kind == Kind.FLOAT and target._kind == Kind.INTEGER:
                # Unlike astype, this raises where the server would saturate.
                return target.dtype.type(int(cell))
            return np.asarray(cell).astype(target.dtype)[()]
        return _traced("cast", [cell], result, cell.is_natural and target is int64, dtype=target)

    return _array(list(map(one, x.flat)), x.shape)


def _reduction(op: Op, result: Value, x: Array) -> Array:
    if x.size == 0 or math.prod(shape := _static_shape(result) or ()) != 1 or result.type.dtype._kind == Kind.FLOAT:
        raise _Unknown
    return _array([functools.reduce(functools.partial(_combined, _REDUCTIONS[op.name], result), x.flat)], shape)


def _slice(op: Op, result: Value, x: Array, *bounds: Array) -> Array:
    axes = op.attributes["axes"]
    steps = op.attributes.get("steps") or [1] * len(axes)
    for axis, step, start, size in zip(axes, steps, bounds, bounds[len(axes) :], strict=False):
        positions = _integers(start) + step * np.arange(int(_integers(size)))
        if (positions < 0).any():
            raise _Unknown
        x = np.take(x, positions, axis)
    return x


def _gather(op: Op, result: Value, x: Array, *indices: Array) -> Array:
    key = (slice(None),) * (op.attributes["axis"] % x.ndim) + tuple(map(_integers, indices))
    positions = np.asarray(np.arange(x.size).reshape(x.shape)[key])
    return _array([x.flat[i] for i in positions.flat], positions.shape)


_RULES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(_NUMPY, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    "constant": lambda op, result: _known(op.attributes["value"]),
    "iota": lambda op, result, size: _known(np.arange(int(_integers(size))).astype(result.type.dtype.dtype)),
    "cast": _cast,
    "reshape": lambda op, result, x, *_: x.reshape(result.type.shape),
    "broadcast": lambda op, result, x, *_: np.broadcast_to(x, result.type.shape),
    "transpose": lambda op, result, x: x.transpose(op.attributes["permutation"]),
    "concat": lambda op, result, *parts: np.concatenate(parts, op.attributes["axis"]),
    "slice": _slice,
    "gather": _gather,
}
