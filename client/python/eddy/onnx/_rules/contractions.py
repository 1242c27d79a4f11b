"""Einsum and Det."""

from __future__ import annotations

from eddy._importing.ops.determinant import det
from eddy._importing.ops.einsum import einsum
from eddy.onnx._node import Rule

RULES: dict[str, Rule] = {
    "Det": lambda node: det(node.tensor(0)),
    "Einsum": lambda node: einsum(node["equation"], *node.tensors()),
}
