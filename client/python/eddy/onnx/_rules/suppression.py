"""NonMaxSuppression. Each trip of its loop picks a box, so it never holds the overlaps of all pairs."""

from __future__ import annotations

import math

import eddy
from eddy._tracing.tensor import Tensor, size_of
from eddy._tracing.tensor_array import TensorArray
from eddy.onnx._node import Node, Rule


def _corners(boxes: Tensor, is_centred: bool) -> tuple[Tensor, Tensor]:
    first, second = boxes[..., :2], boxes[..., 2:]
    if is_centred:
        return first - second / 2, first + second / 2
    return eddy.minimum(first, second), eddy.maximum(first, second)


def _overlaps(low: Tensor, high: Tensor, chosen: Tensor) -> Tensor:
    """The intersection over the union of each box with one. Without an area that is NaN, which suppresses nothing."""
    areas = eddy.prod(high - low, 1)
    shared = eddy.prod(eddy.maximum(eddy.minimum(high, high[chosen]) - eddy.maximum(low, low[chosen]), 0), 1)
    return shared / (areas + areas[chosen] - shared)


def _non_max_suppression(node: Node) -> Tensor:
    scores = eddy.stop_gradient(node.tensor(1))
    batch, classes, count = scores.shape
    boxes = eddy.reshape(eddy.stop_gradient(node.tensor(0)), [batch, count, 4])
    lows, highs = _corners(boxes, bool(node["center_point_box"]))
    most, most_overlap, least_score = (
        eddy.reshape(node.tensor(i) if node.has(i) else default, ())
        for i, default in ((2, 0), (3, 0.0), (4, -math.inf))
    )

    def of_class(pair: Tensor, found: TensorArray) -> TensorArray:
        example, label = pair // classes, pair % classes
        (candidates,) = eddy.nonzero(scores[example, label] > least_score)
        order = candidates[eddy.argsort(-scores[example, label][candidates])]
        low, high = lows[example][order], highs[example][order]
        places = eddy.arange(size_of(order, 0))

        def pick(is_left: Tensor, picked: Tensor, found: TensorArray) -> tuple[Tensor, Tensor, TensorArray]:
            best = eddy.argmax(eddy.astype(is_left, "i32"))
            is_left = is_left & (places != best) & ~(_overlaps(low, high, best) > most_overlap)
            return is_left, picked + 1, found.append(eddy.stack([example, label, order[best]]))

        start = (places >= 0, eddy.asarray(0), found)
        *_, found = eddy.while_loop(lambda is_left, picked, _: eddy.any(is_left) & (picked < most), pick, start)
        return found

    selected: TensorArray = eddy.fori_loop(0, batch * classes, of_class, TensorArray("i64", [3]))
    return selected.stack()


RULES: dict[str, Rule] = {"NonMaxSuppression": _non_max_suppression}
