"""The operators that take graphs: branches and loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch._higher_order_ops.cond import cond_op
from torch._higher_order_ops.map import map_impl
from torch._higher_order_ops.scan import scan_op
from torch._higher_order_ops.while_loop import while_loop_op
from torch.fx import GraphModule

import eddy
from eddy._tracing.tensor import Tensor

if TYPE_CHECKING:
    from eddy.torch._import.interpreter import Interpreter


def _truth(predicate: Any) -> Tensor:
    return eddy.astype(eddy.reshape(predicate, []), "bool")


def _keys(interpreter: Interpreter) -> Callable[[Tensor], Tensor | None]:
    """Gives each trip of a loop a key of its own."""
    key = None if interpreter.key is None else interpreter.new_key()
    return lambda trip: None if key is None else eddy.random.fold_in(key, trip)


def _cond(interpreter: Interpreter, predicate: Any, if_true: GraphModule, if_false: GraphModule, given: Any) -> Any:
    return eddy.cond(
        _truth(predicate), lambda: interpreter.run(if_true, given), lambda: interpreter.run(if_false, given)
    )


def _while_loop(interpreter: Interpreter, more: GraphModule, step: GraphModule, first: Any, others: Any) -> Any:
    more_key, step_key = _keys(interpreter), _keys(interpreter)
    return eddy.while_loop(
        lambda state, trip: _truth(interpreter.run(more, [*state, *others], more_key(trip))[0]),
        lambda state, trip: (interpreter.run(step, [*state, *others], step_key(trip)), trip + 1),
        ([eddy.asarray(part) for part in first], eddy.asarray(0)),
    )[0]


def _scan(interpreter: Interpreter, combine: GraphModule, init: Any, xs: Any, additional_inputs: Any) -> Any:
    key = _keys(interpreter)

    def step(state: tuple[Any, Tensor], rows: Any) -> Any:
        carry, trip = state
        results = interpreter.run(combine, [*carry, *rows, *additional_inputs], key(trip))
        return (results[: len(carry)], trip + 1), results[len(carry) :]

    (last, _), ys = eddy.scan(step, (init, eddy.asarray(0)), xs)
    return [*last, *ys]


def _map(interpreter: Interpreter, body: GraphModule, xs: Any, others: Any) -> Any:
    return _scan(interpreter, body, [], xs, others)


RULES: dict[Any, Callable[..., Any]] = {cond_op: _cond, while_loop_op: _while_loop, scan_op: _scan, map_impl: _map}
