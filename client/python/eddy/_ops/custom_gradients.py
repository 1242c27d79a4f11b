"""Functions whose gradient is found in another way: by the user's own rule, or by running them again."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from eddy._ops.creation import zeros_like
from eddy._tracing import trees
from eddy._tracing.callbacks import callback
from eddy._tracing.counterparts import gradient_type, has_gradient, paired
from eddy._tracing.graph import Region, Value, current_graph
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import as_int
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, made_in, unwrap, wrap, wrap_like

_P = ParamSpec("_P")
_R = TypeVar("_R")

# The functions whose fwd or bwd is being traced.
_in_progress: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("eddy_rules", default=())


class custom_vjp(Generic[_R]):
    """Decorates a function whose gradient is given by `defvjp`, rather than derived from its body.

    Args:
        fun: The function. Its own fwd and bwd may call it, and there it is just this body.
        nondiff_argnums: Positions of arguments that get no gradient, such as functions. `bwd` takes them first.
    """

    def __init__(self, fun: Callable[..., _R], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        if not isinstance(nondiff_argnums, Sequence):
            raise type_error(f"nondiff_argnums must be a tuple, such as ({nondiff_argnums!r},)", "custom_vjp")
        self._fun = fun
        self._name = getattr(fun, "__name__", "the function")
        self._nondiff = sorted({as_int(number, "each of nondiff_argnums", "custom_vjp") for number in nondiff_argnums})
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., tuple[_R, Any]], bwd: Callable[..., Sequence[Any]]) -> None:
        """Sets the rule.

        Args:
            fwd: Takes the function's arguments, and returns (output, residuals). The program runs it in the function's
                place, whether or not a gradient is taken. Residuals are containers of anything.
            bwd: Takes the arguments in `nondiff_argnums`, the residuals, and a cotangent like the output, with None for
                what is not a float. It returns a tuple with a gradient for each other argument, or None if absent.
        """
        if not callable(fwd) or not callable(bwd):
            raise type_error("defvjp takes two functions, fwd and bwd", "custom_vjp")
        self._rule = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> _R:
        if self in _in_progress.get():
            plain: _R = callback(self._fun, runs_once=True)(*args, **kwargs)
            return plain
        if self._rule is None:
            raise value_error(f"{self._name} has no rule yet; give it one with defvjp(fwd, bwd)", "custom_vjp")
        token = _in_progress.set((*_in_progress.get(), self))
        try:
            output: _R = self._trace(*self._rule, self._positional(args, kwargs))
        finally:
            _in_progress.reset(token)
        return output

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = inspect.signature(self._fun).bind(*args, **kwargs)
        except TypeError as error:
            raise type_error(f"cannot call {self._name}: {error}", "custom_vjp") from None
        bound.apply_defaults()
        if bound.kwargs:
            names = ", ".join(bound.kwargs)
            raise type_error(f"a rule takes arguments by position, but these have none: {names}", "custom_vjp")
        for number in self._nondiff:
            if not 0 <= number < len(bound.args):
                message = f"nondiff_argnums has {number}, but the call has {len(bound.args)} arguments"
                raise value_error(message, "custom_vjp")
        return bound.args

    def _trace(self, fwd: Callable[..., Any], bwd: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        graph = current_graph()
        fixed = [args[number] for number in self._nondiff]
        varying = tuple(arg for number, arg in enumerate(args) if number not in self._nondiff)
        # Python's numbers stay as they are, so that they still take the dtype of what is beside them.
        varying = _with_tensors(varying)
        floats = list(filter(has_gradient, trees.leaves(varying)))
        primals = [leaf._value for leaf in floats]

        forward = Region(graph, [primal.type for primal in primals])
        with graph.inside(forward):
            arguments = list(trees.replace(varying, has_gradient, wrap_like(floats, forward.arguments)))
            for number in self._nondiff:
                arguments.insert(number, args[number])
            returned = callback(fwd, runs_once=True)(*arguments)
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise type_error(f"the fwd of {self._name} must return a pair: (output, residuals)", "custom_vjp")
            output, residuals = returned
            outputs = [wrap(unwrap(leaf)) for leaf in trees.leaves(output)]
            inner = list(filter(made_in(forward), trees.leaves(residuals)))
            kept = [leaf._value for leaf in inner]
            graph.set_results([y._value for y in outputs] + kept)

        cotangent_types = [gradient_type(y._value.type) for y in outputs if has_gradient(y)]
        backward = Region(graph, [value.type for value in kept] + cotangent_types)
        with graph.inside(backward):
            given = wrap_like([*inner, *cotangent_types], backward.arguments)
            residuals = trees.replace(residuals, made_in(forward), given)
            cotangent = trees.rebuild(output, [next(given) if has_gradient(y) else None for y in outputs])
            graph.set_results(self._checked_gradients(callback(bwd)(*fixed, residuals, cotangent), varying))

        results = graph.add_typed("custom_vjp", primals, [forward, backward], [y._value.type for y in outputs])
        return trees.rebuild(output, map(wrap, results))

    def _checked_gradients(self, returned: Any, varying: tuple[Any, ...]) -> list[Value]:
        if not isinstance(returned, tuple | list) or len(returned) != len(varying):
            message = (
                f"the bwd of {self._name} must return a tuple of {len(varying)}, with a gradient for each argument"
            )
            raise type_error(f"{message}, but returns {trees.structure(returned)}", "custom_vjp")
        return [
            _zero_gradient(primal) if gradient is None else gradient
            for i, (argument, given) in enumerate(zip(varying, returned, strict=True))
            for primal, gradient in paired(argument, given, f"gradient {i} from the bwd of {self._name}", "custom_vjp")
        ]


def _with_tensors(tree: Any) -> Any:
    """In place of NumPy arrays. A dataclass that holds nothing traced is a setting, and stays as it is."""
    if trees.is_record(tree) and not any(isinstance(x, Tensor | TensorArray) for x in trees.leaves(tree)):
        return tree
    if (items := trees.children(tree)) is not None:
        return trees.with_children(tree, list(map(_with_tensors, items)))
    return to_tensor(tree) if type(tree) is np.ndarray else tree


def _zero_gradient(primal: Value) -> Value:
    """The server takes a rule's constant zeros for an absent gradient."""
    if not primal.type.depth:
        return zeros_like(Tensor(primal))._value
    return TensorArray(primal.type.dtype, [None] * len(primal.type.shape), depth=primal.type.depth)._value


def checkpoint(f: Callable[_P, _R]) -> Callable[_P, _R]:
    """A function like `f`, whose inner values are computed again for a gradient, rather than kept.

    The gradient has the same bits. Emits and checks are not repeated.
    """

    @functools.wraps(f)
    def checkpointed(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        graph = current_graph()
        region = Region(graph)
        with graph.inside(region):
            returned = callback(f, runs_once=True)(*args, **kwargs)
            leaving = list(filter(made_in(region), trees.leaves(returned)))
            graph.set_results([leaf._value for leaf in leaving])
        results = graph.add_typed("checkpoint", [], [region], [value.type for value in region.results])
        for result, inner in zip(results, region.results, strict=True):
            result.provisional = inner.provisional
        output: _R = trees.replace(returned, made_in(region), wrap_like(leaving, results))
        return output

    return checkpointed
