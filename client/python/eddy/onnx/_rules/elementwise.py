"""Arithmetic, logic and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import eddy
from eddy._dtypes import Kind, bool_, float64, int8, promote_types, uint8
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._tracing.graph import current_graph
from eddy._tracing.sizes import proved_equal
from eddy._tracing.tensor import Tensor, size_of
from eddy._tracing.value_type import Symbol
from eddy.onnx._node import Node, Rule
from eddy.onnx._tensors import dtype_of

_SAME: dict[str, Callable[..., Tensor]] = {
    "Abs": eddy.abs,
    "Neg": eddy.negative,
    "Sign": eddy.sign,
    "Reciprocal": eddy.reciprocal,
    "Sqrt": eddy.sqrt,
    "Ceil": eddy.ceil,
    "Floor": eddy.floor,
    "Round": eddy.round,
    "Exp": eddy.exp,
    "Log": eddy.log,
    "Sin": eddy.sin,
    "Cos": eddy.cos,
    "Tan": eddy.tan,
    "Asin": eddy.asin,
    "Acos": eddy.acos,
    "Atan": eddy.atan,
    "Sinh": eddy.sinh,
    "Cosh": eddy.cosh,
    "Asinh": eddy.asinh,
    "Acosh": eddy.acosh,
    "Atanh": eddy.atanh,
    "Sub": eddy.subtract,
    "Mul": eddy.multiply,
    "Where": eddy.where,
    "IsNaN": eddy.isnan,
    "Equal": eddy.equal,
    "Less": eddy.less,
    "Greater": eddy.greater,
    "LessOrEqual": eddy.less_equal,
    "GreaterOrEqual": eddy.greater_equal,
    **dict.fromkeys(("Not", "BitwiseNot"), eddy.bitwise_invert),
    **dict.fromkeys(("And", "BitwiseAnd"), eddy.bitwise_and),
    **dict.fromkeys(("Or", "BitwiseOr"), eddy.bitwise_or),
    **dict.fromkeys(("Xor", "BitwiseXor"), eddy.bitwise_xor),
}
_FOLDED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"Max": eddy.maximum, "Min": eddy.minimum, "Sum": eddy.add}


def truncated_divide(x: Tensor, y: Tensor) -> Tensor:
    """Integer division as in C."""
    if x.dtype is uint8 or (known.is_natural(x) and known.is_natural(y)):
        return x // y
    return x // y + eddy.astype(_signs_differ(x, y) & (x % y != 0), x.dtype)


def _signs_differ(x: Tensor, y: Tensor) -> Tensor:
    return (x < 0) != (y < 0)


def _add(node: Node) -> Tensor:
    """A transformer adds table[:n] to n embeddings. That slice has min(n, length) rows, but the sum can only have n."""
    x, y = node.tensors()
    total = x + y
    shape = list(total.shape)
    for axis in range(-min(x.ndim, y.ndim), 0):
        a, b = size_of(x, axis), size_of(y, axis)
        if isinstance(a, Tensor) and isinstance(b, Tensor) and not proved_equal(a, b):
            shape[axis] = a if _is_capped(b, a) else b if _is_capped(a, b) else shape[axis]
    return eddy.reshape(total, shape)


def _is_capped(size: Tensor, by: Tensor) -> bool:
    """Whether `size` is the lesser of `by` and a constant above 0."""
    symbol = size._value.as_size
    origin = current_graph().find_size(symbol) if isinstance(symbol, Symbol) else None
    if origin is None or origin.op is None or origin.op.name != "minimum":
        return False
    first, cap = origin.op.operands
    return proved_equal(Tensor(first), by) and isinstance(cap.as_size, int) and cap.as_size > 0


def _div(node: Node) -> Tensor:
    x, y = node.tensors()
    return x / y if x.dtype._kind == Kind.FLOAT else truncated_divide(x, y)


def _mod(node: Node) -> Tensor:
    x, y = node.tensors()
    if not node["fmod"]:
        return x % y
    if x.dtype._kind != Kind.FLOAT:
        rest = x % y
        return eddy.where(_signs_differ(x, y) & (rest != 0), rest - y, rest)
    # Unlike abs, this has a slope at 0.
    sign = eddy.where(eddy.signbit(x), eddy.asarray(-1, x.dtype), 1)
    return sign * (sign * x % abs(y))


def _pow(node: Node) -> Tensor:
    x, y = node.tensors()
    exponent = known.constant(y) if y.ndim <= x.ndim else None
    if exponent is not None and exponent.size == 1 and exponent.item() in (2, 3):
        return x * x if exponent.item() == 2 else x * x * x
    is_mixed = x.dtype._kind != y.dtype._kind
    # A half type would round an integer exponent, and f32 a large integer base.
    working = promote_types(x.dtype, y.dtype)
    if is_mixed:
        working = promote_types(working, eddy.float32) if x.dtype._kind == Kind.FLOAT else float64
    return eddy.astype(eddy.pow(eddy.astype(x, working), eddy.astype(y, working)), x.dtype)


def _erf(node: Node) -> Tensor:
    return eddy.astype(eddy.erf(node.tensor(0)), node.tensor(0).dtype)


def _clip(node: Node) -> Tensor:
    low, high = (None if bound is None else eddy.reshape(bound, ()) for bound in map(node.optional, (1, 2)))
    return eddy.clip(node.tensor(0), low, high)


def _is_inf(node: Node) -> Tensor:
    x = node.tensor(0)
    match bool(node["detect_negative"]), bool(node["detect_positive"]):
        case True, True:
            return eddy.isinf(x)
        case False, False:
            return eddy.zeros_like(x, bool_)
        case _, is_positive:
            return x == (math.inf if is_positive else -math.inf)


def _bit_shift(node: Node) -> Tensor:
    x, count = node.tensors()
    if node["direction"] not in ("LEFT", "RIGHT"):
        raise Unsupported(f"direction={node['direction']!r}")
    return x << count if node["direction"] == "LEFT" else x >> count


def _bit_cast(node: Node) -> Tensor:
    x, target = node.tensor(0), dtype_of(node["to"])
    if x.dtype is not target and not (x.dtype in (bool_, int8, uint8) and target in (int8, uint8)):
        raise Unsupported(f"{x.dtype} to {target}")
    return eddy.astype(x, target)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME, lambda node: _SAME[node.op](*node.tensors())),
    **dict.fromkeys(_FOLDED, lambda node: functools.reduce(_FOLDED[node.op], node.tensors())),
    "Add": _add,
    "BitCast": _bit_cast,
    "BitShift": _bit_shift,
    "Cast": lambda node: eddy.astype(node.tensor(0), dtype_of(node["to"])),
    "CastLike": lambda node: eddy.astype(node.tensor(0), node.tensor(1).dtype),
    "Clip": _clip,
    "Div": _div,
    "Erf": _erf,
    "IsInf": _is_inf,
    "Mean": lambda node: functools.reduce(eddy.add, node.tensors()) / len(node.inputs),
    "Mod": _mod,
    "Pow": _pow,
}
