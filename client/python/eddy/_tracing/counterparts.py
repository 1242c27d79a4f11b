"""Values that must agree in type: the results of branches, a loop's states, and a value with its gradient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from eddy._dtypes import DType, Kind, promote_types
from eddy._tracing import trees
from eddy._tracing.graph import Value
from eddy._tracing.promotion import is_literal, may_take
from eddy._tracing.source_location import shape_error, type_error
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, unwrap
from eddy._tracing.value_type import ValueType, differ


def is_open(leaf: Any) -> bool:
    """Whether the leaf's dtype gives way to its counterpart's."""
    return is_literal(leaf) or (isinstance(leaf, Tensor) and leaf._value.provisional)


def conformed(leaf: Any, dtype: DType) -> Value:
    """The leaf's value, in `dtype` if it is free to take that."""
    takes_it = may_take(leaf, dtype) or (is_open(leaf) and promote_types(leaf.dtype, dtype) is dtype)
    return unwrap(leaf, dtype if takes_it else None)


def has_gradient(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | TensorArray) and leaf.dtype._kind == Kind.FLOAT


def gradient_type(type: ValueType) -> ValueType:
    return type._replace(shape=(None,) * len(type.shape)) if type.depth else type


def paired(model: Any, given: Any, what: str, caller: str) -> Iterator[tuple[Value, Value | None]]:
    """Each float value in `model`, with its gradient in `given`, checked to have its type.

    None leaves any part out. What `model` holds that is not traced takes anything, which is ignored.
    """
    if given is None:
        yield from ((leaf._value, None) for leaf in trees.leaves(model) if has_gradient(leaf))
    elif isinstance(model, dict) and isinstance(given, dict) and model.keys() == given.keys():
        for key in model:
            yield from paired(model[key], given[key], what, caller)
    elif isinstance(model, tuple | list) and isinstance(given, tuple | list) and len(model) == len(given):
        for part, given_part in zip(model, given, strict=True):
            yield from paired(part, given_part, what, caller)
    elif isinstance(model, trees.Node) and trees.structure(given) == trees.structure(model):
        yield from paired(trees.children(model), trees.children(given), what, caller)
    elif trees.is_record(model) and type(given) is type(model):
        yield from paired(trees.fields(model), trees.fields(given), what, caller)
    elif trees.structure(model) != "*" or isinstance(given, tuple | dict):
        raise type_error(f"{what} must be like {trees.structure(model)}, but is {trees.structure(given)}", caller)
    elif isinstance(model, Tensor | TensorArray):
        yield model._value, _gradient_for(model, given, what, caller)


def _gradient_for(model: Tensor | TensorArray, given: Any, what: str, caller: str) -> Value:
    wanted = model._value.type
    if not has_gradient(model):
        raise type_error(f"{what} must be None, because {wanted} has no gradient", caller)
    if isinstance(given, list) and any(isinstance(leaf, Tensor | TensorArray) for leaf in trees.leaves(given)):
        raise type_error(f"{what} must be like *, but is {trees.structure(given)}", caller)
    # A loop may be about to trace its step again, with a wider dtype for the model.
    value = unwrap(given, wanted.dtype) if is_open(model) else conformed(given, wanted.dtype)
    message = f"{what} must be {wanted}, but is {value.type}"
    if not value.type.same_kind(wanted):
        raise type_error(message, caller)
    if any(map(differ, value.type.shape, wanted.shape)):
        raise shape_error(message, caller)
    return value
