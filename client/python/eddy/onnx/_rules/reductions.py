"""Reductions, running totals and matrix products."""

from __future__ import annotations

from collections.abc import Callable

import eddy
from eddy._dtypes import Kind, float64
from eddy._importing.ops.shapes import product, widened
from eddy._tracing.sizes import many_axes, one_axis
from eddy._tracing.tensor import Tensor, apply, size_of
from eddy.onnx._node import Node, Rule
from eddy.onnx._rules.elementwise import truncated_divide

_Over = Callable[[str, Tensor], Tensor]


def _floating(x: Tensor) -> Tensor:
    return widened(x) if x.dtype._kind == Kind.FLOAT else eddy.astype(x, float64)


def _l2(over: _Over, x: Tensor) -> Tensor:
    squares = over("sum", eddy.square(_floating(x)))
    # The gradient at 0 is 0, as in PyTorch.
    return eddy.where(squares == 0, 0, eddy.sqrt(eddy.where(squares == 0, 1, squares)))


_REDUCTIONS: dict[str, Callable[[_Over, Tensor], Tensor]] = {
    "ReduceL1": lambda over, x: over("sum", abs(x)),
    "ReduceL2": _l2,
    "ReduceLogSum": lambda over, x: eddy.log(over("sum", _floating(x))),
    "ReduceLogSumExp": lambda over, x: over("logsumexp", _floating(x)),
    "ReduceMax": lambda over, x: over("max", x),
    "ReduceMean": lambda over, x: over("mean", x),
    "ReduceMin": lambda over, x: over("min", x),
    "ReduceProd": lambda over, x: over("prod", x),
    "ReduceSum": lambda over, x: over("sum", x),
    "ReduceSumSquare": lambda over, x: over("sum", x * x),
}


def _reduce(node: Node) -> Tensor:
    x = node.tensor(0)
    listed = node.ints(1, "axes") if node.has(1) else node.get("axes", [])
    axes = sorted(many_axes(listed or ([] if node.get("noop_with_empty_axes") else None), x.ndim, node.op))

    def over(op: str, terms: Tensor) -> Tensor:
        if op == "mean" and x.dtype._kind != Kind.FLOAT:
            count = eddy.asarray(product(x.shape[axis] for axis in axes), "i64")
            return truncated_divide(over("sum", eddy.astype(terms, "i64")), count)
        return apply(op, terms, axes=axes, keepdims=bool(node["keepdims"])) if axes else terms

    return eddy.astype(_REDUCTIONS[node.op](over, x), x.dtype)


def _position(node: Node) -> Tensor:
    x, axis, keepdims = node.tensor(0), node["axis"], bool(node["keepdims"])
    find = eddy.argmax if node.op == "ArgMax" else eddy.argmin
    if not node.get("select_last_index"):
        return find(x, axis, keepdims=keepdims)
    from_end = find(eddy.flip(x, axis), axis, keepdims=keepdims)
    return size_of(x, axis) - 1 - from_end


def _running(node: Node) -> Tensor:
    x, (axis,) = node.tensor(0), node.ints(1, "axis")
    op = "cumulative_sum" if node.op == "CumSum" else "cumulative_prod"
    flags = {name: bool(node[name]) for name in ("exclusive", "reverse")}
    return apply(op, x, axis=one_axis(axis, x.ndim, node.op), **flags)


def _gemm(node: Node) -> Tensor:
    a, b, c = node.tensor(0), node.tensor(1), node.optional(2)
    if a.ndim != 2 or b.ndim != 2 or (c is not None and c.ndim > 2):
        raise ValueError("its inputs must be matrices")

    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else (x if x.dtype._kind == Kind.FLOAT else _floating(x)) * factor

    result = scaled((a.T if node["transA"] else a) @ (b.T if node["transB"] else b), node["alpha"])
    if c is not None and node["beta"] != 0:
        result = eddy.reshape(result + scaled(c, node["beta"]), result.shape)
    return eddy.astype(result, a.dtype)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "ArgMax": _position,
    "ArgMin": _position,
    "CumProd": _running,
    "CumSum": _running,
    "Gemm": _gemm,
    "MatMul": lambda node: eddy.matmul(*node.tensors()),
}
