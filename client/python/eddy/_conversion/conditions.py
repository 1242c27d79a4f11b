"""Truth, and the expressions that evaluate only some of their operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddy._conversion import regions
from eddy._conversion.methods import users_method
from eddy._conversion.sequences import TracedSequence
from eddy._conversion.variables import Unset, Variables
from eddy._dtypes import bool_
from eddy._ops.control_flow import check
from eddy._ops.manipulation import reshape
from eddy._tracing.source_location import shape_error
from eddy._tracing.tensor import Tensor, TracedNumber
from eddy._tracing.tensor_array import TensorArray


def only_element(x: Tensor, message: str) -> Tensor:
    if any(isinstance(size, int) and size != 1 for size in x._value.type.shape):
        raise shape_error(message)
    if isinstance(count := x.size, Tensor):
        check(count == 1, message)
    return reshape(x, ()) if x.ndim else x


def truth(value: Any) -> bool | TracedNumber:
    if isinstance(value, TracedSequence | TensorArray):
        value = value.size() if isinstance(value, TensorArray) else value.length()
    if not isinstance(value, Tensor):
        method = users_method(value, "__bool__") or users_method(value, "__len__")
        return bool(value) if method is None else truth(method())
    x = only_element(value, "only a tensor of one element is true or false; reduce it with eddy.any or eddy.all")
    return TracedNumber((x if x.dtype is bool_ else x != 0)._value)


def negation(condition: bool | TracedNumber) -> Any:
    return ~condition if isinstance(condition, Tensor) else not condition


def choose(condition: bool | TracedNumber, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if not isinstance(condition, Tensor):
        return if_true() if condition else if_false()
    value = None

    def setter(function: Callable[[], Any]) -> regions.Block:
        def block() -> None:
            nonlocal value
            value = function()

        return block

    regions.branch(condition, [setter(if_true), setter(if_false)], Variables())
    if isinstance(value, Unset):
        Unset(value.why.replace("`value`", "this expression", 1)).refuse()
    return value


def both(left: Any, right: Callable[[], Any]) -> Any:
    return choose(truth(left), right, lambda: left)


def either(left: Any, right: Callable[[], Any]) -> Any:
    return choose(truth(left), lambda: left, right)


def chain(left: Any, *links: tuple[Callable[[Any, Any], Any], Callable[[], Any]]) -> Any:
    """a < b < c, from a and then each comparison with its right side."""
    (compare, operand), *rest = links
    right = operand()
    return both(compare(left, right), lambda: chain(right, *rest)) if rest else compare(left, right)
