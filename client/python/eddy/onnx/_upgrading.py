"""Gives a node of opsets 7 to 10 the inputs and attributes that the rules know from opset 11."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

import eddy
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy.onnx._node import Node

# The opset in which these attributes became the inputs after the first.
_MOVED = {
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Upsample": (9, ("scales",)),
}


def upgraded(node: Node) -> Node:
    if node.op == "BatchNormalization" and not node.get("spatial", 1) and node.tensor(1).ndim > 1:
        raise Unsupported("spatial=0")
    version, names = _MOVED.get(node.op, (0, ()))
    if node.version >= version:
        return node
    return replace(node, inputs=[node.tensor(0), *(_as_input(node, name) for name in names)])


def _as_input(node: Node, attribute: str) -> Tensor | None:
    if (value := node.get(attribute)) is None:
        return None
    if isinstance(value, float):
        return eddy.astype(eddy.asarray(value, "f32"), node.tensor(0).dtype)
    return eddy.asarray(np.array(value, np.float32 if attribute == "scales" else np.int64))
