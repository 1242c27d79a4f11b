"""Notes that export keeps on the nodes of the operators that it sees."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch.fx
import torch.fx.traceback

# The file and the line that a .pt2 file gives for an operator.
PLACE = "eddy_place"
NO_GRAD = "eddy_no_grad"


@contextlib.contextmanager
def annotating(key: str, value: object) -> Iterator[None]:
    with torch.fx.traceback.preserve_node_meta():
        # PyTorch's own `annotate` changes a dict that later nodes share.
        meta = torch.fx.traceback.get_current_meta()
        meta["custom"] = meta.get("custom", {}) | {key: value}
        yield


def annotation(node: torch.fx.Node, key: str) -> Any:
    return (node.meta.get("custom") or {}).get(key)
