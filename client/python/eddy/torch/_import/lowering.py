"""Brings an exported program down to operators that have rules, without mutation."""

from __future__ import annotations

import contextlib
from typing import Any
from unittest import mock

import torch
import torch.fx
from torch._higher_order_ops.wrap import WrapWithAutocast, WrapWithSetGradEnabled
from torch.export import ExportedProgram

from eddy.torch._import.capture import exporting
from eddy.torch._import.detaching import with_detaches
from eddy.torch._import.rules import RULES


def lowered(exported: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions()
    for operator in RULES.keys() - _misshapen(exported):
        if operator in table:
            del table[operator]
    with exporting(), _with_lines(WrapWithAutocast), _with_lines(WrapWithSetGradEnabled):
        plain: ExportedProgram = with_detaches(exported).run_decompositions(table)
    return plain


def _misshapen(exported: ExportedProgram) -> set[Any]:
    """PyTorch takes the result of a cross entropy that is kept whole for a scalar, even where it is not reduced."""
    loss = torch.ops.aten.cross_entropy_loss.default
    graphs = (module.graph for module in exported.graph_module.modules() if isinstance(module, torch.fx.GraphModule))
    nodes = (node for graph in graphs for node in graph.find_nodes(op="call_function", target=loss))
    return {loss} if any(node.meta["val"].ndim for node in nodes) else set()


def _with_lines(block: Any) -> contextlib.AbstractContextManager[object]:
    """The operators in such a block keep their stack traces only if an interpreter runs them."""
    original = block.__call__

    def call(self: Any, *args: Any) -> Any:
        return original(
            self, *(torch.fx.Interpreter(x).run if isinstance(x, torch.fx.GraphModule) else x for x in args)
        )

    return mock.patch.object(block, "__call__", call)
