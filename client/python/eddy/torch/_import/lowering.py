"""Brings an exported program down to operators that have rules, without mutation."""

from __future__ import annotations

import contextlib
import copy
from typing import Any
from unittest import mock

import torch
import torch.fx
from torch._higher_order_ops.wrap import WrapWithAutocast, WrapWithSetGradEnabled
from torch.export import ExportedProgram

from eddy._errors import UnsupportedOpsError
from eddy.torch._import.capture import exporting
from eddy.torch._import.rules import RULES


def lowered(exported: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions()
    for operator in RULES:
        if operator in table:
            del table[operator]
    with exporting(), _with_lines(WrapWithAutocast), _with_lines(WrapWithSetGradEnabled):
        return _with_detaches(exported).run_decompositions(table)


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
        _refuse_changes_to_activations(module, node)
        for position, operand in enumerate(node.args[2:], 2):
            if isinstance(operand, torch.fx.Node) and isinstance(operand.meta.get("val"), torch.Tensor):
                with module.graph.inserting_before(node):
                    detached = module.graph.call_function(torch.ops.aten.detach.default, (operand,))
                detached.meta = node.meta | {"val": operand.meta["val"]}
                node.update_arg(position, detached)
        module.recompile()
    return exported._update(root, exported.graph_signature)  # type: ignore[no-any-return]


def _blocks_without_gradient(root: torch.fx.GraphModule) -> list[tuple[torch.fx.GraphModule, torch.fx.Node]]:
    return [
        (module, node)
        for module in root.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if getattr(node.target, "__name__", "") == "wrap_with_set_grad_enabled" and not node.args[0]
    ]


def _refuse_changes_to_activations(module: torch.fx.GraphModule, block: torch.fx.Node) -> None:
    """PyTorch differentiates as though such a change had not happened."""
    body = module.get_submodule(str(getattr(block.args[1], "target", ""))).graph
    assert isinstance(body, torch.fx.Graph)
    sources = dict(zip(body.find_nodes(op="placeholder"), block.args[2:], strict=True))
    for node in body.nodes:
        schema = getattr(node.target, "_schema", None)
        alias = schema.arguments[0].alias_info if schema and schema.arguments and node.args else None
        if alias is not None and isinstance(node.args[0], torch.fx.Node) and node.args[0] in sources:
            sources[node] = source = sources[node.args[0]]
            if alias.is_write and isinstance(source, torch.fx.Node) and _is_activation(source):
                raise UnsupportedOpsError({f"{node.target} (under no_grad, on a result from outside that block)": 1})


def _is_activation(node: torch.fx.Node) -> bool:
    """Whether it is a float that does not simply stand for a buffer or an input."""
    if not node.meta["val"].is_floating_point():
        return False
    while (schema := getattr(node.target, "_schema", None)) and schema.returns and schema.returns[0].alias_info:
        node = node.all_input_nodes[0]
    return node.op != "placeholder" and bool(node.meta["val"].requires_grad or node.all_input_nodes)
