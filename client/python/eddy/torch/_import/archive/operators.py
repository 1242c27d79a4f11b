"""The operators that a file may name."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from eddy.torch._import import control_flow, numbers
from eddy.torch._import.rules import RULES, recurrent

SET_GRAD = "torch.ops.higher_order.wrap_with_set_grad_enabled"
AUTOCAST = "torch.ops.higher_order.wrap_with_autocast"
_ATEN = re.compile(r"torch\.ops\.aten\.(\w+)\.(\w+)", re.ASCII)
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


def _on_numbers(function: Callable[..., Any], *arguments: Any) -> Any:
    arguments = tuple(x for x in arguments if x is not None)
    flat = arguments[0] if function is torch.sym_sum else arguments
    if not all(isinstance(x, _NUMBERS) for x in flat):
        raise TypeError(f"{function.__name__} needs numbers")
    is_constant = all(isinstance(x, int | float) for x in flat)
    result = (numbers.FUNCTIONS[numbers.NAMES[function]] if is_constant else function)(*arguments)
    if isinstance(result, int) and abs(result) > 2**63:
        raise OverflowError("a number does not fit in 64 bits")
    return result


_OTHERS: dict[str, Callable[..., Any]] = {
    **{f"{f.__module__}.{f.__name__}": functools.partial(_on_numbers, f) for f in numbers.NAMES},
    **{f"torch.ops.higher_order.{op.__name__}": op for op in control_flow.RULES},
    **{f"torch.ops.aten.{k}.input": functools.partial(recurrent.as_one_operator, k) for k in recurrent.KINDS.values()},
}


@functools.cache
def _convertible() -> frozenset[str]:
    """The names of the ATen operators that have a rule, or that PyTorch writes in terms of others."""
    listed = (op.name() for op in (*RULES, *torch.export.default_decompositions().keys()))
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
    packet = getattr(torch.ops.aten, name)
    return getattr(packet, overload) if overload in packet.overloads() else None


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
