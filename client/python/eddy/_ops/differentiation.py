"""Gradients inside programs. The server does the differentiating; all of these are made of its `vjp` and `pullback`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddy._ops.control_flow import stop_gradient
from eddy._ops.creation import arange, ones_like
from eddy._ops.dtype_functions import astype
from eddy._ops.loops import while_loop
from eddy._ops.manipulation import reshape
from eddy._tracing import trees
from eddy._tracing.callbacks import callback
from eddy._tracing.counterparts import gradient_type, has_gradient, paired
from eddy._tracing.graph import Region, current_graph
from eddy._tracing.sizes import as_int
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, Traced, made_in, unwrap, wrap_like

Function = Callable[..., Any]
ArgNums = int | Sequence[int]


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Runs `f(*primals)`, and returns its output and a pullback.

    `pullback(cotangent)` takes containers like the output's, in which None is absent, and returns a gradient for each
    primal. It may be called any number of times, in loops too, and `f` does not run again.

    With `has_aux`, `f` returns (output, aux), and aux comes third. It gets no cotangent.
    """
    return _vjp(f, primals, has_aux, "vjp")


def _vjp(f: Function, primals: Sequence[Any], has_aux: bool, caller: str) -> tuple[Any, ...]:
    graph = current_graph()
    primals = _traced(primals)
    # The op needs a primal, although the containers may be empty.
    operands = [leaf._value for leaf in trees.leaves(primals)] or [unwrap(0.0)]
    for leaf in trees.leaves(primals):
        _require_gradient(leaf, caller)
    region = Region(graph, [operand.type for operand in operands])
    with graph.inside(region):
        returned = callback(f, runs_once=True)(
            *trees.rebuild(primals, wrap_like(trees.leaves(primals), region.arguments))
        )
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise type_error("with has_aux, the function must return a pair: (output, aux)", caller)
        output, aux = returned if has_aux else (returned, None)
        leaving = [*trees.leaves(output), *filter(made_in(region), trees.leaves(aux))]
        graph.set_results([unwrap(leaf) for leaf in leaving])
    # One value that is returned twice is two results here, each with its own cotangent.
    results = wrap_like(leaving, graph.add_typed("vjp", operands, [region], [result.type for result in region.results]))
    model = trees.rebuild(output, results)
    aux = trees.replace(aux, made_in(region), results)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        given = {y: g for y, g in paired(model, cotangent, "a cotangent", caller) if g is not None}
        if not given:
            return _zero_gradients(primals)
        types = [gradient_type(operand.type) for operand in operands]
        gradients = current_graph().add_typed("pullback", [*given, *given.values()], [], types)
        return tuple(trees.rebuild(primals, wrap_like(trees.leaves(primals), gradients)))

    # The caller gets containers of its own, which it may change.
    output = _traced(model)
    return (output, pullback, aux) if has_aux else (output, pullback)


def _require_gradient(leaf: Traced, caller: str) -> None:
    if not has_gradient(leaf):
        raise type_error(f"a gradient is asked of {leaf._value.type}, and only floats have one", caller)


def _traced(tree: Any) -> Any:
    """The tree with tensors in place of numbers and NumPy arrays."""
    return trees.rebuild(tree, wrap_like(leaves := trees.leaves(tree), [unwrap(leaf) for leaf in leaves]))


def _zero_gradients(primals: Sequence[Any]) -> tuple[Any, ...]:
    """Those of a constant, which for an array only the server can make."""
    gradients: tuple[Any, ...] = vjp(lambda *_: 0.0, *primals)[1](1.0)
    return gradients


def _without_settings(tree: Any, in_record: bool = False) -> Any:
    """With None for what a dataclass holds that has no gradient, such as a name or a size."""
    if (items := trees.children(tree)) is not None:
        return trees.with_children(tree, [_without_settings(x, in_record or trees.is_record(tree)) for x in items])
    return (
        None if in_record and not (has_gradient(tree) or isinstance(tree, float | np.floating | np.ndarray)) else tree
    )


def _with_settings(tree: Any, whole: Any) -> Any:
    if (items := trees.children(tree)) is None:
        return whole if tree is None else tree
    return trees.with_children(tree, list(map(_with_settings, items, trees.children(whole) or [])))


