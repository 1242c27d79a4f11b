"""Arithmetic, comparisons and logic."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

import eddy
from eddy._dtypes import DType, Kind, bool_
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy.torch._import.call import Call, Operand, Rule, Rules, cast, dtype_from


def _alike(call: Call, *operands: Operand) -> list[Tensor]:
    """In the result's dtype; but a number is not rounded to a half type."""
    is_plain = all(isinstance(x, Tensor) and x.dtype is call.dtype for x in operands)
    return [cast(x, call.dtype if is_plain else call.wide_dtype) for x in operands]


def _plain(function: Callable[..., Tensor]) -> Rule:
    return lambda call, *operands: function(*_alike(call, *operands))


def _wide(function: Callable[..., Tensor]) -> Rule:
    return lambda call, *operands: function(*(cast(x, call.wide_dtype) for x in operands))


def _own(function: Callable[..., Tensor]) -> Rule:
    """For a function that takes its operands as they are."""
    return lambda call, *operands: function(*operands)


def _is(value: Operand, number: float) -> bool:
    return not isinstance(value, Tensor) and value == number


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return a & b if a.dtype is bool_ else a * b


def _scaled(call: Call, x: Operand, alpha: Operand) -> Operand:
    return x if _is(alpha, 1) else _multiply(*_alike(call, x, alpha))


def _add(call: Call, x: Tensor, other: Operand, alpha: Operand) -> Tensor:
    if _is(other, 0) and call.dtype._kind != Kind.FLOAT:
        return x
    a, b = _alike(call, x, _scaled(call, other, alpha))
    return a | b if a.dtype is bool_ else a + b


def _subtract(call: Call, x: Operand, other: Operand, alpha: Operand) -> Tensor:
    return eddy.subtract(*_alike(call, x, _scaled(call, other, alpha)))


def _divide(call: Call, x: Tensor, other: Operand, rounding: str | None = None) -> Tensor:
    a, b = _alike(call, x, other)
    if rounding is None:
        return a / b
    if rounding == "floor":
        return a // b
    return eddy.trunc(a / b) if a.dtype._kind == Kind.FLOAT else (a - _fmod(a, b)) // b


