"""`eddy.torch.convert`."""

from __future__ import annotations

import contextlib
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from eddy._errors import Error, InvalidArgumentError
from eddy._importing.errors import bad_model
from eddy._program import Program
from eddy.torch._import import assumptions, signature, small_sizes
from eddy.torch._import.capture import capture
from eddy.torch._import.detaching import unseen_changes
from eddy.torch._import.lowering import lowered
from eddy.torch._import.translation import Translation


def convert(
    module: torch.nn.Module | ExportedProgram,
    example_args: Sequence[Any] | torch.Tensor = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> Program:
    """Makes a program of a PyTorch model, with its weights as parameters. No server is needed.

    Args:
        module: A module, in the mode that the program is to have; or what `torch.export.export` has made of one.
        example_args: For a module, arguments of its forward. Tensors become inputs, and all else is fixed.
        example_kwargs: Further arguments, by name.
        dynamic_shapes: As `torch.export.export` takes it. By default every size is dynamic that the module allows.

    Raises:
        UnsupportedOpsError: It lists all that Eddy cannot convert.
        InvalidArgumentError: `torch.export` cannot capture the module.
    """
    args = (example_args,) if isinstance(example_args, torch.Tensor) else example_args
    if not isinstance(args, tuple | list):
        raise TypeError(f"example_args must be a tuple, but is {type(args).__name__}; a dict goes in example_kwargs")
    if isinstance(module, ExportedProgram):
        if args or example_kwargs or dynamic_shapes is not None:
            raise TypeError("an ExportedProgram has its examples and its dynamic shapes already")
        return _of_exported(module).program()
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module or an ExportedProgram, but got {type(module).__name__}")
    examples = (tuple(args), dict(example_kwargs or {}))
    if dynamic_shapes is not None:
        return _of_module(module, *examples, dynamic_shapes).program()
    return (_with_any_batch(module, examples) or _as_dynamic_as_it_goes(module, examples)).program()


def _as_dynamic_as_it_goes(module: torch.nn.Module, examples: tuple[Any, Any]) -> Translation:
    try:
        with _quiet():
            return _of_module(module, *examples, None)
    except InvalidArgumentError as error:
        cause = str(error).partition("\n")[0]
    translation = _of_module(module, *examples, {})
    warnings.warn(f"all sizes are fixed at the examples', because with dynamic ones: {cause}", stacklevel=3)
    return translation


def _with_any_batch(module: torch.nn.Module, examples: Any) -> Translation | None:
    """Export fixes a size of 1. So a batch of one is doubled, if what comes of that serves the examples too."""
    leaves = pytree.tree_leaves(examples)
    if {x.shape[0] for x in leaves if isinstance(x, torch.Tensor) and x.ndim} != {1}:
        return None
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: torch.cat([x, x]) if x.ndim else x, examples)
    try:
        with _quiet():
            translation = _of_module(module, args, kwargs, None)
    except InvalidArgumentError:
        return None
    pairs = zip(translation.inputs, leaves, strict=True)
    sizes = {
        source: size for each, x in pairs for source, size in zip(each.sizes, getattr(x, "shape", ()), strict=True)
    }
    is_right = assumptions.hold(translation.formulas, translation.inputs, sizes)
    return translation if is_right and small_sizes.agrees(module, translation.exported, examples) else None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch logs an error before it raises it."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


@contextlib.contextmanager
def _in_export(what: object) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise bad_model(what, f"torch.export failed with {type(error).__name__}: {error}") from error


def _of_module(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any) -> Translation:
    with _in_export(type(module).__name__):
        exported, names, lost = capture(module, args, kwargs, shapes)
        known, plain = assumptions.guard_count(exported), lowered(exported)
    inputs = signature.user_inputs(plain)
    translation = Translation(plain, inputs, signature.output_names(signature.structure(plain.call_spec.out_spec)))
    translation.refused += lost + unseen_changes(exported)
    for each, dims in zip(inputs, names, strict=True):
        sources = list(each.sizes)
        translation.named_sizes |= {sources[axis]: dim.name for axis, dim in dims.items() if dim.name}
        translation.formulas += [limit for axis, dim in dims.items() for limit in dim.limits(sources[axis])]
    translation.formulas += assumptions.guards(inputs, known)
    translation.formulas += small_sizes.exclusions(module, plain, inputs, exported.example_inputs)
    return translation


def _of_exported(exported: ExportedProgram) -> Translation:
    """All that PyTorch itself would check is checked, since the reasons for it may be lost."""
    shape_env = assumptions.environment(signature.user_inputs(exported))
    known = assumptions.guard_count(exported)
    with _in_export("the ExportedProgram"):
        plain = lowered(exported)
    inputs = signature.user_inputs(plain)
    translation = Translation(plain, inputs, signature.output_names(signature.structure(plain.call_spec.out_spec)))
    translation.refused += unseen_changes(exported)
    if shape_env is not None:
        translation.named_sizes |= {
            source: name for source, name in shape_env.source_name_to_debug_name.items() if name.isidentifier()
        }
    translation.formulas += assumptions.by_argument(exported._guards_code, inputs)
    translation.formulas += assumptions.bounds(exported.range_constraints, inputs)
    translation.formulas += assumptions.guards(inputs, known, start=known)
    return translation
