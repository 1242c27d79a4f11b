"""Finds out whether an exported graph is right for sizes of 0 and 1.

Export takes `if x.shape[0] == 1` to be false and leaves no guard. So the module and the graph are both run on examples
that are cut down to such sizes.
"""

from __future__ import annotations

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.fx
from torch._higher_order_ops.while_loop import while_loop_op
from torch._ops import HigherOrderOperator
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from eddy.torch._import.signature import Input
from eddy.torch._import.weights import Weights

_MOST_TRIPS = 3


def exclusions(module: torch.nn.Module, exported: ExportedProgram, inputs: Sequence[Input], examples: Any) -> list[str]:
    """Formulas that rule out the small sizes at which the module does something else than the graph."""
    groups: dict[int, set[Any]] = defaultdict(set)
    for each in inputs:
        for size in each.sizes.values():
            if isinstance(size, torch.SymInt) and size.node.expr.is_symbol:
                groups[size.node.hint].add(size.node.expr)
    leaves, structure = pytree.tree_flatten(examples)

    def differs(symbols: set[Any], size: int) -> bool:
        cut = [_cut(x, each.example, dict.fromkeys(symbols, size)) for x, each in zip(leaves, inputs, strict=True)]
        return not agrees(module, exported, pytree.tree_unflatten(cut, structure))

    # Sizes that are equal in the example change together, since the module may need that.
    failed = [(group, size) for group in groups.values() for size in (0, 1) if differs(group, size)]
    formulas = [f"{symbol} != {size}" for group, size in failed for symbol in sorted(group, key=str)]
    rest = set().union(*(group for group in groups.values() if (group, 1) not in failed))
    if len(groups) > 1 and rest and differs(rest, 1):
        formulas.append(" or ".join(f"{symbol} != 1" for symbol in sorted(rest, key=str)))
    return formulas


def _cut(x: Any, example: Any, sizes: dict[Any, int]) -> Any:
    def wanted(size: Any) -> int:
        return max(int(size.node.expr.xreplace(size.node.shape_env.var_to_val | sizes)), 0)

    if isinstance(example, torch.SymInt):
        return wanted(example)
    if not isinstance(x, torch.Tensor):
        return x
    return x[tuple(slice(wanted(size) if isinstance(size, torch.SymInt) else None) for size in example.shape)]


def agrees(module: torch.nn.Module, exported: ExportedProgram, arguments: Any) -> bool:
    """It is true too where the module itself fails, since there is then no result to get wrong."""
    held, signature = Weights(exported).by_target, exported.graph_signature
    mutated = {spec.target for spec in signature.output_specs}

    def eager() -> list[Any]:
        copies = {name: x.clone() for name, x in held.items() if name in mutated}
        return list(pytree.tree_leaves(torch.func.functional_call(module, copies, *_copied(arguments))))

    def graph() -> list[Any]:
        given = iter(pytree.tree_leaves(_copied(arguments)))
        flat = [next(given) if s.kind == InputKind.USER_INPUT else held[s.target or ""] for s in signature.input_specs]
        results = zip(signature.output_specs, _SameRanks(exported.graph_module).run(*flat), strict=True)
        return [result for spec, result in results if spec.kind == OutputKind.USER_OUTPUT]

    expected = _attempt(eager)
    if expected is None:
        return True
    found = _attempt(graph)
    return found is not None and len(found) == len(expected) and all(map(_is_close, found, expected))


def _copied(arguments: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda x: x.clone(memory_format=torch.contiguous_format), arguments)


class _SameRanks(torch.fx.Interpreter):
    """A program's ranks are static, and so it cannot follow a `squeeze` that comes to remove another axis."""

    def run_node(self, n: torch.fx.Node) -> Any:
        result = super().run_node(n)
        if isinstance(result, torch.Tensor) and result.ndim != getattr(n.meta.get("val"), "ndim", result.ndim):
            raise ValueError("a rank has changed")
        return result


class _FewTrips(TorchFunctionMode):
    """Cuts each loop short, since it may never end for an example that has been cut down."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(func, HigherOrderOperator):
            return func(*args, **kwargs or {})
        if func is not while_loop_op:
            return func(*(self._within(each) if callable(each) else each for each in args), **kwargs or {})
        more, step = map(self._within, args[:2])
        state, others = args[2:]
        for _ in range(_MOST_TRIPS):
            if not more(*state, *others):
                break
            state = step(*state, *others)
        return tuple(state)

    def _within(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(*args: Any) -> Any:
            with self:
                return function(*args)

        return wrapped


def _attempt(run: Callable[[], list[Any]]) -> list[Any] | None:
    """Each attempt has the same random draws."""
    with (
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
        torch.compiler.set_stance("force_eager"),
        torch.no_grad(),
        _FewTrips(),
        contextlib.suppress(Exception),
    ):
        torch.default_generator.manual_seed(0)
        return run()
    return None


def _is_close(a: Any, b: Any) -> bool:
    if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
        return type(a) is type(b) and bool(a == b)
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if not a.is_floating_point() or not a.numel():
        return torch.equal(a, b)
    tolerance = torch.finfo(a.dtype).eps ** 0.5
    scale = float(b.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True)
