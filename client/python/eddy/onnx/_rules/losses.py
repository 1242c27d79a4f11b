"""The losses. They compute in at least f32."""

from __future__ import annotations

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import widened
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Tensor
from eddy.onnx._node import Node, Rule


def _loss(node: Node, log_probabilities: Tensor) -> Tensor:
    reduction, ignored, labels = node["reduction"], node.get("ignore_index"), eddy.astype(node.tensor(1), "i64")
    if reduction not in ("none", "sum", "mean"):
        raise Unsupported(f"reduction={reduction!r}")
    batch, _, *rest = log_probabilities.shape
    for have, wanted in zip(labels.shape, [batch, *rest], strict=True):
        require_equal(have, wanted, "the labels and the scores differ in size", node.op)
    counts = None if ignored is None else labels != ignored
    if counts is not None:
        labels = eddy.where(counts, labels, 0)
    # A gather would count a negative label from the end.
    eddy.check(eddy.all(labels >= 0), f"{node.op}: a label is negative, and is not the ignore_index")
    losses = -eddy.squeeze(eddy.take_along_axis(log_probabilities, eddy.expand_dims(labels, 1), 1), 1)
    weights = eddy.take(widened(node.tensor(2)), labels, 0) if node.has(2) else None
    if counts is not None:
        losses = eddy.where(counts, losses, 0)
        weights = eddy.astype(counts, losses.dtype) if weights is None else eddy.where(counts, weights, 0)
    if weights is not None and node.has(2):
        losses = losses * weights
    if reduction == "mean":
        losses = eddy.mean(losses) if weights is None else eddy.sum(losses) / eddy.sum(weights)
    return eddy.astype(eddy.sum(losses) if reduction == "sum" else losses, node.tensor(0).dtype)


def _softmax_cross_entropy(node: Node) -> tuple[Tensor, Tensor]:
    scores = node.tensor(0)
    log_probabilities = eddy.log_softmax(widened(scores), 1)
    return _loss(node, log_probabilities), eddy.astype(log_probabilities, scores.dtype)


RULES: dict[str, Rule] = {
    "NegativeLogLikelihoodLoss": lambda node: _loss(node, widened(node.tensor(0))),
    "SoftmaxCrossEntropyLoss": _softmax_cross_entropy,
}