def _vjp_at(
    f: Function, argnums: ArgNums, args: Sequence[Any], kwargs: dict[str, Any], has_aux: bool, caller: str
) -> tuple[Any, ...]:
    """`vjp` in the chosen arguments. For a single int, the pullback gives that gradient bare."""
    numbers = argnums if isinstance(argnums, Sequence) else [argnums]
    chosen = [as_int(number, "each of argnums", caller) for number in numbers]
    for number in chosen:
        if not -len(args) <= number < len(args):
            raise value_error(f"argnums has {number}, but the call has {len(args)} positional arguments", caller)
    chosen = [number % len(args) for number in chosen]
    if len(set(chosen)) < len(chosen):
        raise value_error(f"argnums names an argument twice: {argnums}", caller)

    given = tuple(args[number] for number in chosen)

    def of_chosen(*primals: Any) -> Any:
        replaced = dict(zip(chosen, _with_settings(primals, given), strict=True))
        return callback(f, runs_once=True)(*(replaced.get(number, arg) for number, arg in enumerate(args)), **kwargs)

    def pull(cotangent: Any) -> Any:
        gradients = _with_settings(pullback(cotangent), given)
        return gradients if isinstance(argnums, Sequence) else gradients[0]

    output, pullback, *aux = _vjp(of_chosen, _without_settings(given), has_aux, caller)
    return output, pull, *aux


def value_and_grad(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """A function that returns the scalar `f`'s value, and its gradient in the arguments `argnums`.

    The gradient has the argument's containers, or for several `argnums` is a tuple of such. With `has_aux`, `f` returns
    (value, aux), and so does the first part of the result.
    """

    @functools.wraps(f)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, pullback, *aux = _vjp_at(f, argnums, args, kwargs, has_aux, "grad")
        if not isinstance(value, Tensor) or value.ndim or not has_gradient(value):
            got = value._value.type if isinstance(value, Tensor | TensorArray) else trees.structure(value)
            raise type_error(f"the function must return a float scalar, but returns {got}", "grad")
        return (value, *aux) if has_aux else value, pullback(ones_like(value, value.dtype))

    return differentiated


def grad(f: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """As `value_and_grad`, without the value: the function returns the gradient, or with `has_aux` (gradient, aux)."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return gradient_of


def _checked_primals(primals: Sequence[Any], tangents: Sequence[Any], caller: str) -> tuple[Any, ...]:
    """The primals as traced values, once the tangents are found to suit them."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise type_error("the primals and the tangents must be tuples, with one for each argument", caller)
    traced = tuple(_traced(primals))
    for leaf in trees.leaves(traced):
        _require_gradient(leaf, caller)
    list(paired(traced, tangents, "a tangent", caller))
    return traced


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Returns `f(*primals)`, and its derivative along `tangents`, in which None is absent.

    An output that is not a float has the tangent None.
    """
    output, pullback = vjp(f, *_checked_primals(primals, tangents, "jvp"))
    floats = [stop_gradient(leaf) if has_gradient(leaf) else None for leaf in trees.leaves(output)]
    # A pullback is linear, so its own pullback is the same at any point. The output is one with the right shapes.
    _, pushforward = vjp(pullback, trees.rebuild(output, floats))
    return output, pushforward(tangents)[0]


def hvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
    """The Hessian of the scalar `f` at `primals`, times `tangents`: a tuple like `primals`."""
    traced = _checked_primals(primals, tangents, "hvp")
    product: tuple[Any, ...] = vjp(grad(f, range(len(traced))), *traced)[1](tangents)
    return product


def jacobian(f: Function, argnums: ArgNums = 0) -> Function:
    """A function that returns the derivatives of `f`'s output in the arguments `argnums`.

    It has the output's containers around the argument's, and in them tensors of shape output.shape + argument.shape.
    `f` runs once, and its backward once for each element of the output.
    """

    @functools.wraps(f)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        output, pullback = _vjp_at(f, argnums, args, kwargs, False, "jacobian")
        like = tuple(args[number] for number in argnums) if isinstance(argnums, Sequence) else args[argnums]
        inputs = trees.leaves(_traced(like))
        outputs = trees.leaves(output)
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if len(tensors) < len(inputs) or not all(isinstance(y, Tensor) and has_gradient(y) for y in outputs):
            raise type_error("the arguments and the outputs must be float tensors", "jacobian")

        def block(y: Tensor) -> Any:
            def pull(seed: Tensor) -> Any:
                return pullback(trees.rebuild(output, (seed if other is y else None for other in outputs)))

            return trees.rebuild(like, _rows(y, tensors, pull))

        return trees.rebuild(output, map(block, outputs))

    return derivatives


def _rows(y: Tensor, inputs: Sequence[Tensor], pull: Callable[[Tensor], Any]) -> list[Tensor]:
    """For each input, its gradient for each element of `y` in turn."""
    count = reshape(y, (-1,)).shape[0]
    positions = reshape(arange(count), y.shape)

    def step(i: Tensor, *rows: TensorArray) -> tuple[Any, ...]:
        gradients = trees.leaves(pull(astype(positions == i, y.dtype)))
        return i + 1, *(kept.append(gradient) for kept, gradient in zip(rows, gradients, strict=True))

    _, *filled = while_loop(lambda i, *_: i < count, step, (0, *(TensorArray(x.dtype, x.shape) for x in inputs)))
    return [reshape(rows.stack(), (*y.shape, *x.shape)) for rows, x in zip(filled, inputs, strict=True)]
