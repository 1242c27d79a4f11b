"""The places where PyTorch stops a gradient. Of those, decomposition keeps only `detach`."""

from __future__ import annotations

import contextlib
import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from eddy.torch._import.node_notes import NO_GRAD, annotating, annotation

aten = torch.ops.aten
_SET_GRAD, _AUTOCAST = "wrap_with_set_grad_enabled", "wrap_with_autocast"
# By their schemas these give views, but they may copy.
_MAY_COPY = (aten.to, aten.contiguous, aten.reshape, aten.flatten)


def marking() -> contextlib.AbstractContextManager[object]:
    """Surrounds an operator during export, which leaves out `inference_mode`, and `no_grad` within `autocast`."""
    if torch.compiler.is_dynamo_compiling() or torch.is_grad_enabled():
        return contextlib.nullcontext()
    return annotating(NO_GRAD, True)


def _name(node: Node) -> str:
    return getattr(node.target, "__name__", "")


def _is_without_gradient(node: Node) -> bool:
    if _name(node) in (_SET_GRAD, _AUTOCAST):
        return _name(node) == _SET_GRAD and not node.args[0]
    return node.op == "call_function" and bool(annotation(node, NO_GRAD))


def _is_float(node: Node) -> bool:
    return isinstance(x := node.meta.get("val"), torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _modules(root: GraphModule) -> list[GraphModule]:
    return [module for module in root.modules() if isinstance(module, GraphModule)]


def with_detaches(exported: ExportedProgram) -> ExportedProgram:
    """The same, with a `detach` wherever a gradient stops."""
    nodes = (node for module in _modules(exported.graph_module) for node in module.graph.nodes)
    if not any(_is_without_gradient(node) or node.target is aten.detach_.default for node in nodes):
        return exported
    root = copy.deepcopy(exported.graph_module)
    # The signature refers to nodes by name, and a copy of one that is called "input" gets another.
    for node, original in zip(root.graph.nodes, exported.graph.nodes, strict=True):
        node.name = original.name
    for module in _modules(root):
        for node in list(module.graph.nodes):
            if node.target is aten.detach_.default:
                node.target = aten.detach.default
            for operand in node.all_input_nodes if _is_without_gradient(node) else ():
                if _is_float(operand) and not _is_without_gradient(operand):
                    with module.graph.inserting_before(node):
                        detached = module.graph.call_function(aten.detach.default, (operand,))
                    detached.meta = node.meta | {"val": operand.meta["val"]}
                    node.replace_input_with(operand, detached)
        module.recompile()
    return exported._update(root, exported.graph_signature)


def unseen_changes(exported: ExportedProgram) -> Counter[str]:
    """Changes in place that are refused, since PyTorch differentiates as though they had not happened."""
    changes = _Activations().changes(exported.graph_module, has_gradient=True)
    return Counter(f"{node.target} (under no_grad or through detach, on a result with a gradient)" for node in changes)


class _Activations:
    """Follows which tensors have a gradient, and which are views of those."""

    def __init__(self) -> None:
        self._bases: dict[Node, Node] = {}
        self._detached: set[Node] = set()
        self._results: set[Node] = set()

    def _base(self, node: Node) -> Node:
        return self._bases.get(node, node)

    def _has_gradient(self, node: Node) -> bool:
        base = self._base(node)
        return node not in self._detached and (base in self._results or (base.op == "placeholder" and _is_float(base)))

    def _note_view(self, view: Node, source: Node) -> None:
        self._bases[view] = self._base(source)
        if source in self._detached or view.target is aten.detach.default:
            self._detached.add(view)

    def changes(self, module: GraphModule, has_gradient: bool) -> Iterator[Node]:
        for node in module.graph.nodes:
            is_on = has_gradient and not _is_without_gradient(node)
            yield from self._changes_within(module, node, is_on)
            if node.target is aten.detach_.default:
                self._results.discard(self._base(node.all_input_nodes[0]))
                continue
            if (source := _viewed(node)) is not None:
                self._note_view(node, source)
                is_unseen = not is_on or source in self._detached
                if _writes(node) and is_unseen and self._base(source) in self._results:
                    yield node
            is_new = _name(node).startswith("new_") or "_like." in _name(node)
            if is_on and not is_new and any(map(self._has_gradient, node.all_input_nodes)):
                base = self._base(node)
                if base.op != "placeholder" and (_is_float(base) or isinstance(base.meta.get("val"), list | tuple)):
                    self._results.add(base)

    def _changes_within(self, module: GraphModule, node: Node, is_on: bool) -> Iterator[Node]:
        for position, argument in enumerate(node.args):
            if not isinstance(argument, Node) or argument.op != "get_attr":
                continue
            if not isinstance(body := getattr(module, str(argument.target), None), GraphModule):
                continue
            if _name(node) in (_SET_GRAD, _AUTOCAST):
                for inner, outer in zip(
                    body.graph.find_nodes(op="placeholder"), node.args[position + 1 :], strict=True
                ):
                    if isinstance(outer, Node):
                        self._note_view(inner, outer)
            yield from self.changes(body, bool(node.args[0]) if _name(node) == _SET_GRAD else is_on)


def _viewed(node: Node) -> Node | None:
    """The operand whose memory the result has."""
    target: Any = node.target
    source = node.args[0] if node.args else None
    if not isinstance(target, torch._ops.OpOverload) or not isinstance(source, Node):
        return None
    if target.overloadpacket in _MAY_COPY and _storage(node) is not _storage(source):
        return None
    return source if target._schema.arguments[0].alias_info else None


def _storage(node: Node) -> object:
    x = node.meta["val"]
    return x.untyped_storage() if x.layout == torch.strided else None


def _writes(node: Node) -> bool:
    target: Any = node.target
    return bool(target._schema.arguments[0].alias_info.is_write and torch.Tag.inplace_view not in target.tags)
