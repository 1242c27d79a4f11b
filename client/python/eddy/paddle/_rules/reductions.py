"""Reductions, running totals, norms of vectors, and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable

import eddy
from eddy._dtypes import int64
from eddy._importing.errors import Unsupported
from eddy._importing.ops.pooling import lp_norm
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Tensor, apply
from eddy.paddle._dtypes import UNDEFINED, dtype_named
from eddy.paddle._rules.settings import Integers, Scalar, ints, one_int, scalar, size
from eddy.paddle._rules.table import rule


def _axes(x: Tensor, axis: Integers, reduce_all: bool = False) -> list[int] | None:
    return None if reduce_all or not x.ndim else ints(axis, "axis") or None


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axis: Integers = (), *, keepdim: bool = False, reduce_all: bool = False) -> Tensor:
        return function(x, _axes(x, axis, reduce_all), keepdims=keepdim)

    return reduce


rule("max", "amax")(_reduction(eddy.max))
rule("min", "amin")(_reduction(eddy.min))
rule("all")(_reduction(eddy.all))
rule("any")(_reduction(eddy.any))
rule("logsumexp")(_reduction(eddy.logsumexp))
rule("prod")(_reduction(lambda x, axes, keepdims: eddy.prod(x, axes, dtype=x.dtype, keepdims=keepdims)))


@rule("mean", "mean_all")
def _mean(x: Tensor, axis: Integers = (), *, keepdim: bool = False) -> Tensor:
    if not eddy.isdtype(x.dtype, "real floating"):
        raise Unsupported(f"dtype {x.dtype}")
    return eddy.mean(x, _axes(x, axis), keepdims=keepdim)


@rule("sum")
def _sum(x: Tensor, axis: Integers, *, dtype: str, keepdim: bool) -> Tensor:
    widens = dtype == UNDEFINED and x.dtype in (eddy.bool, eddy.int32)
    return eddy.sum(x, _axes(x, axis), dtype=int64 if widens else dtype_named(dtype, x.dtype), keepdims=keepdim)


def _position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def find(x: Tensor, axis: Scalar, *, keepdims: bool, flatten: bool, dtype: str) -> Tensor:
        along = None if flatten or not x.ndim else one_int(scalar(axis, int64), "axis")
        return eddy.astype(function(x, along, keepdims=keepdims), dtype_named(dtype, int64))

    return find


rule("argmax")(_position(eddy.argmax))
rule("argmin")(_position(eddy.argmin))


def _running(name: str, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    if not x.ndim:
        return _running(name, x[None], axis, exclusive, reverse)[0]
    return apply(name, x, axis=one_axis(axis, x.ndim, name), exclusive=exclusive, reverse=reverse)


@rule("cumsum")
def _cumsum(x: Tensor, axis: Scalar, *, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    along = 0 if flatten else one_int(scalar(axis, int64), "axis")
    return _running("cumulative_sum", eddy.reshape(x, -1) if flatten else x, along, exclusive, reverse)


@rule("cumprod")
def _cumprod(x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _running("cumulative_prod", x, dim, exclusive, reverse)


@rule("topk", ignoring=("sorted",))
def _topk(x: Tensor, k: Scalar, *, axis: int, largest: bool) -> tuple[Tensor, ...]:
    if not x.ndim:
        return x, eddy.zeros((), int64)
    return tuple(eddy.top_k(x, size(scalar(k, int64)), axis, largest=largest))


@rule("argsort", ignoring=("stable",))
def _argsort(x: Tensor, *, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return x, eddy.zeros((), int64)
    order = eddy.argsort(x, axis, descending=descending)
    return eddy.take_along_axis(x, order, axis), order


def _norm(x: Tensor, p: float, axes: list[int] | None, keepdims: bool) -> Tensor:
    if p == 0:
        return eddy.sum(x != 0, axes, dtype=x.dtype, keepdims=keepdims)
    if math.isinf(p):
        # Each of several equal elements gets the whole gradient.
        extreme = eddy.stop_gradient((eddy.max if p > 0 else eddy.min)(abs(x), axes, keepdims=True))
        tied = eddy.where((abs(x) == extreme) & eddy.isfinite(x), abs(x), 0)
        slope = eddy.sum(tied - eddy.stop_gradient(tied), axes, keepdims=keepdims)
        return eddy.reshape(extreme, slope.shape) + slope
    if p < 0:
        return eddy.sum(abs(x) ** p, axes, keepdims=keepdims) ** (1 / p)
    return lp_norm(x, p, lambda powers: eddy.sum(powers, axes, keepdims=keepdims))


@rule("p_norm", ignoring=("epsilon",))
def _p_norm(x: Tensor, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    return _norm(x, porder, _axes(x, axis, asvector), keepdim)


@rule("frobenius_norm")
def _frobenius_norm(x: Tensor, axis: Integers, *, keep_dim: bool, reduce_all: bool) -> Tensor:
    return _norm(x, 2, _axes(x, axis, reduce_all), keep_dim)


@rule("dist")
def _dist(x: Tensor, y: Tensor, *, p: float) -> Tensor:
    return _norm(x - y, p, None, False)
