"""Matrix products."""

from __future__ import annotations

import eddy
from eddy._importing.ops.einsum import einsum
from eddy._tracing.tensor import Tensor
from eddy.paddle._rules.table import rule


@rule("matmul", "bmm", "mv")
def _matmul(x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


@rule("addmm", "baddbmm")
def _addmm(input: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Tensor:
    product = x @ y if alpha == 1 else alpha * (x @ y)
    return product if beta == 0 else product + (input if beta == 1 else beta * input)


@rule("dot")
def _dot(x: Tensor, y: Tensor) -> Tensor:
    return eddy.sum(x * y, -1, dtype=x.dtype)


@rule("einsum")
def _einsum(x: list[Tensor], *, equation: str) -> Tensor:
    return einsum(equation, *x)


@rule("bilinear")
def _bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = einsum("bi,oij,bj->bo", x, weight, y)
    return product if bias is None else product + bias
