"""New tensors, numbers that are read from tensors, and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eddy
from eddy._dtypes import Kind, bool_, float64, int64
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import.call import Call, Operand, Rules, cast


def _full(call: Call, shape: Sequence[Size], value: Operand = 0) -> Tensor:
    return eddy.broadcast_to(cast(value, call.dtype), shape)


def _arange(call: Call, start: Any, end: Any, step: Any) -> Tensor:
    if call.dtype is int64:
        # PyTorch drops the fractions first.
        start, end, step = (cast(x, int64) if isinstance(x, Tensor) else int(x) for x in (start, end, step))
    return eddy.arange(start, end, step, call.dtype)


def _item(call: Call, x: Tensor) -> Tensor:
    dtype = {Kind.BOOL: bool_, Kind.INTEGER: int64, Kind.FLOAT: float64}[x.dtype._kind]
    return eddy.stop_gradient(cast(eddy.reshape(x, []), dtype))


def _assert(call: Call, condition: Operand, message: str = "an assertion of the model fails") -> None:
    if isinstance(condition, Tensor) or not condition:
        eddy.check(cast(eddy.reshape(condition, []), bool_), message)


def _constrain(call: Call, number: Size, least: int | None, most: int | None) -> None:
    if least is not None:
        _assert(call, number >= least, f"the model was exported only for a number that is at least {least}")
    if most is not None:
        _assert(call, number <= most, f"the model was exported only for a number that is at most {most}")


RULES: Rules = {
    "full empty.memory_format": _full,
    "empty_strided empty_permuted": lambda call, shape, _: _full(call, shape),
    "full_like fill.Scalar empty_like": lambda call, x, value=0: _full(call, x.shape, value),
    "scalar_tensor": lambda call, value: cast(value, call.dtype),
    "copy": lambda call, x, source: _full(call, x.shape, source),
    "arange.start_step": _arange,
    "_local_scalar_dense": _item,
    "sym_size.int": lambda call, x, axis: x.shape[axis],
    "sym_numel": lambda call, x: x.size,
    "_assert_scalar _assert_async _assert_async.msg": _assert,
    "sym_constrain_range": _constrain,
    "sym_constrain_range_for_size": lambda call, size, least, most: _constrain(call, size, least or 0, most),
    "_assert_tensor_metadata": lambda call, *_: None,
}
