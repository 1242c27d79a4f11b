"""Runs torch.export, in such a way that it fixes as few sizes as it can."""

from __future__ import annotations

import contextlib
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch._meta_registrations
from torch.export import Dim, ExportedProgram
from torch.export.dynamic_shapes import _combine_args, _DimHint, _StaticDim, _tree_map_with_path
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction

from eddy.torch._import.detaching import marking
from eddy.torch._import.rules import recurrent


class Declared(NamedTuple):
    """What `dynamic_shapes` says about one size."""

    name: str | None
    least: int | None
    greatest: int | None

    def limits(self, size: str) -> list[str]:
        bounds = ((">=", self.least), ("<=", self.greatest))
        return [f"{size} {relation} {bound}" for relation, bound in bounds if bound]


class _WholeLayers(TorchFunctionMode):
    """Keeps sizes dynamic that export would fix, or fail on, merely in finding the shapes of a layer's results."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in recurrent.KINDS and len(args) > 3 and isinstance(args[3], bool):
            return recurrent.as_one_operator(recurrent.KINDS[func], *args, **kwargs)
        if func is torch.nn.functional.cross_entropy and _takes_probabilities(args[1], **kwargs):
            return _soft_cross_entropy(*args, **kwargs)
        return func(*args, **kwargs)


class _Marked(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with marking():
            return func(*args, **kwargs or {})


def _takes_probabilities(target: torch.Tensor, size_average: Any, reduce: Any, reduction: str, **_: Any) -> bool:
    return target.is_floating_point() and size_average is reduce is None and reduction in ("none", "mean", "sum")


def _soft_cross_entropy(
    x: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None, reduction: str, label_smoothing: float, **_: Any
) -> torch.Tensor:
    if x.shape != target.shape:
        raise ValueError(f"cross_entropy: the probabilities have the shape {target.shape}, and the logits {x.shape}")
    if torch.is_autocast_enabled(x.device.type):
        x = x.to(torch.promote_types(x.dtype, torch.float32))
    x, target = (each.movedim(min(x.ndim - 1, 1), -1) for each in (x, target))
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / x.shape[-1]
    losses = -(x.log_softmax(-1) * (target if weight is None else target * weight)).sum(-1)
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """The setting for every pass of export over a model."""
    with (
        warnings.catch_warnings(),
        torch.inference_mode(False),
        torch.enable_grad(),
        # This is floor division too, but it fixes the remainder of each size that is pooled.
        mock.patch.object(torch._meta_registrations, "div_rtn", lambda a, b: a // b),
    ):
        # They are about PyTorch's own code.
        warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)|.*_flat_weights|.*torch.compile inside")
        yield


@contextlib.contextmanager
def _custom_functions() -> Iterator[Counter[str]]:
    """Counts the calls of each torch.autograd.Function, of which export keeps only the forward."""
    seen: Counter[str] = Counter()
    original = vars(torch.autograd.Function)["apply"].__func__

    def apply(cls: type, *args: Any, **kwargs: Any) -> Any:
        if cls is CheckpointFunction:
            # It would run the block under no_grad, and again in its backward.
            block, _, *operands = args
            return block(*operands)
        if not cls.__module__.startswith(("torch._", "torch.utils.checkpoint")) and torch.is_grad_enabled():
            seen[f"{cls.__name__} (a torch.autograd.Function, whose backward torch.export leaves out)"] += 1
        return original(cls, *args, **kwargs)

    with mock.patch.object(torch.autograd.Function, "apply", classmethod(apply)):
        yield seen


def export(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any) -> ExportedProgram:
    with exporting(), _Marked(), _WholeLayers():
        return torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)


def capture(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> tuple[ExportedProgram, list[dict[int, Declared]], Counter[str]]:
    """Returns the program, the declared sizes of each leaf of the arguments, and what the program has lost."""
    # Export would take two arguments that are one tensor for one input.
    args, kwargs = pytree.tree_map_only(torch.Tensor, _distinct, (args, kwargs))
    names: dict[int, dict[int, Declared]] = {}
    if dynamic_shapes is None:
        shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
        for x in pytree.tree_leaves((args, kwargs)):
            if isinstance(x, torch.Tensor):
                shapes[x] = {axis: Dim.AUTO for axis, size in enumerate(x.shape) if size > 1}
    elif not dynamic_shapes:
        shapes = None
    else:
        shapes = _without_names(module, args, kwargs, dynamic_shapes, names)
    with _custom_functions() as lost:
        exported = export(module, args, kwargs, shapes)
    return exported, [names.get(id(leaf), {}) for leaf in pytree.tree_leaves(exported.example_inputs)], lost


def _distinct(x: torch.Tensor) -> torch.Tensor:
    return x.detach().clone(memory_format=torch.contiguous_format)


def _without_names(
    module: torch.nn.Module, args: Any, kwargs: Any, shapes: Any, names: dict[int, dict[int, Declared]]
) -> Any:
    """Export refuses a named Dim about which it has assumed anything. An unnamed one gets a check instead."""
    combined: Any = _combine_args(module, args, kwargs)
    if isinstance(shapes, tuple | list):
        combined = type(shapes)(combined.values())
    elif isinstance(shapes, dict):
        shapes = dict.fromkeys(combined) | shapes

    def replaced(path: Any, x: Any, shape: Any) -> Any:
        if not isinstance(x, torch.Tensor) or not isinstance(shape, Mapping | Sequence):
            return shape
        dims = dict(shape.items() if isinstance(shape, Mapping) else enumerate(shape))
        for axis, dim in dims.items():
            if isinstance(dim, Dim | _DimHint) and not isinstance(dim, _StaticDim):
                name = dim.__name__ if type(dim) is Dim else None
                declared = Declared(name, *(bound if isinstance(bound, int) else None for bound in (dim.min, dim.max)))
                names.setdefault(id(x), {})[axis] = declared
                if isinstance(dim, Dim):
                    dims[axis] = Dim.DYNAMIC(min=declared.least or None, max=declared.greatest)
        return dims

    return _tree_map_with_path(replaced, combined, shapes, tree_name="inputs")
