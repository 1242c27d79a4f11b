"""The names of a program's inputs, outputs and sizes."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind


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


class _Item(NamedTuple):
    key: object
    access: str
    within: Structure


# The items of a container, or None for a leaf.
Structure: TypeAlias = list[_Item] | None


def container(context: Any, children: Sequence[Structure], has_attributes: bool = False) -> Structure:
    """`context` is what PyTorch's pytrees keep of a container, which for most is its keys."""
    keys = context
    if isinstance(keys, list) and len(keys) == 2 and all(isinstance(each, list) for each in keys):
        # A dataclass lists the fields that it has, and those that are None.
        keys, has_attributes = keys[0], True
    if not isinstance(keys, list | tuple) or len(keys) != len(children):
        keys, has_attributes = range(len(children)), False
    pairs = zip(keys, children, strict=True)
    return [_Item(key, f".{key}" if has_attributes else f"[{key!r}]", child) for key, child in pairs]


def structure(spec: Any) -> Structure:
    if spec.is_leaf():
        return None
    fields = getattr(spec.context, "_fields", None)
    return container(fields or spec.context, [structure(child) for child in spec.children()], fields is not None)


def _leaves(within: Structure, name: str, source: str) -> Iterator[tuple[str, str]]:
    if within is None:
        yield name, source
    for item in within or ():
        yield from _leaves(item.within, f"{name}.{item.key}", source + item.access)


def input_names(arguments: Structure, names: Sequence[str]) -> list[tuple[str, str]]:
    """The name and the source of each leaf of a pair (args, kwargs)."""
    args, kwargs = (item.within or [] for item in arguments or ())
    named = [(str(names[i]) if i < len(names) else f"input_{i}", item.within) for i, item in enumerate(args)]
    named += [(str(item.key), item.within) for item in kwargs]
    return [leaf for name, within in named for leaf in _leaves(within, name, f"L[{name!r}]")]


def output_names(result: Structure) -> list[str]:
    """For each leaf of forward's result. Those in a tuple have no names of their own."""
    if result is None:
        return ["output_0"]
    named = ((f"output_{item.key}" if isinstance(item.key, int) else str(item.key), item.within) for item in result)
    return [leaf for name, within in named for leaf, _ in _leaves(within, name, "")]


def user_inputs(exported: ExportedProgram) -> list[Input]:
    specs = zip(exported.graph_signature.input_specs, exported.graph.find_nodes(op="placeholder"), strict=True)
    examples = [node.meta.get("val") for spec, node in specs if spec.kind == InputKind.USER_INPUT]
    call = exported.module_call_graph[0].signature
    assert call is not None
    names = input_names(structure(call.in_spec), call.forward_arg_names or [])
    return [Input(*pair, example) for pair, example in zip(names, examples, strict=True)]


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def default_size_names(inputs: Sequence[Input]) -> dict[str, str]:
    return {source: f"{each.name}_{axis}" for each in inputs for axis, source in enumerate(each.sizes)}


def size_names(inputs: Sequence[Input], given: Mapping[str, str]) -> dict[str, str]:
    """A name for each dynamic size, by source. Sizes that export found equal share one, unless each has its own."""
    formulas = {
        source: size.node.expr
        for each in inputs
        for source, size in each.sizes.items()
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number
    }
    defaults = default_size_names(inputs)
    shared = {formula: given[source] for source, formula in reversed(formulas.items()) if source in given}
    for source, formula in formulas.items():
        shared.setdefault(formula, unused_name(defaults[source], {*given.values(), *shared.values()}))
    return {source: given.get(source, shared[formula]) for source, formula in formulas.items()}
