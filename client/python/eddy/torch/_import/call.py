"""What a rule knows about its node, and the conversions that all rules need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.fx

import eddy
from eddy._dtypes import DType, Kind, as_dtype, float32, promote_types
from eddy._importing.errors import Unsupported
from eddy._importing.known import is_natural
from eddy._tracing.sizes import many_axes
from eddy._tracing.tensor import Tensor

# A tensor, or one of Python's numbers. A SymInt, SymFloat or SymBool is a scalar tensor of i64, f64 or bool.
Operand: TypeAlias = Tensor | bool | int | float
# It takes the call, and then the operator's arguments in the order of its schema, with their defaults.
Rule: TypeAlias = Callable[..., Any]
# Each key lists overloads, such as "add.Tensor add.Scalar".
Rules: TypeAlias = dict[str, Rule]


class Call:
    """One node of a graph.

    Attributes:
        results: Fake tensors with the dtypes and the shapes that PyTorch gives the results.
        key: Gives a new random key.
    """

    def __init__(self, node: torch.fx.Node, key: Callable[[], Tensor]) -> None:
        self.node, self.key = node, key
        value = node.meta.get("val")
        self.results: list[Any] = list(value) if isinstance(value, list | tuple) else [value]

    @property
    def dtype(self) -> DType:
        return dtype_from(self.results[0].dtype)

    @property
    def wide_dtype(self) -> DType:
        """PyTorch computes a half type's result in f32."""
        return promote_types(self.dtype, float32) if self.dtype._kind == Kind.FLOAT else self.dtype

    def example(self, position: int) -> Any:
        """An argument as PyTorch saw it: a fake tensor, a symbolic number or a constant."""
        argument = self.node.args[position]
        return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument

    def uses(self, result: int) -> bool:
        """A rule may give None for a result that nothing uses."""
        return any(user.args[1:] == (result,) and user.users for user in self.node.users)


def dtype_from(dtype: torch.dtype) -> DType:
    try:
        return as_dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise Unsupported(str(dtype)) from None


def cast(x: Operand, dtype: DType) -> Tensor:
    """An int that does not fit wraps around, as in PyTorch."""
    if isinstance(x, int) and dtype._kind != Kind.FLOAT:
        return eddy.asarray(np.asarray(x).astype(dtype.dtype))
    return eddy.asarray(x, dtype)


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have the axis 0. A result that should be a scalar is made one again after its rule."""
    return x if x.ndim else eddy.reshape(x, [1])


def axes_of(x: Tensor, dims: int | Sequence[int] | None) -> tuple[int, ...]:
    """The axes of a reduction, for which an empty list means all."""
    return many_axes(None if dims == [] or not x.ndim else dims, x.ndim, "a reduction")


def from_zero(indices: Tensor, op: str) -> Tensor:
    """Eddy would count a negative index from the end, where most of PyTorch's operators refuse it."""
    if indices.ndim or not is_natural(indices):
        eddy.check(eddy.all(indices >= 0), f"{op}: an index is negative")
    return indices
