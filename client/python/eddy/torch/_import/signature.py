"""The names and the types of a program's inputs and outputs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree


class Input(NamedTuple):
    """A leaf of forward's arguments.

    Attributes:
        name: As in "past.0.keys".
        source: What export's guards call it, as in "L['past'][0]['keys']".
        example: A fake tensor, a SymInt, or a constant.
    """

    name: str
    source: str
    example: Any

    @property
    def sizes(self) -> dict[str, Any]:
        """Its ints and SymInts, by their sources."""
        if isinstance(self.example, torch.Tensor):
            return {f"{self.source}.size()[{axis}]": size for axis, size in enumerate(self.example.shape)}
        return {self.source: self.example} if isinstance(self.example, torch.SymInt) else {}


def user_inputs(exported: ExportedProgram) -> list[Input]:
    placeholders = exported.graph.find_nodes(op="placeholder")
    specs = zip(exported.graph_signature.input_specs, placeholders, strict=True)
    examples = [node.meta.get("val") for spec, node in specs if spec.kind == InputKind.USER_INPUT]
    signature = exported.module_call_graph[0].signature
    assert signature is not None
    args, kwargs = pytree.tree_unflatten(range(len(examples)), signature.in_spec)
    names = signature.forward_arg_names or []
    arguments = {names[i] if i < len(names) else f"input_{i}": arg for i, arg in enumerate(args)} | kwargs
    paths = [path for path, _ in pytree.tree_flatten_with_path(arguments)[0]]
    return [Input(_dotted(path), f"L{pytree.keystr(path)}", x) for path, x in zip(paths, examples, strict=True)]


def output_names(exported: ExportedProgram) -> list[str]:
    """For each leaf of forward's result. Those in a tuple have no names of their own."""
    spec = exported.call_spec.out_spec
    assert spec is not None
    return _leaf_names(spec, "")


def _leaf_names(spec: Any, prefix: str) -> list[str]:
    """It reads the structure without rebuilding it, which would run a ModelOutput's checks."""
    if spec.is_leaf():
        return [prefix or "output_0"]
    children, context = spec.children(), spec.context
    keys = getattr(context, "_fields", context)
    if isinstance(keys, list) and len(keys) == 2 and all(isinstance(each, list) for each in keys):
        # A dataclass lists the fields that it has, and those that are None.
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != len(children):
        keys = [i if prefix else f"output_{i}" for i in range(len(children))]
    named = zip(keys, children, strict=True)
    return [name for key, child in named for name in _leaf_names(child, f"{prefix}.{key}" if prefix else str(key))]


def _dotted(path: Sequence[Any]) -> str:
    return ".".join(str(next(iter(vars(entry).values()))) for entry in path)


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def size_names(inputs: Sequence[Input], given: Mapping[str, str]) -> dict[str, str]:
    """A name for each dynamic size, by source. Sizes that export found equal share one, unless each was given its own."""
    sizes = [
        (source, size.node.expr, f"{each.name}_{axis}")
        for each in inputs
        for axis, (source, size) in enumerate(each.sizes.items())
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number
    ]
    shared = {formula: given[source] for source, formula, _ in reversed(sizes) if source in given}
    for _, formula, default in sizes:
        shared.setdefault(formula, unused_name(default, {*given.values(), *shared.values()}))
    return {source: given.get(source, shared[formula]) for source, formula, _ in sizes}
