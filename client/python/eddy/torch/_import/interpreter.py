"""Traces a graph of ATen operators, node by node."""

from __future__ import annotations

import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.fx
from torch.utils import _pytree as pytree

import eddy
from eddy._errors import Error, UnsupportedOpsError
from eddy._importing.errors import Unsupported, converting
from eddy._tracing.source_location import user_location
from eddy._tracing.tensor import Tensor
from eddy.torch._import import control_flow, numbers
from eddy.torch._import.call import Call, cast, dtype_from
from eddy.torch._import.node_notes import PLACE, annotation
from eddy.torch._import.rules import RULES

# These change no value, or are in the result's dtype.
_IGNORED = frozenset(
    ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator", "implicit")
)
_FRAME = re.compile(r'^ *File "(.*)", line (\d{1,9})', re.MULTILINE)
_TORCH_FILE = re.compile(
    r"[/\\](?:site|dist)-packages[/\\]torch[/\\]|[/\\]eddy[/\\]torch[/\\]|^<eval_with_key>|^torch/"
)


class NeedsKey(Exception):
    """The model draws random numbers, and the program has no key."""


class Interpreter:
    """It goes on past what is not supported, so that `finish` can list all of that."""

    def __init__(self, key: Tensor | None) -> None:
        self.key = key
        self._draws = itertools.count()
        self._refused: dict[object, str] = {}

    def refuse(self, what: object, name: str) -> None:
        self._refused[what] = name

    def finish(self) -> None:
        if self._refused:
            raise UnsupportedOpsError(Counter(self._refused.values()))

    def new_key(self) -> Tensor:
        if self.key is None:
            raise NeedsKey
        return eddy.random.fold_in(self.key, next(self._draws))

    def run(self, module: torch.fx.GraphModule, arguments: Sequence[Any], key: Tensor | None = None) -> list[Any]:
        """With a `key`, the draws within come from that."""
        outer, self.key = self.key, self.key if key is None else key
        values: dict[torch.fx.Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op not in ("placeholder", "output"):
                values[node] = self._converted(node, values.__getitem__)
        self.key = outer
        return list(pytree.tree_leaves(_plain(module.graph.output_node().args[0], values.__getitem__)))

    def _converted(self, node: torch.fx.Node, value_of: Callable[[torch.fx.Node], Any]) -> Any:
        name = str(node.target) if hasattr(node.target, "namespace") else getattr(node.target, "__name__", "a call")
        args, kwargs = _plain(node.args, value_of), {key: _plain(x, value_of) for key, x in node.kwargs.items()}
        if node.target is operator.getitem:
            return None if args[0] is None else args[0][args[1]]
        if node.target not in RULES and node.target not in numbers.NAMES and node.target not in control_flow.RULES:
            self.refuse(node, name)
        else:
            try:
                with converting(name, *_location(node)):
                    return self._applied(node, args, kwargs)
            except UnsupportedOpsError as error:
                self.refuse(node, next(iter(error.counts)))
            except Error:
                # A stand-in may be the cause.
                if not self._refused:
                    raise
        self._refuse_within(args)
        return pytree.tree_map(stand_in, node.meta.get("val"))

    def _refuse_within(self, args: Sequence[Any]) -> None:
        for module in args:
            if isinstance(module, torch.fx.GraphModule):
                self.run(module, [stand_in(node.meta.get("val")) for node in module.graph.find_nodes(op="placeholder")])

    def _applied(self, node: torch.fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        target: Any = node.target
        if target in numbers.NAMES:
            return numbers.FUNCTIONS[numbers.NAMES[target]](*(x for x in args if x is not None))
        if target in control_flow.RULES:
            return control_flow.RULES[target](self, *args, **kwargs)
        call = Call(node, self.new_key)
        for example in call.results:
            if isinstance(example, torch.Tensor):
                dtype_from(example.dtype)
        given = dict(zip((argument.name for argument in target._schema.arguments), args, strict=False)) | kwargs
        wanted = [each for each in target._schema.arguments if each.name not in _IGNORED]
        result = RULES[target](call, *(given.get(each.name, each.default_value) for each in wanted))
        if isinstance(result, list | tuple):
            return [_conformed(*pair) for pair in zip(result, call.results, strict=False)]
        return _conformed(result, call.results[0])


def _plain(argument: Any, value_of: Callable[[torch.fx.Node], Any]) -> Any:
    if isinstance(argument, list | tuple):
        return [_plain(item, value_of) for item in argument]
    return value_of(argument) if isinstance(argument, torch.fx.Node) else argument


def _conformed(result: Any, example: Any) -> Any:
    """The result in PyTorch's dtype. A shape that is known not to be PyTorch's is never passed on."""
    if not isinstance(example, torch.Tensor) or result is None:
        return result
    x = cast(result if example.ndim else eddy.reshape(result, []), dtype_from(example.dtype))
    pairs = zip(x._value.type.shape, example.shape, strict=False)
    if x.ndim != example.ndim or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise Unsupported(f"a result of shape {list(example.shape)}")
    return x


def stand_in(example: Any) -> Any:
    """Something like a value that could not be converted."""
    if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
        return eddy.stop_gradient(eddy.asarray({torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(example), True)))
    if not isinstance(example, torch.Tensor):
        return example
    try:
        return eddy.zeros([stand_in(size) for size in example.shape], dtype_from(example.dtype))
    except Unsupported:
        return eddy.zeros([stand_in(size) for size in example.shape])


def own_frame(stack_trace: str | None) -> tuple[str, int] | None:
    """The innermost line of the model's own code."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(stack_trace or "")]
    return next((frame for frame in reversed(frames) if not _TORCH_FILE.search(frame[0])), None)


def _location(node: torch.fx.Node) -> tuple[str, int]:
    in_file: tuple[str, int] | None = annotation(node, PLACE)
    return in_file or own_frame(node.meta.get("stack_trace")) or user_location()
