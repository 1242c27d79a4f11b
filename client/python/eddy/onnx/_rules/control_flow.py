"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eddy
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._ops.loops import _Loop
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import Traced
from eddy.onnx._node import Node, Rule, Subgraph
from eddy.onnx._values import Declared, Maybe, content, like, present, rank_of, rehearsed, traced


def _scalar(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError("a condition must be a tensor")
    return eddy.reshape(value, ())


def _require_same_rank(values: Sequence[Traced], others: Sequence[Traced], detail: str) -> None:
    if len(values) != len(others):
        raise ValueError(f"a graph gives {len(values)} values where {len(others)} are needed")
    if any(rank_of(a) != rank_of(b) for a, b in zip(values, others, strict=True)):
        raise Unsupported(detail)


def _is_squeeze_if_1(branches: Sequence[Subgraph]) -> bool:
    if [[op for op in branch.ops if op != "Constant"] for branch in branches] != [["Squeeze"], ["Identity"]]:
        return False
    squeezed, kept = rehearsed(lambda: [list(map(rank_of, branch.run([], None))) for branch in branches])
    return squeezed != kept


def _if(node: Node) -> list[Any]:
    condition = _scalar(node.tensor(0))
    branches: list[Subgraph] = [node["then_branch"], node["else_branch"]]
    if (verdict := known.constant(condition)) is not None:
        return branches[not verdict].run([], None)
    if _is_squeeze_if_1(branches):
        # PyTorch writes this for x.squeeze(axis) unless it knows that size. Nearly always it is 1, as in x[:, -1:].
        eddy.check(condition, "If: a squeezed size is not 1, which changes the rank; load with `sizes` for that")
        return branches[0].run([], None)
    models: list[Any] = []
    first: list[Traced] = []

    def if_true() -> list[Traced]:
        models.extend(branches[0].run([], None))
        # An empty sequence learns its rank from the other branch.
        others = rehearsed(lambda: branches[1].run([], None)) if None in map(rank_of, models) else models
        first.extend(traced(a, rank_of(b), loose=True) for a, b in zip(models, others, strict=True))
        return first

    def if_false() -> list[Traced]:
        results = zip(branches[1].run([], None), models, first, strict=True)
        second = [traced(_as_kind_of(model, x), rank_of(other), loose=True) for x, model, other in results]
        _require_same_rank(second, first, "branches whose results differ in rank")
        return second

    return [like(*pair) for pair in zip(models, eddy.cond(condition, if_true, if_false), strict=True)]


def _as_kind_of(model: Any, value: Any) -> Any:
    return present(value) if isinstance(model, Maybe) else content(value)


def _as_declared(scalar: Any, declared: Declared) -> Tensor:
    return eddy.reshape(scalar, [1] * (declared.rank or 0))


def _loop(node: Node) -> list[Any]:
    body: Subgraph = node["body"]
    initial = list(node.inputs[2:])
    if len(body.inputs) != len(initial) + 2 or len(body.outputs) <= len(initial):
        raise ValueError(f"its body does not take and give {len(initial)} carried values")
    (limit,) = node.sizes(0) if node.has(0) else [None]
    start = _scalar(node.tensor(1)) if node.has(1) else eddy.asarray(True)

    def run(trip: Tensor, carried: Sequence[Any]) -> list[Any]:
        # The body runs only while the condition holds, so that passing it on gives a constant.
        return body.run([_as_declared(trip, body.inputs[0]), _as_declared(True, body.inputs[1]), *carried], trip)

    ranks = [rank_of(value) for value in initial]
    if None in ranks:
        # An empty sequence learns its rank from what the body puts in. A size op stands for a trip that is not known.
        tried = rehearsed(lambda: run(eddy.TensorArray("i64").size(), initial))[1:]
        hints = [
            each.rank if rank_of(x) is None else rank_of(x) for x, each in zip(tried, body.inputs[2:], strict=False)
        ]
        ranks = [hint if rank is None else rank for rank, hint in zip(ranks, hints, strict=True)]
    results: list[Any] = []

    def step(trip: Tensor, _: Tensor, carried: list[Traced]) -> tuple[Any, ...]:
        results[:] = run(trip, [like(*pair) for pair in zip(initial, carried, strict=True)])
        pairs = zip(initial, results[1:], ranks, strict=False)
        following = [traced(_as_kind_of(model, x), rank, loose=True) for model, x, rank in pairs]
        _require_same_rank(following, carried, "a carried value that changes its rank")
        return trip + 1, _scalar(results[0]), following

    state = [traced(value, rank, loose=True) for value, rank in zip(initial, ranks, strict=True)]
    loop = _Loop(step, (eddy.asarray(0), start, state), "Loop")
    for scanned in results[1 + len(initial) :]:
        if not isinstance(scanned, Tensor):
            raise Unsupported("a scan output that is not a tensor")
        loop.collect(scanned)
    # The body's condition counts even if the node has none. The specification differs, but its own runtimes do this.
    is_counted = all(known.constant(x) for x in (start, results[0]))

    def more(trip: Tensor, goes_on: Tensor, _: Any) -> Tensor:
        return goes_on if limit is None else trip < limit if is_counted else goes_on & (trip < limit)

    _, _, last, *arrays = loop.run(more)
    finals = [_as_kind_of(x, like(model, value)) for model, value, x in zip(initial, last, results[1:], strict=False)]
    return finals + [array.stack() for array in arrays]


def _scan(node: Node) -> list[Tensor]:
    body: Subgraph = node["body"]
    inputs, count = node.tensors(), node["num_scan_inputs"]
    carried = len(inputs) - count
    if count < 1 or not 0 <= carried <= len(body.outputs):
        raise ValueError(f"it cannot scan {count} of its {len(inputs)} inputs")

    def settings(side: str, values: Sequence[Tensor]) -> zip[tuple[Tensor, int, int]]:
        axes, directions = (node.get(f"scan_{side}_{name}", [0] * len(values)) for name in ("axes", "directions"))
        return zip(values, axes, directions, strict=True)

    def step(state: tuple[Tensor, list[Tensor]], parts: list[Tensor]) -> tuple[Any, list[Tensor]]:
        trip, current = state
        results = body.run([*current, *parts], trip)
        _require_same_rank(results[:carried], current, "a carried value that changes its rank")
        return (trip + 1, results[:carried]), results[carried:]

    xs = [
        eddy.moveaxis(eddy.flip(x, axis) if back else x, axis, 0)
        for x, axis, back in settings("input", inputs[carried:])
    ]
    (_, last), ys = eddy.scan(step, (eddy.asarray(0), inputs[:carried]), xs)
    return [
        *last,
        *(eddy.moveaxis(eddy.flip(y, 0) if back else y, 0, axis) for y, axis, back in settings("output", ys)),
    ]


RULES: dict[str, Rule] = {"If": _if, "Loop": _loop, "Scan": _scan}
