"""Reductions, running totals, sorting and distances."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import eddy
from eddy._dtypes import Kind, bool_, int64
from eddy._importing.errors import Unsupported
from eddy._importing.ops.pooling import lp_norm
from eddy._importing.ops.shapes import widened
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.torch._import.call import Call, Rule, Rules, axes_of, cast, with_an_axis

Dims = int | Sequence[int] | None


def _reduction(function: Callable[..., Tensor]) -> Rule:
    def rule(call: Call, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return function(cast(x, call.dtype), axes_of(x, dims), keepdims=keepdim)

    return rule


def _logical(function: Callable[..., Tensor]) -> Rule:
    """For these alone, an empty list names no axis."""
    return lambda call, x, dims=None, keepdim=False: function(
        x, [] if dims == [] else axes_of(x, dims), keepdims=keepdim
    )


def _position(function: Callable[..., Tensor]) -> Rule:
    return lambda call, x, axis, keepdim: function(with_an_axis(x), axis, keepdims=keepdim)


def _picked(x: Tensor, indices: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
    """The values and the indices. The whole gradient goes to the element that an index names."""
    return [y if keepdim else eddy.squeeze(y, axis) for y in (eddy.take_along_axis(x, indices, axis), indices)]


def _extreme(position: Callable[..., Tensor]) -> Rule:
    def rule(call: Call, x: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
        x = with_an_axis(x)
        return _picked(x, position(x, axis, keepdims=True), axis, keepdim)

    return rule


def _spread(function: Callable[..., Tensor]) -> Rule:
    def rule(call: Call, x: Tensor, dims: Dims, correction: float | None, keepdim: bool) -> Tensor:
        return function(x, axes_of(x, dims), correction=1 if correction is None else correction, keepdims=keepdim)

    return rule


def _with_mean(spread: Rule) -> Rule:
    return lambda call, x, dims, correction, keepdim: [
        spread(call, x, dims, correction, keepdim),
        eddy.mean(x, axes_of(x, dims), keepdims=keepdim),
    ]


def _running(function: Callable[..., Tensor]) -> Rule:
    return lambda call, x, axis: function(with_an_axis(cast(x, call.dtype)), axis)


def _norm(x: Tensor, order: float, axes: Sequence[int], keepdim: bool = False) -> Tensor:
    if order == 0:
        return eddy.count_nonzero(x, axes, keepdims=keepdim)
    if order == math.inf:
        # The maximum with 0 is for an empty x.
        return eddy.relu(eddy.max(abs(x), axes, keepdims=keepdim))
    if order == -math.inf:
        return eddy.min(abs(x), axes, keepdims=keepdim)
    if order > 0:
        return lp_norm(x, order, lambda powers: eddy.sum(powers, axes, keepdims=keepdim))
    powers = eddy.where(x == 0, math.inf, eddy.where(x == 0, 1, abs(widened(x))) ** order)
    return eddy.sum(powers, axes, keepdims=keepdim) ** (1 / order)


def _cdist(call: Call, a: Tensor, b: Tensor, order: float, _: Any) -> Tensor:
    return _norm(eddy.expand_dims(a, -2) - eddy.expand_dims(b, -3), order, [-1])


def _pdist(call: Call, x: Tensor, order: float) -> Tensor:
    rows = eddy.arange(x.shape[0])
    first, second = eddy.nonzero(rows[:, None] < rows)
    return _norm(x[first] - x[second], order, [-1])


def _sort(call: Call, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    x = with_an_axis(x)
    order = eddy.argsort(x, axis, descending=descending)
    return [eddy.take_along_axis(x, order, axis), order]


def _top_k(call: Call, x: Tensor, k: Size, axis: int, largest: bool, _: bool) -> list[Tensor]:
    return list(eddy.top_k(with_an_axis(x), k, axis, largest=largest))


def _kth_value(call: Call, x: Tensor, k: Size, axis: int, keepdim: bool) -> list[Tensor]:
    x = with_an_axis(x)
    return _picked(x, eddy.dynamic_slice(eddy.argsort(x, axis), [k - 1], [1], [axis]), axis, keepdim)


def _median(call: Call, x: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
    """The lower of the two in the middle, or the first NaN."""
    x = with_an_axis(x)
    middle = eddy.dynamic_slice(eddy.argsort(x, axis), [(size_of(x, axis) - 1) // 2], [1], [axis])
    has_nan = eddy.any(x != x, axis, keepdims=True)
    return _picked(x, eddy.where(has_nan, eddy.argmax(x, axis, keepdims=True), middle), axis, keepdim)


def _median_of_all(call: Call, x: Tensor) -> Tensor:
    """The elements that equal it share the gradient."""
    fixed = eddy.stop_gradient(x)
    value = _median(call, eddy.reshape(fixed, -1), 0, False)[0]
    return eddy.max(eddy.where((x == value) | (x != x), x, -math.inf)) if x.dtype._kind == Kind.FLOAT else value


def _searchsorted(
    call: Call, ordered: Tensor, sought: Any, _: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    if ordered.ndim != 1:
        raise Unsupported("several sorted sequences")
    return eddy.searchsorted(ordered, sought, side="right" if right or side == "right" else "left", sorter=sorter)


def _unique(call: Call, x: Tensor, _: bool, inverse: bool, counts: bool) -> list[Tensor | None]:
    found = eddy.unique_all(x)
    return [found.values, found.inverse_indices if inverse else None, found.counts if counts else None]


def _cumulative_extreme(function: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    """Of equal elements the last counts, and so does the last NaN."""

    def rule(call: Call, x: Tensor, axis: int) -> list[Tensor]:
        x = with_an_axis(x)
        axis = one_axis(axis, x.ndim, "cummax")
        rows = eddy.moveaxis(eddy.stop_gradient(x), axis, 0)

        def step(best: Tensor, i: Tensor) -> tuple[Tensor, Tensor]:
            row = rows[i]
            is_better = (row != row) | function(row, eddy.take_along_axis(rows, best[None], 0)[0])
            best = eddy.reshape(eddy.where(is_better, i, best), rows.shape[1:])
            return best, best

        found = eddy.scan(step, eddy.zeros(rows.shape[1:], int64), eddy.arange(rows.shape[0]))[1]
        indices = eddy.moveaxis(found, 0, axis)
        return [eddy.take_along_axis(x, indices, axis), indices]

    return rule


RULES: Rules = {
    "sum.dim_IntList": _reduction(eddy.sum),
    "mean mean.dim": _reduction(eddy.mean),
    "prod prod.dim_int": _reduction(eddy.prod),
    "amax max": _reduction(eddy.max),
    "amin min": _reduction(eddy.min),
    "logsumexp": _reduction(eddy.logsumexp),
    "any any.dim any.dims": _logical(eddy.any),
    "all all.dim all.dims": _logical(eddy.all),
    "argmax": _position(eddy.argmax),
    "argmin": _position(eddy.argmin),
    "max.dim": _extreme(eddy.argmax),
    "min.dim": _extreme(eddy.argmin),
    "var.correction var.dim": _spread(eddy.var),
    "std.correction": _spread(eddy.std),
    "var_mean.correction": _with_mean(_spread(eddy.var)),
    "std_mean.correction": _with_mean(_spread(eddy.std)),
    "cumsum": _running(eddy.cumulative_sum),
    "cumprod": _running(eddy.cumulative_prod),
    "cummax": _cumulative_extreme(eddy.greater_equal),
    "cummin": _cumulative_extreme(eddy.less_equal),
    "linalg_vector_norm": lambda call, x, p, dims, keepdim: _norm(cast(x, call.dtype), p, axes_of(x, dims), keepdim),
    "_cdist_forward cdist": _cdist,
    "dist": lambda call, a, b, order: _norm(a - b, order, range(max(a.ndim, b.ndim))),
    "_pdist_forward": _pdist,
    "sort": _sort,
    "sort.stable": lambda call, x, _, axis, descending: _sort(call, x, axis, descending),
    "kthvalue": _kth_value,
    "median.dim": _median,
    "median": _median_of_all,
    "topk": _top_k,
    "searchsorted.Tensor searchsorted.Scalar": _searchsorted,
    "bucketize.Tensor": lambda call, x, edges, _, right: _searchsorted(call, edges, x, False, right, None, None),
    "_unique2": _unique,
    "nonzero": lambda call, x: eddy.stack(eddy.nonzero(cast(with_an_axis(x), bool_)), 1)[:, : x.ndim],
}