def _fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of a."""
    if a.dtype._kind != Kind.FLOAT:
        rest = a % b
        return eddy.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)
    return a % eddy.where(eddy.signbit(a) == eddy.signbit(b), b, -b)


_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: eddy.sqrt,
    -0.5: lambda x: 1 / eddy.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _power(call: Call, x: Operand, exponent: Operand) -> Tensor:
    if call.dtype is bool_:
        return cast(x, bool_) | ~cast(exponent, bool_)
    if call.dtype._kind == Kind.FLOAT and not isinstance(exponent, Tensor) and exponent in _POWERS:
        return _POWERS[exponent](cast(x, call.wide_dtype))
    a, b = _alike(call, x, exponent)
    if a.dtype._kind == Kind.FLOAT or not isinstance(exponent, Tensor):
        return eddy.pow(a, b)
    # A negative power of an integer is rounded towards 0.
    return eddy.where((b < 0) & (abs(a) != 1), 0, eddy.pow(a, eddy.where(b < 0, b % 2, b)))


def _compared_as(call: Call) -> DType:
    def plain(example: object) -> object:
        return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(example), example)

    def meta(x: object) -> object:
        return torch.empty([0] * min(x.ndim, 1), dtype=x.dtype) if isinstance(x, torch.Tensor) else plain(x)

    return dtype_from(torch.result_type(meta(call.example(0)), meta(call.example(1))))  # type: ignore[call-overload]


def _comparison(function: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    return lambda call, x, other: function(cast(x, _compared_as(call)), cast(other, _compared_as(call)))


def _clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    def bound(limit: Operand | None) -> Operand | None:
        is_plain = limit is None or (not isinstance(limit, Tensor) and call.dtype._kind == Kind.FLOAT)
        return limit if is_plain or limit is None else cast(limit, call.dtype)

    return eddy.clip(cast(x, call.dtype), bound(low), bound(high))


def _sign(x: Tensor) -> Tensor:
    if x.dtype is bool_:
        return x
    return eddy.where(eddy.isnan(x), 0, eddy.sign(x)) if x.dtype._kind == Kind.FLOAT else eddy.sign(x)


def _times_log(logarithm: Callable[[Tensor], Tensor], pole: int) -> Rule:
    """x * logarithm(y), which is 0 for an x of 0, where it still has a slope in x if the logarithm is finite."""
    return _wide(lambda x, y: x * logarithm(eddy.where((x == 0) & ((y <= pole) | eddy.isinf(y)), pole + 1, y)))


def _sinc(x: Tensor) -> Tensor:
    angle = math.pi * eddy.where(x == 0, 1, x)
    return eddy.where(x == 0, 1, eddy.sin(angle) / angle)


def _round(call: Call, x: Tensor, decimals: int) -> Tensor:
    x, factor = cast(x, call.wide_dtype), 10.0 ** abs(decimals)
    return eddy.round(x * factor) / factor if decimals >= 0 else eddy.round(x / factor) * factor


def _to_dtype(call: Call, x: Tensor) -> Tensor:
    if call.results[0].layout != torch.strided:
        raise Unsupported(str(call.results[0].layout))
    # Eddy's cast would saturate, where PyTorch's wraps around.
    is_narrowing = x.dtype._kind == Kind.FLOAT and call.dtype.name in ("i8", "u8")
    return cast(eddy.astype(x, "i64") if is_narrowing else x, call.dtype)


_SAME_NAME = "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log1p round sigmoid sin sinh"
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}

RULES: Rules = {
    **{name: _plain(getattr(eddy, name)) for name in f"{_SAME_NAME} sqrt tan tanh trunc reciprocal atan2".split()},
    **{name: _wide(getattr(eddy, name)) for name in ("log2", "log10", "logaddexp", "hypot")},
    **{f"{name}.Tensor {name}.Scalar": _comparison(getattr(eddy, own)) for name, own in _COMPARISONS.items()},
    **{f"logical_{name}": _own(getattr(eddy, f"logical_{name}")) for name in ("and", "or", "xor", "not")},
    **{
        f"bitwise_{name}.Tensor bitwise_{name}.Scalar": _plain(getattr(eddy, f"bitwise_{name}"))
        for name in ("and", "or", "xor")
    },
    "bitwise_not": _plain(eddy.bitwise_invert),
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor __lshift__.Scalar": _plain(
        eddy.bitwise_left_shift
    ),
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor __rshift__.Scalar": _plain(
        eddy.bitwise_right_shift
    ),
    "neg": _plain(eddy.negative),
    "sign": _plain(_sign),
    "rsqrt": _wide(_POWERS[-0.5]),
    "exp2": _wide(lambda x: eddy.exp(x * math.log(2))),
    "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other": _times_log(eddy.log, 0),
    "special_xlog1py": _times_log(eddy.log1p, -1),
    "sinc": _wide(_sinc),
    "round.decimals": _round,
    "isnan": _own(lambda x: x != x),
    "isinf": _own(eddy.isinf),
    "signbit": _own(lambda x: eddy.signbit(x) if x.dtype._kind == Kind.FLOAT else x < 0),
    "copysign.Tensor copysign.Scalar": _plain(eddy.copysign),
    "maximum": _plain(eddy.maximum),
    "minimum": _plain(eddy.minimum),
    "fmax": _plain(lambda a, b: eddy.where((a >= b) | (b != b), a, b)),
    "fmin": _plain(lambda a, b: eddy.where((a <= b) | (b != b), a, b)),
    "add.Tensor add.Scalar": _add,
    "sub.Tensor sub.Scalar": _subtract,
    "mul.Tensor mul.Scalar": _plain(_multiply),
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode": _divide,
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": _plain(eddy.remainder),
    "fmod.Tensor fmod.Scalar": _plain(_fmod),
    "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar": _power,
    "clamp clamp.Tensor": _clamp,
    "where.self": lambda call, mask, a, b: eddy.where(mask, cast(a, call.dtype), cast(b, call.dtype)),
    "_to_copy": _to_dtype,
    "detach": _own(eddy.stop_gradient),
}
