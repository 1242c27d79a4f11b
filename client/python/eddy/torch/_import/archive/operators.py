"""The operators that a file may name."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from eddy.torch._import import control_flow, numbers
from eddy.torch._import.archive.limits import on_numbers
from eddy.torch._import.rules import RULES, recurrent

SET_GRAD = "torch.ops.higher_order.wrap_with_set_grad_enabled"
AUTOCAST = "torch.ops.higher_order.wrap_with_autocast"
STAND_IN = "eddy.stand_in.default"
_ATEN = re.compile(r"torch\.ops\.aten\.(\w+)\.(\w+)", re.ASCII)
_OTHERS: dict[str, Callable[..., Any]] = {
    **{f"{f.__module__}.{f.__name__}": functools.partial(on_numbers, f) for f in numbers.NAMES},
    **{f"torch.ops.higher_order.{op.__name__}": op for op in control_flow.RULES},
    **{f"torch.ops.aten.{k}.input": functools.partial(recurrent.as_one_operator, k) for k in recurrent.KINDS.values()},
    # It would mark its operand as a constant to be folded.
    "torch.ops.aten.lift_fresh_copy.default": torch.ops.aten.clone.default,
}


@functools.cache
def _convertible() -> frozenset[str]:
    """The names of the ATen operators that have a rule, or that PyTorch writes in terms of others."""
    listed = (op.name() for op in (*RULES, *torch.export.default_decompositions()))
    composite = torch._C._dispatch_get_registrations_for_dispatch_key("CompositeImplicitAutograd")
    names = {name.partition(".")[0] for name in (*listed, *composite) if name.startswith("aten::")}
    return frozenset(name.removeprefix("aten::") for name in names)


def find(target: str) -> Callable[..., Any] | None:
    if target in _OTHERS:
        return _OTHERS[target]
    if not (match := _ATEN.fullmatch(target)):
        return None
    name, overload = match.groups()
    # Export takes the mutation out of an operator such as add_ or __iand__.
    if not {name, name.removesuffix("_"), re.sub("^__i", "__", name)} & _convertible():
        return None
    packet = getattr(torch.ops.aten, name, None)
    if packet is None or overload not in packet.overloads():
        return None
    operator: Any = getattr(packet, overload)
    # The other overloads are TorchScript's, which compute on lists and strings.
    return operator if torch._C._dispatch_has_kernel(operator.name()) else None


@torch.library.custom_op("eddy::stand_in", mutates_args=())
def stand_in(operands: list[torch.Tensor], shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """A result of an unknown operator. With it, export keeps all that comes before that operator and after it."""
    return torch.empty(shape, dtype=dtype)


stand_in.register_fake(lambda operands, shape, dtype: torch.empty(shape, dtype=dtype))


def unknown(graph: Any) -> Counter[str]:
    """With those of the graphs within."""
    counts: Counter[str] = Counter()
    for node in graph["nodes"]:
        if node["target"] not in (SET_GRAD, AUTOCAST) and find(node["target"]) is None:
            counts[node["target"].removeprefix("torch.ops.")] += 1
        for argument in node["inputs"]:
            if "as_graph" in argument["arg"]:
                counts += unknown(argument["arg"]["as_graph"]["graph"])
    return counts
