"""Python's arithmetic on sizes and other numbers, of which some are known only at run time."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

import eddy
from eddy._dtypes import Kind
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor, TracedNumber


def _lifted(plain: Callable[..., Any], traced: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        if not any(isinstance(x, Tensor) for x in numbers):
            return plain(*numbers)
        result = (traced or plain)(*(TracedNumber(x._value) if isinstance(x, Tensor) else x for x in numbers))
        return Tensor(result._value)

    return function


def _whole(rounding: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: eddy.astype(rounding(Tensor(x._value)), "i64")


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *numbers: functools.reduce(function, numbers)


def _choice(condition: Any, a: Any, b: Any) -> Tensor:
    is_float = any(x.dtype._kind == Kind.FLOAT if isinstance(x, Tensor) else isinstance(x, float) for x in (a, b))
    return eddy.where(condition, *(eddy.asarray(x, "f64" if is_float else None) for x in (a, b)))


def _power(base: float, exponent: float) -> Any:
    # A file may ask for a power that would fill the memory. So would math.pow, which export replaces by `**`.
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent * math.log2(abs(base)) >= 64:
        raise OverflowError("a power does not fit in 64 bits")
    return base**exponent


def _rounded(number: Any, digits: int | None = None) -> Any:
    # Python would compute 10 ** -digits.
    if digits is not None:
        raise Unsupported("round with ndigits")
    return _lifted(round, _whole(eddy.round))(number)


_OPERATORS = "add sub mul truediv floordiv mod neg pos abs and_ or_ xor eq ne lt le gt ge"
_REAL = "sqrt sin cos tan sinh cosh tanh asin acos atan log2"

# By the names of the functions in a graph, without "sym_".
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _lifted(getattr(operator, name)) for name in _OPERATORS.split()},
    **{name: _lifted(getattr(math, name), getattr(eddy, name)) for name in _REAL.split()},
    **{name: _lifted(getattr(math, name), _whole(getattr(eddy, name))) for name in ("floor", "ceil", "trunc")},
    "pow": _lifted(_power, operator.pow),
    "round": _rounded,
    "int": _lifted(int, _whole(eddy.trunc)),
    "float": _lifted(float, lambda x: eddy.astype(x, "f64")),
    "max": _folded(_lifted(max, eddy.maximum)),
    "min": _folded(_lifted(min, eddy.minimum)),
    "not": _lifted(operator.not_, eddy.logical_not),
    "ite": _lifted(lambda condition, a, b: a if condition else b, _choice),
    "sum": lambda numbers: functools.reduce(FUNCTIONS["add"], numbers),
}

_PYTHON = [
    *(getattr(operator, name) for name in _OPERATORS.split()),
    operator.pow,
    math.floor,
    math.ceil,
    math.trunc,
    round,
]
_SYMBOLIC = {getattr(torch, f"sym_{name}"): name for name in ("int", "float", "max", "min", "not", "ite", "sum")}

# The name in FUNCTIONS of each target that a graph may call.
NAMES: dict[Any, str] = {
    **{function: function.__name__ for function in _PYTHON},
    **{getattr(torch, f"_sym_{name}"): name for name in _REAL.split()},
    **_SYMBOLIC,
    torch.sym_sqrt: "sqrt",
}
