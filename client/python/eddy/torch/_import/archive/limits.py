"""Keeps the numbers in a small file from making PyTorch compute much, where it should only find shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._subclasses import fake_tensor
from torch.fx.experimental import proxy_tensor

from eddy.torch._import import numbers

_SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
# `chunk` may give fewer parts than it is asked for.
_SPARE_PARTS = 1024


@contextlib.contextmanager
def without_folding() -> Iterator[None]:
    """Export really runs any operator on constants of one element, however large its result is."""
    with (
        mock.patch.object(fake_tensor, "CONSTANT_NUMEL_LIMIT", -1),
        mock.patch.object(proxy_tensor, "CONSTANT_NUMEL_LIMIT", -1),
    ):
        yield


def _hint(number: Any) -> Any:
    """Its value for the examples, or None if it depends on data."""
    return number.node.hint if isinstance(number, _SYMBOLIC) else number


def on_numbers(function: Callable[..., Any], /, *arguments: Any) -> Any:
    """Python's operators would also take lists and strings, and ints of any length."""
    arguments = tuple(x for x in arguments if x is not None)
    is_sum = function is torch.sym_sum
    given = arguments[0] if is_sum else arguments
    if not all(isinstance(x, int | float | _SYMBOLIC) for x in given):
        raise TypeError(f"{function.__name__} needs numbers")
    hints = [_hint(x) for x in given]
    if None not in hints:
        result = numbers.FUNCTIONS[numbers.NAMES[function]](*([hints] if is_sum else hints))
        if isinstance(result, int) and abs(result) > 2**63:
            raise OverflowError("a number does not fit in 64 bits")
        if not any(isinstance(x, _SYMBOLIC) for x in given):
            return result
    return function(*arguments)


def check_parts(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], named: int) -> None:
    """An operator that cuts a tensor up must not make far more parts than the file has `named`."""
    schema = operator._schema
    given = {each.name: each.default_value for each in schema.arguments}
    given |= dict(zip(given, args, strict=False)) | kwargs
    if schema.name in ("aten::unbind", "aten::unbind_copy") or "split_size" in given:
        size, step = _hint(given["self"].shape[given["dim"]]), _hint(given.get("split_size", 1))
        count = size // max(step, 1) if isinstance(size, int) and isinstance(step, int) else None
    else:
        count = _hint(given.get("chunks", given.get("sections")))
    if isinstance(count, int) and count > 2 * named + _SPARE_PARTS:
        raise ValueError(f"{operator} makes {count} parts, of which the graph names {named}")
