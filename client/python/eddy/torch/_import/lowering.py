"""Brings an exported program down to operators that have rules, without mutation."""

from __future__ import annotations

import contextlib
import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import torch.fx
from torch._higher_order_ops.wrap import WrapWithAutocast, WrapWithSetGradEnabled
from torch.export import ExportedProgram

from eddy.torch._import.capture import exporting
from eddy.torch._import.rules import RULES


def lowered(exported: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions()
    for operator in RULES.keys() - _misshapen(exported):
        if operator in table:
            del table[operator]
    with exporting(), _with_lines(WrapWithAutocast), _with_lines(WrapWithSetGradEnabled):
        plain: ExportedProgram = _with_detaches(exported).run_decompositions(table)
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


def _with_detaches(exported: ExportedProgram) -> ExportedProgram:
    """Decomposition inlines each `no_grad` block, and would let gradients through it."""
    if not _blocks_without_gradient(exported.graph_module):
        return exported
    root = copy.deepcopy(exported.graph_module)
    for module, node in _blocks_without_gradient(root):
        for position, operand in enumerate(node.args[2:], 2):
            if isinstance(operand, torch.fx.Node) and isinstance(operand.meta.get("val"), torch.Tensor):
                with module.graph.inserting_before(node):
                    detached = module.graph.call_function(torch.ops.aten.detach.default, (operand,))
                detached.meta = node.meta | {"val": operand.meta["val"]}
                node.update_arg(position, detached)
        module.recompile()
    return exported._update(root, exported.graph_signature)


def _blocks_without_gradient(root: torch.fx.GraphModule) -> list[tuple[torch.fx.GraphModule, torch.fx.Node]]:
    return [
        (module, node)
        for module in root.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if getattr(node.target, "__name__", "") == "wrap_with_set_grad_enabled" and not node.args[0]
    ]


def unseen_changes(exported: ExportedProgram) -> Counter[str]:
    """Changes in place that are refused, since PyTorch differentiates as though they had not happened."""
    blocks = _blocks_without_gradient(exported.graph_module)
    changes = (node for module, block in blocks for node in _changes_to_activations(module, block))
    return Counter(f"{node.target} (under no_grad, on a result from outside that block)" for node in changes)


def _changes_to_activations(module: torch.fx.GraphModule, block: torch.fx.Node) -> Iterator[torch.fx.Node]:
    body = module.get_submodule(str(getattr(block.args[1], "target", ""))).graph
    assert isinstance(body, torch.fx.Graph)
    sources = dict(zip(body.find_nodes(op="placeholder"), block.args[2:], strict=True))
    for node in body.nodes:
        schema = getattr(node.target, "_schema", None)
        alias = schema.arguments[0].alias_info if schema and schema.arguments and node.args else None
        if alias is not None and isinstance(node.args[0], torch.fx.Node) and node.args[0] in sources:
            sources[node] = source = sources[node.args[0]]
            if alias.is_write and isinstance(source, torch.fx.Node) and _is_activation(source):
                yield node


def _is_activation(node: torch.fx.Node) -> bool:
    """Whether it is a float that does not simply stand for a buffer or an input."""
    if not node.meta["val"].is_floating_point():
        return False
    while (schema := getattr(node.target, "_schema", None)) and schema.returns and schema.returns[0].alias_info:
        node = node.all_input_nodes[0]
    return node.op != "placeholder" and bool(node.meta["val"].requires_grad or node.all_input_nodes)
